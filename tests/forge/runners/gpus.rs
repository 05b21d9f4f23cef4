//! What counts as a GPU, and what a test is given of it. forge runs in a mount namespace, where plain
//! files stand in for the devices.

use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::world::{Ran, World};

/// Runs forge on a machine whose `/dev` has the usual devices and these, after the commands in `setup`.
fn on_machine(world: &World, devices: &str, setup: &str, arguments: &str) -> Ran {
    let enter = format!(
        r#"mkdir -p ../dev; mount -t tmpfs dev ../dev; mkdir ../dev/dri
        for name in null zero full random urandom tty; do touch ../dev/$name; mount --bind /dev/$name ../dev/$name; done
        for name in {devices}; do touch ../dev/$name; done
        mount --rbind ../dev /dev
        {setup}
        exec forge {arguments}"#
    );
    world.write("../enter", enter).shell("unshare --map-root-user --mount bash -e ../enter")
}

fn with_test(script: &str) -> World {
    let world = World::new();
    world.recipe("app", format!("build.script = 'echo 1 >$PREFIX/a'\ntest = {{ gpu = true, script = '{script}' }}"));
    world
}

/// Commands that put this script first on `PATH`.
fn program(name: &str, script: &str) -> String {
    format!(
        "mkdir -p ../tools; printf '#!/bin/sh\\n%s\\n' '{script}' >../tools/{name}; chmod +x ../tools/*; PATH=$PWD/../tools:$PATH\n"
    )
}

#[test]
fn a_display_adapter_is_no_gpu_and_a_render_node_is() {
    crate::needs_namespaces!();
    let world = with_test("test -e /dev/dri/renderD128");
    let passed_over = on_machine(&world, "dri/card1", "", "build app").success();
    assert!(passed_over.says("was not run, because this machine has no GPU").subjects("Testing").is_empty());
    on_machine(&world, "dri/card1", "", "shell app --gpu -- true").failure().says("dri/renderD*");

    assert_eq!(on_machine(&world, "dri/card1 dri/renderD128", "", "build app").success().subjects("Testing"), ["app"]);
    on_machine(&world, "dri/renderD128", "", "shell app --gpu -- test -e /dev/dri/renderD128").success();
}

#[test]
fn nvidia_s_memory_device_is_made_after_a_boot_or_a_warning_says_how() {
    crate::needs_namespaces!();
    let world = with_test("test -e /dev/nvidia-uvm");
    let refused = on_machine(&world, "nvidiactl nvidia0", &program("nvidia-modprobe", "exit 1"), "build app").failure();
    assert_eq!(refused.stderr.matches("sudo nvidia-modprobe -u -c=0").count(), 1, "{}", refused.stderr);

    let helper = program("nvidia-modprobe", r#"test "$*" = "-u -c=0" && touch /dev/nvidia-uvm"#);
    let made = on_machine(&world, "nvidiactl nvidia0", &helper, "build app").success();
    assert!(made.subjects("Testing") == ["app"] && !made.stderr.contains("nvidia-uvm"), "{}", made.stderr);
}

#[test]
fn on_wsl_a_test_in_a_base_finds_the_driver_store_at_its_own_path() {
    crate::needs_namespaces!();
    let (world, contents) = (World::new(), Contents::default());
    contents.image("1", &format!("linux/{ARCHITECTURE}"), &[&shell_layer()]);
    let registry = contents.serve();
    // The library on the search path names the real one, as WSL's does.
    let real = "wsl/drivers/nv_dispi.inf_amd64_1/libcuda.so.1.1";
    world.write("../lib/wsl/lib/libcuda.so.1", format!("/usr/lib/{real}")).write(format!("../lib/{real}"), "driver");
    world.recipe("image", format!("base.image = '{}/sdk:1'", registry.host())).recipe(
        "app",
        r#"build = { base = 'image', script = 'echo 1 >$PREFIX/a' }
        test = { gpu = true, script = 'real=$(<"${LD_LIBRARY_PATH%%:*}/libcuda.so.1"); [[ $(<"$real") == driver && -e /dev/dxg ]]' }"#,
    );
    let wsl = "mount -t overlay -o lowerdir=../lib:/usr/lib overlay /usr/lib";
    assert_eq!(on_machine(&world, "dxg", wsl, "build app").success().subjects("Testing"), ["app"]);
}
