//! One file is relocated as a build's and as a vendor's, checked, and patched.
//!
//! The first byte picks its name. In what is not ELF, a byte 1 stands for the prefix. A first line
//! that begins with `@` is the target of a symlink beside it.

use memchr::memmem;

use crate::relocate::{InstallRoot, PREFIX, build_result, dangling, leftover, patch, vendor};
use crate::store::{Contents, Import};
use crate::tree::{Entry, File, Mode, Tree, TreePath};

const NAMES: [&str; 6] = [
    "lib/cmake/a/a-config.cmake",
    "lib/pkgconfig/a.pc",
    "bin/a",
    "lib/liba.so",
    "a.pc",
    "lib/cmake/a/a-config-x.cmake",
];
const REAL_PREFIX: &str = "/home/a b/$c\"d";

pub fn run(input: &[u8]) -> bool {
    let Some((&choice, rest)) = input.split_first() else { return false };
    let is_elf = rest.starts_with(b"\x7fELF");
    let bytes = rest.split(|&byte| byte == 1 && !is_elf).collect::<Vec<_>>().join(PREFIX.as_bytes());
    super::with_store(|store| check(&store.import().unwrap(), usize::from(choice), &bytes))
}

fn check(import: &Import, choice: usize, bytes: &[u8]) -> bool {
    let path = |text| TreePath::new(text).unwrap();
    let (name, old) = (path(NAMES[choice % NAMES.len()]), import.add_bytes(bytes, Mode::Plain).unwrap());
    let mut tree = Tree::default();
    tree.insert(path("usr/include/a"), Entry::Directory).unwrap();
    tree.insert(name.clone(), Entry::File(old)).unwrap();
    if choice % NAMES.len() == 5 {
        tree.insert(path(NAMES[0]), Entry::File(old)).unwrap();
    }
    if let Some(target) = String::from_utf8_lossy(bytes).lines().next().and_then(|line| line.strip_prefix('@')) {
        tree.insert(path("lib/link"), Entry::Symlink(target.to_owned())).ok();
    }
    let roots = [
        InstallRoot { path: "/opt/x".into(), into: path("lib") },
        InstallRoot { path: "/".into(), into: TreePath::ROOT },
    ];
    let is_vendors = choice >= 128;
    let moved =
        if is_vendors { vendor(import, &tree, &roots) } else { build_result(import, &tree, PREFIX, &tree, &roots) };
    let Ok(moved) = moved.inspect_err(|error| assert!(error.to_string().contains("symlink"), "{error}")) else {
        return false;
    };
    let new: File = *moved.get(&name).and_then(Entry::as_file).unwrap();
    let mut patched = vec![];
    patch(import, &name, &new, REAL_PREFIX.as_ref(), &mut patched).unwrap();
    if bytes.contains(&0) {
        assert!(patched.len() == bytes.len() && (!is_vendors || new == old));
    }
    if !is_vendors {
        assert_eq!(new.mention.is_some(), memmem::find(&import.read(&new).unwrap(), PREFIX.as_bytes()).is_some());
        assert_eq!(memmem::find(&patched, PREFIX.as_bytes()), None);
    }
    dangling(import, &moved).unwrap();
    leftover(import, &name, &Entry::File(new)).unwrap();
    moved != tree
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    let cmake = "# \x01\nmacro(m)\n set(A \"\x01/a;/opt/x/b\" [=[\x01]=])\nendmacro()\n#[[ x ]]\n\
        function(f)\n set(B \x01\\ c)\nendfunction()\nset(_IMPORT_PREFIX \"/usr\")\n\
        get_filename_component(_IMPORT_PREFIX \"${CMAKE_CURRENT_LIST_FILE}\" PATH)\n\
        set_target_properties(a PROPERTIES IMPORTED_LOCATION_RELEASE \"${_IMPORT_PREFIX}/lib/liba.so\"\n\
        INTERFACE_INCLUDE_DIRECTORIES \"/usr/include/a;$<X:y>;/forge/src/a\")\n";
    let pc = "prefix=/usr\nlibdir=${prefix}/lib # c\nother=\x01/a\\ b\nName: a\n\
        Cflags: -I${pcfiledir}/../a -isystem \"/opt/x/i\"\nLibs: -L${libdir} \\\n -la $$x\n";
    let texts = [
        (0, cmake),
        (5, cmake),
        (1, pc),
        (2, "#!/usr/bin/env \x01/bin/python -E '\x01'\nPATH=${X:-/opt/x/bin}:\"$D\"/usr/include/a\n"),
        (2, "@/opt/x/a\n-I/usr/include/a."),
        (3, "SEARCH_DIR(\x01/lib) GROUP ( \x01/lib/a.so, AS_NEEDED(/opt/x/b.so) )"),
    ];
    let seed = |choice: u8, bytes: &[u8]| [&[choice], bytes].concat();
    let mut seeds: Vec<_> =
        texts.iter().flat_map(|&(name, text)| [name, name + 132].map(|it| seed(it, text.as_bytes()))).collect();
    seeds.push(seed(2, b"#!\x01/bin/sh\n\0PK"));

    let directory = tempfile::tempdir().unwrap();
    let script = format!(
        "echo 'char p[] = \"{PREFIX}\";' | cc -xc - -o a {} -Wl,--build-id,-rpath,{PREFIX}/lib:/opt/x:/forge/build:/a/stubs",
        crate::binary::tests::SMALL_LIBRARY
    );
    crate::support::material::bash(directory.path(), &script);
    seeds.push(seed(3, &fs_err::read(directory.path().join("a")).unwrap()));
    seeds
}
