//! Whatever an archive says, its tree is contained, and a refusal gives the next step.

use super::manifest::assert_contained;
use crate::archive::{install, scripted_links, unpack};
use crate::report::Failure;
use crate::tree::Tree;

/// Writing a sparse file's holes would take the fuzzer's time and memory.
const MAX_SPARSE_DIGITS: usize = 7;

pub fn run(input: &[u8]) -> bool {
    let mut input = input.to_vec();
    for block in input.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        block[483..495 - MAX_SPARSE_DIGITS].iter_mut().filter(|byte| **byte != 0).for_each(|byte| *byte = b'0');
        // No mutation would get past a header's checksum.
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
    }
    let has_long_number = || input.split(|byte| !byte.is_ascii_digit()).any(is_long);
    if memchr::memmem::find(&input, b"GNU.sparse").is_some() && has_long_number() {
        return false;
    }
    super::with_store(|store| {
        let import = store.import().unwrap();
        let unpacked = unpack(&import, &input[..], "input");
        let unpacked = unpacked.inspect_err(|error| assert!(!error.hints().is_empty(), "{error}"));
        let Ok(unpacked) = unpacked else { return false };
        scripted_links(&import, &unpacked.control).ok();
        let mut root = Tree::clone(&unpacked.control);
        install(&mut root, &unpacked.tree).ok();
        [&unpacked.tree, &root].into_iter().for_each(assert_contained);
        true
    })
}

fn is_long(number: &[u8]) -> bool {
    number.iter().skip_while(|&&digit| digit == b'0').count() > MAX_SPARSE_DIGITS
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    use crate::support::archives::{self as make, Compression, Item};

    let long = format!("d/{} -> {0}", "n".repeat(120));
    let lines = ["d/", "d/a* = x", "l -> d", "l/b => d/a", &long];
    let postinst = Item::file("./postinst*", "update-alternatives --install /a a \\\n /d/a 1 --slave /b b /d/b");
    let mut seeds = Compression::ALL.map(|packing| packing.compress(&make::tar(&lines))).to_vec();
    seeds.push(make::zip(&["d/", "d/a* = x", "l -> d"]));
    seeds.push(make::deb_of(&[postinst], &make::items(&lines[..3]), Compression::None));

    let directory = tempfile::tempdir().unwrap();
    let script = "truncate -s 8K é; echo x >> é; truncate -s 20K é; tar='tar -S -b1 --mtime=@1'
        $tar --format=gnu -cf gnu é
        for version in 0.0 0.1 1.0; do
          $tar --format=pax --sparse-version=$version --pax-option=delete=?time,exthdr.name=h -cf $version é
        done";
    crate::support::material::bash(directory.path(), script);
    seeds.extend(["gnu", "0.0", "0.1", "1.0"].map(|name| fs_err::read(directory.path().join(name)).unwrap()));
    seeds
}
