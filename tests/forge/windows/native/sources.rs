//! One lockfile, one cache and one tree id for both systems.

use super::Windows;
use crate::support::archives::{tar_gz, zip};
use crate::support::git::Repositories;
use crate::support::material::{bash, material};
use crate::support::registry::Contents;
use crate::support::repository::{Deb, Repository};
use crate::support::server::Server;
use crate::support::wine::{Wine, windows_path};
use crate::world::{Ran, World};

const WINDOWS: &str = "--platform windows-x86_64";

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_lockfile_from_linux_serves_unchanged_and_so_does_what_linux_pushed() {
    let server =
        Server::files([("sdk.zip", zip(&["include/sdk.h = sdk"])), ("app.tgz", tar_gz(&["app-1/a.txt = app"]))]);
    let mut linux = World::new();
    linux.write("forge.toml", "platforms = ['linux-x86_64', 'windows-x86_64']");
    linux.recipe("sdk", format!("source.url = '{}'", server.url("sdk.zip")));
    let app = r#"
        needs = "sdk"
        source = { url = "URL", subdir = "*" }
        build.script = 'cp a.txt "$PREFIX"; echo bash >"$PREFIX/by.txt"'
        [when.'build_platform == "windows-x86_64"'.build]
        script = '''
        copy a.txt "%PREFIX%"
        echo cmd>"%PREFIX%\by.txt"
        '''"#;
    linux.recipe("app", app.replace("URL", &server.url("app.tgz"))).forge("lock").success();
    let key = linux.forge("key new --json").success().json();
    let cache = linux.beside("cache");
    linux.set("FORGE_CACHE", &cache).set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    let pushed = linux.identity(&format!("sdk --push {WINDOWS}"));

    // As git checks it out on Windows.
    let mut windows = Windows::around(linux.second_machine("checkout"));
    bash(&windows.world.project, r"sed -i -z 's/\n/\r\n/g' *.toml recipes/*.toml");
    let lockfile = windows.world.read("lockfile.toml");
    windows.env.push(("FORGE_CACHE", windows_path(&cache)));
    windows.env.push(("FORGE_CACHE_KEYS", key["public"].as_str().unwrap().to_owned()));
    let restored = windows.forge("build sdk --locked --offline --json").success();
    assert_eq!((restored.identity(), &restored.json()[0]["recipes"][0]["status"]), (pushed, &"restored".into()));

    windows.env.push(("FORGE_HOST_ID", "runners".to_owned()));
    let built = windows.forge("build app").success();
    assert_eq!((built.subjects("Building"), built.stdout.trim_end()), (vec!["app"], &*windows.path(".forge/app")));
    assert_eq!(
        ["a.txt", "by.txt", "include/sdk.h"].map(|it| windows.read(&format!(".forge/app/{it}"))),
        ["app", "cmd\n", "sdk"]
    );
    assert!(windows.forge("build app --locked").success().subjects("Building").is_empty());
    windows.forge("lock --locked").success();
    assert_eq!(windows.world.read("lockfile.toml"), lockfile);

    // What Windows pushes, another Windows with the same id restores.
    windows.env.push(("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap().to_owned()));
    windows.forge("push app").success();
    windows.env.push(("FORGE_STORE", r"C:\another".to_owned()));
    assert!(windows.forge("build app --offline").success().subjects("Building").is_empty());

    fs_err::remove_file(windows.world.project.join("lockfile.toml")).unwrap();
    windows.forge("lock").success();
    assert_eq!(windows.world.read("lockfile.toml"), linux.read("lockfile.toml"));
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe and user namespaces; run scripts/test"]
fn what_linux_built_in_a_pinned_base_is_restored_and_never_built() {
    let images = Contents::default();
    images.image("1", "linux/amd64", &[&crate::support::registry::shell_layer()]);
    let (registry, mut linux) = (images.serve(), World::new());
    linux.write("forge.toml", format!("mirrors.'images.example' = '{}'", registry.url("")));
    linux.recipe("base", "base.image = 'images.example/base:1'");
    linux.recipe("lib", r#"build = { base = "base", script = 'echo "at $PREFIX/lib" >"$PREFIX/where.txt"' }"#);
    let key = linux.forge("key new --json").success().json();
    let cache = linux.beside("cache");
    linux.set("FORGE_CACHE", &cache).set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    let pushed = linux.identity(&format!("lib --push {WINDOWS}"));

    let mut windows = Windows::around(linux.second_machine("checkout"));
    windows.forge("build lib").failure().says("which takes Linux").says("--build-platform linux-x86_64");
    windows.forge("build lib --build-platform linux-x86_64").failure().says("no cache has `lib`");
    windows.env.push(("FORGE_CACHE", windows_path(&cache)));
    windows.env.push(("FORGE_CACHE_KEYS", key["public"].as_str().unwrap().to_owned()));
    assert_eq!(windows.identity("lib --locked --offline --build-platform linux-x86_64"), pushed);
    assert_eq!(
        windows.read(".forge/lib/where.txt"),
        format!("at {}\n", windows.path(".forge/lib/lib").replace('\\', "/"))
    );
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe and dpkg-dev; run scripts/test"]
fn every_kind_of_source_has_the_key_and_tree_that_it_has_on_linux() {
    let files =
        ["top/bin/run* = #!/bin/sh", "top/lib/a.so.1 = a", "top/lib/a.so -> a.so.1", "top/lib64 -> lib", "top/e/"];
    let server = Server::files([("a.tgz", tar_gz(&files)), ("a.zip", zip(&files))]);
    let repositories = Repositories::default();
    let inner = repositories.commit("inner", "echo inner >inner.txt");
    repositories.run("outer", "true");
    repositories.link("outer", "sub", "../inner", &inner);
    repositories.commit(
        "outer",
        "echo a >a.txt; echo b >run; chmod +x run; ln -s a.txt link; echo '* text=auto' >.gitattributes",
    );
    let git = repositories.serve();
    let debs = Repository::flat(&[Deb::new("sdk", "1")
        .executable("opt/sdk/bin/tool", "x")
        .link("opt/sdk/now", "/opt/sdk/bin")]);
    let apt = Server::directory(debs.path());
    let images = Contents::default();
    images.image("1", "linux/amd64", &[&tar_gz(&files)]);
    let registry = images.serve();

    let linux = World::new();
    linux.write("forge.toml", format!("mirrors.'images.example' = '{}'", registry.url("")));
    let sources = [
        ("tar", format!("url = '{}'", server.url("a.tgz"))),
        ("zip", format!("url = '{}'", server.url("a.zip"))),
        ("git", format!("git = '{}'\nrev = 'main'", git.url("outer"))),
        (
            "apt",
            format!(
                "apt = 'sdk'\nsubdir = 'opt/sdk'\nrepository = {{ url = '{}', suite = './', trusted = true }}",
                apt.url("")
            ),
        ),
        ("image", "image = 'images.example/sdk:1'\nsubdir = 'top'".to_owned()),
    ];
    sources.iter().for_each(|(name, keys)| _ = linux.recipe(name, format!("[[source]]\n{keys}")));
    let windows = Windows::around(linux.second_machine("checkout"));
    for (name, _) in sources {
        let arguments = format!("{name} --platform linux-x86_64");
        assert_eq!(windows.identity(&arguments), linux.identity(&arguments), "{name}");
    }
    assert_eq!(windows.world.read("lockfile.toml"), linux.read("lockfile.toml"));
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_checkout_by_windows_git_has_the_trees_of_one_by_linux_git() {
    let linux = World::new();
    linux.recipe(
        "app",
        "[[source]]\npath = '../app'\npatches = ['fix.patch']\n[[source]]\npath = '../notes.txt'\nunpack = false",
    );
    linux.write("recipes/fix.patch", "--- a/src/a.c\n+++ b/src/a.c\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n");
    linux.write("app/src/a.c", "one\ntwo\n").write("app/dos.txt", "kept\r\n").write("app/data", "\0\r\n");
    linux.write("app/run.sh", "true\n").write("app/run.bat", "rem\r\n").write("notes.txt", "a\nb\n");
    linux.write("app/.gitattributes", "*.bat text eol=crlf\n").write("app/.gitignore", "out\n");
    let commit = "chmod +x app/run.sh; ln -s src app/link; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a";
    linux.shell(commit).success();
    let checkout = World::new();
    let clone = format!("git clone -q -c core.autocrlf=true -c core.symlinks=false '{}' .", linux.project.display());
    checkout.shell(&format!("{clone}; chmod -x app/run.sh; touch app/out")).success();
    assert_eq!((checkout.read("app/src/a.c"), checkout.read("app/link")), ("one\r\ntwo\r\n".into(), "src".into()));

    let windows = Windows::around(checkout);
    let before = windows.identity("app");
    assert_eq!(before, linux.identity(&format!("app {WINDOWS}")));
    assert_eq!(windows.read(".forge/app/link/a.c"), "one\nthree\n");

    linux.write("app/run.sh", "edited\n").shell("chmod +x app/dos.txt").success();
    windows.world.write("app/run.sh", "edited\r\n").shell("git update-index --chmod=+x app/dos.txt").success();
    let after = windows.identity("app");
    assert_ne!(after, before);
    assert_eq!(after, linux.identity(&format!("app {WINDOWS}")));
}

/// Python for Windows in `env`, and Ninja's wheel in `wheels`.
fn python() -> std::path::PathBuf {
    material("windows-python", |directory| {
        let create =
            "micromamba create -q -y -p \"$PWD/env\" --override-channels -c conda-forge --platform win-64 python=3.11";
        bash(directory, create);
        bash(directory, "python3 -m pip install -q --upgrade --no-compile --target env/Lib/site-packages pip");
        bash(
            directory,
            "python3 -m pip download -q --platform win_amd64 --only-binary :all: -d wheels ninja==1.11.1.4",
        );
    })
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe and Python for Windows from conda-forge; run scripts/test"]
fn windows_pip_pins_and_fetches_what_linux_pip_does() {
    let staged = python();
    let mut linux = World::new();
    linux.recipe("ninja", "source = { pip = 'ninja', python = '3.12' }");
    linux.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", staged.join("wheels"));
    let mut windows = Windows::around(linux.second_machine("checkout"));
    windows.env.push(("WINEPATH", [staged.join("env"), staged.join("env/Library/bin")].map(windows_path).join(";")));
    windows.env.extend([("PIP_NO_INDEX", "1".to_owned()), ("PIP_FIND_LINKS", windows_path(staged.join("wheels")))]);
    assert_eq!(windows.identity("ninja"), linux.identity(&format!("ninja {WINDOWS}")));
    assert_eq!(windows.world.read("lockfile.toml"), linux.read("lockfile.toml"));
    assert!(windows.forge("run ninja -- --version").success().stdout.starts_with("1.11.1"));
}

#[test]
#[ignore = "needs Wine, MinGW and Python for Windows from conda-forge; run scripts/test"]
fn a_wheel_s_entry_point_runs_in_cmd_with_its_arguments_and_its_status() {
    let (world, wine) = (World::named("my project"), Wine::start());
    let files = [
        "tool.py = import sys\ndef main():\n  print(sys.argv[1:])\n  return 7",
        "tool-1.dist-info/entry_points.txt = [console_scripts]\nmy-tool=tool:main",
    ];
    world.write("recipes/tool.whl", zip(&files)).recipe("tool", "source.path = 'tool.whl'");
    let path = [world.build(&format!("tool {WINDOWS}")).join("bin"), python().join("env")].map(windows_path).join(";");
    let mut cmd = wine.command("cmd");
    let ran = Ran::of(
        cmd.args(["/c", "my-tool", "a b", "c"]).current_dir(&world.project).env("WINEPATH", path).output().unwrap(),
    );
    assert_eq!((&*ran.stdout, ran.code), ("['a b', 'c']\r\n", Some(7)));
}
