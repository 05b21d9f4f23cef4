//! Recipes whose templates would take any amount of time, memory or stack.

use crate::world::{Ran, World};

const STEPS: &str = "more than 1000000 steps";

/// With 1 GiB of memory and 20 s of CPU.
fn capped(recipe: &str, command: &str) -> Ran {
    World::new().recipe("app", recipe).shell(&format!("ulimit -d 1048576 -t 20; forge {command}"))
}

#[track_caller]
fn assert_refused(template: &str, limit: &str) {
    let ran = capped(&format!("export.env.VALUE = \"{template}\""), "build app");
    assert!(ran.code == Some(1) && ran.stderr.contains(limit), "{template:.200}: {ran:?}");
    ran.says("app.toml:1:").says("hint: ");
}

/// Changes `n.a` and `n.b` in each round.
fn growing(first: &str, next: &str, rounds: u32, last: &str) -> String {
    let step = ["a", "b"].map(|name| format!("{{% set n.{name} = {} %}}", next.replace('X', &format!("n.{name}"))));
    let start = format!("{{% set n = namespace(a={first}, b={first}) %}}");
    format!("{start}{{% for _ in range({rounds}) %}}{}{{% endfor %}}{{{{ {last} }}}}", step.concat())
}

#[test]
fn a_template_that_runs_on_is_refused() {
    assert_refused("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", STEPS);
    assert_refused("{% macro f(a) %}{{ f(a - 1) ~ f(a - 1) if a else '' }}{% endmacro %}{{ f(40) }}", STEPS);
    assert_refused("{{ range(10 ** 9) }}", "more than 100000 numbers");
    assert_refused("{{ range(99999) | select('in', range(99999) | list) | length }}", STEPS);
}

#[test]
fn a_value_that_grows_without_end_is_refused() {
    assert_refused(&growing("'x'", "X ~ X", 50, "n.a"), STEPS);
    assert_refused(&growing("[1]", "X + X", 50, "n.a"), STEPS);
    // Each list holds another twice, so it is small until it is compared.
    assert_refused(&growing("1", "[X, X, X, X]", 30, "n.a == n.b"), STEPS);
    for expression in [
        "'x' * 10 ** 12",
        "[0] * 99999999 ~ ''",
        "('x' * 99999) | replace('x', 'y' * 99999)",
        "'a' | indent(10 ** 10, true)",
        "[1] | batch(10 ** 10, 0)",
        "[1] | slice(10 ** 10)",
    ] {
        assert_refused(&format!("{{{{ {expression} }}}}"), STEPS);
    }
    assert_refused(&format!("{{% set a = 'x' * 30000 %}}{{{{ a{} }}}}", " ~ a".repeat(2000)), STEPS);
}

#[test]
fn nesting_that_would_overflow_the_stack_is_refused() {
    assert_refused(&growing("1", "[X]", 99999, "n.a"), "more than 32 levels");
    assert_refused("{% set n = namespace() %}{% set n.a = n %}{{ n }}", "inside another value");
    assert_refused("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "more than 500 levels");
    assert_refused(&format!("{{{{ {}1{} }}}}", "(".repeat(1000), ")".repeat(1000)), "more than 150 levels");
    assert_refused(&format!("{{{{ 1{} }}}}", " + 1".repeat(100_000)), "more than 4096 words");
}

#[test]
fn the_longest_chains_that_are_allowed_fit_the_stack() {
    for link in ["+1", "*1", "|abs", " or 1"] {
        capped(&format!("export.env.VALUE = '{{{{ 1{} }}}}'", link.repeat(2040)), "build app").success();
    }
}

#[test]
fn conditions_and_lists_have_the_same_limit() {
    capped("[when.\"'x' * 10 ** 12\"]\ndescription = 'a'", "build app").failure().says(STEPS);
    capped("needs = [\"{{ ['x' * 9999] * 9999 }}\"]", "build app").failure().says(STEPS);
}

#[test]
fn the_limit_is_for_a_whole_recipe_and_its_variants() {
    let value = |number| format!("export.env.V{number} = \"{{{{ 'x' * 100000 }}}}\"\n");
    capped(&(0..20).map(value).collect::<String>(), "build app").failure().says(STEPS);
    let matrix = format!("{}matrix.a = {:?}", value(0), Vec::from_iter(0..200));
    capped(&matrix, "lock").failure().says("variants together take more than 10000000 steps");
}

#[test]
fn too_many_options_conditions_or_copies_are_refused() {
    let lines = |count, line: &str| (0..count).map(|it| line.replace('N', &format!("{it}"))).collect::<String>();
    let large = format!("# {}\nmatrix.a = {:?}", "x".repeat(100_000), Vec::from_iter(0..4000));
    for (recipe, limit) in [
        (lines(1001, "options.aN = 1\n"), "at most 1000 options"),
        (lines(65, "matrix.aN = [1]\n"), "at most 64 options"),
        (lines(1001, "when.'N < 0'.description = 'a'\n"), "at most 1000 conditions"),
        (large, "limit of 256 MiB"),
    ] {
        capped(&recipe, "build app").failure().says(limit);
    }
}

#[test]
fn a_template_with_real_work_to_do_is_within_the_limits() {
    let template = "{% for a in range(2000) %}-gencode=sm_{{ a }} {% endfor %}";
    let ran = capped(&format!("export.env.VALUE = '{template}'"), "run app -- printenv VALUE").success();
    assert_eq!(ran.stdout.split_whitespace().nth(1999), Some("-gencode=sm_1999"));
}
