//! A test's pass belongs to the very trees and settings that it ran with.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::{Cache, DICE, installation, read, use_store, was_asked_for, with_and_without_sandbox};
use crate::support::material::bash;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::world::World;

/// So that a forge that waits in silence does not hang the test.
const PATIENCE: Duration = Duration::from_secs(20);

#[track_caller]
fn is_tested(world: &World, arguments: &str) -> bool {
    world.forge(&format!("build app {arguments}")).success().subjects("Testing") == ["app"]
}

#[test]
fn a_pass_without_a_gpu_does_not_count_for_a_test_that_wants_one() {
    let (world, recipe) = (World::new(), "build.script = 'touch $PREFIX/app'\ntest.script = 'true'\n");
    assert!(is_tested(world.recipe("app", recipe), ""));
    let ran = world.recipe("app", format!("{recipe}test.gpu = true")).forge("build app").success();
    assert!(ran.subjects("Testing") == ["app"] || ran.stderr.contains("no GPU"), "{}", ran.stderr);
}

/// The test of `app` has a tool whose builds all differ.
fn with_random_tool() -> World {
    let world = World::new();
    world.recipe("tool", format!("build.script = '{DICE} >$PREFIX/tool'"));
    world.recipe("app", "build.script = 'touch $PREFIX/app'\n[test]\ntools = 'tool'\nscript = 'test -s $TOOLS/tool'");
    world
}

#[test]
fn a_test_runs_again_when_its_tool_was_collected_and_rebuilt() {
    let world = with_random_tool();
    assert!(is_tested(&world, "") && !is_tested(&world, ""));
    world.forge("gc").success();
    assert_eq!(world.forge("build tool").success().subjects("Building"), ["tool"]);
    assert!(is_tested(&world, "") && !is_tested(&world, ""));
}

#[test]
fn a_cached_pass_does_not_count_for_another_build_of_the_tool() {
    let mut world = with_random_tool();
    let cache = Cache::new(&mut world);
    assert!(is_tested(&world, "--push"));
    cache.delete_pack("tool");
    use_store(&mut world, "other");
    assert_eq!(world.forge("build tool").success().subjects("Building"), ["tool"]);
    assert!(is_tested(&world, "") && !is_tested(&world, ""));
}

#[test]
fn a_cold_runner_reuses_a_pass_without_fetching_the_test_s_tools_or_base() {
    crate::needs_namespaces!();
    let contents = Contents::default();
    contents.image("1", &format!("linux/{ARCHITECTURE}"), &[&shell_layer()]);
    let (registry, mut world) = (contents.serve(), with_random_tool());
    world.recipe("shell", format!("base.image = '{}/shell:1'", registry.host()));
    world.edit("recipes/app.toml", "[test]", "[test]\nbase = 'shell'");
    let cache = Cache::new(&mut world);
    assert!(is_tested(&world, "--push"));

    let (server, pulls) = (cache.serve(&mut world), registry.requests());
    use_store(&mut world, "empty");
    let ran = world.forge("build app").success();
    assert!(ran.subjects("Testing").is_empty() && ran.subjects("Building").is_empty(), "{}", ran.stderr);
    assert!(!was_asked_for(&server, &cache.pack("tool")) && server.requests() > 0);
    assert_eq!(registry.requests(), pulls);
}

with_and_without_sandbox!(another_forge_does_not_replace_the_prefix_under_a_test);

fn another_forge_does_not_replace_the_prefix_under_a_test(flags: &str) {
    let mut world = World::new();
    let usr = installation(&mut world);
    bash(&usr, "mkfifo pipe");
    // Open at both ends, so that it keeps what is written whenever the test comes to read.
    let mut pipe = fs_err::OpenOptions::new().read(true).write(true).open(usr.join("pipe")).unwrap();
    let test = format!("echo under way; read <{:?}; grep first $PREFIX/which", usr.join("pipe"));
    world.recipe("first", format!("build.script = 'echo first >$PREFIX/which'\ntest.script = '{test}'"));
    world.recipe("second", "build.script = 'echo second >$PREFIX/which'").build(&format!("second {flags}"));

    let (mut first, first_says) = start(&world, &format!("build first --prefix ../shared --verbose {flags}"));
    assert!(first_says.iter().any(|line| line.ends_with("under way")));
    let (mut second, second_says) = start(&world, &format!("build second --prefix ../shared {flags}"));
    // Until it has ended, or waits.
    while second_says.recv_timeout(PATIENCE).is_ok_and(|line| !line.contains("Waiting")) {}
    writeln!(pipe).unwrap();

    let [first, second] = [&mut first, &mut second].map(|forge| forge.wait().unwrap());
    assert!(first.success(), "{}", Vec::from_iter(first_says).join("\n"));
    assert!(second.success(), "{}", Vec::from_iter(second_says).join("\n"));
    assert_eq!(read(&world.beside("shared"), "which"), "second");
}

/// forge, and the lines of its stderr.
fn start(world: &World, arguments: &str) -> (Child, Receiver<String>) {
    let mut forge = world.command(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (lines, (sender, receiver)) = (BufReader::new(forge.stderr.take().unwrap()).lines(), channel());
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
    (forge, receiver)
}
