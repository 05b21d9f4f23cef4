use std::ffi::OsString;

use super::*;
use crate::environment::Environment;
use crate::net::{Connectivity, Net};
use crate::source::url::tests::Machine;
use crate::store::Contents;
use crate::store::tests::TestStore;
use crate::support::archives::{Item, items, zip_of};
use crate::support::material::{bash, material};
use crate::tree::{Links, Mode};

fn source(requirements: &[&str]) -> PipSource {
    let requirements = requirements.iter().map(|it| it.to_string()).collect();
    PipSource { requirements, python: "3.12".into(), dependencies: true }
}

fn linux() -> Platform {
    "linux-x86_64".parse().unwrap()
}

/// A machine whose pip sees only the wheels in `directory`.
fn machine(directory: &Path) -> Machine {
    let inherited = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME");
    let own =
        [("PIP_NO_INDEX", "1"), ("PIP_CONFIG_FILE", "/dev/null"), ("PIP_FIND_LINKS", directory.to_str().unwrap())];
    Machine::new(inherited.chain(own.map(|(name, value)| (OsString::from(name), value.into()))).collect(), &[])
}

fn write_wheel(directory: &Path, stem: &str, requires: &[&str], files: &[&str]) {
    let [name, version, tag] = stem.splitn(3, '-').collect::<Vec<_>>()[..] else { panic!("{stem}") };
    let requires: String = requires.iter().map(|it| format!("Requires-Dist: {it}\n")).collect();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}");
    let mut items = items(files);
    items.push(Item::file(&format!("{name}-{version}.dist-info/METADATA"), metadata));
    items.push(Item::file(&format!("{name}-{version}.dist-info/WHEEL"), format!("Wheel-Version: 1.0\nTag: {tag}\n")));
    fs_err::write(directory.join(format!("{stem}.whl")), zip_of(&items, 1)).unwrap();
}

fn merge(store: &TestStore, wheels: &[(&str, &[&str])]) -> Result<StoredTree, PipError> {
    let hash = Algorithm::Sha256.hash(b"");
    let package = |name: &str| PipFile {
        name: name.into(),
        version: "1".into(),
        file: name.into(),
        hash: hash.clone(),
        builds: None,
    };
    let wheels: Vec<_> = wheels.iter().map(|(name, lines)| (package(name), store.add(lines))).collect();
    layout::merge(store, wheels.iter().map(|(package, tree)| (package, tree)))
}

#[test]
fn a_wheels_data_goes_where_an_installer_puts_it() {
    let store = TestStore::default();
    let scripts = ["a-1.data/scripts/py = #!python\r\nprint()", "a-1.data/scripts/elf = ELF", "ns/__init__.py"];
    let rest = ["b-1.data/platlib/b.so", "b-1.data/data/share/b", "b-1.data/headers/b.h", "ns/__init__.py", "x.data/y"];
    let tree = merge(&store, &[("a", &scripts), ("b", &rest)]).unwrap();
    let paths: Vec<_> = tree.files().map(|(path, _)| path.as_str()).collect();
    assert_eq!(paths, ["b.so", "bin/elf", "bin/py", "include/b/b.h", "ns/__init__.py", "share/b", "x.data/y"]);
    for (path, contents) in [("bin/py", "#!/usr/bin/env python3\nprint()"), ("bin/elf", "ELF")] {
        let file = tree.follow_file(path, Links::Contained).unwrap();
        assert_eq!((file.mode, store.read(file).unwrap()), (Mode::Executable, contents.into()));
    }
}

#[test]
fn wheels_that_differ_at_a_path_are_both_named() {
    let error = merge(&TestStore::default(), &[("cpu", &["ort/a.so = 1"]), ("gpu", &["ort/a.so = 2"])]).unwrap_err();
    assert!(error.to_string().starts_with("cpu and gpu both have `ort/a.so`"), "{error}");
}

#[test]
fn bad_requests_are_refused_before_pip_starts() {
    let mut machine = Machine::new(Environment::default(), &[]);
    let refusal = |machine: &Machine, source| pin(&machine.fetcher(), &source, linux()).unwrap_err();
    for requirement in ["--pre", "./a", "a.tar.gz", "a\n--pre", "a @ https://ann:hunter2@vendor.test/a.whl"] {
        let error = refusal(&machine, source(&[requirement]));
        assert!(matches!(&error, PipError::BadRequirement(shown) if !shown.contains("hunter2")), "{error}");
    }
    assert!(matches!(refusal(&machine, PipSource { python: "312".into(), ..source(&["a"]) }), PipError::BadPython(_)));
    assert!(matches!(refusal(&machine, source(&["a[b]>=1; os_name == 'nt'"])), PipError::NoPython));
    machine.net = Net::new(&machine.env, Default::default(), Connectivity::Offline);
    assert!(matches!(refusal(&machine, source(&["a"])), PipError::Offline(_)));
    assert!(FileName::of_wheel("a-1 --pre-py3-none-any.whl").is_err() && FileName::of_wheel("a-1.tar.gz").is_err());
    assert!(["a 1.zip", "-r-1.zip", "../a-1.zip", "a-1", "a.zip"].iter().all(|it| FileName::parse(it).is_err()));
    let archive = FileName::parse("My.python-lib-2.0rc1.tar.gz").unwrap();
    assert_eq!((&*archive.project(), archive.version), ("my-python-lib", "2.0rc1"));
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_python_without_pip_is_told_apart() {
    let directory = tempfile::tempdir().unwrap();
    bash(directory.path(), "python3 -m venv --without-pip .");
    let machine = Machine::new([("PATH", directory.path().join("bin"))].into_iter().collect(), &[]);
    assert!(matches!(pin(&machine.fetcher(), &source(&["a"]), linux()), Err(PipError::NoPip(_))));
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_pip_that_is_too_old_or_has_changed_inside_is_not_started() {
    let directory = tempfile::tempdir().unwrap();
    let variables = [("PATH", std::env::var_os("PATH").unwrap()), ("PYTHONPATH", directory.path().into())];
    let machine = Machine::new(variables.into_iter().collect(), &[]);
    for (version, why) in [("20.0.2", "pip 20.0.2 is older than 21.2"), ("99.0", "pip 99.0 has no _vendor.")] {
        bash(directory.path(), &format!("rm -rf pip; mkdir pip; echo '__version__ = \"{version}\"' > pip/__init__.py"));
        let error = pin(&machine.fetcher(), &source(&["a"]), linux()).unwrap_err();
        assert!(matches!(&error, PipError::UnfitPip { why: said, .. } if said.contains(why)), "{error}");
    }
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn wheels_and_markers_are_those_of_the_target() {
    let directory = tempfile::tempdir().unwrap();
    let requires =
        ["win; sys_platform == 'win32'", "arm; platform_machine == 'aarch64'", "old; python_version < '3.9'"];
    for tag in ["win_amd64", "manylinux2014_aarch64", "manylinux_2_28_aarch64", "manylinux_2_35_aarch64"] {
        write_wheel(directory.path(), &format!("My_Sdk-1.0-py3-none-{tag}"), &requires, &[]);
    }
    for name in ["win", "arm", "old"] {
        write_wheel(directory.path(), &format!("{name}-1-py3-none-any"), &[], &[]);
    }
    let machine = machine(directory.path());
    let chosen = |python: &str, platform: &str| {
        let (source, platform) =
            (PipSource { python: python.into(), ..source(&["my-sdk"]) }, platform.parse().unwrap());
        let pinned = pin(&machine.fetcher(), &source, platform)?;
        assert_eq!(pinned.request(), request(&source, platform));
        Ok::<_, PipError>(pinned.packages.into_iter().map(|it| it.file).collect::<Vec<_>>().join(" "))
    };
    let windows = "My_Sdk-1.0-py3-none-win_amd64.whl old-1-py3-none-any.whl win-1-py3-none-any.whl";
    assert_eq!(chosen("3.8", "windows-x86_64").unwrap(), windows);
    let arm = "arm-1-py3-none-any.whl My_Sdk-1.0-py3-none-manylinux_2_28_aarch64.whl";
    assert_eq!(chosen("3.12", "linux-aarch64").unwrap(), arm);
    assert!(chosen("3.12", "linux-x86_64").unwrap_err().to_string().contains("No matching distribution"));
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn a_locked_fetch_gets_the_pinned_file_or_fails() {
    let directory = tempfile::tempdir().unwrap();
    let (wheels, pinned_stem) = (directory.path(), "a-1-py3-none-manylinux2014_x86_64");
    write_wheel(wheels, pinned_stem, &[], &["a = pinned"]);
    let mut first = machine(wheels);
    let pinned = pin(&first.fetcher(), &source(&["a"]), linux()).unwrap();
    // With no PATH, pip cannot be started.
    first.env = Environment::default();
    let tree = fetch(&first.fetcher(), &pinned).unwrap();

    write_wheel(wheels, "a-2-py3-none-any", &[], &["a = newer"]);
    write_wheel(wheels, "a-1-py3-none-manylinux_2_28_x86_64", &[], &["a = better"]);
    assert_eq!(fetch(&machine(wheels).fetcher(), &pinned).unwrap().id(), tree.id());

    write_wheel(wheels, pinned_stem, &[], &["a = replaced"]);
    let third = machine(wheels);
    let error = fetch(&third.fetcher(), &pinned).unwrap_err();
    assert!(matches!(error, PipError::Mismatch { .. }), "{error}");
    assert_eq!(third.store.stored_files(), 0);
}

#[test]
#[ignore = "needs pip and real wheels; run scripts/test"]
fn the_makers_wheels_give_tools_that_run_and_a_whole_sdk() {
    let requirements = ["cmake==3.31.6", "ninja==1.13.2", "openvino==2026.2.1"];
    let wheels = material("pip-source-wheels", |directory| {
        let target = "--python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64";
        let names = requirements.join(" ");
        bash(directory, &format!("python3 -m pip download --no-deps --only-binary :all: {target} {names}"));
    });
    let machine = machine(&wheels);
    let pinned = pin(&machine.fetcher(), &PipSource { dependencies: false, ..source(&requirements) }, linux()).unwrap();
    assert!(bash(&wheels, "sha256sum openvino-*").starts_with(&pinned.packages[2].hash.hex()));
    let tree = fetch(&machine.fetcher(), &pinned).unwrap();
    let file = |path| tree.follow_file(path, Links::Contained).unwrap();
    assert!(file("openvino/cmake/OpenVINOConfig.cmake").size > 0);
    assert_eq!(file("cmake/data/bin/cmake").mode, Mode::Executable);
    let version = duct::cmd!(machine.store.path_of(file("bin/ninja")), "--version").read().unwrap();
    assert!(version.starts_with("1.13"), "{version}");
}
