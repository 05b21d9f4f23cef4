//! What CI does to a store: kills, full disks, power cuts and many jobs at once.

mod damage;
mod disks;
mod kills;
mod sharing;

use std::path::Path;

use crate::support::archives::{Compression, Item, tar_of};
use crate::support::server::Server;
use crate::world::World;

/// `app` is built from a downloaded `sdk` of 200 files and 3 MB, and both can go to a cache.
struct Project {
    world: World,
    items: Vec<Item>,
    origins: Vec<Server>,
}

impl Project {
    fn new() -> Self {
        let noise = |seed: usize| {
            let mut bytes = vec![0; if seed == 0 { 2 << 20 } else { 5000 }];
            blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
            bytes
        };
        let items: Vec<_> =
            (0..200).map(|number| Item::file(&format!("include/{}/{number}.h", number % 9), noise(number))).collect();
        let origin = Server::files([("/sdk.tar.zst", Compression::Zstd.compress(&tar_of(&items)))]);
        let mut world = World::new();
        let secret = world.forge("key new --json").success().json()["secret"].as_str().unwrap().to_owned();
        world.set("FORGE_SIGNING_KEY", secret).set("FORGE_HOST_ID", "test");
        world.recipe("sdk", format!("source.url = '{}'", origin.url("/sdk.tar.zst")));
        // The variable marks the build's processes as this project's.
        let script = "(sleep 600 &); cat \"$PREFIX\"/include/0/0.h >\"$PREFIX/app\"";
        world.recipe(
            "app",
            format!("needs = 'sdk'\n[build]\nenv.OWNER = '{}'\nscript = '{script}'", world.store.display()),
        );
        Self { world, items, origins: vec![origin] }
    }

    #[track_caller]
    fn assert_prefix_is_right(&self, prefix: &Path) {
        self.assert_has_the_sdk(prefix);
        assert!(fs_err::read(prefix.join("app")).unwrap() == self.items[0].bytes, "app is wrong");
    }

    #[track_caller]
    fn assert_has_the_sdk(&self, prefix: &Path) {
        for item in &self.items {
            assert!(fs_err::read(prefix.join(&item.name)).unwrap() == item.bytes, "{} is wrong", item.name);
        }
    }
}
