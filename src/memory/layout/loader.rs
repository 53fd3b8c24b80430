//! The list of libraries that the dynamic loader keeps for debuggers (`r_debug` in link.h).

use std::ffi::OsStr;
use std::path::PathBuf;

use object::elf::{DT_DEBUG, PT_DYNAMIC, PT_PHDR};

use super::elf::{DynamicSection, ProgramHeaders};
use crate::memory::address::{Address, words};
use crate::memory::fault::Fault;
use crate::memory::pages::Memory;

const MOST_LIBRARIES: usize = 4096;
const LONGEST_PATH: usize = libc::PATH_MAX as usize;

// These are the slots of `r_debug` and of `link_map`.
const R_MAP: i64 = 1;
const L_ADDR: i64 = 0;
const L_NAME: i64 = 1;
const L_LD: i64 = 2;
const L_NEXT: i64 = 3;

pub struct LoadedLibrary {
    pub path: PathBuf,
    pub(super) base: u64,
    /// The address of its dynamic section.
    pub(super) dynamic: u64,
}

impl LoadedLibrary {
    fn read(memory: &Memory, link_map: u64) -> Result<Self, Fault> {
        let path = memory.c_string(memory.word(link_map.slot(L_NAME))?)?;
        if path.len() > LONGEST_PATH {
            return Err(Fault::EndlessString);
        }
        Ok(Self {
            path: path.into(),
            base: memory.word(link_map.slot(L_ADDR))?,
            dynamic: memory.word(link_map.slot(L_LD))?,
        })
    }

    pub fn name(&self) -> &str {
        let name = self.path.file_name();
        name.and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Linkers put the code before the dynamic section.
    pub fn has_code_at(&self, address: u64) -> bool {
        (self.base..self.dynamic).contains(&address)
    }
}

/// The libraries on the loader's list, or none if the list cannot be found.
pub fn loaded_libraries(memory: &Memory, auxv: &[u8]) -> Vec<LoadedLibrary> {
    let mut libraries = Vec::new();
    let mut next = first_link_map(memory, auxv);
    for _ in 0..MOST_LIBRARIES {
        let Some(link_map @ 1..) = next else { break };
        if let Ok(library) = LoadedLibrary::read(memory, link_map) {
            libraries.push(library);
        }
        next = memory.word(link_map.slot(L_NEXT)).ok();
    }
    libraries
}

/// The loader puts the address of `r_debug` into the dynamic section of the program.
fn first_link_map(memory: &Memory, auxv: &[u8]) -> Option<u64> {
    let headers_address = auxv_value(auxv, libc::AT_PHDR)?;
    let count = auxv_value(auxv, libc::AT_PHNUM)?;
    let headers = ProgramHeaders::read(memory, headers_address, count as u16).ok()?;
    let base = headers_address.wrapping_sub(headers.offset_of(PT_PHDR).ok()?);
    let dynamic = base.plus(headers.offset_of(PT_DYNAMIC).ok()?);
    let r_debug = DynamicSection::read(memory, dynamic)
        .ok()?
        .value(DT_DEBUG)?;
    memory.word(r_debug.slot(R_MAP)).ok()
}

fn auxv_value(auxv: &[u8], wanted: u64) -> Option<u64> {
    let mut words = words(auxv);
    loop {
        let tag = words.next()?;
        let value = words.next()?;
        if tag == wanted {
            return Some(value);
        }
    }
}
