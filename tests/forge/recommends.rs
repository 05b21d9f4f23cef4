//! What an apt source lacks, since it takes no `Recommends` and runs no script.

use crate::support::repository::{Deb, Repository};
use crate::world::World;

/// Builds the recipe `sdk` of these keys, and gives what forge said.
fn build(world: &World, repository: &Repository, keys: &str) -> String {
    let url = url::Url::from_directory_path(repository.path()).unwrap();
    let repository = format!("repository = {{ url = '{url}', suite = './', trusted = true }}");
    world.recipe("sdk", format!("[[source]]\nsubdir = 'opt/sdk'\n{repository}\n{keys}"));
    world.forge("build sdk").success().stderr
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_recommended_deb_that_a_cmake_package_needs_is_reported_until_the_recipe_settles_it() {
    let needs =
        "find_dependency(Threads)\nfind_dependency(Own)\nif(NOT WIN32)\n  find_dependency(FastKernels)\nendif()";
    let repository = Repository::flat(&[
        Deb::new("sdk-dev", "1")
            .field("Depends", "compiler")
            .field("Recommends", "own-dev, threads-dev")
            .file("opt/sdk/lib/cmake/sdk/sdk-config.cmake", "include(${CMAKE_CURRENT_LIST_DIR}/needs.cmake)")
            .file("opt/sdk/lib/cmake/sdk/needs.cmake", needs)
            .file("opt/sdk/lib/cmake/sdk/FindOwn.cmake", "")
            .file("opt/sdk/share/example/example.cmake", "find_package(Gcc REQUIRED)"),
        Deb::new("compiler", "1").field("Recommends", "gcc,\n sdk-kernels (>= 1)"),
        Deb::new("sdk-kernels", "1").file("opt/sdk/lib/cmake/FastKernels/FastKernelsConfig.cmake", ""),
    ]);
    let world = World::new();
    let said = build(&world, &repository, "apt = 'sdk-dev'");
    assert!(said.contains("lib/cmake/sdk/needs.cmake needs the CMake package FastKernels"), "{said}");
    assert!(said.contains("sdk-kernels, which compiler recommends") && said.matches("warning").count() == 1, "{said}");

    for settled in [
        "apt = ['sdk-dev', 'sdk-kernels']",
        "apt = 'sdk-dev'\nwithout = 'sdk-kernels'",
        "apt = 'sdk-dev'\nexclude = 'lib/cmake'",
    ] {
        let said = build(&World::new(), &repository, settled);
        assert!(!said.contains("warning"), "{settled}: {said}");
    }
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn scripted_links_are_made_on_request_where_the_script_spells_them_out() {
    let script = r#"mkdir -p "/opt/sdk/bin"
        for name in cc absent; do ln -s "../lib/$name" "/opt/sdk/bin/$name"; done
        update-alternatives --install /opt/sdk/bin/c++ c++ /opt/sdk/lib/cc 1
        ln -sf cc /opt/sdk/lib/kept
        ln -s /opt/sdk/lib/cc /opt/sdk/share
        ln -s cc "/opt/sdk/lib/$(uname)""#;
    let files = [("lib/cc", "compiler"), ("lib/kept", "kept"), ("share/README", "")];
    let deb = Deb::new("compiler", "1").script("postinst", script);
    let deb = files.into_iter().fold(deb, |deb, (path, text)| deb.file(&format!("opt/sdk/{path}"), text));
    let (world, repository) = (World::new(), Repository::flat(&[deb]));
    let said = build(&world, &repository, "apt = 'compiler'");
    assert!(said.contains("/opt/sdk/bin/cc -> ../lib/cc") && said.contains("scripted-links = true"), "{said}");
    assert!(!world.build("sdk").join("bin/cc").exists());

    let said = build(&world, &repository, "apt = 'compiler'\nscripted-links = true");
    assert!(said.contains("did not make 3 links"), "{said}");
    assert!(["bin/absent", "lib/kept", "uname"].iter().all(|link| said.contains(link)), "{said}");
    let prefix = world.build("sdk");
    let contents = ["bin/cc", "bin/c++", "share/cc", "lib/kept"].map(|path| world.read(prefix.join(path)));
    assert_eq!(contents, ["compiler", "compiler", "compiler", "kept"]);
    assert!(prefix.join("bin/absent").symlink_metadata().is_err());
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn the_highest_alternative_wins_and_links_that_contend_are_left_to_the_user() {
    let deb = |name: &str, priority: u32, more: &str| {
        let script = format!(
            "update-alternatives --install /opt/sdk/cc cc /opt/sdk/{name} {priority} --slave /opt/sdk/{name}.1 m /opt/sdk/{name}
            update-alternatives --install /opt/sdk/tied tied /opt/sdk/{name} 1
            update-alternatives --install /opt/sdk/set set /opt/sdk/{name} {priority}
            ln -sf {name} /opt/sdk/last; ln -s old /opt/sdk/agreed; {more}"
        );
        Deb::new(name, "1").script("postinst", &script).file(&format!("opt/sdk/{name}"), name)
    };
    let old = deb("old", 9, "update-alternatives --set set /opt/sdk/old");
    let (world, repository) = (World::new(), Repository::flat(&[deb("mid", 20, ""), deb("new", 100, ""), old]));
    let said = build(&world, &repository, "apt = ['mid', 'new', 'old']\nscripted-links = true");
    assert!(said.contains("/opt/sdk/last -> new") && said.contains("/opt/sdk/tied -> /opt/sdk/new"), "{said}");
    let prefix = world.build("sdk");
    let contents = ["cc", "new.1", "set", "agreed"].map(|path| world.read(prefix.join(path)));
    assert_eq!(contents, ["new", "new", "old", "old"]);
    assert!(["last", "tied", "old.1"].iter().all(|path| !prefix.join(path).exists()));
}
