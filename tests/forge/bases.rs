//! Bases made from images, what builds add to them, and machines that have no sandbox.

use std::path::{Path, PathBuf};

use crate::support::archives::{items, tar_of};
use crate::support::images::Image;
use crate::support::material::bash;
use crate::support::registry::{Contents, Registry};
use crate::support::repository::{Deb, Repository, Signer};
use crate::support::server::Server;
use crate::world::World;

/// A registry that holds [`Image::debian`] with one more layer, which `script` fills, and with these variables.
pub fn image_with(script: &str, env: &[&str]) -> (Registry, String) {
    let (registry, directory) = (Registry::plain(), tempfile::tempdir().unwrap());
    let layout = Image::debian().layout;
    let env: String = env.iter().map(|setting| format!(" --config.env '{setting}'")).collect();
    let make = format!(
        "mkdir -p root layout/blobs/sha256; (cd root; {script}); tar -cf layer.tar -C root .
         cp '{0}'/{{index.json,oci-layout}} layout; cp '{0}'/blobs/sha256/* layout/blobs/sha256
         umoci raw add-layer --image layout:debian layer.tar; umoci config --image layout:debian{env}",
        layout.display()
    );
    bash(directory.path(), &make);
    let reference = registry.push(&directory.path().join("layout"), "debian", "sdk:1");
    (registry, reference)
}

fn tool(name: &str) -> Deb {
    Deb::new(name, "1").executable(&format!("usr/bin/{name}"), format!("#!/bin/sh\necho {name}\n"))
}

fn read(prefix: PathBuf, name: impl AsRef<Path>) -> String {
    fs_err::read_to_string(prefix.join(name)).unwrap()
}

#[test]
#[ignore = "needs user namespaces, a Debian mirror, docker-registry, umoci and reprepro; run scripts/test"]
fn an_image_takes_debs_from_its_own_sources_and_a_vendors_and_is_then_only_mounted() {
    let signer = Signer::default();
    let configured =
        tool("helper").script("postinst", "update-alternatives --install /usr/bin/aid aid /usr/bin/helper 1");
    let debs = [configured, tool("runtime"), tool("extra"), Deb::new("info", "5.7")];
    let distribution = Repository::pooled("stable", &debs, &signer);
    let debs = [
        Deb::rocm_core("7.2.1").field("Depends", "libc6, runtime"),
        Deb::new("info", "1.0").file("etc/info", "the vendor's\n"),
        Deb::new("suite", "1").field("Depends", "rocm-core, info"),
    ];
    let vendor = Repository::pooled("noble", &debs, &Signer::default());
    let servers = [&distribution, &vendor].map(|repository| Server::directory(repository.path()));
    let own_sources = format!(
        "mkdir -p etc/apt/keyrings opt/sdk/bin; cp '{}/key.asc' etc/apt/keyrings/own.asc
         echo 'deb [signed-by=/etc/apt/keyrings/own.asc] {} stable main' >etc/apt/sources.list
         echo 'echo hooked' >etc/hook; printf '#!/bin/sh\\necho sdk\\n' >opt/sdk/bin/sdk; chmod +x opt/sdk/bin/sdk",
        distribution.path().display(),
        servers[0].url("")
    );
    let env = ["PATH=/opt/sdk/bin:/usr/bin", "LD_LIBRARY_PATH=/opt/sdk/lib", "BASH_ENV=/etc/hook", "LD_PRELOAD=/x.so"];
    let (registry, image) = image_with(&own_sources, &env);
    let repository =
        format!("{{ url = '{}', suite = 'noble', key = '{}' }}", servers[1].url(""), servers[1].url("key.asc"));

    let mut world = World::new().unprivileged();
    world.set("OF_THE_USER", "leaked");
    world.recipe("image", format!("base.image = '{image}'"));
    world.recipe("both", format!("[base]\nimage = '{image}'\napt = ['suite']\nrepository = {repository}"));
    world.recipe("core", format!("[[source]]\napt = ['rocm-core']\nsubdir = 'opt/rocm-*'\nrepository = {repository}"));
    let build = |name: &str, keys: &str, script: &str| {
        world.recipe(name, format!("{keys}\nbuild.script = '''({script}) >$PREFIX/out 2>&1'''"));
        read(world.build(name), "out")
    };

    let script = "sdk; echo $LD_LIBRARY_PATH ${BASH_ENV-} ${LD_PRELOAD-} ${OF_THE_USER-}; id -u; ! touch /usr/x 2>&-";
    assert_eq!(build("plain", "build.base = 'image'", script), "sdk\n/opt/sdk/lib\n1000\n");
    assert_eq!(build("present", "build.base = 'image'\nbuild.apt = ['make']", "echo made"), "made\n");
    assert_eq!(servers[0].requests(), 0, "what the image has needs no index");
    assert_eq!(build("added", "build.base = 'image'\nbuild.apt = ['helper']", "aid; sdk"), "helper\nsdk\n");
    let script = "runtime; cat $PREFIX/.info/version; test ! -e /opt/rocm-7.2.1";
    assert_eq!(build("dependent", "needs = ['core']\nbuild.base = 'image'", script), "runtime\n7.2.1-1\n");
    let script = "cat /opt/rocm/.info/version /etc/info; runtime; extra";
    let expected = "7.2.1-1\nthe vendor's\nruntime\nextra\n";
    assert_eq!(build("stacked", "build.base = 'both'\nbuild.apt = ['extra']", script), expected);

    let requests = || (registry.requests().len(), servers[0].requests(), servers[1].requests());
    let before = requests();
    world.edit("recipes/stacked.toml", "runtime; extra", "extra");
    let again = world.forge("build stacked --locked").success();
    assert_eq!((again.subjects("Building"), again.subjects("Installing")), (vec!["stacked"], vec![]));
    assert_eq!(requests(), before);

    world.write("input", "from the project\n");
    let shell = world.forge("shell added -- sh -c 'aid; cat input $PREFIX/out >output; exit 7'");
    assert_eq!((shell.code, &*shell.stdout), (Some(7), "helper\n"), "{shell:?}");
    assert_eq!(world.read("output"), "from the project\nhelper\nsdk\n");
    assert_eq!(world.shell("echo 'cat /etc/info' | forge shell both").success().stdout, "the vendor's\n");

    world.recipe("absent", "[build]\nbase = 'both'\napt = ['extre']\nscript = ':'");
    world.forge("build absent").failure().says("has no `extre`").says("extra");

    // A locked build on another machine reads no index and no key.
    for repository in [&distribution, &vendor] {
        repository.bash("rm -r dists key.asc");
    }
    assert!(read(world.second_machine("other").build("stacked --locked"), "out").ends_with("extra\n"));
}

/// An image that is never run, and the server that has it.
fn inert_image(layers: &[&[u8]]) -> (Contents, Server, String) {
    let contents = Contents::default();
    contents.image("1", &format!("linux/{}", crate::support::repository::ARCHITECTURE), layers);
    let server = contents.serve();
    let image = format!("{}/sdk:1", server.host());
    (contents, server, image)
}

#[test]
fn an_sdk_is_cut_out_of_an_image_through_its_alternatives() {
    let layer = tar_of(&items(&[
        "usr/local/cuda -> /etc/alternatives/cuda",
        "etc/alternatives/cuda -> /usr/local/cuda-12.8",
        "usr/local/cuda-12.8/include/cuda.h = header",
        "usr/local/cuda-12.8/include/nccl.h -> /etc/alternatives/nccl",
        "usr/local/cuda-12.8/lib/pkgconfig/cuda.pc = prefix=/usr/local/cuda-12.8",
        "usr/local/cuda-12.8/doc/manual = unwanted",
        "etc/alternatives/nccl -> /usr/include/nccl_v2.h",
        "usr/include/nccl_v2.h = from outside",
    ]));
    let (_, _server, image) = inert_image(&[&layer]);
    let (world, cut) = (World::new(), "subdir = 'usr/local/cuda'\ninclude = ['include', 'lib']");
    world.recipe("image", format!("base.image = '{image}'"));
    for (name, origin) in [("direct", format!("image = '{image}'")), ("by-recipe", "recipe = 'image'".to_owned())] {
        let prefix = world.recipe(name, format!("[[source]]\n{origin}\n{cut}")).build(name);
        assert_eq!(bash(&prefix, "cat include/cuda.h include/nccl.h"), "headerfrom outside");
        assert!(!prefix.join("doc").exists() && !prefix.join("include/nccl.h").is_symlink());
        assert!(!read(prefix, "lib/pkgconfig/cuda.pc").contains("/usr/local"));
    }
}

#[test]
fn a_changed_layer_is_refused_by_name_and_makes_no_prefix() {
    let [layer, changed] = ["a = original", "a = tampered"].map(|file| tar_of(&items(&[file])));
    let (contents, _server, image) = inert_image(&[&layer]);
    let world = World::new();
    world.recipe("sdk", format!("[[source]]\nimage = '{image}'")).forge("lock").success();
    let digest = crate::support::registry::sha256(&layer);
    contents.set(&digest, &changed);
    world.forge("build sdk").failure().says("sdk:1").says("does not match its digest").says(&digest);
    assert!(!world.project.join(".forge/sdk").exists());
    bash(&world.store, "! grep -rq tampered .");
    contents.set(&digest, &layer);
    assert_eq!(read(world.build("sdk --locked"), "a"), "original");
}

#[test]
fn base_host_fetches_no_base_and_names_the_packages_that_it_leaves_to_the_machine() {
    let (_, server, image) = inert_image(&[]);
    let world = World::new();
    world.recipe("image", format!("base.image = '{image}'"));
    world.recipe("app", "[build]\nbase = 'image'\napt = ['patch']\npip = ['ply']\nscript = 'echo here >$PREFIX/out'");
    world.forge("build app --base host").success().says("must have its packages: patch, ply");
    assert_eq!(server.requests(), 0);
}

#[test]
fn a_machine_that_refuses_namespaces_is_told_the_remedy_before_any_download() {
    crate::needs_namespaces!();
    let (_, server, image) = inert_image(&[&tar_of(&items(&["a"]))]);
    let world = World::new().unprivileged();
    world.recipe("image", format!("base.image = '{image}'"));
    world.recipe("app", "[build]\nbase = 'image'\nscript = 'echo here >$PREFIX/out'");
    // Each user namespace has a limit of its own, so the machine's stays as it is.
    let refusing = |command: &str| {
        world.shell(&format!("unshare -Ur sh -ec 'echo 0 >/proc/sys/user/max_user_namespaces; forge {command}'"))
    };
    let remedy = "sudo sysctl user.max_user_namespaces=";
    let sandbox_line = |text: &str| text.lines().find(|line| line.contains(" sandbox ")).unwrap().to_owned();
    assert!(sandbox_line(&world.forge("doctor").success().stdout).starts_with("ok"));
    let doctor = refusing("doctor").success().stdout;
    assert!(sandbox_line(&doctor).starts_with("warning") && doctor.contains(remedy), "{doctor}");

    refusing("build app").failure().says("pinned base").says(remedy);
    assert!(server.log().iter().filter(|request| request.target.contains("/blobs/")).count() <= 1, "only its config");
    refusing("shell image -- true").failure().says("pinned base").says(remedy);
    let built = refusing("build app --base host").success().says("without a sandbox");
    assert_eq!(read(built.stdout.trim_end().into(), "out"), "here\n");
    world.forge("build app --no-sandbox").failure().says("--base host");
}
