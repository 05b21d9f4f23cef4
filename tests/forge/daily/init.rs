//! `forge init`, and build directories that follow their prefix.

use std::path::Path;

use crate::support::material::{bash, wheels};
use crate::world::{Ran, World};

const PRESETS: &str = "CMakePresets.json";

fn presets(world: &World) -> serde_json::Value {
    serde_json::from_str(world.read(PRESETS).trim_start_matches('\u{feff}')).unwrap()
}

#[test]
fn init_only_adds_to_the_presets_and_a_second_run_changes_nothing() {
    let world = World::new();
    let old = "\u{feff}{\r\n\t\"vendor\": {\"z\": 1.50},\r\n\t\"configurePresets\": [\r\n\t\t{ \"name\": \"base\", \
               \"generator\": \"Ninja\", \"cacheVariables\": {\"CMAKE_TOOLCHAIN_FILE\": {\"value\": \"own.cmake\"}} },\r\n\
               \t\t{ \"name\": \"dev\", \"inherits\": [\"base\"] }\r\n\t],\r\n\t\"version\": 2\r\n}\r\n";
    world.write(PRESETS, old).write("CMakeLists.txt", "").recipe("sdk", "options.size = 'small'");
    world.forge("init sdk --inherits dev --with size=large").success().says("cmake --build --preset forge");
    let new = world.read(PRESETS);
    assert!(new.starts_with(old.split_once("\r\n\t],").unwrap().0), "{new}");
    assert!(new.contains("},\r\n\t\t{\r\n\t\t\t\"name\": \"forge\",\r\n") && !new.replace("\r\n", "").contains('\n'));
    let expected = serde_json::json!({
        "CMAKE_TOOLCHAIN_FILE": "${sourceDir}/forge.cmake",
        "FORGE_ARGS": "--with=size=large",
        "FORGE_RECIPE": "sdk",
        "FORGE_TOOLCHAIN": "own.cmake",
    });
    assert_eq!(presets(&world)["configurePresets"][2]["cacheVariables"], expected);
    assert_eq!(presets(&world)["buildPresets"][0]["configurePreset"], "forge");
    assert_eq!(presets(&world)["version"], 2);

    let state = || bash(&world.project, "stat -c '%n %y' *; cat forge.cmake CMakePresets.json");
    let before = state();
    world.forge("init sdk --inherits dev --with size=large").success().says("Keeping");
    world.forge("init sdk --inherits dev").success().says("also sets FORGE_ARGS=--with=size=large");
    world.forge("init sdk --with size=tiny").failure().says("there is a preset `forge` already").says("--preset");
    world.forge("init sdk --preset dev").failure().says("there is a preset `dev` already");
    world.forge("init sdk --preset new --inherits none").failure().says("no configure preset `none`");
    world.forge("init sdk --preset new --with 'size=a;b'").failure().says("cannot hold");
    assert_eq!(state(), before);
    world.write("CMakeUserPresets.json", r#"{"version": 4, "include": ["more.json"]}"#);
    world.write("more.json", r#"{"version": 4, "configurePresets": [{"name": "mine"}]}"#);
    world.forge("init sdk --preset mine").failure().says("there is a preset `mine` already");
    world.write(PRESETS, "{\n\"version\": 3,\n}").forge("init sdk").failure().says(PRESETS).says("line 3");
}

#[test]
fn init_replaces_an_edited_toolchain_file_only_on_request() {
    let world = World::new();
    world.write("CMakeLists.txt", "").recipe("sdk", "needs = []").recipe("other", "needs = []");
    world.write("forge.cmake", "# mine").forge("init sdk").failure().says("forge did not write it");
    assert!(!world.project.join(PRESETS).exists());
    world.forge("init sdk --force").success();
    let written = world.read("forge.cmake");
    world.write("forge.cmake", written.replace('\n', "\r\n"));
    assert!(!world.forge("init other --preset other").success().stderr.contains("warning"));

    let edited = format!("{written}# edited\n");
    world.write("forge.cmake", &edited).forge("init sdk").success().says("stays as it is");
    assert_eq!(world.read("forge.cmake"), edited);
    world.forge("init sdk --force").success();
    assert_eq!(world.read("forge.cmake"), written);
}

#[test]
fn init_writes_or_copies_a_recipe_that_the_project_lacks() {
    let world = World::new();
    world.forge("init sdk --needs nothing").failure().says("there is no recipe `nothing`");
    world.forge("init opnevino").failure().says("did you mean `openvino`?");
    assert_eq!(bash(&world.project, "ls"), "");
    for _ in 0..2 {
        world.forge("init sdk --needs openvino --offline").success().says("has no CMakeLists.txt");
    }
    assert!(world.read("recipes/sdk.toml").contains("needs = [\"openvino\"]"));
    world.forge("lock sdk --offline --locked").success();
    world.forge("init other --preset other").failure().says("--needs");
    world.forge("init sdk --needs zlib").failure().says("exists already");
    world.forge("init ubuntu --preset base").failure().says("is a base");

    let empty = World::new();
    empty.write("CMakeLists.txt", "").forge("init sdk").success().says("recipes/sdk.toml");
    empty.build("sdk");
}

/// Prints what the SDK's header, its CMake package and a check of its header say.
const LISTS: &str = r#"cmake_minimum_required(VERSION 3.21)
project(app C)
include(CheckSymbolExists)
find_package(Sdk REQUIRED)
set(CMAKE_REQUIRED_INCLUDES "${SDK_INCLUDE}")
check_symbol_exists(NEWER sdk.h HAS_NEWER)
add_subdirectory(app)
"#;

fn world_with_sdk(name: &str) -> World {
    let world = World::named(name);
    let app = "add_executable(app main.c)\ntarget_compile_definitions(app PRIVATE PACKAGE=${SDK_PACKAGE} CHECK=0${HAS_NEWER})";
    let main = "#include <stdio.h>\n#include <sdk.h>\nint main(void) { printf(\"%d %d %d\", HEADER, PACKAGE, CHECK); }";
    world.write("CMakeLists.txt", LISTS).write("app/CMakeLists.txt", app).write("app/main.c", main);
    world.recipe("sdk", "source.path = 'sdk'").write("recipes/sdk/include/sdk.h", "#define HEADER 1\n");
    set_package(&world, "Sdk-1", 1);
    world
}

fn set_package(world: &World, directory: &str, number: u32) {
    let text = format!("set(SDK_PACKAGE {number} CACHE STRING \"\")\nset(SDK_INCLUDE \"${{FORGE_PREFIX}}/include\")");
    world.write(format!("recipes/sdk/lib/cmake/{directory}/SdkConfig.cmake"), text);
}

fn follows_every_input(cmake: &Path, generator: &str) {
    let first = world_with_sdk("project");
    first.forge("init sdk").success();
    let mut world = first.second_machine("a clone [1]");
    world.set("PATH", format!("{}:/usr/bin:/bin", cmake.display())).set("CMAKE_GENERATOR", generator);
    world.shell("git init -q; git add .").success();
    let configured = world.shell("cmake --preset forge").success();
    assert_eq!(configured.stderr.matches("Finished").count(), 1, "{}", configured.stderr);
    let build = || world.shell("cmake --build --preset forge >&2; build/forge/app/app");
    let gives = |expected: &str| {
        let ran = build().success();
        assert_eq!(ran.stdout, expected, "{}", ran.stderr);
        ran
    };
    gives("1 1 0");
    assert_eq!(world.shell("git ls-files --others --exclude-standard").success().stdout, "");
    assert!(!gives("1 1 0").stderr.contains("Configuring"));

    world.write("recipes/sdk/include/sdk.h", "#define HEADER 2\n#define NEWER 1\n");
    gives("2 1 1");
    world.shell("rm -r recipes/sdk/lib/cmake/Sdk-1").success();
    set_package(&world, "Sdk-2", 2);
    gives("2 2 1");

    let patch = "--- a/include/sdk.h\n+++ b/include/sdk.h\n@@ -1,2 +1,2 @@\n-#define HEADER 2\n+#define HEADER 3\n #define NEWER 1\n";
    world.write("recipes/a.patch", patch).write("recipes/b.patch", patch.replace("HEADER 3", "HEADER 6"));
    world.write(
        "recipes/shared/sdk.toml",
        "options.patch = 'a'\nsource = { path = '../sdk', patches = '../{{ patch }}.patch' }",
    );
    world.recipe("sdk", "extends = 'shared/sdk.toml'");
    gives("3 2 1");
    world.edit("recipes/a.patch", "HEADER 3", "HEADER 4");
    gives("4 2 1");
    world.write("forge.toml", "options.patch = 'b'");
    gives("6 2 1");
    world.edit("recipes/shared/sdk.toml", "{{ patch }}", "a");
    gives("4 2 1");

    // The store cannot tell which files changed.
    world.edit("recipes/a.patch", "HEADER 4", "HEADER 5").shell("rm -rf .forge \"$FORGE_STORE\"").success();
    gives("5 2 1");
    world.shell("rm -rf .forge").success();
    gives("5 2 1");

    world.write("lockfile.toml", "damaged");
    for _ in 0..2 {
        assert_ne!(build().says("lockfile.toml").says("could not build `sdk`").code, Some(0));
    }
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_fresh_clone_builds_with_cmake_alone_and_follows_every_input() {
    follows_every_input(Path::new("/usr/bin"), "Ninja");
}

#[test]
#[ignore = "needs pip and make; run scripts/test"]
fn so_does_one_with_cmake_4_and_make() {
    follows_every_input(&wheels("cmake-4", "'cmake>=4,<5'").join("cmake/data/bin"), "Unix Makefiles");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn forge_runs_once_with_the_preset_s_settings_and_its_absence_is_explained() {
    let world = World::new();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(app NONE)\ninclude(CheckLanguage)\ncheck_language(C)\n\
                 message(\"got ${SIZE} ${OWN} ${CMAKE_C_COMPILER}.\")";
    let base = r#"{"version": 3, "configurePresets": [{"name": "own", "toolchainFile": "${sourceDir}/own.cmake"}]}"#;
    world.write("CMakeLists.txt", lists).write("own.cmake", "set(OWN mine)").write(PRESETS, base);
    world.recipe("sdk", "options.size = 'small'\nexport.cmake.SIZE = '{{ size }}'");
    world.forge("init sdk --inherits own --with size=large").success();
    world.shell("PATH=/usr/bin:/bin cmake --preset forge").failure().says("forge, which was not found");
    world.write("counted", "#!/bin/sh\necho run >>../runs\nexec forge \"$@\"");
    let configure = "chmod +x counted; cmake --preset forge -DFORGE_EXECUTABLE=\"$PWD/counted\"";
    world.shell(configure).success().says("got large mine /usr/bin/cc.");
    assert_eq!(world.read("../runs"), "run\n");

    // An edit between forge's reading and its end.
    let edit = format!("sed -i s/SIZE.*/SIZE=\\\"edited\\\"/ {}/recipes/sdk.toml", world.project.display());
    world.recipe(
        "sdk",
        format!(
            "options.size = 'small'\nbuild.script = '''grep -q ^export.*edited {0}/recipes/sdk.toml || {1}'''\n\
        export.cmake.SIZE = 'early'",
            world.project.display(),
            edit.replace("s/SIZE.*/", "/^export/s/SIZE.*/")
        ),
    );
    world.shell("FORGE_NO_SANDBOX=1 cmake --preset forge").success().says("changed meanwhile").says("got edited");

    let other = world.shell("cmake --preset forge -DFORGE_ARGS=--platform=linux-aarch64 -DFORGE_RECIPE=empty");
    other.failure().says("there is no recipe `empty`");
    world.recipe("empty", "needs = []").shell("cmake build/forge").failure().says("Configure with --fresh");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_build_directory_moves_to_another_profile_and_back() {
    let world = world_with_sdk("project");
    world.write("forge.toml", "[profile.odd]\nbuild-type = 'Debug'\ncflags = ['-DODD']");
    world.write("app/main.c", "int main(void) {\n#ifdef ODD\nreturn 1;\n#endif\n}");
    world.forge("init sdk --profile odd").success().says("--preset forge-odd");
    let state = |flags: &str| {
        let ran = world.shell(&format!("cmake --preset forge-odd {flags} >&2; cmake --build --preset forge-odd >&2
            grep -E '^(CMAKE_BUILD_TYPE|Sdk_DIR):' build/forge-odd/CMakeCache.txt | sed \"s|.*=||; s|$PWD||\" | xargs; build/forge-odd/app/app"));
        (ran.code, ran.stdout)
    };
    let odd = (Some(1), "Debug /.forge/sdk-odd/lib/cmake/Sdk-1\n".to_owned());
    assert_eq!(state("-G Ninja"), odd);
    assert_eq!(state("-DFORGE_PROFILE=release"), (Some(0), "/.forge/sdk/lib/cmake/Sdk-1\n".to_owned()));
    assert_eq!(state(""), odd);
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn an_edit_to_a_checkout_reaches_the_project() {
    let world = World::new();
    let library = "cmake_minimum_required(VERSION 3.21)\nproject(ask C)\nadd_library(ask ask.c)\ninstall(TARGETS ask)";
    world.write("../ask/CMakeLists.txt", library).write("../ask/ask.c", "int ask(void) { return 1; }");
    world
        .recipe("ask", "source.path = 'unused'\n[build.cmake]")
        .write("main.c", "int ask(void);\nint main(void) { return ask(); }");
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(app C)\nadd_executable(app main.c)\ntarget_link_libraries(app ask)";
    world.write("CMakeLists.txt", lists).forge("init ask").success();
    world
        .shell("cmake --preset forge -G Ninja -DFORGE_ARGS=--source=ask=../ask; cmake --build --preset forge")
        .success();
    let ran = world
        .write("../ask/ask.c", "int ask(void) { return 2; }")
        .shell("cmake --build --preset forge; build/forge/app");
    assert!(ran.code == Some(2) && !ran.stdout.contains("Building C"), "{ran:?}");
    assert!(!world.shell("cmake --build --preset forge").success().stdout.contains("Configuring"));
}

/// A compiler at one path, which claims to be this release of GCC.
fn set_compiler(world: &World, major: u32) {
    let script = format!("#!/bin/sh\nexec /usr/bin/gcc -w -U__GNUC_MINOR__ -D__GNUC_MINOR__={major} \"$@\"\n");
    world.write("recipes/kit/bin/cc", script).shell("chmod +x recipes/kit/bin/cc").success();
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn the_plain_toolchain_file_leaves_no_compiler_library_or_search_stale_and_keeps_the_user_s_settings() {
    let world = World::named("a project");
    let lists = r#"cmake_minimum_required(VERSION 3.16)
        option(EARLY "" ON)
        project(app C)
        find_path(FOUND elf.h)
        find_path(GIVEN elf.h)
        find_path(EDITED elf.h)
        file(WRITE "${CMAKE_BINARY_DIR}/seen" "${CMAKE_C_COMPILER_VERSION}|${FOUND}|${GIVEN}|${EDITED}|${CMAKE_C_FLAGS}")
        add_subdirectory(app)"#;
    world
        .write("CMakeLists.txt", lists)
        .write("app/CMakeLists.txt", "add_executable(app main.c)\ntarget_link_libraries(app -lask)");
    world.write("app/main.c", "int ask(void);\nint main(void) { return ask() + __GNUC_MINOR__; }");
    let set_library = |answer: u32| {
        let compile = format!("echo 'int ask(void) {{ return {answer}; }}' | cc -c -xc - -o ../ask.o");
        world
            .shell(&format!("{compile}; mkdir -p recipes/sdk/lib; ar rcs recipes/sdk/lib/libask.a ../ask.o"))
            .success();
    };
    let build = |first: &str| -> (Ran, Vec<String>) {
        let ran = world.shell(&format!("forge build sdk; {first}\nninja -C build; build/app/app"));
        (ran, world.read("build/seen").split('|').map(str::to_owned).collect())
    };
    let configure = "cmake -B build -G Ninja --toolchain \"$PWD/.forge/sdk/forge/toolchain.cmake\"";
    world.recipe("sdk", "needs = 'kit'\nsource.path = 'sdk'").recipe("kit", "source.path = 'kit'");
    set_library(10);
    set_compiler(&world, 7);
    let (ran, seen) = build(&format!("CFLAGS=-DFIRST {configure} -DGIVEN:PATH=/given"));
    assert_eq!((ran.code, seen[0].split('.').nth(1), &*seen[1]), (Some(17), Some("7"), "/usr/include"), "{ran:?}");

    set_library(20);
    let (ran, _) = build("sed -i 's|^EDITED:PATH=.*|EDITED:PATH=/edited|' build/CMakeCache.txt");
    assert!(ran.code == Some(27) && !ran.stdout.contains("Building C"), "{ran:?}");

    set_compiler(&world, 8);
    world.write("recipes/sdk/include/elf.h", "");
    let (ran, seen) = build("");
    assert_eq!((ran.code, seen[0].split('.').nth(1)), (Some(28), Some("8")), "{ran:?}");
    let include = format!("{}/.forge/sdk/include", world.project.display());
    assert_eq!(seen[1..], [&include, "/given", "/edited", "-DFIRST"]);

    set_compiler(&world, 9);
    assert_eq!(build(&format!("{configure} --fresh")).0.code, Some(29));
}

#[test]
#[ignore = "needs cmake, ninja, pip and NVIDIA's wheels; run scripts/test"]
fn a_bump_of_the_real_nvcc_reaches_the_cache_the_packages_and_the_program() {
    let parts = "nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96";
    let old = wheels("cuda-13.0-compiler", &format!("--no-deps {parts} nvidia-cuda-cccl==13.0.85"));
    let new = wheels("inspect-nvcc", "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-cccl");
    let world = World::named("a project");
    let set_toolkit = |wheels: &Path| {
        let links = "{ 'lib/libcudart.so' = 'libcudart.so.13' }";
        world.recipe("toolkit", format!("source = {{ path = '{}/nvidia/cu13', link = {links} }}", wheels.display()));
    };
    let lists = r#"cmake_minimum_required(VERSION 3.21)
        project(app CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(app main.cu)
        target_compile_definitions(app PRIVATE FOUND="${CMAKE_CUDA_COMPILER_VERSION}/${CUDAToolkit_VERSION}/${CMAKE_CUDA_ARCHITECTURES}")"#;
    let main = r#"#include <stdio.h>
        __global__ void idle() {}
        int main() { printf("%d.%d %s", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, FOUND); }"#;
    world.write("CMakeLists.txt", lists).write("main.cu", main);
    set_toolkit(&old);
    world.forge("init sdk --needs toolkit").success();
    let build = "cmake --build --preset forge >&2; build/forge/app";
    let first = world.shell(&format!("cmake --preset forge -G Ninja -DCMAKE_CUDA_ARCHITECTURES=80 >&2; {build}"));
    assert_eq!(first.success().stdout, "13.0 13.0.88/13.0.88/80");
    set_toolkit(&new);
    assert_eq!(world.shell(build).success().stdout, "13.5 13.5.37/13.5.37/80");
    world.shell("! grep -r '13\\.0\\.88' build/forge/CMakeCache.txt build/forge/CMakeFiles/*/*.cmake").success();
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_build_directory_from_before_forge_followed_keeps_its_settings_and_may_have_a_second_prefix() {
    let world = World::new();
    let lists = r#"cmake_minimum_required(VERSION 3.16)
        project(app C)
        set(DATA /usr/share CACHE PATH "")
        include(.forge/other/forge/toolchain.cmake OPTIONAL)
        file(WRITE "${CMAKE_BINARY_DIR}/seen" "${CMAKE_C_COMPILER} ${DATA} ${CMAKE_C_FLAGS}")"#;
    world.write("CMakeLists.txt", lists).recipe("kit", "source.path = 'kit'").recipe("other", "source.path = 'kit'");
    set_compiler(&world, 7);
    let script = r#"kit=$(forge build kit); rm $kit/forge/toolchain.cmake; touch $kit/forge/toolchain.cmake
        cmake -B build --toolchain $kit/forge/toolchain.cmake -DCMAKE_C_COMPILER=$kit/bin/cc -DDATA=$kit/bin -DCMAKE_C_FLAGS=-I$kit
        cp build/seen first; forge build kit other; cmake build; cmp first build/seen"#;
    world.shell(script).success();
}

#[test]
#[ignore = "needs cmake, ninja and make; run scripts/test"]
fn another_toolchain_file_of_one_s_own_and_a_generator_from_another_store_are_not_left_stale() {
    for generator in ["Ninja", "Unix Makefiles"] {
        let mut world = World::new();
        let lists = r#"cmake_minimum_required(VERSION 3.21)
            project(app C)
            add_custom_command(OUTPUT made.h COMMAND sh ${FORGE_PREFIX}/make >made.h DEPENDS ${FORGE_PREFIX}/make)
            add_executable(app main.c made.h)
            target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})"#;
        world
            .write("CMakeLists.txt", lists)
            .write("main.c", "#include <made.h>\nint main(void) { return MADE + OWN; }");
        world.recipe("sdk", "source.path = 'sdk'").write("recipes/sdk/make", "echo '#define MADE 1'");
        [10, 20]
            .iter()
            .for_each(|own| _ = world.write(format!("{own}.cmake"), format!("set(CMAKE_C_FLAGS_INIT -DOWN={own})")));
        world.forge("init sdk").success();
        let status = |world: &World, own: u32| {
            let configure = format!("cmake --preset forge -G '{generator}' -DFORGE_TOOLCHAIN={own}.cmake");
            world.shell(&format!("{configure}; cmake --build --preset forge; build/forge/app")).code
        };
        assert_eq!([status(&world, 10), status(&world, 20)], [Some(11), Some(21)], "{generator}");
        let store = world.edit("recipes/sdk/make", "1", "2").beside("another store");
        world.set("FORGE_STORE", store).shell("rm -rf .forge").success();
        assert_eq!(status(&world, 20), Some(22), "{generator}");
    }
}
