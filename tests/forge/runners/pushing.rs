//! What the tests of caches in the clouds share.

use crate::support::identities::Identities;
use crate::support::material::bash;
use crate::world::{Ran, World};

/// A machine that can push `sdk`, whose file holds the variables that its build saw. It is a job with
/// `id-token: write`, and every token service that it knows is `identities`.
pub fn pusher(identities: &Identities) -> World {
    let mut world = World::new();
    let secret = world.forge("key new --json").success().json()["secret"].as_str().unwrap().to_owned();
    world.set("FORGE_SIGNING_KEY", secret).set("FORGE_HOST_ID", "fleet");
    identities.env().into_iter().for_each(|(name, value)| _ = world.set(name, value));
    world.recipe("sdk", "build.script = 'env | tee $PREFIX/variables'");
    world
}

/// Builds `sdk` in an empty store, and says whether a cache had it.
#[track_caller]
pub fn is_restored(world: &World) -> bool {
    let store = tempfile::tempdir().unwrap();
    let output = world.command("build sdk").env("FORGE_STORE", store.path().join("store")).output().unwrap();
    Ran::of(output).success().subjects("Building").is_empty()
}

/// Neither what a command printed, nor any file or name in its machine's project, store and home, has `secret`.
#[track_caller]
pub fn assert_kept(secret: &str, world: &World, ran: &Ran) {
    assert!(!ran.stdout.contains(secret) && !ran.stderr.contains(secret), "{}{}", ran.stdout, ran.stderr);
    let search = format!("grep -rlF --exclude-dir=bin -e '{secret}' . || :; find . -name '*{secret}*'");
    assert_eq!(bash(&world.beside(""), &search), "");
}
