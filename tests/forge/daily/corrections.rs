//! The catalog's corrections, in projects that the first release wrote. It copied its catalog byte for byte.

use serde_json::{Value, json};

use crate::support::material::bash;
use crate::world::World;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/project/copies/released");
const TAKE: &str = "update --catalog --offline";
const CUDA: &str = "recipes/cuda.toml";

/// With these files of the first release's catalog, or with all.
fn first_release(files: &str) -> World {
    let world = World::new();
    bash(&world.project, &format!("mkdir recipes; tar -xzf '{RELEASED}'/1-*.tar.gz -C recipes {files}"));
    world
}

fn with_cuda() -> World {
    first_release("cuda.toml ngc-tensorrt.toml")
}

/// Each file's hash.
fn snapshot(world: &World) -> String {
    bash(&world.project, "find recipes -type f | sort | xargs sha256sum")
}

fn standing(world: &World, name: &str) -> Value {
    let copies = world.forge("outdated --offline --json").success().json()["catalog"].take();
    copies.as_array().unwrap().iter().find(|copy| copy["name"] == name).unwrap()["status"].clone()
}

fn table(world: &World, path: &str) -> Value {
    json!(world.read(path).parse::<toml::Table>().unwrap())
}

fn merge_file(world: &World) -> String {
    bash(&world.project, "find recipes -name '*.merge'").trim().to_owned()
}

#[test]
fn each_carried_catalog_is_the_whole_tree_that_its_name_says() {
    let names = bash(RELEASED.as_ref(), "ls");
    assert!(names.starts_with("1-3a3df490120fd2a1466a84f0425e697c992c50c7.tar.gz"), "a76ca92's recipes/ is gone");
    for name in names.lines() {
        let script = format!("git init -q; tar -xzf '{RELEASED}/{name}'; git add -f .; git write-tree");
        assert!(name.ends_with(&format!("-{}.tar.gz", bash(&World::new().project, &script).trim())), "{name}");
    }
}

#[test]
fn a_first_release_project_adds_ort_cuda_is_told_what_is_old_and_keeps_its_edits() {
    let world = with_cuda();
    world.edit(CUDA, "cuda = \"12.8\"", "# Our driver is old.\ncuda = \"12.6\" # until June");
    world.edit(CUDA, r#""nvvm", "targets"]"#, r#""nvvm", "targets", "extras"]"#);
    world.write(CUDA, world.read(CUDA) + "prepend = { PATH = \"{{ prefix }}/extras\" }\n");
    let told = "the catalog has corrections for cuda.toml";
    let added = world.forge("add ort-cuda --offline").success().says(told).says("forge update --catalog");
    assert_eq!(added.stderr.matches("warning").count(), 1);
    assert!(world.forge("doctor").success().stdout.contains("forge update --catalog"));
    assert!(world.forge("graph ort-cuda").success().stdout.contains("ngc-tensorrt"), "the old cuda has no wheels");
    assert_eq!([standing(&world, "cuda"), standing(&world, "cudnn")], ["old-and-edited", "same"]);

    let before = snapshot(&world);
    let diff = world.forge(&format!("{TAKE} --dry-run")).success().stdout;
    assert!(diff.contains("+++ b/recipes/cuda.toml\n") && diff.contains("\n+cuda_libraries = []\n"), "{diff}");
    world.forge(&format!("{TAKE} --locked")).failure().says("--locked forbids");
    assert_eq!(snapshot(&world), before);

    world.forge(TAKE).success().says("Merged recipes/cuda.toml").says("also in recipes/shared/nvidia.toml");
    let cuda = table(&world, CUDA);
    assert_eq!(cuda["when"]["cuda_from == \"ngc\""]["source"]["include"][3], "extras");
    assert_eq!(cuda["export"]["prepend"], json!({"PATH": "{{ prefix }}/extras"}));
    assert!(world.read(CUDA).contains("# Our driver is old.\ncuda = \"12.6\" # until June\n"), "{}", world.read(CUDA));
    let graph = |name: &str| world.forge(&format!("graph {name}")).success().stdout;
    assert!(graph("ort-cuda").contains("cuda 13.0") && !graph("ort-cuda").contains("ngc-tensorrt"));
    // The new cudnn declares the option too, and lies above cuda.
    assert!(graph("cudnn").contains("cuda 12.6"), "{}", graph("cudnn"));

    let after = snapshot(&world);
    assert_eq!(standing(&world, "cuda"), "edited");
    world.forge(TAKE).success().says("no corrections");
    assert_eq!(snapshot(&world), after);
    assert!(!world.forge("add tensorrt --offline").success().stderr.contains("warning"));
}

#[test]
fn the_whole_first_catalog_becomes_what_this_forge_would_copy_with_its_pins() {
    let (world, fresh) = (first_release(""), World::new());
    let names = bash(&world.project, "cd recipes; basename -s .toml *.toml");
    assert_eq!([standing(&world, "shared/ort"), standing(&world, "hello-openvino")], ["old", "old"]);
    world.forge(TAKE).success();
    fresh.forge(&format!("add --offline {names}")).success();
    assert_eq!(snapshot(&world), snapshot(&fresh));
    let lockfile = world.read("lockfile.toml");
    assert!(lockfile.contains("openvino") && lockfile.lines().all(|line| fresh.read("lockfile.toml").contains(line)));
}

#[test]
fn a_name_takes_along_what_it_draws_on_and_all_that_shares_a_file_with_those() {
    let world = first_release("");
    world.forge(&format!("{TAKE} rocblas")).success();
    let all = ["rocblas", "rocm", "shared/rocm", "aqlprofile", "cuda", "shared/ort"].map(|name| standing(&world, name));
    assert_eq!(all, ["same", "same", "same", "same", "old", "old"]);
    world.forge(&format!("{TAKE} cdua")).failure().says("no recipe `cdua`");
}

#[test]
fn only_a_command_that_takes_from_the_catalog_speaks_of_old_copies() {
    let world = with_cuda();
    world.recipe("own", "build.script = 'true'");
    assert!(!world.forge("build own --offline").success().stderr.contains("catalog"));
    world.forge("build tensorrt --offline").failure().says("corrections for cuda.toml");
    world.forge("lock cudnn --offline").failure().says("corrections for cuda.toml");
}

#[test]
fn a_conflict_changes_no_recipe_until_its_merge_file_is_settled() {
    let (world, recipe) = (first_release(""), "recipes/ort-tensorrt.toml");
    world.edit(recipe, "cuda_archs = [\"89\"]", "cuda_archs = [\"86\"]").edit(recipe, "4GiB", "6GiB");
    let before = snapshot(&world);
    world.forge(&format!("{TAKE} --dry-run")).failure().says("conflict in recipes/ort-tensorrt.toml");
    assert_eq!(snapshot(&world), before);
    world.forge(TAKE).failure().says("no recipe was changed").says(".merge");
    let side = merge_file(&world);
    assert_eq!(
        Vec::from_iter(snapshot(&world).lines().filter(|it| !it.ends_with(&side))),
        Vec::from_iter(before.lines())
    );
    let marked = "<<<<<<< yours\ncuda_archs = [\"86\"]\n||||||| what you copied\ncuda_archs = [\"89\"]\n=======\n\
        cuda_archs = [\"89\", \"89-virtual\"]\n>>>>>>> the catalog's\n";
    world.edit(&side, marked, "cuda_archs = [\"86\"]\n=======\n").forge(TAKE).failure();
    world.edit(&side, "=======\n", "");

    // It would undo a later edit of the recipe.
    world.edit(recipe, "6GiB", "8GiB").forge(TAKE).failure();
    world.edit(recipe, "8GiB", "6GiB").forge(TAKE).success();
    let merged = table(&world, recipe);
    assert_eq!(
        [&merged["options"]["cuda_archs"], &merged["build"]["memory-per-job"]],
        [&json!(["86"]), &json!("6GiB")]
    );
    assert_eq!(merged["options"]["cuda_operators"], true);
    assert!(!world.project.join(side).exists());
    assert_eq!(standing(&world, "ort-tensorrt"), "edited");
}

#[test]
fn an_edit_that_has_no_place_in_the_new_file_is_a_conflict_that_shows_it() {
    for (file, from, to, shown) in [
        (CUDA, "[export]", "[[source]]\npath = \"stubs\"\n\n[export]", "[[source]]\npath = \"stubs\""),
        (CUDA, "linux-x86_64\"]", "linux-aarch64\"]", "platforms = [\"linux-aarch64\"]"),
        (CUDA, "platforms = [\"linux-x86_64\"]\n", "", "<<<<<<< yours\n|||||||"),
        ("recipes/shared/ort.toml", "\"dawn*\", ", "", "[\"coremltools\", \"extensions\""),
    ] {
        let world = first_release("cuda.toml ngc-tensorrt.toml shared/ort.toml");
        world.edit(file, from, to).forge(TAKE).failure().says(&format!("conflict in {file}"));
        let side = world.read(merge_file(&world));
        assert!(side.contains(shown) && side.contains("extends = "), "{side}");
    }
}

#[test]
fn scripts_lists_conditions_and_files_beside_a_recipe_merge_with_edits() {
    let world = first_release("");
    world.edit("recipes/likwid.toml", "make install", "make -s install");
    world.edit("recipes/ort-migraphx.toml", "\"miopen-hip-dev\", ", "\"miopen-hip-dev\", \"rccl\", ");
    world.edit("recipes/cudnn.toml", "include = \"cudnn*.h\"", "include = \"cudnn*.h\"\nexclude = \"*_v9.h\"");
    world.write("recipes/tensorrt.toml", world.read("recipes/tensorrt.toml") + "[when.true]\nexport.env.A = 'b'\n");
    world.edit("recipes/hello-openvino/main.c", "#include", "/* ours */ #include");
    fs_err::remove_file(world.project.join("recipes/hello-openvino/main.cpp")).unwrap();
    world.forge(TAKE).success();

    let likwid = world.read("recipes/likwid.toml");
    assert!(likwid.contains("make -s install") && likwid.contains("R0600"));
    let packages = table(&world, "recipes/ort-migraphx.toml")["options"]["rocm_packages"].to_string();
    assert!(packages.contains("rccl") && packages.contains("rocm-device-libs"));
    let sources = table(&world, "recipes/cudnn.toml")["when"]["cuda_from == \"ngc\""]["source"].take();
    assert_eq!([&sources[0]["exclude"], &sources[1]["exclude"]], [&Value::Null, &json!("*_v9.h")]);
    assert!(world.read("recipes/tensorrt.toml").rsplit("[when.").next().unwrap().starts_with("true]"));
    assert!(world.read("recipes/hello-openvino/main.c").contains("/* ours */"));
    assert_eq!(bash(&world.project, "ls recipes/hello-openvino"), "CMakeLists.txt\nLICENSE\nmain.c\n");
}

#[test]
fn a_copy_that_was_saved_on_windows_merges_like_any_and_keeps_its_line_endings() {
    let [plain, windows] = [(); 2].map(|()| with_cuda());
    let saved = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    windows.write(CUDA, saved(windows.read(CUDA)));
    assert_eq!(standing(&windows, "cuda"), "old");
    for world in [&plain, &windows] {
        world.edit(CUDA, "CUDA_HOME", "CUDA_PATH").forge(TAKE).success();
    }
    assert!(plain.read(CUDA).contains("CUDA_PATH"));
    assert_eq!(windows.read(CUDA), saved(plain.read(CUDA)));
    assert_eq!(standing(&windows, "cuda"), "edited");
}

#[test]
fn a_recipe_that_shares_only_a_name_or_comes_from_a_later_forge_is_left_alone() {
    let world = World::new();
    world.forge("add likwid ccache --offline").success();
    world.recipe("cuda", "version = \"12.8\"\nplatforms = [\"linux-x86_64\"]\n[[source]]\npath = \"/usr/local/cuda\"");
    world.edit("recipes/likwid.toml", "forge's catalog ", "forge's catalog 9").edit(
        "recipes/likwid.toml",
        "R0600",
        "R07",
    );
    // This makes it the first release's text again, and only its label shows that to be an edit.
    world.shell("sed -i '/^# ONNX Runtime/,+1d' recipes/ccache.toml").success();
    assert_eq!(["cuda", "likwid", "ccache"].map(|name| standing(&world, name)), ["own", "later", "edited"]);
    let before = snapshot(&world);
    world.forge(TAKE).success().says("no corrections");
    assert_eq!(snapshot(&world), before);
}

#[test]
fn corrections_that_would_break_another_recipe_are_not_taken() {
    let world = with_cuda();
    world.recipe("broken", "needs = 'nothing'");
    world.recipe("ours", "extends = 'cuda.toml'\noptions.cuda_libraries = 1");
    let before = snapshot(&world);
    world.forge(TAKE).failure().says("no file was changed").says("ours.toml");
    assert_eq!(snapshot(&world), before);
    world.recipe("ours", "extends = 'cuda.toml'");
    world.forge(TAKE).success().says("check your recipes that extend a corrected file: ours");
}

#[test]
fn a_value_in_an_own_recipe_that_extends_a_corrected_file_still_holds_or_gets_a_warning() {
    let world = first_release("shared/rocm.toml");
    let source = "[[source]]\napt = 'mine'\nrepository = { url = 'file:///absent/mirror', trusted = true }";
    world.recipe("mine", format!("extends = 'shared/rocm.toml'\n{source}"));
    let ran = world.forge("update --catalog").success();
    ran.says("`source.repository.url` in recipes/mine.toml now loses to a [when]").says("[when.true]");
    world.forge("lock --offline").failure().says("/absent/mirror");
    world.edit("recipes/mine.toml", "repository =", "[when.true.source]\nrepository =");
    world.forge("lock --offline --with rocm=10.1.0").failure().says("/absent/mirror");
}
