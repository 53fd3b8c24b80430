//! The dynamic symbols of libjvm.so, read from memory: the file may be stripped, deleted or in another container.

use std::ffi::OsStr;
use std::path::PathBuf;

use foldhash::HashMap;
use object::elf::{FileHeader64, ProgramHeader64, Sym64};
use object::{NativeEndian, Pod};

use super::Read;
use super::pages::{Address, Memory};

const MOST_SYMBOLS: u64 = 200_000;
const MOST_LIBRARIES: usize = 4096;
const MOST_DYNAMIC_ENTRIES: u64 = 1024;
const PREFIX: &str = "gHotSpotVM";
const NOT_ELF: &str = "its libjvm.so is not a 64-bit ELF library";

const DT_NULL: u64 = 0;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_DEBUG: u64 = 21;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

pub struct Library {
    pub machine: u16,
    /// The address of each symbol that starts with [`PREFIX`], by the rest of its name.
    symbols: HashMap<String, u64>,
}

/// Where a library has been loaded.
#[derive(Clone, Copy)]
pub struct Location {
    pub base: u64,
    /// The address of its dynamic section, if the loader has told.
    pub dynamic: Option<u64>,
}

impl Library {
    pub fn read(memory: &Memory, Location { base, dynamic }: Location) -> Read<Self> {
        let header = array::<FileHeader64<NativeEndian>>(memory, base, 1)?[0];
        if memory.bytes(base, 6)? != b"\x7fELF\x02\x01" {
            return Err(NOT_ELF);
        }
        // The loader's word comes first, since patchelf may have moved the program headers to another segment.
        let dynamic = match dynamic {
            Some(address) => address,
            None => {
                let headers = base.plus(header.e_phoff.get(NativeEndian));
                dynamic_address(
                    base,
                    &array(memory, headers, header.e_phnum.get(NativeEndian).into())?,
                )?
            }
        };
        let dynamic = dynamic_section(memory, dynamic)?;
        let table = |tag| {
            let value = value_of(&dynamic, tag)?;
            // glibc's loader makes these absolute, and musl's does not.
            Some(if value < base {
                base.plus(value)
            } else {
                value
            })
        };
        let count = match (table(DT_GNU_HASH), table(DT_HASH)) {
            (Some(hashes), _) => gnu_hash_count(memory, hashes)?,
            (None, hashes) => memory.number(hashes.ok_or(NOT_ELF)?.plus(4), 4)?,
        };
        let names = table(DT_STRTAB).ok_or(NOT_ELF)?;
        let mut symbols = HashMap::default();
        for symbol in array::<Sym64<NativeEndian>>(
            memory,
            table(DT_SYMTAB).ok_or(NOT_ELF)?,
            count.min(MOST_SYMBOLS),
        )? {
            if let Some(name) = memory
                .c_string(names.plus(symbol.st_name.get(NativeEndian).into()))?
                .strip_prefix(PREFIX)
                .filter(|name| name.len() < 64)
            {
                symbols.insert(
                    name.to_owned(),
                    base.plus(symbol.st_value.get(NativeEndian)),
                );
            }
        }
        Ok(Self {
            machine: memory.number(base.plus(18), 2)? as u16,
            symbols,
        })
    }

    /// The value of the variable `gHotSpotVM<name>`.
    pub fn variable(&self, memory: &Memory, name: &str) -> Read<u64> {
        memory.word(
            *self
                .symbols
                .get(name)
                .ok_or("its libjvm.so does not export HotSpot's tables")?,
        )
    }
}

/// An entry of the list that the dynamic loader keeps for debuggers.
pub struct LoadedLibrary {
    pub path: PathBuf,
    pub location: Location,
}

impl LoadedLibrary {
    pub fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(OsStr::to_str)
            .unwrap_or_default()
    }

    /// Linkers put the code before the dynamic section.
    pub fn has_code_at(&self, address: u64) -> bool {
        (self.location.base..self.location.dynamic.unwrap_or(0)).contains(&address)
    }
}

/// The loader's list. The memory map says the same, but takes the kernel a microsecond for each mapping.
pub fn loaded_libraries(memory: &Memory, auxiliary_vector: &[u8]) -> Option<Vec<LoadedLibrary>> {
    let vector: Vec<_> = auxiliary_vector
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word))
        .collect();
    let (headers, count) = (
        value_of(&vector, libc::AT_PHDR)?,
        value_of(&vector, libc::AT_PHNUM)?,
    );
    let segments: Vec<ProgramHeader64<NativeEndian>> =
        array(memory, headers, count & 0xffff).ok()?;
    let own = segments
        .iter()
        .find(|segment| segment.p_type.get(NativeEndian) == object::elf::PT_PHDR)?;
    let base = headers.wrapping_sub(own.p_vaddr.get(NativeEndian));
    let dynamic = dynamic_section(memory, dynamic_address(base, &segments).ok()?).ok()?;
    // Each entry has the library's base, its name, its dynamic section and the next entry.
    let next = |entry: &u64| memory.word(entry.slot(3)).ok();
    let entries = std::iter::successors(
        memory.word(value_of(&dynamic, DT_DEBUG)?.slot(1)).ok(),
        next,
    );
    let library = |entry: u64| {
        let path = memory
            .c_string(memory.word(entry.slot(1)).ok()?)
            .ok()?
            .into();
        let location = Location {
            base: memory.word(entry).ok()?,
            dynamic: memory.word(entry.slot(2)).ok(),
        };
        Some(LoadedLibrary { path, location })
    };
    Some(entries.take(MOST_LIBRARIES).filter_map(library).collect())
}

fn dynamic_address(base: u64, segments: &[ProgramHeader64<NativeEndian>]) -> Read<u64> {
    let segment = segments
        .iter()
        .find(|segment| segment.p_type.get(NativeEndian) == object::elf::PT_DYNAMIC)
        .ok_or(NOT_ELF)?;
    Ok(base.plus(segment.p_vaddr.get(NativeEndian)))
}

/// The section's tags and values, in turn.
fn dynamic_section(memory: &Memory, address: u64) -> Read<Vec<u64>> {
    let mut pairs = Vec::new();
    for entry in (0..MOST_DYNAMIC_ENTRIES).map(|index| address.plus(16 * index)) {
        match memory.word(entry)? {
            DT_NULL => break,
            tag => pairs.extend([tag, memory.word(entry.slot(1))?]),
        }
    }
    Ok(pairs)
}

/// Looks a tag up among pairs of a tag and a value.
fn value_of(pairs: &[u64], tag: u64) -> Option<u64> {
    pairs
        .as_chunks()
        .0
        .iter()
        .find(|[found, _]| *found == tag)
        .map(|[_, value]| *value)
}

/// The table does not state the number of symbols. The last one ends the chain of the highest bucket.
fn gnu_hash_count(memory: &Memory, table: u64) -> Read<u64> {
    let entry = |array: u64, index: u64| memory.number(array.plus(4 * index), 4);
    let (bucket_count, first_hashed) = (entry(table, 0)?.min(MOST_SYMBOLS), entry(table, 1)?);
    let buckets = table.plus(16 + 8 * entry(table, 2)?);
    let highest = (0..bucket_count).try_fold(first_hashed, |highest, bucket| {
        entry(buckets, bucket).map(|symbol| symbol.max(highest))
    })?;
    let ends_chain = |&symbol: &u64| {
        entry(buckets, bucket_count + symbol - first_hashed).is_ok_and(|hash| hash & 1 == 1)
    };
    (highest..MOST_SYMBOLS)
        .find(ends_chain)
        .map(|last| last + 1)
        .ok_or(NOT_ELF)
}

fn array<T: Pod>(memory: &Memory, address: u64, count: u64) -> Read<Vec<T>> {
    let bytes = memory.bytes(address, count * size_of::<T>() as u64)?;
    object::slice_from_all_bytes(&bytes)
        .map(<[T]>::to_vec)
        .map_err(|()| NOT_ELF)
}
