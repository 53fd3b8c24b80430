//! ELF structures as they lie in the memory of a process.

use object::elf::{self, Dyn64, DynamicTag, ProgramHeader64, ProgramType};
use object::{LittleEndian as LE, Pod};

use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::pages::Memory;

const MOST_DYNAMIC_ENTRIES: u64 = 1024;

/// The caller bounds `count` if it comes from the target.
pub fn read_array<T: Pod>(memory: &Memory, address: u64, count: u64) -> Result<Vec<T>, Failure> {
    let bytes = memory.bytes(address, count * size_of::<T>() as u64)?;
    let items = object::slice_from_all_bytes(&bytes).map_err(|()| Failure::NotElf)?;
    Ok(items.to_vec())
}

pub fn read_one<T: Pod>(memory: &Memory, address: u64) -> Result<T, Failure> {
    Ok(read_array(memory, address, 1)?[0])
}

pub struct ProgramHeaders(Vec<ProgramHeader64<LE>>);

impl ProgramHeaders {
    pub fn read(memory: &Memory, address: u64, count: u16) -> Result<Self, Failure> {
        read_array(memory, address, count.into()).map(Self)
    }

    /// Where the segment of this type lies, counted from the base of its file.
    pub fn offset_of(&self, kind: ProgramType) -> Result<u64, Failure> {
        let segment = self.0.iter().find(|header| header.p_type.get(LE) == kind);
        Ok(segment.ok_or(Failure::NotElf)?.p_vaddr.get(LE))
    }
}

pub struct DynamicSection(Vec<Dyn64<LE>>);

impl DynamicSection {
    pub fn read(memory: &Memory, address: u64) -> Result<Self, Failure> {
        let mut entries = Vec::new();
        for index in 0..MOST_DYNAMIC_ENTRIES {
            let offset = index * size_of::<Dyn64<LE>>() as u64;
            let entry: Dyn64<LE> = read_one(memory, address.plus(offset))?;
            if entry.d_tag.get(LE) == elf::DT_NULL {
                break;
            }
            entries.push(entry);
        }
        Ok(Self(entries))
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        let entry = self.0.iter().find(|entry| entry.d_tag.get(LE) == tag)?;
        Some(entry.d_val.get(LE))
    }
}
