//! What every back end promises, run against each: in memory, and as the real service.

use std::io::Read;

use super::mock::Objects;
use super::*;
use crate::cache::backend::Peek;
use crate::cache::config::Location;
use crate::support::azurite::Azurite;
use crate::support::registry::{self, Registry};
use crate::support::server::Server;
use crate::support::services::{Nginx, SeaweedFs};

fn keeps_the_contract(place: &Place) {
    objects_are_absent_then_whole_then_replaced(place);
    results_reach_another_store_and_are_repaired(place);
    eight_pushers_leave_every_entry_whole(place);
    what_can_be_listed_can_be_pruned(place);
}

impl Runner {
    fn put(&self, name: &str, bytes: &[u8]) {
        fs_err::write(self.store.beside("upload"), bytes).unwrap();
        self.caches.remotes[0].backend.put(name, &self.store.beside("upload")).unwrap();
    }

    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.caches.remotes[0].backend.get(name).unwrap()?.read_to_end(&mut bytes).unwrap();
        Some(bytes)
    }
}

fn objects_are_absent_then_whole_then_replaced(place: &Place) {
    let runner = place.runner();
    let backend = &runner.caches.remotes[0].backend;
    assert_eq!((runner.get("object"), backend.peek("object", 10).unwrap()), (None, None));
    for size in [1, 64 << 10, (64 << 10) + 1, (64 << 10) + 1, 17 * MIB, 0] {
        let bytes = noise(&size.to_string(), size);
        runner.put("object", &bytes);
        assert!(runner.get("object").unwrap() == bytes, "{size}");
        for count in [10, 70_000] {
            let expected = Peek { size: size as u64, start: bytes[..size.min(count)].to_vec() };
            assert!(backend.peek("object", count as u64).unwrap() == Some(expected), "{count} of {size}");
        }
    }
    runner.assert_quiet();
}

fn results_reach_another_store_and_are_repaired(place: &Place) {
    let first = place.runner();
    for (built, index) in [(first.small("small"), 0), (first.large("large"), 2)] {
        first.upload(&built);
        assert!(matches!(first.push(&built), Pushed::Present));
        let name = format!("pack-{}-{index}", built.tree.id());
        let mut part = first.get(&name).unwrap();

        first.put(&name, &part[..part.len() / 2]);
        assert!(!place.runner().caches.holds(built.tree.id()));
        assert_eq!(first.upload(&built), part.len() as u64);

        // Only a reader can see this in a large part, and its store remembers.
        *part.last_mut().unwrap() ^= 1;
        first.put(&name, &part);
        let second = place.runner();
        assert!(!second.gets(&built));
        second.assert_warned_once("is damaged");
        let second = place.runner_with(second.store);
        let rebuilt = if index == 0 { second.small("small") } else { second.large("large") };
        second.upload(&rebuilt);
        assert!(matches!(second.push(&rebuilt), Pushed::Present));

        let third = place.runner();
        assert!(third.caches.holds(built.tree.id()) && third.gets(&built));
        third.assert_quiet();
    }
}

fn eight_pushers_leave_every_entry_whole(place: &Place) {
    let (start, shared) = (std::sync::Barrier::new(8), noise("shared", 200_000));
    let results = crate::parallel::map(&[0, 1, 2, 3, 4, 5, 6, 7], 8, |number| {
        let runner = place.runner();
        let results = [
            runner.result("same", store_files(&runner.store, &[("lib", &shared)])),
            runner.result("racing", runner.store.add(&[&format!("made-by = {number}")])),
            runner.small(&format!("own {number}")),
        ];
        start.wait();
        for built in &results {
            let pushed = runner.push(built);
            assert!(matches!(pushed, Pushed::Uploaded { .. } | Pushed::Present), "{pushed:?}");
        }
        results
    });
    let reader = place.runner();
    assert!(results.iter().all(|[same, _, own]| reader.gets(same) && reader.gets(own)));
    assert_eq!(
        results.iter().filter(|[_, racing, _]| reader.pull(racing.key).unwrap().id() == racing.tree.id()).count(),
        1
    );
    reader.assert_quiet();
}

fn what_can_be_listed_can_be_pruned(place: &Place) {
    let (runner, url) = (place.runner(), &place.configs[0].url);
    let (kept, dropped) = (runner.small("own 0"), runner.small("own 1"));
    let retention = Retention { max_size: Some(0), keep: [kept.key].into(), ..Retention::default() };
    let pruned = runner.caches.prune(url, &retention);
    if matches!(url.0, Location::Http(_)) {
        return assert!(matches!(pruned, Err(CacheError::NotPrunable)));
    }
    assert_eq!(pruned.unwrap().records, 11);
    assert!(place.runner().gets(&kept) && !place.runner().gets(&dropped));
    assert!(!runner.caches.holds(dropped.tree.id()) && runner.get("object").is_some());
}

#[test]
fn a_directory_keeps_the_contract() {
    keeps_the_contract(&Shelf::new().place);
}

#[test]
fn a_mock_web_server_keeps_the_contract() {
    keeps_the_contract(&Place::web(&Objects::default().serve(Objects::web)));
}

#[test]
fn a_mock_bucket_with_a_low_limit_on_one_put_keeps_the_contract() {
    keeps_the_contract(&Place::bucket(&Objects::default().serve(Objects::s3)));
}

#[test]
fn a_mock_registry_whose_tokens_expire_during_a_push_keeps_the_contract() {
    let contents = registry::Contents::default();
    let server = registry::with_tokens(2, move |request| contents.answer(request));
    keeps_the_contract(&Place::registry(&server.host()));
}

#[test]
#[ignore = "needs nginx; run scripts/test"]
fn nginx_keeps_the_contract() {
    let nginx = Nginx::start();
    keeps_the_contract(&Place::at(&nginx.writable_url()));
    let anonymous = Place::at(&nginx.url()).runner();
    assert!(anonymous.failure(&anonymous.small("new")).contains("401 Unauthorized\nhint: give a login"));
    assert!(nginx.objects().join("signer").exists() && nginx.requests().contains(&"PUT /cache/signer".into()));
}

#[test]
#[ignore = "needs micromamba, for SeaweedFS; run scripts/test"]
fn seaweedfs_keeps_the_contract() {
    let weed = SeaweedFs::start();
    let place = Place { env: weed.env(), ..Place::at(&weed.url("a+b/c")) };
    keeps_the_contract(&place);
    for request in ["GET /cache/a+b/c/signer", "PUT /cache/a+b/c/signer"] {
        assert!(weed.requests().contains(&request.into()), "{request}");
    }
    let stranger = place.with("AWS_SECRET_ACCESS_KEY", "wrong").runner();
    assert!(stranger.failure(&stranger.small("new")).contains("(SignatureDoesNotMatch)"));
}

#[test]
#[ignore = "needs micromamba, for Node.js and Azurite; run scripts/test"]
fn azurite_keeps_the_contract() {
    let azurite = Azurite::start();
    let url = format!("{}/a+b/c d?{}", azurite.container("cache"), azurite.sas("rwdl"));
    keeps_the_contract(&Place::at(&url).with("SSL_CERT_FILE", Server::ca_file().to_str().unwrap()));
}

#[test]
#[ignore = "needs docker-registry and apache2-utils; run scripts/test"]
fn docker_registry_keeps_the_contract() {
    let registry = Registry::secure();
    let anonymous = Place::registry(registry.host()).with("SSL_CERT_FILE", Server::ca_file().to_str().unwrap());
    let place =
        anonymous.clone().with("FORGE_CACHE_USERNAME", registry::USER).with("FORGE_CACHE_TOKEN", registry::PASSWORD);
    keeps_the_contract(&place);

    let first = place.runner();
    let built = first.result("cut", store_files(&first.store, &[("lib", &noise("cut", 200_000))]));
    first.upload(&built);
    let last = registry.requests().into_iter().rfind(|request| request.contains("digest=sha256")).unwrap();
    cut(&registry.blob_path(&last[last.len() - 64..]));
    assert!(!place.runner().gets(&built));
    first.upload(&built);
    assert!(place.runner().gets(&built));

    let stranger = anonymous.runner();
    assert!(!stranger.gets(&built));
    stranger.assert_warned_once("FORGE_CACHE_USERNAME");
    assert!(stranger.failure(&stranger.small("new")).contains("was denied"));
}
