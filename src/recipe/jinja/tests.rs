use minijinja::context;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// What the text renders as when it is metered, and when it is not.
fn both_ways(text: &str) -> [Option<String>; 2] {
    let names = context! { archs => vec!["80", "90"], version => "1.2.3", n => 3 };
    let metered = Program::new(text, Form::Template).and_then(|program| program.run(&names));
    [metered.ok().map(|(value, _)| value.to_string()), JINJA.render_str(text, names).ok()]
}

#[test]
fn metering_changes_no_statements_result() {
    for text in [
        "{% for a in archs if a != '80' %}{{ loop.index }}:{{ a }}{{ loop.cycle('x', 'y') }}{% else %}none{% endfor %}",
        "{% for a in [[1, [2]], 3] recursive %}{{ loop(a) if a is sequence else a * loop.depth }}{% endfor %}",
        "{% for a in archs %}{{ loop.previtem | default('-') }}{{ loop.changed(a) }}{{ loop.last }}{% endfor %}",
        "{% set s = namespace(all=[]) %}{% for a in archs %}{% set s.all = s.all + [a] %}{% endfor %}{{ s.all }}",
        "{% macro flag(a, b='sm') %}{{ b }}_{{ a }}{{ n }}{% endmacro %}{{ flag(1) }} {{ flag(*archs) }} {{ flag(b=1, a=2) }}",
        "{% macro down(a) %}{{ a }}{{ down(a - 1) if a else '' }}{% endmacro %}{{ down(5) }}",
        "{% macro around() %}<{{ caller(1) }}>{% endmacro %}{% call(a) around() %}{{ a }}{% endcall %}",
        "{% filter replace('a', 'b') | upper %}a{% endfilter %}{% set a | trim %} b {% endset %}{{ a }}",
        "{% block one %}{{ n * 2 }}{% endblock %}{{ self.one() }}",
        "{% with a = 1, b = 2 %}{{ a * b }}{% endwith %}{% raw %}{{ 2 * 3 }}{% endraw %} * {{ '*' * 2 }} é\n",
        "{% for k, v in dict(b=1, a=2) | items %}{{ k }}={{ v }}{% endfor %}{{ {'b': 1} | chain({'a': 2}) }}",
        "{{ archs | map('int') | select('gt', 80) | join(d=',') if false else archs | sort(reverse=true) }}",
        "{{ version | replace(*['.', '_']) }} {{ (version | split('.'))[:2] | join('.') }} {{ archs | zip(archs) }}",
        "{{ archs[5] | default('none') }} {{ archs.x is defined }} {{ 1 < n < 5 }} {{ 2 ** n * 2 }} {{ 7 // 2 * 1.5 }}",
    ] {
        let [metered, plain] = both_ways(text);
        assert!(plain.is_some(), "{text}");
        assert_eq!(metered, plain, "{text}");
    }
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = "archs|version|n|2|0|1\\.5|'a'|true|\\[1, 2\\]|\\(1, 2\\)|\\{'a': 1\\}|range\\(3\\)";
    let operator = "\\*|\\+|-|~|//|==|in|and|or";
    // Unmetered, a slice of a lazy chain is wrongly empty, so each chain is made a list.
    let ending = "\\[1:\\]|\\[0\\]| is sequence|\\|(reverse|list|length|first|last|string|join\\('-'\\)|chain\\(archs\\)\\|list)";
    leaf.prop_recursive(3, 8, 2, move |inner| {
        prop_oneof![
            (inner.clone(), operator, inner.clone()).prop_map(|(a, operator, b)| format!("{a} {operator} {b}")),
            (inner, ending).prop_map(|(a, ending)| format!("(({a}){ending})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]
    #[test]
    fn metering_changes_no_expressions_result(expression in expression()) {
        let [metered, plain] = both_ways(&format!("{{{{ {expression} }}}}"));
        prop_assert_eq!(metered, plain);
    }
}
