//! The readers of ELF, PE and GPU code give errors only for the disk, and offsets only inside the file.

use std::io::Cursor;

use crate::binary::{Elf, Pe, gpu_code, untied_build_id};

pub fn run(input: &[u8]) -> bool {
    let elf = Elf::read(Cursor::new(input)).unwrap();
    for run_path in elf.iter().flat_map(|elf| [&elf.rpath, &elf.runpath]).flatten() {
        assert!(input[run_path.offset as usize..].starts_with(&run_path.bytes));
    }
    assert!(untied_build_id(Cursor::new(input)).unwrap().is_none_or(|id| id.end <= input.len() as u64));
    let (pe, code) = (Pe::read(Cursor::new(input)).unwrap(), gpu_code(Cursor::new(input)).unwrap());
    elf.is_some() || pe.is_some() || !code.is_empty()
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    crate::binary::tests::small_samples()
}
