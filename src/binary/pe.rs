//! The DLLs that a Windows program or library imports.

use std::io::{self, Read, Seek};
use std::ops::Range;

use object::{LittleEndian as LE, pe};

use super::window::{Fault, Parsed, Window, if_sound};

const MAX_IMPORTS: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pe {
    /// The COFF header's number.
    pub machine: u16,
    pub is_dll: bool,
    pub imports: Vec<PeImport>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeImport {
    pub name: String,
    /// Loaded on first use.
    pub delayed: bool,
}

impl Pe {
    pub fn read(input: impl Read + Seek) -> io::Result<Option<Self>> {
        if_sound(parse(&mut Window::new(input)?))
    }
}

struct Headers {
    file: pe::ImageFileHeader,
    directories: Vec<pe::ImageDataDirectory>,
    sections: Vec<pe::ImageSectionHeader>,
}

impl Headers {
    fn read(window: &mut Window<impl Read + Seek>) -> Parsed<Self> {
        let start = u64::from(window.value::<pe::ImageDosHeader>(0)?.e_lfanew.get(LE));
        if window.bytes(0, 2)? != b"MZ" || window.bytes(start, 4)? != b"PE\0\0" {
            return Err(Fault::Malformed);
        }
        let file: pe::ImageFileHeader = window.value(start + 4)?;
        let optional = start + 4 + size_of_val(&file) as u64;
        let fixed = match window.number(optional, 2)? {
            0x10b => size_of::<pe::ImageOptionalHeader32>(),
            _ => size_of::<pe::ImageOptionalHeader64>(),
        } as u64;
        let size = u64::from(file.size_of_optional_header.get(LE));
        Ok(Self {
            directories: window.table(optional + fixed, size.saturating_sub(fixed) / 8)?,
            sections: window.table(optional + size, file.number_of_sections.get(LE).into())?,
            file,
        })
    }

    fn in_file(&self, address: u32) -> Parsed<u64> {
        let offset = self.sections.iter().find_map(|section| section.pe_file_range_at(address));
        offset.map(|(offset, _)| offset.into()).ok_or(Fault::Malformed)
    }

    /// The names in one of the tables of imports, which ends at a record with none.
    fn names<T: object::Pod>(
        &self,
        window: &mut Window<impl Read + Seek>,
        directory: usize,
        name: impl Fn(T) -> u32,
    ) -> Parsed<Vec<String>> {
        let address = self.directories.get(directory).map_or(0, |directory| directory.virtual_address.get(LE));
        let mut names = vec![];
        for index in (0..MAX_IMPORTS).take_while(|_| address != 0) {
            match name(window.value(self.in_file(address)? + index * size_of::<T>() as u64)?) {
                0 => break,
                address => names.push(window.string(self.in_file(address)?)?),
            }
        }
        Ok(names)
    }
}

fn parse(window: &mut Window<impl Read + Seek>) -> Parsed<Pe> {
    let headers = Headers::read(window)?;
    let at_start =
        headers.names(window, pe::IMAGE_DIRECTORY_ENTRY_IMPORT, |it: pe::ImageImportDescriptor| it.name.get(LE))?;
    let later = headers.names(window, pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, |it: pe::ImageDelayloadDescriptor| {
        it.dll_name_rva.get(LE)
    })?;
    let imports = |names: Vec<String>, delayed| names.into_iter().map(move |name| PeImport { name, delayed });
    Ok(Pe {
        machine: headers.file.machine.get(LE).0,
        is_dll: headers.file.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 != 0,
        imports: imports(at_start, false).chain(imports(later, true)).collect(),
    })
}

/// Where the named sections lie. An image keeps eight bytes of each name.
pub(super) fn sections(window: &mut Window<impl Read + Seek>, names: &[&str]) -> Parsed<Vec<Range<u64>>> {
    let mut sections = Headers::read(window)?.sections;
    sections.retain(|section| names.iter().any(|name| name.as_bytes().starts_with(&section.name)));
    let range = |(offset, size): (u32, u32)| u64::from(offset)..u64::from(offset) + u64::from(size);
    Ok(sections.iter().map(|section| range(section.pe_file_range())).collect())
}
