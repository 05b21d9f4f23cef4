use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::environment::Environment;
use crate::net::{Connectivity, Mirrors, Net};
use crate::report::describe;
use crate::source::Pinned;
use crate::store::tests::TestStore;
use crate::support::archives::{tar, tar_gz};
use crate::support::registry::{Contents, PASSWORD, Registry, USER, debian_image, sha256, with_tokens};
use crate::support::server::{Response, Server};
use crate::tree::tests::tree;

const AMD64: &str = "linux/amd64";

/// A machine with an empty store.
#[derive(Default)]
struct Machine {
    store: TestStore,
    environment: Environment,
    offline: bool,
}

impl Machine {
    fn with<T>(&self, work: impl FnOnce(&Fetcher) -> Result<T, ImageError>) -> Result<T, String> {
        let connectivity = if self.offline { Connectivity::Offline } else { Connectivity::Online };
        let net = Net::new(&self.environment, Mirrors::default(), connectivity);
        work(&Fetcher::new(&self.store, &net, &self.environment, &Silent)).map_err(|error| describe(&error))
    }

    fn pin(&self, image: &str) -> Result<ImagePin, String> {
        self.with(|fetcher| pin(fetcher, image, "linux-x86_64".parse().unwrap()))
    }

    fn fetch(&self, pin: &ImagePin) -> Result<Tree, String> {
        self.with(|fetcher| fetch(fetcher, pin)).map(|root| Tree::clone(&root))
    }

    fn pull(&self, image: &str) -> Result<Tree, String> {
        self.fetch(&self.pin(image)?)
    }
}

fn at(server: &Server, tag: &str) -> String {
    format!("{}/sdk:{tag}", server.host())
}

fn requests_for(server: &Server, blob: &[u8]) -> usize {
    server.log().iter().filter(|request| request.path().ends_with(&sha256(blob))).count()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) {
    let error = result.unwrap_err();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn stored_layers_keep_markers_links_and_explicit_directories() {
    let base = tar_gz(&["a/b/old", "gone", "keep = k", "usr/lib/libc.so.6", "lib -> usr/lib", "lib64 -> usr/lib"]);
    let upper = tar(&["a/", "a/new", "a/.wh..wh..opq", ".wh.gone", "same => keep", "lib/", "lib/n", "lib64/implied"]);
    let contents = Contents::default();
    contents.image("t", AMD64, &[&base, &[0; 1024], &zstd::encode_all(&upper[..], 1).unwrap(), &[0; 1024], &[]]);
    let expected =
        ["a/new", "keep = k", "same = k", "usr/lib/libc.so.6", "usr/lib/implied", "lib/n", "lib64 -> usr/lib"];
    assert_eq!(Machine::default().pull(&at(&contents.serve(), "t")).unwrap(), tree(&expected));
}

#[test]
fn an_index_pins_the_platforms_manifest_and_ignores_attestations() {
    let contents = Contents::default();
    let [attestation, arm, mut newer, amd] =
        [("a", "unknown/unknown"), ("b", "linux/arm64"), ("c", AMD64), ("d", AMD64)]
            .map(|(tag, platform)| contents.image(tag, platform, &[]));
    newer["platform"]["variant"] = json!("v3");
    let inner = json!({"schemaVersion": 2, "manifests": [amd]}).to_string();
    contents.index("nested", &[contents.add("application/vnd.oci.image.index.v1+json", inner.as_bytes())]);
    contents.index("latest", &[attestation.clone(), arm.clone(), newer, amd.clone()]);
    contents.index("arm", &[attestation, arm]);
    let (server, machine) = (contents.serve(), Machine::default());
    let digest = amd["digest"].as_str().unwrap();
    for image in [format!("{}/sdk", server.host()), at(&server, "nested"), at(&server, &format!("arm@{digest}"))] {
        let pin = machine.pin(&image).unwrap();
        assert_eq!((pin.digest.to_string(), pin.request()), (digest.to_owned(), request(&image, pin.platform)));
    }
    for tag in ["arm", "b"] {
        assert_says(
            machine.pin(&at(&server, tag)),
            &["not published for linux/amd64; its platforms are: linux/arm64\n"],
        );
    }
    assert_says(machine.pin(&at(&server, "absent")), &["sdk:absent", "no such image"]);
}

#[test]
fn what_an_index_lists_beside_its_images_is_passed_over() {
    let contents = Contents::default();
    let image = contents.image("image", AMD64, &[]);
    let blob = contents.add("application/vnd.oci.empty.v1+json", b"{}");
    let artifact = json!({"schemaVersion": 2, "config": blob, "layers": [blob]}).to_string();
    let mut artifact = contents.add("application/vnd.oci.image.manifest.v1+json", artifact.as_bytes());
    let mut unknown = contents.add("application/xml", b"<notes/>");
    (artifact["platform"], unknown["platform"]) = (image["platform"].clone(), image["platform"].clone());
    contents.index("mixed", &[unknown, artifact.clone(), image.clone()]);
    contents.index("artifact", &[artifact]);
    let (server, machine) = (contents.serve(), Machine::default());
    assert_eq!(machine.pin(&at(&server, "mixed")).unwrap().digest.to_string(), image["digest"]);
    assert_says(machine.pin(&at(&server, "artifact")), &["not an image", "vnd.oci.empty"]);
}

#[test]
fn a_shared_layer_is_fetched_once_and_a_stored_image_needs_no_network() {
    let (contents, base) = (Contents::default(), tar_gz(&["base"]));
    contents.image("one", AMD64, &[&base, &tar(&["one"])]);
    contents.image("two", AMD64, &[&base, &tar(&["two"])]);
    let (server, mut machine) = (contents.serve(), Machine::default());
    let pins = ["one", "two"].map(|tag| machine.pin(&at(&server, tag)).unwrap());
    let settings = Machine::default().with(|fetcher| config(fetcher, &pins[0])).unwrap();
    assert_eq!((&*settings.env["TAG"], requests_for(&server, &base)), ("one", 0));
    parallel::try_map(&pins, 2, |pin| machine.fetch(pin)).unwrap();
    assert_eq!(requests_for(&server, &base), 1);
    machine.offline = true;
    let (root, used) = machine.with(|fetcher| Ok((fetch(fetcher, &pins[1])?, fetcher.used()))).unwrap();
    assert_eq!((&*root, used.len()), (&tree(&["base", "two"]), 3));
    assert!(used.iter().all(|key| !machine.store.record(*key).unwrap().unwrap().redistributable));
}

#[test]
fn a_pull_outlasts_its_tokens_and_follows_redirects_without_them() {
    let (contents, layers) = (Contents::default(), ["a", "b", "c"].map(|name| tar_gz(&[name])));
    contents.image("t", AMD64, &layers.each_ref().map(Vec::as_slice));
    let blobs = contents.clone();
    let storage = Server::new(move |request| match request.header("authorization") {
        Some(_) => Response::status(400),
        None => blobs.answer(request),
    });
    let base = storage.url("");
    let server = with_tokens(2, move |request| match request.path().split_once("/blobs/") {
        Some((_, digest)) => Response::redirect(&format!("{base}{digest}")),
        None => contents.answer(request),
    });
    assert_eq!(Machine::default().pull(&at(&server, "t")).unwrap(), tree(&["a", "b", "c"]));
    assert!(layers.iter().all(|layer| requests_for(&storage, layer) == 1));
}

#[test]
fn a_changed_layer_is_refused_by_name_and_nothing_of_it_is_stored() {
    let (contents, layer) = (Contents::default(), tar_gz(&["f = true"]));
    contents.image("t", AMD64, &[&layer]);
    let (server, machine) = (contents.serve(), Machine::default());
    let pin = machine.pin(&at(&server, "t")).unwrap();
    let before = machine.store.stored_files();
    for changed in [&tar_gz(&["f = fake"])[..], &layer[..20], b"<html>", &[&layer[..], b"more"].concat()] {
        contents.set(&sha256(&layer), changed);
        assert_says(machine.fetch(&pin), &["sdk:t", "layer does not match", &sha256(&layer)]);
        assert_eq!(machine.store.stored_files(), before);
    }
}

#[test]
fn what_is_no_sound_image_is_refused_in_words() {
    let contents = Contents::default();
    let (empty, chart) = (contents.add("", b"{}"), contents.add("application/vnd.cncf.helm.chart", b"x"));
    contents.set("chart", json!({"schemaVersion": 2, "config": empty, "layers": [chart]}).to_string().as_bytes());
    contents.set("changed", json!({"schemaVersion": 2, "config": empty}).to_string().as_bytes());
    contents.set(&sha256(b"{}"), b"[]");
    contents.set("old", br#"{"schemaVersion": 1}"#);
    contents.set("page", b"<html>");
    contents.image("escape", AMD64, &[&tar(&["../out"])]);
    contents.image("link", AMD64, &[&tar(&["a => absent"])]);
    let server = contents.serve();
    for (tag, says) in [
        ("chart", "helm.chart"),
        ("changed", "configuration does not match"),
        ("old", "schema 1"),
        ("page", "not a manifest"),
        ("escape", "../out"),
        ("link", "`absent`"),
    ] {
        assert_says(Machine::default().pull(&at(&server, tag)), &[says, "hint: "]);
    }
}

fn host_image(machine: &Machine, image: &str) -> Result<Tree, String> {
    machine.fetch(&machine.with(|fetcher| pin(fetcher, image, Platform::HOST))?)
}

#[test]
#[ignore = "needs docker-registry, htpasswd, skopeo, umoci and apt-get; run scripts/test"]
fn a_real_debian_image_unpacks_as_with_umoci() {
    let (material, registry, mut machine) = (debian_image(), Registry::secure(), Machine::default());
    let reference = TestStore::default().import().unwrap().add_directory(&material.join("rootfs")).unwrap();
    assert!(reference.len() > 1000 && reference.get("usr/bin/tac").is_none());
    let auths = json!({registry.host(): {"auth": BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))}});
    fs_err::write(machine.store.beside("config.json"), json!({"auths": auths}).to_string()).unwrap();
    machine.environment =
        [("DOCKER_CONFIG", machine.store.beside("")), ("SSL_CERT_FILE", Server::ca_file())].into_iter().collect();
    for compression in ["gzip", "zstd"] {
        let image = registry.push(&material.join(compression), "full", &format!("debian:{compression}"));
        let root = host_image(&machine, &image).unwrap();
        let paths = root.iter().chain(reference.iter()).map(|(path, _)| path);
        let differing: Vec<_> = paths.filter(|path| root.get(path) != reference.get(path)).collect();
        assert!(differing.is_empty(), "{compression}: {differing:?}");
        let settings = machine.with(|fetcher| config(fetcher, &pin(fetcher, &image, Platform::HOST)?)).unwrap();
        assert_eq!(settings.env["RULE"], "a=b");
    }
    let layers = registry.requests().into_iter().filter(|line| line.starts_with("GET /v2/debian/blobs/"));
    assert!(layers.collect::<std::collections::BTreeSet<_>>().len() >= 7, "the zstd layers are other blobs");
}

#[test]
#[ignore = "needs docker-registry, skopeo, umoci and apt-get; run scripts/test"]
fn a_layer_changed_in_a_real_registry_is_refused() {
    let (registry, machine) = (Registry::plain(), Machine::default());
    let image = registry.push(&debian_image().join("gzip"), "base", "debian:base");
    let pin = machine.with(|fetcher| pin(fetcher, &image, Platform::HOST)).unwrap();
    let manifest = fs_err::read(registry.blob_path(&pin.digest.to_string())).unwrap();
    let digest = serde_json::from_slice::<crate::registry::Manifest>(&manifest).unwrap().layers[0].digest.to_string();
    let mut bytes = fs_err::read(registry.blob_path(&digest)).unwrap();
    // In gzip's header, where no decoder looks.
    bytes[4] ^= 1;
    fs_err::write(registry.blob_path(&digest), bytes).unwrap();
    assert_says(machine.fetch(&pin), &["layer does not match", &digest]);
}
