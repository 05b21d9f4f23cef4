//! The whole of what the main commands print. Times, sizes, hashes and the test's own paths are masked.

use crate::support::archives::{tar_gz, zip};
use crate::support::server::Server;
use crate::world::{Ran, World};

/// A download, a build of it, and a program that needs that.
fn project() -> (World, Server) {
    let (mut world, origin) = (World::new(), Server::files([("sdk-1.2.tar.gz", tar_gz(&["include/sdk.h = 1"]))]));
    world.write("forge.toml", format!("mirrors.'vendor.test' = '{}'", origin.url("")));
    world.recipe("sdk", "description = 'An SDK'\nversion = '1.2'\nsource.url = 'https://vendor.test/sdk-1.2.tar.gz'");
    let app = "needs = 'sdk'\noptions.level = 1\nbuild.script = 'echo $LEVEL >$PREFIX/level'\ntest.script = 'true'";
    world.set("FORGE_NO_SANDBOX", "1").recipe("app", app);
    (world, origin)
}

fn masked(world: &World, text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace(world.beside("").to_str().unwrap(), "[DIR]/");
    let mask = |word: &str| {
        let is_number = |text: &str| text.contains('.') && text.parse::<f64>().is_ok();
        match word.rsplit_once('/') {
            _ if word.trim_end().strip_suffix('s').is_some_and(is_number) => word.replace(word.trim_end(), "[TIME]"),
            Some((directory, name)) if name.trim_end().len() == 64 => format!("{directory}/[KEY]{}", &name[64..]),
            _ => word.to_owned(),
        }
    };
    text.split_inclusive([' ', '\n']).map(mask).collect()
}

#[track_caller]
fn assert_prints(world: &World, arguments: &str, code: i32, expected: &str) {
    let Ran { code: found, stdout, stderr } = world.forge(arguments);
    let printed = masked(world, &format!("\n{stderr}--- stdout\n{stdout}"));
    assert!((found, &*printed) == (Some(code), expected), "exit {found:?}:{printed}");
}

/// As a terminal of 80 columns shows it, with no progress bars.
fn on_a_terminal(world: &World, arguments: &str) -> String {
    let ran = world.shell(&format!("CI=1 NO_COLOR=1 script -qc 'stty cols 80 rows 50; forge {arguments}' /dev/null"));
    masked(world, &ran.success().stdout)
}

#[test]
fn a_build_says_what_it_does_and_why() {
    let (world, _origin) = project();
    assert_prints(
        &world,
        "build app",
        0,
        "
    Fetching sdk-1.2.tar.gz
     Updated lockfile.toml with new pins
    Building app
     Testing app
    Finished 1 built, 1 fetched in [TIME]
--- stdout
[DIR]/project/.forge/app
",
    );
    assert_prints(
        &world,
        "build app",
        0,
        "
    Finished 2 up to date in [TIME]
--- stdout
[DIR]/project/.forge/app
",
    );
    assert_prints(
        &world,
        "why app --with level=2",
        0,
        "
--- stdout
app: `level`: 1 to 2
",
    );
    assert_prints(
        &world,
        "build app --with level=2",
        0,
        "
    Building app (`level`: 1 to 2)
     Testing app
    Finished 1 built, 1 up to date in [TIME]
--- stdout
[DIR]/project/.forge/app-level-2
",
    );
}

#[test]
fn a_failed_build_shows_its_log_and_the_next_steps() {
    let (world, _origin) = project();
    world.recipe("bad", "build.script = 'echo compiling; no-such-compiler'");
    let ran = masked(&world, &world.forge("build bad").failure().stderr);
    let (start, end) = ran.split_once("[DIR]/store/builds/").unwrap();
    assert_eq!(
        start,
        "    Building bad
error: the build of `bad` failed (exit status: 127); the end of its log:
  | compiling
  | "
    );
    assert_eq!(end.split_once(": line 1: ").unwrap().1, "no-such-compiler: command not found
hint: the whole log is at [DIR]/store/logs/[KEY]
hint: `no-such-compiler` was not found; add a recipe that has it to `tools`, or its package to `apt` for a pinned base, or to this machine for a host build
hint: `forge shell bad --failed` enters its directory, and --resume goes on from there
");
}

#[test]
fn recipes_are_listed_drawn_and_locked() {
    let (world, _origin) = project();
    assert_prints(
        &world,
        "list --options",
        0,
        "
--- stdout
app
          --with level=1
sdk  1.2  An SDK
",
    );
    assert_prints(
        &world,
        "graph app",
        0,
        "
--- stdout
app
└── sdk 1.2
",
    );
    assert_prints(
        &world,
        "lock",
        0,
        "
    Fetching sdk-1.2.tar.gz
      Pinned https://vendor.test/sdk-1.2.tar.gz
--- stdout
",
    );
    assert_prints(
        &world,
        "lock",
        0,
        "
      Locked lockfile.toml is up to date
--- stdout
",
    );
}

#[test]
fn another_tool_s_word_for_a_key_leads_to_forge_s() {
    let world = World::new();
    assert_prints(
        world.recipe("app", "depends = ['sdk']\n"),
        "graph app",
        1,
        "
error: unknown key `depends`
 --> [DIR]/project/recipes/app.toml:1:1
  |
1 | depends = ['sdk']
  | ^^^^^^^
hint: did you mean `needs`?
--- stdout
",
    );
    for (text, meant) in [("[build]\nbuild_requires = []", "tools"), ("source = { git = 'a', tag = 'v1' }", "rev")] {
        world.recipe("app", text).forge("graph app").failure().says(&format!("did you mean `{meant}`?"));
    }
}

#[test]
fn the_catalog_is_listed_as_it_is_whatever_the_project_has_copied() {
    let world = World::new();
    let version = |arguments: &str| {
        let listed = world.forge(arguments).success().json();
        listed.as_array().unwrap().iter().find(|recipe| recipe["name"] == "zlib").unwrap()["version"].clone()
    };
    let shipped = version("list --catalog --json");
    world.recipe("zlib", "version = '0.1'");
    assert_eq!([version("list --catalog --json"), version("list --json")], [shipped, "0.1".into()]);
}

#[test]
fn a_first_build_is_not_compared_with_another_project_s() {
    let (first, mut second) = (World::new(), World::new());
    first.recipe("app", "build.script = 'touch $PREFIX/first'").build("app");
    second.set("FORGE_STORE", &first.store).recipe("app", "build.script = 'touch $PREFIX/second'");
    assert_eq!(second.forge("why app --json").success().json()["never-built"][0], "app");
    second.forge("build app").success().says("Building app\n");
    second.edit("recipes/app.toml", "second", "third").forge("build app").success().says("(`script` changed)");
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn the_versions_that_pip_chose_are_shown() {
    let mut world = World::new();
    for (name, version, more) in [("tool", "1.0", ""), ("tool", "2.5", "Requires-Dist: extra\n"), ("extra", "3", "")] {
        let wheel = zip(&[
            &format!(
                "{name}-{version}.dist-info/METADATA = Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{more}"
            ),
            &format!("{name}-{version}.dist-info/WHEEL = Wheel-Version: 1.0\nTag: py3-none-any\n"),
        ]);
        world.write(format!("../wheels/{name}-{version}-py3-none-any.whl"), wheel);
    }
    let wheels = world.beside("wheels");
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels).recipe("tool", "source.pip = 'tool>=1'");
    for command in ["build tool", "lock"] {
        world.forge(command).success().says("Chose tool 2.5 (and 1 more package)\n");
        world.shell("rm lockfile.toml").success();
    }
}

#[test]
fn a_terminal_of_80_columns_breaks_no_word() {
    let (world, _origin) = project();
    world.recipe("bad", "build.script = 'no-such-compiler 2>&1 | cut -d: -f3-'");
    let failure = on_a_terminal(&world, "build bad; true");
    assert!(
        failure.ends_with(
            "
hint: `no-such-compiler` was not found; add a recipe that has it to `tools`, or
its package to `apt` for a pinned base, or to this machine for a host build
hint: `forge shell bad --failed` enters its directory, and --resume goes on from
there
"
        ),
        "{failure}"
    );
    for arguments in ["list --catalog", "doctor", "--help", "build --help", "lock --help", "add --help", "du"] {
        let (shown, logged) = (on_a_terminal(&world, arguments), world.forge(arguments).success().stdout);
        assert_eq!(shown.lines().find(|line| line.chars().count() > 80), None, "in `forge {arguments}`");
        assert!(shown.split_whitespace().eq(masked(&world, &logged).split_whitespace()), "{shown}");
    }
}
