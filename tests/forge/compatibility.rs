//! `provides` and `requires`, `[confirm]`, and size limits.

use crate::support::material::bash;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::support::server::Server;
use crate::world::World;

/// `app` needs `ort`, which needs `cuda`. Every source is on the server, which has no file.
fn cuda_and_ort() -> (World, Server) {
    let (world, server) = (World::new(), Server::files([("", ""); 0]));
    let source = |name| format!("[[source]]\nurl = '{}.tgz'", server.url(name));
    world.recipe("cuda", format!("version = '{{{{ cuda }}}}'\noptions.cuda = '12.8'\n{}", source("cuda")));
    world.recipe("ort", format!("needs = ['cuda']\nrequires.cuda = '>=12.0, <13'\n{}", source("ort")));
    world.recipe("app", "needs = ['ort']\nbuild.script = 'true'");
    (world, server)
}

#[test]
fn a_clash_of_cuda_with_ort_stops_before_any_request() {
    let (world, server) = cuda_and_ort();
    for command in ["build app", "lock", "run app", "why app", "sbom app", "inspect app", "update", "plan app"] {
        world.forge(&format!("{command} --with cuda=13.0")).failure().says(
            "error: `ort` requires cuda >=12.0, <13, but `cuda` provides 13.0\n  required by: app -> ort\n  \
             provided by: app -> ort -> cuda\nhint: `--with cuda=12.8` settles it\n",
        );
    }
    world.edit("recipes/app.toml", "needs", "matrix.cuda = ['12.8', '11.8']\nneeds");
    world.forge("build app --matrix").failure().says("in the variant: cuda=11.8\n").says("`exclude` in [matrix]");
    world.edit("recipes/ort.toml", "requires.cuda", "requires.cudnn");
    world.forge("build app").failure().says("`ort` requires cudnn >=12.0, <13, which nothing provides");
    assert_eq!(server.requests(), 0);
    assert!(!world.project.join("lockfile.toml").exists());
}

#[test]
fn a_clash_of_nvcc_with_its_host_gcc_stops_before_any_request() {
    let (world, server) = cuda_and_ort();
    let real = bash(&world.project, "PATH=/usr/bin:/bin gcc -dumpfullversion");
    let major = real.split('.').next().unwrap();
    world.edit("recipes/cuda.toml", "options", &format!("requires.gcc = '<{major}'\noptions"));
    let clash = format!("`cuda` requires gcc <{major}, but this machine has {real}  required by: app -> ort -> cuda\n");
    world.forge("build app").failure().says(&clash);

    world.recipe("os", format!("provides.gcc = '99.1'\nbase.image = '{}/os:1'", server.host()));
    world.forge("build app --base os").failure().says("but `os` provides 99.1").says("provided by: app -> os\n");
    assert_eq!(server.requests(), 0);

    // A compiler among the tools hides the base's, so the build gets as far as its downloads.
    world.recipe("old-gcc", "provides.gcc = '1.0'").edit(
        "recipes/app.toml",
        "build.",
        "build.tools = 'old-gcc'\nbuild.",
    );
    world.forge("build app").failure().says("404");
}

#[test]
fn a_requirement_is_held_only_against_the_recipes_that_it_meets() {
    let world = World::new();
    for (major, bound) in [(3, "<4"), (4, ">=4")] {
        world.recipe(&format!("cmake{major}"), format!("provides.cmake = '{major}.1'"));
        let build = format!("[build]\ntools = ['cmake{major}']\nscript = 'echo >$PREFIX/{major}'");
        world.recipe(&format!("lib{major}"), format!("requires.cmake = '{bound}'\n{build}"));
    }
    world.edit("recipes/lib4.toml", "requires", "needs = ['lib3']\nrequires").build("lib4");
    world.edit("recipes/lib3.toml", "cmake3", "cmake4");
    world.forge("build lib4").failure().says("`lib3` requires cmake <4, but `cmake4` provides 4.1");
}

#[test]
fn a_claim_is_held_against_a_file_or_a_header() {
    let world = World::new();
    world.write("recipes/sdk/.info/version", "Copyright 2024\r\n7.2.1-82\r\n");
    world
        .write("recipes/sdk/v.h", "#define TRT_MAJOR 10\n#define NV_MAJOR TRT_MAJOR //!< Major\n#define NV_MINOR 9U\n");
    let recipe = "version = '7.2'\nprovides.tensorrt = '10.9.0'\nconfirm.sdk.file = '.info/version'\n\
                  confirm.tensorrt = { file = 'v.h', macros = ['NV_MAJOR', 'NV_MINOR'] }\n[[source]]\npath = 'sdk'";
    world.recipe("sdk", recipe).build("sdk");
    for (from, to, message) in [
        ("'7.2'", "'7.14'", "`sdk` claims sdk 7.14, but `.info/version` says 7.2.1"),
        ("10.9.0", "10.8.0", "`sdk` claims tensorrt 10.8.0, but `v.h` says 10.9"),
        (".info/version", "version", "`version` is not among its files"),
        ("NV_MINOR", "NV_PATCH", "`v.h` gives NV_PATCH no number"),
        ("confirm.sdk", "confirm.other", "this recipe gives no version for `other`"),
        ("sdk.file", "sdk.env", "only a base can be confirmed by `env` or `script`"),
    ] {
        world.recipe("sdk", recipe.replace(from, to)).forge("build sdk").failure().says(message);
    }
}

#[test]
fn a_base_s_claim_is_held_against_its_variables_or_a_script() {
    crate::needs_namespaces!();
    let (world, images) = (World::new(), Contents::default());
    images.image("12.8.1.012", &format!("linux/{ARCHITECTURE}"), &[&shell_layer()]);
    let server = images.serve();
    let recipe = format!(
        "provides = {{ cuda = '12.8', nvcc = '12.4' }}\nbase.image = '{}/os:12.8.1.012'\nconfirm.cuda.env = 'TAG'\n\
         confirm.nvcc.script = 'echo Copyright 2005-2024; echo release 12.4, V12.4.131'",
        server.host()
    );
    world.recipe("app", "build = { base = 'os', script = 'echo >$PREFIX/app' }");
    for (from, to, message) in [
        ("cuda = '12.8'", "cuda = '12.9'", "`os` claims cuda 12.9, but its image's TAG says 12.8.1.12"),
        ("'TAG'", "'CUDA_VERSION'", "its image's CUDA_VERSION is not set"),
        ("nvcc = '12.4'", "nvcc = '13'", "V12.4.131` says 12.4"),
        ("echo release", "nvcc", "not found"),
    ] {
        let refused = world.recipe("os", recipe.replace(from, to)).forge("build app").failure().says(message);
        assert!(refused.subjects("Building").is_empty());
    }
    world.recipe("os", recipe).build("app");
}

#[test]
fn a_file_above_its_limit_fails_with_both_figures_and_repeats_no_build() {
    let world = World::new();
    world.recipe("outside", "test.max-size = { '../../recipes/outside.toml' = '1KiB' }");
    world.forge("build outside").failure().says("the prefix has no file");
    world.recipe("app", "build.script = 'head -c 1500 /dev/zero >$PREFIX/a.bin'\ntest.max-size = { 'a.bin' = '1KiB' }");
    world.forge("build app").failure().says("`a.bin` is 1500 bytes, which is 476 above its limit of 1024");
    assert_eq!(world.forge("inspect app --json").success().json()["sizes"][0]["bytes"], 1500);
    world.edit("recipes/app.toml", "'1KiB'", "1500");
    assert!(world.forge("build app").success().subjects("Building").is_empty());
    world.edit("recipes/app.toml", "'a.bin'", "'b.bin'").forge("build app").failure().says("has no file `b.bin`");
}
