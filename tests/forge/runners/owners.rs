//! Root in a user's workspace, as under `sudo` or in a container job.

use crate::support::server::Server;
use crate::world::{Ran, World};

/// Runs `script` as root, with a strict umask, in a world that is user 12345's. `user` runs a command as that user.
fn as_root(script: &str) -> Ran {
    let (mut world, origin) = (World::new(), Server::files([("/a", "a"), ("/b", "b")]));
    let secret = world.forge("key new --json").success().json()["secret"].as_str().unwrap().to_owned();
    world.set("FORGE_SIGNING_KEY", secret).set("FORGE_HOST_ID", "test").set("FORGE_CACHE", "../shared/cache");
    for name in ["a", "b"] {
        let source = format!("source = {{ url = '{}', unpack = false }}", origin.url(&format!("/{name}")));
        world.recipe(name, format!("{source}\nbuild.script = 'mkdir -p $PREFIX/lib/{name}; cp * $PREFIX/lib/{name}'"));
    }
    let setup = r#"
        PATH=$1; trap 'chown -hR $2 .. 2>/dev/null' EXIT; chmod 755 ..; umask 077
        find .. -path ../bin -prune -o -exec chown -h 12345:12345 {} +
        user() { setpriv --reuid 12345 --regid 12345 --clear-groups "$@"; }"#;
    world.write("../script", format!("set -euo pipefail\n{setup}\n{script}"));
    world.shell("$( ((UID == 0)) || echo sudo -nE) bash ../script \"$PATH\" $UID")
}

#[test]
#[ignore = "needs root or sudo; run scripts/test"]
fn root_is_refused_a_user_s_store_and_leaves_nothing_in_it() {
    let script = "user forge build a; for command in 'build b' gc verify; do forge $command && exit 1; done
                  test -z \"$(find ../store . -user 0)\"; user forge build b";
    as_root(script).success().says("belongs to user 12345").says("run forge as that user");
}

#[test]
#[ignore = "needs root or sudo; run scripts/test"]
fn what_root_makes_in_a_project_or_a_cache_is_the_user_s_to_change() {
    let script = "FORGE_STORE=../root-s forge build a --push
                  user forge build a --offline
                  user sed -i 's/; cp/;  cp/' recipes/a.toml; user forge build a b --push
                  user forge cache prune --max-size 0; user rm -rf .forge ../shared";
    assert!(as_root(script).success().subjects("Restoring").contains(&"a"));
}

#[test]
#[ignore = "needs root or sudo; run scripts/test"]
fn root_that_comes_first_keeps_a_store_of_its_own_and_leaves_the_user_s_place_free() {
    let script = "unset FORGE_STORE FORGE_CACHE; forge build a; user forge build a b; user forge gc
                  forge build a 2>&1 | grep -q Building && exit 1
                  stat -c %u ~/.cache ~/.cache/forge/format ~/.cache/forge/root/format >&2";
    as_root(script).success().says("12345\n12345\n0\n");
}

#[test]
#[ignore = "needs root or sudo; run scripts/test"]
fn root_is_told_when_a_user_s_private_home_keeps_its_sandbox_from_its_store() {
    let ran = as_root("unset FORGE_STORE FORGE_CACHE; chmod 750 ~; forge build a").failure();
    ran.says("root cannot enter another user's private directory").says("/home is; run forge as that user");
}

#[test]
#[ignore = "needs root or sudo; run scripts/test"]
fn what_root_has_already_broken_gets_the_command_that_mends_it() {
    for broken in ["../store/files", "../store/locks/collection", "../store", ".forge", "../shared/cache"] {
        let script = format!(
            r#"user forge build a --push; chown -R 0 {broken}; chmod -R go+rX {broken}
               said=$(user forge build b --push 2>&1) && exit 1; echo "$said" >&2
               eval "$(sed -n 's/.*belongs to root.*`sudo \(.*\)`.*/\1/p' <<<"$said")"; user forge build b --push"#
        );
        as_root(&script).success().says("sudo chown -R 12345:12345");
    }
}
