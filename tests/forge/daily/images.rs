//! `forge bundle` as a container image.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::material::bash;
use crate::support::registry::{Contents, PASSWORD, Registry, USER, sha256, with_tokens};
use crate::support::repository::{ARCHITECTURE, Deb, Repository};
use crate::support::server::{Response, Server};
use crate::support::stack;
use crate::world::World;

const C_RUNTIME: &str = "libc.so.6";
const CXX_RUNTIME: &str = "libc.so.6 libm.so.6 libgcc_s.so.1 libstdc++.so.6";

/// A layer with this machine's loader, `sh`, `env` and `libraries`, and with what `script` adds.
fn layer(libraries: &str, script: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let make = format!(
        "mkdir -p root/usr/lib; cd root
         cp -L --parents /bin/sh /usr/bin/env $(ldd /bin/sh | grep -oE '^\\s/\\S+') .
         for name in {libraries}; do cp -L $(cc -print-file-name=$name) usr/lib; done
         {script}
         tar -cf ../layer --owner=0 --group=0 *"
    );
    bash(directory.path(), &make);
    fs_err::read(directory.path().join("layer")).unwrap()
}

/// Serves an image of one layer, and makes it the recipe `runtime`.
fn runtime(world: &World, layer: &[u8], settings: Value) -> Server {
    let contents = Contents::default();
    let rootfs = json!({"type": "layers", "diff_ids": [sha256(layer)]});
    let config = json!({"os": "linux", "architecture": ARCHITECTURE, "config": settings, "rootfs": rootfs});
    let config = contents.add("application/vnd.docker.container.image.v1+json", config.to_string().as_bytes());
    let layers = [contents.add("application/vnd.docker.image.rootfs.diff.tar", layer)];
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string();
    ["1", &sha256(manifest.as_bytes())].iter().for_each(|name| contents.set(name, manifest.as_bytes()));
    let server = contents.serve();
    world.recipe("runtime", format!("base.image = '{}/runtime:1'", server.host()));
    server
}

/// The same in a real registry, with Docker's media types.
fn real_runtime(world: &World, registry: &Registry, libraries: &str) {
    world.write("../layer.tar", layer(libraries, ""));
    let image = format!("{}/runtime:1", registry.host());
    let make = format!(
        "cd ..; umoci init --layout base; umoci new --image base:1; umoci raw add-layer --image base:1 layer.tar
         skopeo --insecure-policy copy -q --format v2s2 --dest-tls-verify=false oci:base:1 docker://{image}"
    );
    bash(&world.project, &make);
    world.recipe("runtime", format!("base.image = '{image}'"));
}

/// A program that prints `word`, on a large library and a small one.
fn program(world: &World, name: &str, word: &str) {
    let library = |name: &str, bulk: u32| {
        format!(
            "build.script = '''mkdir -p $PREFIX/lib; echo terms >$PREFIX/LICENSE
             echo 'int {name}; const char {name}_bulk[{bulk}] = {{1}};' |
             cc -shared -fPIC -xc - -Wl,-soname,lib{name}.so.1 -o $PREFIX/lib/lib{name}.so.1 $LDFLAGS
             ln -s lib{name}.so.1 $PREFIX/lib/lib{name}.so'''"
        )
    };
    world.recipe("sdk", library("sdk", 9 << 20)).recipe("small", library("small", 1));
    world.recipe(
        name,
        format!(
            "needs = ['sdk', 'small']\nbundle.base = 'runtime'\nbuild.script = '''mkdir -p $PREFIX/bin
             echo 'extern int sdk, small; int puts(const char *); int main() {{ puts(\"{word}\"); return sdk + small; }}' |
             cc -xc - -o $PREFIX/bin/{name} $LDFLAGS -lsdk -lsmall'''"
        ),
    );
}

/// A recipe whose `bin/NAME` is made by `command`, which runs in `bin`.
fn made_by(world: &World, name: &str, keys: &str, command: &str) {
    world.recipe(name, format!("{keys}\nbuild.script = '''mkdir -p $PREFIX/bin; cd $PREFIX/bin\n{command}'''"));
}

fn blob(archive: &Path, digest: &Value) -> String {
    format!("tar -xOf '{}' blobs/{}", archive.display(), digest.as_str().unwrap().replace(':', "/"))
}

/// What `--json` says of an archive, and the archive's configuration.
fn archive(world: &World, arguments: &str) -> (Value, Value) {
    let printed = world.forge(&format!("bundle {arguments} --json -o out.oci.tar")).success().json();
    let read = |digest: &Value| -> Value {
        serde_json::from_str(&bash(&world.project, &blob(Path::new("out.oci.tar"), digest))).unwrap()
    };
    let config = read(&read(&printed["digest"])["config"]["digest"]);
    (printed, config)
}

fn of_layers(printed: &Value, field: &str) -> Value {
    printed["layers"].as_array().unwrap().iter().map(|layer| layer[field].clone()).collect()
}

/// Unpacks the `latest` of a layout with umoci, and runs what its configuration says in that root.
fn run_unpacked(world: &World, layout: &str) -> String {
    bash(
        &world.project,
        &format!("umoci unpack --rootless --image {layout}:latest {layout}.run; mkdir -p {layout}.run/rootfs/proc"),
    );
    let config: Value = serde_json::from_str(&world.read(format!("{layout}.run/config.json"))).unwrap();
    let words = |key: &str| {
        shlex::try_join(config["process"][key].as_array().unwrap().iter().map(|word| word.as_str().unwrap())).unwrap()
    };
    let (env, arguments) = (words("env"), words("args"));
    bash(
        &world.project,
        &format!("env -i {env} $(type -p unshare) -rpf --mount-proc --root={layout}.run/rootfs {arguments}"),
    )
}

#[test]
#[ignore = "needs user namespaces, a Debian mirror, CMake, docker-registry, skopeo and umoci; run scripts/test"]
fn skopeo_accepts_an_image_of_the_real_stack_and_its_program_runs_in_the_root_that_umoci_unpacks() {
    let (mut world, open, secure) =
        (World::named("a 'project'").on_shared_store(), Registry::plain(), Registry::secure());
    stack::write(&world.project);
    real_runtime(&world, &open, CXX_RUNTIME);
    let (printed, _) = archive(&world, "app --image-base runtime");
    assert_eq!(of_layers(&printed, "recipes"), json!([["runtime"], ["fmt", "spdlog"], ["app"]]));

    let push = format!("bundle app --image-base runtime -o oci://{}/team/app:1", secure.host());
    world.set("SSL_CERT_FILE", Server::ca_file()).forge(&push).failure().says("docker login");
    let login = json!({"auths": {secure.host(): {"username": USER, "password": PASSWORD}}});
    world.write("../home/.docker/config.json", login.to_string());
    let pushed = world.forge(&push).success().stdout;
    let pinned = format!("{}/team/app@{}", secure.host(), printed["digest"].as_str().unwrap());
    assert_eq!(pushed.trim_end(), pinned.replace('@', ":1@"));

    let copies = format!(
        "copy() {{ skopeo --insecure-policy copy -q \"$@\"; }}
         copy oci-archive:out.oci.tar oci:archived:latest
         copy docker-archive:out.oci.tar:app:latest oci:loaded:latest
         copy --src-tls-verify=false --src-creds {USER}:{PASSWORD} docker://{pinned} oci:pulled:latest
         mkdir untarred; tar -xf out.oci.tar -C untarred"
    );
    bash(&world.project, &copies);
    for layout in ["archived", "loaded", "pulled", "untarred"] {
        assert_eq!(run_unpacked(&world, layout).trim_end(), stack::GREETING, "{layout}");
    }
    assert!(world.read("pulled.run/rootfs/opt/forge/share/licenses/spdlog/LICENSE").contains("MIT"));
}

#[test]
#[ignore = "needs user namespaces, docker-registry, skopeo and umoci; run scripts/test"]
fn a_new_program_is_a_small_push() {
    let (world, registry) = (World::new(), Registry::plain());
    real_runtime(&world, &registry, C_RUNTIME);
    // What was compressed, the sizes of the blobs that the registry was sent, and the requests.
    let push = |world: &World, name: &str| {
        let before = registry.requests().len();
        let ran = world.forge(&format!("bundle {name} -o oci://{}/{name}:1", registry.host())).success();
        let has_ended = |requests: &[String]| requests.last().is_some_and(|last| last.ends_with("/manifests/1"));
        // The registry logs a request after it has answered.
        let logs =
            (0..500).map(|wait| (std::thread::sleep(std::time::Duration::from_millis(wait)), registry.requests()).1);
        let requests = logs.map(|all| all[before..].to_vec()).find(|requests| has_ended(requests)).unwrap();
        let digests = requests.iter().filter_map(|request| Some(request.split_once("digest=sha256%3A")?.1));
        let sizes = Vec::from_iter(digests.map(|digest| registry.blob_path(digest).metadata().unwrap().len()));
        (ran.subjects("Compressing").len(), sizes, requests)
    };
    program(&world, "app", "first");
    world.edit("recipes/sdk.toml", "ln -s", "head -c 2000000 /dev/urandom >>$PREFIX/lib/libsdk.so.1; ln -s");
    let (compressed, sizes, requests) = push(&world, "app");
    assert_eq!((compressed, sizes.len()), (3, 4), "three layers and a configuration, and not the base: {requests:#?}");
    assert!(sizes.iter().sum::<u64>() > 2_000_000 && requests.iter().any(|it| it.ends_with("&from=runtime")));
    assert_eq!(push(&world, "app").1, [0; 0]);

    world.edit("recipes/app.toml", "first", "second");
    world.recipe("other", world.read("recipes/app.toml").replace("bin/app", "bin/other"));
    for name in ["app", "other"] {
        let (compressed, sizes, _) = push(&world, name);
        assert!((compressed, sizes.len()) == (1, 2) && sizes.iter().sum::<u64>() < 10_000, "{compressed} {sizes:?}");
    }
    bash(&world.project, "rm ../store/memos/*");
    let (compressed, sizes, _) = push(&world, "other");
    assert_eq!((compressed, sizes.len()), (3, 0));
    let source = format!("docker://{}/other:1", registry.host());
    bash(
        &world.project,
        &format!("skopeo --insecure-policy copy -q --src-tls-verify=false {source} oci:pulled:latest"),
    );
    assert_eq!(run_unpacked(&world, "pulled"), "second\n");
}

#[test]
#[ignore = "needs user namespaces, a Debian mirror, docker-registry, skopeo, umoci and reprepro; run scripts/test"]
fn by_default_an_image_lies_on_the_builds_base_whose_debs_are_one_more_layer() {
    let deb = Deb::new("helper", "1").executable("usr/bin/helper", "#!/bin/sh\n").script("postinst", "rm -r /srv/old");
    let debs = Repository::flat(&[deb]);
    let server = Server::directory(debs.path());
    let sources =
        format!("mkdir -p etc/apt srv/old/a; echo 'deb [trusted=yes] {} ./' >etc/apt/sources.list", server.url(""));
    let (registry, image) = crate::bases::image_with(&sources, &[]);
    let world = World::new().on_shared_store();
    world.recipe("debian", format!("base.image = '{image}'"));
    made_by(
        &world,
        "app",
        "build.base = 'debian'\nbuild.apt = ['helper']",
        "echo '#!/usr/bin/helper' >app; chmod +x app",
    );
    let push = format!("bundle app --json -o oci://{}/app", registry.host());
    let printed = world.forge(&push).success().says("the image lies on `debian`").json();
    assert_eq!(of_layers(&printed, "written"), json!([false, false, true, true]));
    let layer = registry.blob_path(printed["layers"][2]["digest"].as_str().unwrap());
    let names = bash(&world.project, &format!("tar -tf '{}'", layer.display()));
    assert!(names.contains("usr/bin/helper\n") && names.contains("srv/.wh.old\n") && !names.contains("gcc"), "{names}");
    world.forge(&format!("{push} --image-base debian")).failure().says("the program `/usr/bin/helper`");
}

#[test]
fn another_user_with_other_threads_and_a_restored_result_writes_the_same_bytes() {
    let mut first = World::new();
    let _server = runtime(&first, &layer(C_RUNTIME, ""), json!({}));
    program(&first, "app", "hello");
    let (key, cache) = (first.forge("key new --json").success().json(), first.beside("cache"));
    first.forge("lock").success();
    let mut second = first.second_machine("else where").unprivileged();
    for world in [&mut first, &mut second] {
        world.set("FORGE_CACHE", &cache).set("FORGE_HOST_ID", "fleet");
        world.set("FORGE_CACHE_KEYS", key["public"].as_str().unwrap());
    }
    first.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap()).set("RAYON_NUM_THREADS", "5");
    first.forge("build app --push").success();
    bash(&cache, "chmod -R a+rX .; chmod a+x ..");
    let (printed, _) = archive(&first, "app");
    assert_eq!(of_layers(&printed, "recipes"), json!([["runtime"], ["sdk"], ["small"], ["app"]]));
    let names =
        bash(&first.project, &format!("{} | tar -tz", blob(Path::new("out.oci.tar"), &printed["layers"][1]["digest"])));
    assert!(names.contains("opt/forge/lib/libsdk.so.1\n") && names.contains("licenses/sdk/LICENSE\n"), "{names}");

    second.set("RAYON_NUM_THREADS", "1").set("TZ", "Asia/Tokyo");
    let ran = second.shell("umask 077; forge bundle app --locked -o other.oci.tar").success();
    assert_eq!(ran.subjects("Building"), [""; 0]);
    let bytes = fs_err::read(first.project.join("out.oci.tar")).unwrap();
    assert!(bytes == fs_err::read(second.project.join("other.oci.tar")).unwrap());
    first.forge("bundle app --offline -o out.oci.tar").success();
    assert!(bytes == fs_err::read(first.project.join("out.oci.tar")).unwrap());
}

#[test]
fn the_configuration_is_the_bases_with_the_bundles_variables_and_program() {
    let world = World::new();
    let env = ["PATH=/bin", "LD_LIBRARY_PATH=/sdk", "KEPT=1"];
    let settings = json!({"Env": env, "User": "7", "Cmd": ["sh"], "Labels": {"a": "old", "b": "kept"}});
    let base = layer(C_RUNTIME, "");
    let _server = runtime(&world, &base, settings);
    program(&world, "app", "hello");
    let exports = "export.env.MODELS = '{{ prefix }}/models'\nexport.prepend.PLUGINS = ['lib', 'absent']\nbundle.files = 'app.cfg'";
    world.edit(
        "recipes/app.toml",
        "build.script = '''",
        &format!("{exports}\nbuild.script = '''echo $PREFIX/a >$PREFIX/app.cfg\n"),
    );
    let (printed, config) = archive(&world, "app --label a=new=er --cmd '--port \"8 0\"'");
    let env = [
        "KEPT=1",
        "LD_LIBRARY_PATH=/opt/forge/lib:/sdk",
        "MODELS=/opt/forge/models",
        "PATH=/opt/forge/bin:/bin",
        "PLUGINS=/opt/forge/lib",
    ];
    let (labels, program) = (json!({"a": "new=er", "b": "kept"}), ["/opt/forge/bin/app"]);
    let expected = json!({"Env": env, "User": "7", "Entrypoint": program, "Cmd": ["--port", "8 0"], "Labels": labels});
    assert_eq!(config["config"], expected);
    assert_eq!([&printed["layers"][0]["digest"], &config["rootfs"]["diff_ids"][0]], [&json!(sha256(&base)); 2]);
    let top = blob(Path::new("out.oci.tar"), &printed["layers"][3]["digest"]);
    assert_eq!(bash(&world.project, &format!("{top} | tar -xzO opt/forge/app.cfg")), "/opt/forge/a\n");

    let settings = &archive(&world, "app --entrypoint 'sh -c app' --tag example.com/a:2").1["config"];
    assert_eq!([&settings["Entrypoint"], &settings["Cmd"]], [&json!(["sh", "-c", "app"]), &Value::Null]);
    assert!(bash(&world.project, "tar -xOf out.oci.tar manifest.json").contains(r#""RepoTags":["example.com/a:2"]"#));
}

#[test]
fn a_program_that_uses_nvidias_driver_asks_for_it_and_needs_none_in_the_base() {
    let world = World::new();
    let _server = runtime(&world, &layer(C_RUNTIME, ""), json!({}));
    let stub = "echo 'int decode;' | cc -shared -xc - -o $BUILD/libnvcuvid.so.1 -Wl,-soname,libnvcuvid.so.1";
    let links =
        "echo 'extern int decode; int main() { return decode; }' | cc -xc - -xnone $BUILD/libnvcuvid.so.1 -o links";
    made_by(&world, "links", "", &format!("{stub}; {links}"));
    made_by(&world, "opens", "", r#"echo 'char *driver = "libcuda.so.1"; int main() {}' | cc -xc - -o opens"#);
    for (name, capabilities) in [("links", "compute,utility,video"), ("opens", "compute,utility")] {
        let env = &archive(&world, &format!("{name} --image-base runtime")).1["config"]["Env"];
        assert_eq!(
            [&env[0], &env[1]],
            [&format!("NVIDIA_DRIVER_CAPABILITIES={capabilities}"), "NVIDIA_VISIBLE_DEVICES=all"]
        );
    }
}

#[test]
fn an_image_whose_program_would_not_start_is_not_written() {
    let world = World::new();
    let library = |name: &str, version: &str, directory: &str| {
        format!(
            "mkdir -p {directory}; echo '{version} {{ global: *; }};' >{directory}/map; echo 'int {name};' |
             cc -shared -xc - -Wl,--version-script={directory}/map,-soname,lib{name}.so -o {directory}/lib{name}.so\n"
        )
    };
    let script =
        library("old", "OLD_1", "usr/lib") + &library("hidden", "H", "hidden") + &library("listed", "L", "listed");
    let _server = runtime(&world, &layer(C_RUNTIME, &script), json!({"Env": ["LD_LIBRARY_PATH=/listed"]}));
    let linked = |name: &str, version: &str, output: &str| {
        let source = format!("extern int {name}; int main() {{ return {name}; }}");
        format!("{}echo '{source}' | cc -fPIC -xc - -L$BUILD -l{name} {output}\n", library(name, version, "$BUILD"))
    };
    let script = |line: &str| format!("printf '{line}\\n' >app; chmod +x app\n");
    let plug_in = |command: String| script("#!/bin/sh") + &command;
    let cxx = "echo 'int *p = new int; int main() {}' | c++ -fPIC -xc++ -";
    let cases = [
        (linked("old", "OLD_1", "-o app"), Ok("")),
        (linked("listed", "L", "-o app"), Ok("")),
        (linked("hidden", "H", "-o app -Wl,-rpath,/hidden"), Ok("")),
        (script("#!/usr/bin/env -S sh -e"), Ok("")),
        (
            plug_in(linked("hidden", "H", "-shared -o plugin.so")),
            Ok("will not load, because it lacks:\n  libhidden.so"),
        ),
        (plug_in(format!("{cxx} -shared -o plugin.so")), Err("libstdc++.so.6, for /opt/forge/bin/plugin.so")),
        (format!("{cxx} -o app"), Err("libstdc++.so.6, for /opt/forge/bin/app")),
        (linked("old", "OLD_2", "-o app"), Err("OLD_2 in libold.so")),
        (linked("hidden", "H", "-o app"), Err("libhidden.so")),
        (linked("old", "OLD_1", "-o app -Wl,--dynamic-linker=/lib/ld-musl.so.1"), Err("the loader /lib/ld-musl.so.1")),
        (script("#!/usr/bin/env python3"), Err("the program `python3`")),
        (script("#!/bin/sh\\r"), Err("the program `/bin/sh\\r`")),
        (script("echo"), Err("with a `#!` line")),
        ("cp /bin/sh own; echo \"#!$PREFIX/bin/own\" >app; chmod +x app".to_owned(), Err("`/opt/forge/bin/own`")),
        ("touch app".to_owned(), Err("has no executable program")),
    ];
    for (command, outcome) in cases {
        made_by(&world, "app", "bundle = { base = 'runtime', loaded = 'bin/*.so' }", &command);
        let ran = world.forge("bundle app -o app.oci.tar");
        assert_eq!(ran.code, Some(outcome.is_err().into()), "{command}\n{}", ran.stderr);
        ran.says(outcome.unwrap_or_else(|text| text));
        assert_eq!(fs_err::remove_file(world.project.join("app.oci.tar")).is_ok(), outcome.is_ok());
    }

    made_by(&world, "app", "", "echo 'int main() {}' | cc -xc - -o app");
    world.forge("bundle app -o app.oci.tar").failure().says("with no base would not run").says("--image-base");
    world
        .forge("bundle app -o app.oci.tar --image-base runtime --entrypoint bin/gone")
        .failure()
        .says("/opt/forge/bin/gone");
    made_by(&world, "app", "bundle.base = 'runtime'", "echo 'void _start() {}' | cc -static -nostdlib -xc - -o app");
    assert_eq!(of_layers(&archive(&world, "app --image-base scratch").0, "recipes"), json!([["app"]]));
}

#[test]
fn what_is_not_redistributable_goes_only_to_a_private_registry_and_a_refused_mount_is_an_upload() {
    let (world, contents) = (World::new(), Contents::default());
    let origin = runtime(&world, &layer(C_RUNTIME, ""), json!({}));
    let held = contents.clone();
    let registry = with_tokens(3, move |request| match request.query("mount") {
        Some(_) => Response::status(403),
        None => held.answer(request),
    });
    // The base is named at the registry that is pushed to, and pulled from its mirror.
    world.edit("recipes/runtime.toml", &origin.host(), &registry.host());
    world.write("forge.toml", format!("[mirrors]\n'{}' = '{}'", registry.host(), origin.url("")));
    program(&world, "app", "hello");
    world.edit("recipes/sdk.toml", "build.script", "redistributable = false\nbuild.script");
    let push = format!("bundle app --json -o oci://{}/app:1", registry.host());
    world.forge(&push).failure().says("files of `sdk`, which may not be redistributed");
    assert_eq!(registry.requests(), 0);
    let printed = world.forge(&format!("{push} --private")).success().json();
    assert_eq!(of_layers(&printed, "written"), json!([true, true, true, true]));
    assert!(registry.log().iter().any(|request| request.query("mount").is_some()));
    assert_eq!(registry.log().last().unwrap().path(), "/v2/app/manifests/1");
    assert_eq!(archive(&world, "app").0["digest"], printed["digest"]);
}

#[test]
fn a_file_that_was_edited_in_the_store_does_not_get_into_an_image() {
    let world = World::new();
    made_by(
        &world,
        "app",
        "bundle.files = 'bin/data'",
        "echo 'void _start() {}' | cc -static -nostdlib -xc - -o app; echo sound >data",
    );
    world.build("app");
    let edit = "f=$(grep -rlx sound ../store/files); cp -p $f old; chmod u+w $f; echo wrong >$f; chmod u-w $f; touch -r old $f";
    bash(&world.project, edit);
    world.forge("bundle app -o app.oci.tar").failure().says("/opt/forge/bin/data is damaged");
    assert_eq!(bash(&world.project, "ls | grep oci || true"), "");
}

#[test]
fn the_base_takes_the_programs_options_and_is_pinned_with_it() {
    let world = World::new();
    let _server = runtime(&world, &layer(C_RUNTIME, ""), json!({}));
    world.edit("recipes/runtime.toml", "base.image", "options.tag = 'absent'\nbase.image").edit(
        "recipes/runtime.toml",
        ":1'",
        ":{{ tag }}'",
    );
    made_by(&world, "app", "options.tag = '1'\nbundle.base = 'runtime'", "echo 'int main() {}' | cc -xc - -o app");
    world.forge("bundle app --locked -o app.oci.tar").failure().says("lockfile");
    world.forge("lock app").success().says("runtime:1");
    world.forge("bundle app --locked -o app.oci.tar").success();
    world.write("own/a", "").write("edited/a", "").edit("recipes/app.toml", "bundle", "source.path = '../own'\nbundle");
    world.forge("bundle app --source app=edited -o app.oci.tar").success();
}

#[test]
fn a_mistake_in_asking_for_an_image_is_refused_before_the_build() {
    let world = World::new();
    world.recipe("app", "build.script = 'exit 1'").recipe("lost", "bundle.base = 'gone'");
    for (arguments, words) in [
        ("app -o a.oci.tar --platform windows-x86_64", "an image is for Linux"),
        ("app -o a.oci.tar --platform android-aarch64", "an image is for Linux"),
        ("app -o a.oci.tar --image-base app", "`app` is not a base"),
        ("lost -o a.oci.tar", "lost.toml:1"),
        ("app -o a.oci.tar --label a", "is not a label"),
        ("app -o a.oci.tar --cmd '\"'", "not closed"),
        ("app -o a.tar --label a=b", "are for an image"),
        ("app -o oci://team/app:1 --offline", "names no registry"),
        ("app -o docker://127.0.0.1:1/app --offline", "names no registry"),
        ("app -o oci://127.0.0.1:1/app --tag a --offline", "--tag is for an archive"),
        ("app -o oci://127.0.0.1:1/app --source app=. --offline", "does not take --source"),
        ("app -o oci://127.0.0.1:1/app --offline", "--offline forbids"),
    ] {
        assert_eq!(world.forge(&format!("bundle {arguments}")).failure().says(words).subjects("Building"), [""; 0]);
    }
}
