//! What holds for needs holds for the other kinds of input.

use super::{Cache, read, use_store, write_program};
use crate::support::archives::tar;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::world::World;

#[test]
fn the_same_tools_in_another_order_are_another_build() {
    let mut world = World::new();
    for name in ["a", "m"] {
        write_program(&world.project.join(format!("{name}/{name}-bin/who")), &format!("echo {name}"));
        world.recipe(name, format!("source.path = '../{name}'\nexport.prepend.PATH = '{name}-bin'"));
    }
    world.recipe("z", "needs = 'a'\nbuild.script = 'touch $PREFIX/z'");
    let who = |world: &World, tools: &str| {
        world.recipe("app", format!("[build]\ntools = {tools}\nscript = 'who >$PREFIX/who'"));
        read(&world.build("app"), "who")
    };
    who(&world, "['m', 'z']");
    let warm = who(&world, "['a', 'm', 'z']");
    use_store(&mut world, "empty");
    assert_eq!(warm, who(&world, "['a', 'm', 'z']"));
}

/// `app` draws on `lib`, whose build is resumed.
fn assert_is_held_back(app: &str) {
    let mut world = World::new();
    Cache::new(&mut world);
    world.recipe("lib", "build.script = 'test -e tried || { touch tried; false; }; echo lib >$PREFIX/lib'");
    world.recipe("app", app).forge("build lib").failure();
    assert_eq!(world.forge("build lib --resume").success().subjects("Resuming"), ["lib"]);
    world.forge("build app --push").success().says("from a resumed build");

    // The mark must outlast the input, which no prefix keeps from `gc`.
    fs_err::remove_dir_all(world.project.join(".forge/lib")).unwrap();
    for collect in [false, true] {
        if collect {
            world.forge("gc").success();
        }
        let pushed = world.forge("push app --json").success().json();
        assert_eq!([&pushed["uploaded"], &pushed["present"]], [&serde_json::json!([]); 2], "{pushed}");
        assert!(pushed["held-back"][0]["results"].as_array().unwrap().contains(&"app".into()), "{pushed}");
    }
    world.forge("push app --resumed").success();
    use_store(&mut world, "empty");
    assert!(world.forge("build app").success().subjects("Building").is_empty());
}

#[test]
fn what_needs_a_resumed_build_is_held_back() {
    assert_is_held_back("needs = 'lib'\nbuild.script = 'cp $PREFIX/lib $PREFIX/app'");
}

#[test]
fn what_has_a_resumed_build_as_a_tool_is_held_back() {
    assert_is_held_back("build = { tools = 'lib', script = 'cp $TOOLS/lib $PREFIX/app' }");
}

#[test]
fn what_has_a_resumed_build_as_a_build_need_is_held_back() {
    assert_is_held_back("build = { needs = 'lib', script = 'cp $PREFIX/lib $PREFIX/app' }");
}

#[test]
fn what_is_cut_from_a_resumed_build_is_held_back() {
    assert_is_held_back("source = { recipe = 'lib', into = 'app' }");
    assert_is_held_back("source.recipe = 'lib'\nbuild.script = 'cp lib $PREFIX/app'");
}

/// Each base is given as a tag and the version that it claims. The images differ only in `$TAG`.
fn assert_each_base_is_confirmed(evidence: &str, [right, wrong]: [(&str, &str); 2]) {
    let (contents, layers) = (Contents::default(), [shell_layer(), tar(&["version = 1.0"])]);
    for tag in ["1.0", "2.0"] {
        contents.image(tag, &format!("linux/{ARCHITECTURE}"), &[&layers[0], &layers[1]]);
    }
    let registry = contents.serve();
    for commands in [&["right wrong"][..], &["wrong right"], &["right", "wrong"], &["wrong", "right"]] {
        let world = World::new();
        for (name, (tag, claim)) in [("right", right), ("wrong", wrong)] {
            let base = format!("base.image = '{}/sdk:{tag}'", registry.host());
            world.recipe(name, format!("{base}\nprovides.sdk = '{claim}'\nconfirm.sdk.{evidence}"));
        }
        for names in commands {
            let ran = world.forge(&format!("build --json --keep-going {names}"));
            for entry in ran.json().as_array().unwrap() {
                let is_refused = entry["error"].as_str().map(|error| error.contains("`wrong` claims sdk"));
                assert_eq!(is_refused, (entry["name"] == "wrong").then_some(true), "{commands:?}: {entry}");
            }
        }
    }
}

#[test]
fn two_bases_of_one_image_each_have_their_own_claim_confirmed() {
    assert_each_base_is_confirmed("file = 'version'", [("1.0", "1.0"), ("1.0", "2.0")]);
}

#[test]
fn a_script_that_confirms_is_run_for_each_image_s_variables() {
    crate::needs_namespaces!();
    assert_each_base_is_confirmed("script = 'echo $TAG'", [("1.0", "1.0"), ("2.0", "1.0")]);
}

#[test]
fn a_build_need_s_files_that_may_not_be_redistributed_reach_no_public_cache() {
    let mut world = World::new();
    Cache::new(&mut world);
    world.recipe("vendor", "redistributable = false\nbuild.script = 'echo secret >$PREFIX/libvendor.so'");
    world.recipe("app", "build = { needs = 'vendor', script = 'echo >$PREFIX/app; chmod -R a+rX $PREFIX' }");
    world.recipe("cut", "source.recipe = 'app'").build("cut");
    let pushed = world.forge("push cut app --json").success().json();
    assert_eq!(pushed["uploaded"], serde_json::json!([]), "{pushed}");
}

#[test]
fn a_base_that_was_saved_in_a_cache_outlasts_the_upgrade() {
    let (mut world, contents) = (World::new(), Contents::default());
    Cache::new(&mut world);
    contents.image("1", &format!("linux/{ARCHITECTURE}"), &[&tar(&["sdk/version = 1"])]);
    let registry = contents.serve();
    world.set("FORGE_CACHE_PRIVATE", "true").write("lockfile.toml", "builder = 1\n");
    world.recipe("image", format!("base.image = '{}/sdk:1'", registry.host()));
    world.recipe("sdk", "source = { recipe = 'image', subdir = 'sdk' }");
    world.shell("forge push --sources && forge lock --upgrade && forge cache prune --older-than 0s").success();
    use_store(&mut world, "empty");
    assert_eq!(read(&world.build("sdk --offline"), "version"), "1");
}
