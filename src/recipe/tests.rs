use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::report::describe;
use crate::source::Origin;
use crate::tree::tests::seeded;

mod build_py;

struct Files<'a>(&'a [(&'a str, &'a str)]);

impl Shelf for Files<'_> {
    fn template(&self, name: &str) -> Result<Arc<Template>, RecipeError> {
        let unknown = || RecipeError::Unknown { name: name.to_owned(), hint: String::new() };
        let read = |path: &Path| {
            let found = self.0.iter().find(|(name, _)| Path::new(&format!("{name}.toml")) == path);
            found.map(|(_, text)| Document::from_bytes(path, text.as_bytes())).transpose()
        };
        let document = read(Path::new(&format!("{name}.toml")))?.ok_or_else(unknown)?;
        Ok(Arc::new(Template::parse(name, document, &|path, _| read(path))?))
    }
}

/// Loads and checks the first recipe, on a machine with gcc 15.
fn load(files: &[(&str, &str)], with: &[(&str, &str)]) -> Result<Graph, String> {
    let platform = "linux-x86_64".parse().unwrap();
    let with = with.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let target = Target {
        profile: None,
        name: files[0].0.to_owned(),
        platform,
        build_platform: platform,
        choices: Choices { with, ..Choices::default() },
        base: None,
        places: Places { prefix: "/p", src: "/s", tools: "/t" },
    };
    let graph = Graph::load(&Files(files), &target).map_err(|error| describe(&error))?;
    let host = |name: &str| (name == "gcc").then(|| "15.1.0".to_owned());
    check_compatibility(&Files(files), &target, &graph, &host).map_err(|error| describe(&error))?;
    Ok(graph)
}

fn recipe(text: &str, with: &[(&str, &str)]) -> Arc<Recipe> {
    load(&[("a", text)], with).unwrap().nodes.remove(0).recipe
}

fn error(files: &[(&str, &str)]) -> String {
    load(files, &[]).err().expect("the recipes are wrong")
}

fn cmake(recipe: &Recipe) -> &CMake {
    let Command::CMake(cmake) = &recipe.build().unwrap().command else { panic!("not a CMake build") };
    cmake
}

#[test]
fn strings_are_rendered_and_scripts_are_not() {
    let text = r#"
        version = "{{ major }}.0"
        options = { major = 2, archs = ["89", "90"], lto = true }
        [build.cmake]
        defines = { A = "{{ archs }}", "B_{{ major }}" = "{{ lto }} {{ version }} {{ prefix }}", C = [1, "x"] }
        after = "echo {{ major }} ${#x}"
    "#;
    let recipe = recipe(text, &[]);
    let defines: Vec<_> = cmake(&recipe).defines.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(defines, ["A=89;90", "B_2=true 2.0 /p", "C=1;x"]);
    assert_eq!(cmake(&recipe).after.as_deref(), Some("echo {{ major }} ${#x}"));
}

#[test]
fn a_name_that_the_user_chose_never_means_what_forge_s_key_does() {
    let text = r#"
        version = "1"
        options = { pip = true, copy = true }
        export.cmake.after = "{{ prefix }}"
        confirm.a = { file = "a.h", macros = "A" }
        when.pip.relocate = "/pip"
        when.copy.relocate = "/copy"
    "#;
    let recipe = recipe(text, &[]);
    assert_eq!((&*recipe.export.cmake["after"], recipe.relocate.join(" ")), ("/p", "/pip /copy".into()));
    assert!(matches!(recipe.confirm.values().next(), Some(Evidence::Macros { names, .. }) if names == &["A"]));
}

#[test]
fn a_version_may_be_made_from_an_earlier_one() {
    let text =
        "version = '1'\nexport.env.V = '{{ version }}'\nwhen.true.version = '{{ version }}-cu'\nwhen.1.needs = []";
    let recipe = recipe(text, &[]);
    assert_eq!((recipe.label(), &*recipe.export.env["V"]), ("a 1-cu".to_owned(), "1-cu"));
}

#[test]
fn two_keys_that_render_alike_must_agree() {
    let text = |value| format!("options.name = 'A'\nexport.env = {{ A = 'one', '{{{{ name }}}}' = '{value}' }}");
    assert_eq!(recipe(&text("one"), &[]).export.env.len(), 1);
    let error = error(&[("a", &text("two"))]);
    assert!(error.contains("two keys of this table become `A`"), "{error}");
    let alike = "options = { a = 'x', b = 'x' }\nexport.env = { '{{ a }}' = '{{ a }}', '{{ b }}' = '{{ b }}' }";
    assert_eq!(recipe(alike, &[]).export.env["x"], "x");
    assert_eq!(recipe(&(text("two") + "\nwhen.true.export.env.A = 'mine'"), &[]).export.env["A"], "mine");
    for [first, later] in [["A", "'{{ name }}'"], ["'{{ name }}'", "A"]] {
        let text = format!("options.name = 'A'\nexport.env.{first} = 'one'\nwhen.true.export.env.{later} = 'two'");
        assert_eq!(recipe(&text, &[]).export.env["A"], "two");
    }
}

#[test]
fn a_recipe_with_no_template_is_read_as_one_that_has_some() {
    for text in ["options.x = 1\nbuild.script = 'a'", "[build]\nscirpt = ''", "[build]", "source.rev = 'a'"] {
        let outcome = |more: &str| {
            let graph = load(&[("a", &format!("description = '{more}'\n{text}"))], &[("x", "2")]);
            graph.map(|graph| format!("{:?}", (&graph.nodes[0].recipe.options, &graph.nodes[0].recipe.kind)))
        };
        assert_eq!(outcome("plainly"), outcome("{{ 1 }}"));
    }
    // Its faults too come only once it is known to serve the platform.
    assert!(error(&[("a", "platforms = 'windows-x86_64'\nneds = []")]).contains("is not for linux-x86_64"));
    assert_eq!(recipe(r#"description = "\u007b{ 1 }}""#, &[]).description.as_deref(), Some("1"));
}

#[test]
fn a_list_option_spreads_into_a_list() {
    let text = r#"
        options = { flags = ["-a", "-b"], nothing = [] }
        [build.cmake]
        args = ["-1", "{{ flags }}", "{{ nothing }}", "-D{{ flags }}", "{{ flags }}{{ flags[0] }}", "{{ flags[1] }}"]
    "#;
    assert_eq!(cmake(&recipe(text, &[])).args, ["-1", "-a", "-b", "-D-a;-b", "-a;-b-a", "-b"]);
}

#[test]
fn a_template_gives_an_item_for_each_line_only_if_it_asks() {
    let lines = "'''\r\n{# lines #}\r\n{% for flag in flags %}\r\n  {{ flag }} 1\n\n  {{ flag }}2\n{% endfor %}\n'''";
    let whole = "'''{% for flag in flags %}{{ flag }}\n{% endfor %}'''";
    let text = format!("options.flags = ['-a', '-b']\nbuild.cmake.args = [{lines}, {whole}]");
    assert_eq!(cmake(&recipe(&text, &[])).args, ["-a 1", "-a2", "-b 1", "-b2", "-a\n-b\n"]);
    assert_eq!(cmake(&recipe("build.cmake.args = '''{# lines #}\n-a\n-b'''", &[])).args, ["-a", "-b"]);
}

#[test]
fn conditions_merge_tables_append_arrays_and_replace_values_in_file_order() {
    let text = r#"
        options = { gpu = false }
        build.cmake = { dir = "a", args = "-1", defines = { X = 1 } }
        [when.'platform == "linux-x86_64"']
        build.cmake = { dir = "b", args = ["-2"], defines = { Y = 2 } }
        [when.gpu]
        build.cmake.dir = "c"
    "#;
    let plain = recipe(text, &[]);
    assert_eq!(
        (&*cmake(&plain).dir, &cmake(&plain).args.join(" "), cmake(&plain).defines.len()),
        ("b", &"-1 -2".into(), 2)
    );
    assert_eq!(cmake(&recipe(text, &[("gpu", "ON")])).dir, "c");
}

#[test]
fn extended_files_come_first_and_once_each_and_all_conditions_after_them() {
    let files = [
        (
            "a",
            "extends = ['s/b.toml', 's/c.toml']\noptions.x = [3]\nbuild.cmake = { dir = 'a', args = 'a' }\nwhen.x.build.cmake.args = 'a?'",
        ),
        ("s/b", "extends = 'd.toml'\nbuild.cmake.args = 'b'\nwhen.true.build.cmake = { dir = 'b?', args = 'b?' }"),
        ("s/c", "extends = '../s/./d.toml'\nbuild.cmake.args = '{{ x }}'"),
        ("s/d", "options = { x = [1, 2], y = 1 }\nbuild.cmake.args = 'd'\nwhen.x.build.cmake.args = 'd?'"),
    ];
    let recipe = load(&files, &[]).unwrap().nodes.remove(0).recipe;
    assert_eq!((&*cmake(&recipe).dir, &*cmake(&recipe).args.join(" ")), ("b?", "d b 3 a d? b? a?"));
    assert_eq!(recipe.options.len(), 2);
}

#[test]
fn a_source_with_no_origin_completes_its_neighbour_and_each_path_starts_at_its_own_file() {
    let files = [
        (
            "a",
            "extends = 's/b.toml'\nsource = [{ path = 'x', patches = 'q' }, { path = 'y' }]\nwhen.true.source.into = 'i'",
        ),
        ("s/b", "source = [{ path = 'w' }, { patches = 'p' }]"),
    ];
    let describe = |source: &Source| {
        let Origin::Path(local) = &source.origin else { panic!("not a path") };
        let patches = source.reshape.patches.iter().map(Spanned::get_ref);
        (Vec::from_iter([&local.path].into_iter().chain(patches).cloned()), source.reshape.into.is_some())
    };
    let expected = [("s/w", false), ("x s/p q", false), ("y", true)];
    assert_eq!(
        Vec::from_iter(load(&files, &[]).unwrap().nodes[0].recipe.sources.iter().map(describe)),
        expected.map(|(paths, into)| (paths.split(' ').map(Into::into).collect(), into))
    );
}

#[test]
fn a_fault_is_pointed_at_in_the_file_that_has_it() {
    for (own, shared, place, words) in [
        ("", "# é\n[build]\nscirpt = ''", "b.toml:3:1", "did you mean `script`?\nhint: a.toml extends this file"),
        ("", "version = '{{ x }}'", "b.toml:1:11", "`x` is not defined"),
        ("", "needs = ['c']", "b.toml:1:10", "there is no recipe `c`"),
        ("", "options.path = 1", "b.toml:1:9", "would replace $PATH"),
        ("", "options.link = 1", "b.toml:1:9", "would replace $LINK"),
        ("", "format = 2", "b.toml:1:10", "upgrade forge"),
        ("", "version = ", "b.toml:1:11", "quoted"),
        ("", "extends = 'a.toml'", "b.toml:1:11", "extends itself"),
        ("", "extends = 'c.toml'", "b.toml:1:11", "there is no file c.toml"),
        ("", "extends = [1]", "b.toml:1:12", "expected a file's path"),
        ("when.true.extends = 'c.toml'", "", "a.toml:2:11", "cannot depend on a condition"),
        ("version = 1.10", "version = '1'", "a.toml:2:11", "put it in quotes"),
    ] {
        let error = error(&[("a", &format!("extends = 'b.toml'\n{own}")), ("b", shared)]);
        assert!(error.contains(&format!("{place}\n")) && error.contains(words), "{error}");
    }
}

#[test]
fn a_recipe_can_say_why_it_does_not_serve() {
    let files = [("a", "needs = 'b'"), ("b", "options.old = true\nwhen.old.unsupported = 'it is too old'")];
    assert_eq!(error(&files), "`b` cannot be built for linux-x86_64 on linux-x86_64: it is too old");
    assert!(load(&files, &[("old", "false")]).is_ok());
}

#[test]
fn faults_are_pointed_at_with_a_next_step() {
    for (text, place, words) in [
        ("version = 1.10", "1:11", "put it in quotes"),
        ("[build]\nscirpt = ''", "2:1", "did you mean `script`?"),
        ("[when.false]\nneds = []", "2:1", "did you mean `needs`?"),
        ("options.rocm = '7'\nversion = '{{ rocn }}'", "2:11", "did you mean `rocm`?"),
        ("options.path = 'x'", "1:9", "would replace $PATH"),
        ("options.version = '1'", "1:9", "a meaning of its own"),
        ("build = 'make'", "1:9", "expected a table, and found string"),
        ("version = '1'\nbase.image = 'i'\nconfirm.a = { env = 'V', macros = 'M' }", "3:9", "name it as `file`"),
        ("needs = ['b']", "1:10", "there is no recipe `b`"),
        ("needs = ['a']", "1:10", "cycle: a -> a"),
        ("[[source]]\nurl = 'u'\nrev = 'x'", "3:7", "belongs to `git` sources"),
        ("[[source]]\nurl = 'u'\nsha256 = 'abc'", "3:10", "64 hexadecimal digits"),
        ("format = 2\nnew = 1", "1:10", "upgrade forge"),
        ("requires.cuda = '~12'", "1:17", "not a version requirement"),
        ("[matrix]\nx = [1]\nexclude = [{ x = 2 }]", "3:14", "no `x` of `2`"),
    ] {
        let error = error(&[("a", text)]);
        assert!(error.contains(&format!("a.toml:{place}\n")) && error.contains(words), "{error}");
    }
}

#[test]
fn a_value_flows_down_however_a_recipe_is_reached() {
    let files = [
        ("root", "needs = ['a-leaf', 'middle']"),
        ("a-leaf", "options.rocm = '6'\nversion = '{{ rocm }}'"),
        ("middle", "options.rocm = '7'\nneeds = ['a-leaf']"),
    ];
    let leaf_version = |with| load(&files, with).unwrap().nodes[0].recipe.version.clone().unwrap();
    assert_eq!((leaf_version(&[]), leaf_version(&[("rocm", "8")])), ("7".into(), "8".into()));
}

#[test]
fn siblings_that_disagree_need_somebody_above_them() {
    let mut files = [("root", "needs = ['a', 'b']"), ("a", "options.x = 1"), ("b", "options.x = 2")];
    assert!(error(&files).starts_with("the option `x` is `1` in `a`, but `2` in `b`"));
    files[0].1 = "needs = ['a', 'b']\noptions.x = 3";
    assert_eq!(load(&files, &[]).unwrap().options()["x"], &Value::Integer(3));
}

#[test]
fn a_recipe_is_refused_only_for_the_values_that_are_settled() {
    let refusing = "options.x = 1\nwhen.'x == 1'.unsupported = 'x is 1'";
    let mut files = [("root", "needs = ['a', 'b']"), ("a", refusing), ("b", "needs = ['a']\noptions.x = 2")];
    assert_eq!(load(&files, &[]).unwrap().options()["x"], &Value::Integer(2));
    files[2].1 = "needs = ['a', 'absent']";
    assert!(error(&files).contains("x is 1"));
    files[2].1 = "needs = ['a']";
    assert!(error(&files).contains("x is 1"));
}

#[test]
fn with_is_typed_like_the_default() {
    let text = "options = { archs = [89], n = 1 }";
    assert_eq!(
        recipe(text, &[("archs", "90, 100")]).options["archs"],
        Value::List(vec![Value::Integer(90), Value::Integer(100)])
    );
    assert!(load(&[("a", text)], &[("n", "many")]).err().unwrap().contains("a whole number"));
}

#[test]
fn a_matrix_leaves_out_its_exclusions() {
    let text = "[matrix]\nrocm = ['6', '7']\nmode = ['a', 'b']\nexclude = [{ rocm = '6', mode = 'a' }]";
    let template = Files(&[("a", text)]).template("a").unwrap();
    let variants: Vec<_> =
        template.matrix.variants().iter().map(|it| format!("{}{}", it["mode"], it["rocm"])).collect();
    assert_eq!(variants, ["a7", "b6", "b7"]);
}

#[test]
fn a_clash_names_both_paths_and_the_option_that_settles_it() {
    let files = [
        ("app", "needs = ['ort', 'sdk']\noptions.cuda = '11.8'"),
        ("ort", "requires.cuda = '>=12.0'"),
        ("sdk", "needs = ['cuda']"),
        ("cuda", "options.cuda = '12.8'\nversion = '{{ cuda }}'"),
    ];
    let expected = "`ort` requires cuda >=12.0, but `cuda` provides 11.8\n  required by: app -> ort\n  \
                    provided by: app -> sdk -> cuda\nhint: `--with cuda=12.8` settles it";
    assert_eq!(error(&files), expected);
}

#[test]
fn a_compiler_requirement_is_held_against_the_base_of_the_build() {
    let mut files = [
        ("app", "needs = ['cuda']\nbuild.script = ''"),
        ("cuda", "requires.gcc = '<15'"),
        ("old", "base.image = 'x'\nprovides.gcc = '13.3'"),
    ];
    assert!(error(&files).starts_with("`cuda` requires gcc <15, but this machine has 15.1.0"));
    files[0].1 = "needs = ['cuda']\nbuild = { base = 'old', script = '' }";
    assert!(load(&files, &[]).is_ok());
    assert!(error(&[("a", "requires.cudnn = '9'")]).contains("which nothing provides"));
}

#[test]
fn versions_compare_by_their_numbers() {
    let allows =
        |bounds: &str, version| Requirement::try_from(crate::document::Text(bounds.into())).unwrap().allows(version);
    assert!(
        allows(">7.2", "7.14") && allows(">=10, <11", "10.9.0.34") && allows("<=12.8", "12.8.1.012") && allows("*", "")
    );
    assert!(!allows("12.8", "12.80") && !allows("!=9", "9.8") && !allows(">=1", "unknown"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_option_s_text_is_never_a_template(value in r#"[{}%#$"'\\; a\n]{0,12}"#) {
        let recipe = recipe("options.x = ''\nexport.env.X = '{{ x }}'", &[("x", &value)]);
        prop_assert_eq!(&recipe.export.env["X"], &value);
    }

    #[test]
    fn a_damaged_recipe_is_an_error_and_no_panic(place: prop::sample::Index, junk in r#"[\[\]{}=.'"é\n1]{0,3}"#) {
        let text = "version='{{x}}'\noptions.x=[1]\n[[source]]\nurl='u'\n[when.'x'.build]\nscript=''\n[matrix]\ny=[1]";
        let (start, end) = text.split_at(place.index(text.len()));
        if let Err(error) = load(&[("a", &format!("{start}{junk}{end}"))], &[]) {
            prop_assert!(error.contains("a.toml:"), "{}", error);
        }
    }
}
