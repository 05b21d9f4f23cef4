//! Processors by Rust's names, and by the numbers that ELF and PE give them.

use object::{elf, pe};

const PROCESSORS: [(&str, u16, Option<u16>); 6] = [
    ("x86_64", elf::EM_X86_64.0, Some(pe::IMAGE_FILE_MACHINE_AMD64.0)),
    ("aarch64", elf::EM_AARCH64.0, Some(pe::IMAGE_FILE_MACHINE_ARM64.0)),
    ("x86", elf::EM_386.0, Some(pe::IMAGE_FILE_MACHINE_I386.0)),
    ("arm", elf::EM_ARM.0, Some(pe::IMAGE_FILE_MACHINE_ARMNT.0)),
    ("powerpc64", elf::EM_PPC64.0, None),
    ("riscv64", elf::EM_RISCV.0, None),
];

/// For a number of either format: none of these is in both.
pub fn processor_name(machine: u16) -> Option<&'static str> {
    PROCESSORS.iter().find(|(_, elf, pe)| *elf == machine || *pe == Some(machine)).map(|(name, ..)| *name)
}

pub fn elf_machine(name: &str) -> Option<u16> {
    PROCESSORS.iter().find(|(known, ..)| *known == name).map(|(_, elf, _)| *elf)
}
