//! With real registries, real debs, and NVIDIA's own files.

use super::*;
use crate::bases::image_with;
use crate::support::images::Image;
use crate::support::registry::Registry;
use crate::support::repository::{Deb, Repository};
use crate::vendors::Vendors;

#[test]
#[ignore = "needs namespaces, docker-registry, nvcc and real packages; run scripts/test"]
fn ort_tensorrt_reaches_a_cold_runner_by_five_of_the_images_layers_and_in_the_room_of_its_prefix() {
    let (vendors, image, registry) = (Vendors::shared(), Image::ngc_in_many_layers(), Registry::plain());
    let reference = image.push(&registry, "nvidia/tensorrt:25.03-py3");
    let world = with_public_cache(vendors.world());
    let mirror = |registry: &Registry| format!("'nvcr.io' = 'http://{}'", registry.host());
    world.edit("forge.toml", &mirror(&vendors.registry), &mirror(&registry));
    let prefix = world.build("ort-tensorrt");
    world.forge("push ort-tensorrt").success().says("Listed the files of cuda 12.8, cudnn 9.8, tensorrt 10.9");

    let layers = bash(
        &image.layout,
        &format!("skopeo inspect --tls-verify=false --format '{{{{.Layers}}}}' docker://{reference}"),
    );
    let layers = Vec::from_iter(layers.trim().trim_matches(['[', ']']).split(' '));
    let (cold, before) = (world.second_machine("cold"), registry.requests().len());
    let ran = cold.forge("build --locked ort-tensorrt").success();
    let place = |request: &String| layers.iter().position(|digest| request.ends_with(digest));
    let mut read = Vec::from_iter(registry.requests()[before..].iter().filter_map(place));
    read.sort();
    assert!(layers.len() >= 60 && ran.subjects("Building").is_empty(), "{}", ran.stderr);
    assert_eq!(read, [1, 2, 3, 4, 5], "{}", ran.stderr);
    // The one file that holds its prefix's own path.
    let patched = "lib/pkgconfig/cudart.pc";
    let [by_list, whole] = [Path::new(ran.stdout.trim_end()), &prefix].map(|prefix| {
        let text = fs_err::read_to_string(prefix.join(patched)).unwrap();
        assert!(text.starts_with(&format!("cudaroot={}\n", prefix.display())), "{text}");
        BTreeSet::from_iter(contents(prefix).lines().filter(|line| !line.ends_with(patched)).map(str::to_owned))
    });
    assert_eq!(Vec::from_iter(by_list.symmetric_difference(&whole)), [""; 0]);

    build_on_disk(&world.second_machine("small"), disk_usage(&prefix) * 6 / 5, "ort-tensorrt").success();
}

#[test]
#[ignore = "needs namespaces, a Debian mirror, docker-registry, umoci and apt-ftparchive; run scripts/test"]
fn files_that_apt_added_to_a_base_come_from_their_debs_unless_a_script_wrote_them() {
    let script = "ln -s /opt/sdk/lib/libsdk.so.1 /opt/sdk/lib/libsdk.so; mkdir /opt/made; date +%s%N >/opt/made/file";
    let debs = [
        Deb::new("sdk", "1").field("Depends", "docs").file("opt/sdk/lib/libsdk.so.1", "sdk").script("postinst", script),
        Deb::new("docs", "1").file("usr/share/doc/sdk", "docs"),
    ];
    let repository = Repository::flat(&debs);
    let server = Server::directory(repository.path());
    let (registry, image) = image_with("mkdir -p opt/sdk; echo image >opt/sdk/own", &[]);
    let world = with_public_cache(World::new());
    let from = format!("{{ url = '{}', suite = './', trusted = true }}", server.url("/"));
    world.recipe("image", format!("[base]\nimage = '{image}'\napt = ['sdk']\nrepository = {from}"));
    for name in ["sdk", "made"] {
        world.recipe(name, format!("source = {{ recipe = 'image', subdir = 'opt/{name}' }}"));
    }
    let ran = world.forge("build sdk made --push").success().says("Listed the files of sdk,");
    ran.says("no file list was pushed for made: `opt/made/file` is in no layer or deb");

    let (cold, before) = (world.second_machine("cold"), (registry.requests().len(), server.requests()));
    let prefix = cold.build("sdk --locked");
    assert!(prefix.join("lib/libsdk.so").is_symlink());
    assert_eq!(contents(&prefix), contents(&world.build("sdk")));
    // The configuration, and the upper layer.
    assert_eq!(registry.requests()[before.0..].iter().filter(|line| line.contains("/blobs/")).count(), 2);
    assert!(matches!(&server.log()[before.1..], [only] if only.path().contains("sdk_1")));
}
