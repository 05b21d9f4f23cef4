//! Archives, repositories and local files, on their way into a prefix.

use crate::support::archives::{Compression, Item, deb, deb_of, items, tar, tar_gz, tar_of, zip_of};
use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::server::{Response, Server};
use crate::world::World;

fn unpacked(world: &World, bytes: &[u8], keys: &str) -> [String; 2] {
    world.write("recipes/archive", bytes).recipe("sdk", format!("[[source]]\npath = 'archive'\n{keys}"));
    world.identity("sdk")
}

#[test]
fn hard_links_are_copies_with_or_without_the_top_directory() {
    let world = World::new();
    let linked = tar(&["tc/bin/gcc-11* = x", "tc/x/bin/gcc => tc/bin/gcc-11"]);
    let copied = tar(&["tc/bin/gcc-11* = x", "tc/x/bin/gcc* = x"]);
    for (keys, top) in [("", "tc"), ("subdir = '*'", ".")] {
        assert_eq!(unpacked(&world, &copied, keys), unpacked(&world, &linked, keys));
        let listed = world.shell(&format!("cd .forge/sdk/{top}; stat -c %A bin/gcc-11 x/bin/gcc; cat x/bin/gcc"));
        assert_eq!(listed.success().stdout, "-r-xr-xr-x\n-r-xr-xr-x\nx");
    }
}

#[test]
fn read_only_directories_are_imported_and_collected_by_an_ordinary_user() {
    let world = World::new().unprivileged();
    let sealed = |item: Item| Item { mode: item.mode & 0o555, ..item };
    let entries: Vec<_> = items(&["d/", "d/f = f", "d/e/", "d/e/g = g"]).into_iter().map(sealed).collect();
    unpacked(&world, &tar_of(&entries), "");
    assert_eq!(world.read(".forge/sdk/d/e/g"), "g");
    let seal = "mkdir -p $PREFIX/r/s; echo t >$PREFIX/r/s/t; chmod -R a-w $PREFIX/r .";
    world.recipe("passes", format!("source.path = 'archive'\nbuild.script = '{seal}'"));
    world.recipe("fails", format!("needs = 'sdk'\nbuild.script = '{seal}; mkdir -m 0 $BUILD/closed; false'"));
    world.build("passes");
    world.forge("build fails").failure();
    let left = world.shell("rm -r .forge; forge gc; cd $FORGE_STORE; find files builds checkouts tmp -mindepth 2");
    assert_eq!(left.success().says("1 failed build").stdout, "");
}

#[test]
fn a_regenerated_archive_fails_until_it_is_updated_and_then_rebuilds_nothing() {
    let world = World::new();
    let server = Server::directory(world.beside(""));
    let files = [Item::file("a.h", "eigen ".repeat(999)), Item::file("b.h", format!("{:?}", Vec::from_iter(0..999)))];
    let publish = |level| {
        fs_err::write(world.beside("e.zip"), zip_of(&files, level)).unwrap();
        bash(&world.beside(""), "sha256sum e.zip")[..64].to_owned()
    };
    let old = publish(1);
    world.recipe("app", format!("source.url = '{}'\nbuild.script = 'cp a.h $PREFIX'", server.url("e.zip")));
    world.build("app");

    let (new, other) = (publish(9), world.second_machine("other"));
    other.forge("build app").failure().says(&old).says(&new).says("forge update");
    assert_eq!(other.read("lockfile.toml"), world.read("lockfile.toml"));

    assert!(world.forge("update").success().stdout.contains(&new));
    assert!(world.forge("build app").success().says("Reusing app").subjects("Building").is_empty());
}

#[test]
fn changing_how_a_source_is_reshaped_downloads_nothing() {
    let (world, server) = (World::new(), Server::files([("s.tgz", tar_gz(&["top/a = 1", "top/b = 2"]))]));
    world.recipe("sdk", format!("[[source]]\nurl = '{}'\nsubdir = 'top'", server.url("s.tgz"))).build("sdk");
    world.edit("recipes/sdk.toml", "subdir = 'top'", "move = { 'top/a' = 'c' }").build("sdk --offline");
    assert_eq!((world.read(".forge/sdk/c"), server.requests()), ("1".to_owned(), 1));
}

#[test]
fn sources_are_downloaded_side_by_side() {
    let both = std::sync::Barrier::new(2);
    let server = Server::new(move |request| {
        both.wait();
        Response::ok(tar_gz(&[&request.path()[1..]]))
    });
    let world = World::new();
    world.recipe("two", format!("source = [{{ url = '{}' }}, {{ url = '{}' }}]", server.url("a"), server.url("b")));
    assert!(world.build("two").join("b").exists());
    assert_eq!(server.requests(), 2);
}

#[test]
fn a_deb_is_known_by_its_bytes_and_not_by_its_name() {
    let world = World::new();
    let payload = ["./lib/libq.so.1 = q", "./usr/lib/libr.so -> /lib/libq.so.1"];
    unpacked(&world, &deb("Package: q\n", &payload), "");
    assert_eq!(world.read(".forge/sdk/usr/lib/libr.so"), "q");

    world
        .write("recipes/tar.deb", tar(&["bin/sh = mine", "shell -> /bin/sh"]))
        .recipe("tar", "source.path = 'tar.deb'");
    assert_eq!(fs_err::read_link(world.build("tar").join("shell")).unwrap().as_os_str(), "/bin/sh");
}

#[test]
#[ignore = "needs dpkg-deb; run scripts/test"]
fn what_dpkg_deb_writes_gives_one_tree_in_every_compression() {
    let world = World::new();
    let control = "Package: q\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n";
    world.write("q/DEBIAN/control", control).write("q/usr/lib/libq.so.1", "q");
    bash(&world.project, "chmod -R 755 q; ln q/usr/lib/libq.so{.1,.copy}; ln -s /usr/lib/libq.so.1 q/usr/lib/libq.so");
    let expected = tar(&["usr/lib/libq.so.1* = q", "usr/lib/libq.so.copy* = q", "usr/lib/libq.so -> libq.so.1"]);
    let [_, expected] = unpacked(&world, &Compression::Xz.compress(&expected), "");
    for compression in ["zstd", "xz", "gzip", "none"] {
        bash(&world.project, &format!("dpkg-deb -Z{compression} --root-owner-group -b q recipes/archive"));
        assert_eq!(world.identity("sdk")[1], expected, "{compression}");
    }
}

#[test]
fn a_relative_repository_starts_at_the_recipe_and_is_pinned_as_written() {
    let (world, repositories) = (World::new(), Repositories::default());
    repositories.link("top", "sub", "../sub", &repositories.commit("sub", "echo inner >file"));
    repositories.commit("top", "echo outer >file");
    bash(&world.project, &format!("cp -r '{}' vendor; mkdir -p deep/down", repositories.root().display()));
    world.recipe("lib", "source.git = '../vendor/top'");
    let identity = world.identity("lib -C deep/down");
    assert_eq!(world.read(".forge/lib/sub/file"), "inner\n");
    assert!(world.read("lockfile.toml").contains("url = \"../vendor/top\""));
    assert_eq!(world.second_machine("elsewhere").identity("lib --locked"), identity);
}

#[test]
fn the_directory_of_a_local_file_or_repository_is_in_no_key() {
    let repositories = Repositories::default();
    repositories.commit("repository", "echo r >r");
    let identities = [World::new(), World::named("another checkout")].map(|world| {
        bash(&world.project, &format!("cp -r '{}/repository' .", repositories.root().display()));
        let here = world.write("a.tar", tar(&["a"])).write("b.tar", tar(&["b"])).project.display();
        let sources =
            format!("{{ url = 'file://{here}/a.tar' }}, {{ path = '{here}/b.tar' }}, {{ git = '{here}/repository' }}");
        world.recipe("sdk", format!("source = [{sources}]")).identity("sdk")
    });
    assert_eq!(identities[0], identities[1]);
}

#[test]
fn a_local_file_in_another_directory_is_held_against_the_stated_hash() {
    let world = World::new();
    world.write("1/sdk.tar", tar(&["v = 1"])).write("2/sdk.tar", tar(&["v = 2"]));
    let (here, hash) = (world.project.display(), bash(&world.project, "sha256sum 1/sdk.tar"));
    world.recipe("sdk", format!("[[source]]\nurl = 'file://{here}/1/sdk.tar'\nsha256 = '{}'", &hash[..64]));
    world.build("sdk");
    world.edit("recipes/sdk.toml", "/1/sdk", "/2/sdk").forge("build sdk").failure().says("the hash in the recipe");
}

#[test]
fn no_credential_reaches_the_lockfile_the_store_or_the_output() {
    let repositories = Repositories::default();
    repositories.commit("r", "echo r >r");
    let git = repositories.handler("http");
    let server = Server::new(move |request| match (request.header("authorization"), &*request.path()) {
        (None, _) => Response::status(401).header("WWW-Authenticate", "Basic realm=\"vendor\""),
        (_, "/a.tgz" | "/b.tgz") => Response::ok(tar_gz(&["a"])),
        (_, "/gone") => Response::status(404),
        _ => git(request),
    });
    let (mut world, host) = (World::new(), server.host());
    world.set("TOKEN", "hunter2");
    fs_err::write(world.beside("home/.netrc"), "machine 127.0.0.1 login me password hunter2\n").unwrap();
    let sources = format!(
        "{{ url = 'http://me:hunter2@{host}/a.tgz?token=hunter2' }}, {{ url = 'http://{host}/b.tgz' }}, \
         {{ git = 'http://me:hunter2@{host}/r' }}"
    );
    let build = "build = { script = 'test -n $TOKEN; cp a r $PREFIX', pass-env = 'TOKEN' }";
    world.recipe("sdk", format!("source = [{sources}]\n{build}"));
    world.recipe("gone", format!("source.url = 'http://me:hunter2@{host}/gone'"));
    world.recipe("typo", format!("source.ulr = 'http://me:hunter2@{host}/a.tgz?token=hunter2'"));
    let script = "{ forge build -v --json sdk; forge graph --json sdk; forge why sdk; forge log sdk
                    ! forge build gone; ! forge build typo; } >said 2>&1 || cat said
                  grep -q 404 said; grep -r hunter2 said lockfile.toml .forge $FORGE_STORE || :";
    assert_eq!(world.shell(script).success().stdout, "");
}

#[test]
fn the_links_that_a_deb_leaves_to_its_script_are_named_unless_relocate_covers_them() {
    let world = World::new();
    let postinst = "update-alternatives --install /opt/sdk sdk /opt/sdk-1 1\n\
                    update-alternatives --install /usr/bin/tool tool /opt/sdk-1/tool 1\n";
    let control = [Item::file("./control", "Package: sdk\n"), Item::file("./postinst*", postinst)];
    let bytes = deb_of(&control, &items(&["./opt/sdk-1/tool"]), Compression::Gzip);
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
    let server = Server::files([("sdk.deb", bytes)]);
    let source = format!("source = {{ url = '{}', sha256 = '{hash}' }}", server.url("sdk.deb"));
    world.recipe("sdk", format!("relocate = '/opt/sdk'\n{source}"));
    world.forge("build sdk").success().says("did not make 1 link:\n  /usr/bin/tool -> /opt/sdk-1/tool\n");
}

#[test]
fn only_what_is_taken_from_a_directory_is_in_the_key() {
    let world = World::new();
    world.recipe("app", "[[source]]\npath = '..'\ninclude = ['src']").write("src/a.c", "1");
    let [key, _] = world.identity("app");
    assert_eq!(world.write("NOTES", "more").identity("app")[0], key);
    assert_ne!(world.write("src/a.c", "2").identity("app")[0], key);
}
