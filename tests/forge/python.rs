//! `[build] pip`, in a base whose Python is externally managed and has no pip.

use std::path::Path;

use crate::bases::image_with;
use crate::support::material::{bash, material};
use crate::support::registry::Registry;
use crate::world::World;

/// Builds a wheel, or with no tag a source archive whose backend wants `tool` and checks that it has no network.
const PACKAGE: &str = r#"
import io, sys, tarfile, zipfile
def wheel(directory, name, version, tag, *requires):
    file, info = f"{name}-{version}-{tag}.whl", f"{name}-{version}.dist-info/"
    with zipfile.ZipFile(f"{directory}/{file}", "w") as zip:
        zip.writestr(name + ".py", f"def main(): print('{name} {version} {tag}')")
        needs = "".join(f"Requires-Dist: {it}\n" for it in requires)
        zip.writestr(info + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        zip.writestr(info + "WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        zip.writestr(info + "entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        zip.writestr(info + "RECORD", "")
    return file
def get_requires_for_build_wheel(*_):
    return ["tool"]
def build_wheel(directory, *_):
    import os, socket, tool
    assert os.path.exists("/etc/in-base") and [name for _, name in socket.if_nameindex()] == ["lo"]
    return wheel(directory, "source", "1", "py3-none-any", "native", "present", "outdated>=2")
if __name__ == "__main__":
    wheel(".", *sys.argv[1:])
"#;

/// A project whose pip sees only `index`, and whose base `image` has two Python packages of its own.
fn project(index: &Path) -> (World, Registry) {
    let installed = r#"mkdir etc; touch etc/in-base
        site=usr/local/lib/$(readlink /usr/bin/python3)/dist-packages; mkdir -p $site; cd $site
        for name in present outdated; do
            mkdir $name-1.dist-info; printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1\n' $name >$name-1.dist-info/METADATA
            touch $name.py; printf '%s,,\n' $name.py $name-1.dist-info/{METADATA,RECORD} >$name-1.dist-info/RECORD
        done"#;
    let (registry, image) = image_with(installed, &["PIP_CONSTRAINT=/etc/absent"]);
    let mut world = World::new().on_shared_store();
    use_index(&mut world, index);
    world.recipe("image", format!("base.image = '{image}'"));
    (world, registry)
}

fn use_index(world: &mut World, index: &Path) {
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", index);
}

fn real_packages() -> std::path::PathBuf {
    let fetch = "python3 -m pip download -q pip setuptools CppHeaderParser==2.7.4 pyyaml==5.3.1";
    material("python-packages", |directory| drop(bash(directory, fetch)))
}

#[test]
#[ignore = "needs user namespaces, pip, real packages, docker-registry and umoci; run scripts/test"]
fn real_source_only_packages_are_pinned_built_and_installed_the_same_each_time() {
    let (world, _registry) = project(&real_packages());
    let script = r#"python3 -c 'import CppHeaderParser as c, yaml
print(yaml.__version__, yaml.safe_load("[1]"), list(c.CppHeader("class A {};", "string").classes))' >$PREFIX/out"#;
    let packages = "pip = ['CppHeaderParser', 'pyyaml==5.3.1']";
    world.recipe("app", format!("[build]\nbase = 'image'\n{packages}\nscript = '''{script}'''"));
    world.build("app");
    assert_eq!(world.read(".forge/app/out"), "5.3.1 [1] ['A']\n");
    let lockfile = world.read("lockfile.toml");
    for pinned in ["CppHeaderParser-2.7.4.tar.gz", "PyYAML-5.3.1.tar.gz", "\"ply\"", "builds = \"pyyaml\"", "\"pip\""] {
        assert!(lockfile.contains(pinned), "{lockfile}");
    }

    let mut other = world.second_machine("other");
    use_index(&mut other, &real_packages());
    let files = "shell app --locked -- sh -c 'find /usr/local -type f -exec sha256sum {} + | sort'";
    let [first, second] = [&world, &other].map(|world| world.forge(files).success());
    assert!(first.stdout.contains(".pyc") && second.subjects("Examining").is_empty());
    assert_eq!(first.stdout, second.stdout);
}

#[test]
#[ignore = "needs user namespaces, pip, docker-registry and umoci; run scripts/test"]
fn packages_are_chosen_for_the_base_and_a_locked_build_chooses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let index = directory.path();
    fs_err::write(index.join("backend.py"), PACKAGE).unwrap();
    let publish = |wheel: &str| bash(index, &format!("python3 backend.py {wheel}"));
    let tag = |glibc| format!("py3-none-manylinux_2_{glibc}_{}", std::env::consts::ARCH);
    for wheel in ["tool 1", "present 2", "outdated 2"] {
        publish(&format!("{wheel} py3-none-any"));
    }
    for (version, glibc) in [(1, 28), (1, 36), (2, 39)] {
        publish(&format!("native {version} {}", tag(glibc)));
    }
    let archive = r#"mkdir source-1; cp backend.py source-1
        printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]' >source-1/pyproject.toml
        tar -czf source-1.tar.gz source-1"#;
    bash(index, &format!("cp '{}'/pip-*.whl .; {archive}", real_packages().display()));

    let (world, _registry) = project(index);
    let script =
        "(source=$(type -P source); $source; native; cd /usr/local/lib/*/dist-packages; echo *-info) >$PREFIX/out";
    world.recipe("app", format!("[build]\nbase = 'image'\npip = ['source']\nscript = '{script}'"));
    world.build("app");
    let installed = "native-1.dist-info outdated-2.dist-info present-1.dist-info source-1.dist-info";
    let expected = format!("source 1 py3-none-any\nnative 1 {}\n{installed}\n", tag(36));
    assert_eq!(world.read(".forge/app/out"), expected);

    publish("source 2 py3-none-any");
    let mut other = world.second_machine("other");
    use_index(&mut other, index);
    bash(index, "mv source-1.tar.gz kept; tar -czf source-1.tar.gz source-1 backend.py");
    other.forge("build app --locked").failure().says("source-1.tar.gz does not match lockfile.toml");
    bash(index, "mv kept source-1.tar.gz");
    other.build("app --locked");
    assert_eq!(other.read(".forge/app/out"), expected);

    world.edit("recipes/app.toml", "['source']", "['sauce']");
    world.forge("build app").failure().says("No matching distribution found for sauce");
}
