//! The dynamic symbols of libjvm.so. They are read from memory, because the file may be stripped,
//! deleted or in another container.

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, GnuHashHeader, HashHeader, Sym64};

use super::elf::{DynamicSection, ProgramHeaders, read_array, read_one};
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::pages::Memory;

const MOST_SYMBOLS: u64 = 200_000;
const LONGEST_NAME: usize = 64;
const PREFIX: &str = "gHotSpotVM";

pub struct Symbols {
    /// The ELF machine of the library.
    pub machine: u16,
    /// The address of each symbol that starts with [`PREFIX`], by the rest of its name.
    addresses: HashMap<String, u64>,
}

impl Symbols {
    /// `dynamic` is the address of the dynamic section, if the loader has told it. It is more
    /// reliable than the program headers, which patchelf may have moved to another segment.
    pub fn read(memory: &Memory, base: u64, dynamic: Option<u64>) -> Result<Self, Failure> {
        let header: FileHeader64<LE> = read_one(memory, base)?;
        let ident = &header.e_ident;
        if ident.magic != elf::ELFMAG
            || ident.class != elf::ELFCLASS64
            || ident.data != elf::ELFDATA2LSB
        {
            return Err(Failure::NotElf);
        }
        let dynamic = match dynamic {
            Some(address) => address,
            None => {
                let address = base.plus(header.e_phoff.get(LE));
                let headers = ProgramHeaders::read(memory, address, header.e_phnum.get(LE))?;
                base.plus(headers.offset_of(elf::PT_DYNAMIC)?)
            }
        };
        let dynamic = DynamicSection::read(memory, dynamic)?;
        Ok(Self {
            machine: header.e_machine.get(LE).0,
            addresses: read_addresses(memory, base, &dynamic)?,
        })
    }

    /// The value of the variable `gHotSpotVM<name>`.
    pub fn variable(&self, memory: &Memory, name: &str) -> Result<u64, Failure> {
        let address = self.addresses.get(name).ok_or(Failure::NoTables)?;
        Ok(memory.word(*address)?)
    }
}

fn read_addresses(
    memory: &Memory,
    base: u64,
    dynamic: &DynamicSection,
) -> Result<HashMap<String, u64>, Failure> {
    let table = |tag| match dynamic.value(tag) {
        // The loader of glibc makes these addresses absolute, and that of musl does not.
        Some(offset) if offset < base => Ok(base.plus(offset)),
        Some(address) => Ok(address),
        None => Err(Failure::NotElf),
    };
    let count = match table(elf::DT_GNU_HASH) {
        Ok(gnu_hash) => count_by_gnu_hash(memory, gnu_hash)?,
        Err(_) => {
            let header: HashHeader<LE> = read_one(memory, table(elf::DT_HASH)?)?;
            header.chain_count.get(LE).into()
        }
    };
    let names = table(elf::DT_STRTAB)?;
    let symbols: Vec<Sym64<LE>> =
        read_array(memory, table(elf::DT_SYMTAB)?, count.min(MOST_SYMBOLS))?;

    let mut addresses = HashMap::default();
    for symbol in symbols {
        let name = memory.c_string(names.plus(symbol.st_name.get(LE).into()))?;
        if let Some(name) = name.strip_prefix(PREFIX)
            && name.len() < LONGEST_NAME
        {
            addresses.insert(name.to_owned(), base.plus(symbol.st_value.get(LE)));
        }
    }
    Ok(addresses)
}

/// A GNU hash table does not state the number of symbols. The last symbol is the one that ends the
/// chain of the highest bucket.
fn count_by_gnu_hash(memory: &Memory, table: u64) -> Result<u64, Failure> {
    let header: GnuHashHeader<LE> = read_one(memory, table)?;
    let bucket_count = u64::from(header.bucket_count.get(LE)).min(MOST_SYMBOLS);
    let first_hashed = u64::from(header.symbol_base.get(LE));
    let bloom_filter = table.plus(size_of_val(&header) as u64);
    let buckets = bloom_filter.slot(header.bloom_count.get(LE).into());
    let chains = buckets.plus(4 * bucket_count);

    let mut highest = first_hashed;
    for bucket in 0..bucket_count {
        highest = highest.max(memory.number(buckets.plus(4 * bucket), 4)?);
    }
    for symbol in highest..MOST_SYMBOLS {
        let hash = memory.number(chains.plus(4 * (symbol - first_hashed)), 4)?;
        if hash & 1 == 1 {
            return Ok(symbol + 1);
        }
    }
    Err(Failure::NotElf)
}
