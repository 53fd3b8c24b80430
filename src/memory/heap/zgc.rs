//! ZGC's oops. They carry a colour, and may lead to where an object used to be until the next
//! collection repairs them.

use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

const GRANULE_SHIFT: u64 = 21;
/// This many granules cover the largest address space that ZGC reserves.
const MOST_GRANULES: u64 = 1 << (46 - GRANULE_SHIFT);
const LONGEST_PROBE: u64 = 4096;
/// A generational oop has four remap bits here, of which one is set. That bit tells its colour, and
/// how far its address is shifted (zAddress.hpp).
const REMAP_SHIFT: u32 = 12;
/// The ids of the young and the old generation.
const GENERATIONS: [usize; 2] = [0, 1];

pub struct Zgc<'a> {
    vm: &'a Vm<'a>,
    pub is_generational: bool,
    offset_mask: u64,
    /// Where the VM keeps the colour of the moment.
    good_mask_address: u64,
    /// Where the VM keeps the colours that are out of date.
    stale_mask_address: u64,
    forwarding: Forwarding,
}

/// How the forwarding table for an address is found.
enum Forwarding {
    InPages(PageLayout),
    InMaps(MapLayout),
}

/// In JDK 11 each `ZPage` has its forwarding table.
struct PageLayout {
    page_map: u64,
    start_offset: u64,
    entries_offset: u64,
    length_offset: u64,
    page_type: Field,
}

/// Later JDKs map each address to a `ZForwarding`, which its entries follow.
struct MapLayout {
    /// One map for the whole heap, or one for each generation.
    maps: Vec<u64>,
    start_offset: u64,
    entries_offset: u64,
    length_offset: u64,
    alignment_shift: Field,
}

/// The open hash table that tells where the objects of one page have gone.
struct ForwardingTable {
    page_start: u64,
    alignment_shift: u32,
    entries: u64,
    length: u64,
}

/// Looks up the names of ZGC's structs. JDK 21 to 23 have both kinds of ZGC, and there the names of
/// the older kind have an X for each Z.
struct Names<'a> {
    vm: &'a Vm<'a>,
    letter: &'static str,
}

impl Names<'_> {
    fn field(&self, name: &str) -> Result<Field, Failure> {
        self.vm.tables.field(&name.replace('Z', self.letter))
    }

    fn offset(&self, name: &str) -> Result<u64, Failure> {
        Ok(self.field(name)?.offset)
    }

    fn word(&self, base: u64, name: &str) -> Result<u64, Failure> {
        Ok(self.vm.memory.word(base.plus(self.offset(name)?))?)
    }

    /// The address of one of ZGC's global variables.
    fn global(&self, name: &str) -> Result<u64, Failure> {
        let globals = self.word(0, "ZGlobalsForVMStructs::_instance_p")?;
        self.word(globals, &format!("ZGlobalsForVMStructs::_Z{name}"))
    }
}

impl<'a> Zgc<'a> {
    pub fn new(vm: &'a Vm<'a>, wants_generations: bool) -> Result<Self, Failure> {
        let is_older_kind =
            !wants_generations && vm.tables.has("XGlobalsForVMStructs::_instance_p");
        let letter = if is_older_kind { "X" } else { "Z" };
        let names = Names { vm, letter };
        let is_generational = names.global("PointerLoadGoodMask").is_ok();
        let (good_mask, stale_mask) = if is_generational {
            ("PointerLoadGoodMask", "PointerLoadBadMask")
        } else {
            ("AddressGoodMask", "AddressWeakBadMask")
        };
        let offset_mask = match names.global("AddressOffsetMask") {
            Ok(address) => vm.memory.word(address)?,
            Err(_) => vm.tables.constant("ZAddressOffsetMask")?,
        };
        let collected_heap = vm.get_static("Universe::_collectedHeap")?;
        let heap = collected_heap.plus(names.offset("ZCollectedHeap::_heap")?);
        let forwarding = match names.offset("ZHeap::_pagetable") {
            Ok(offset) => Forwarding::InPages(PageLayout::read(&names, heap.plus(offset))?),
            Err(_) => Forwarding::InMaps(MapLayout::read(&names, heap, is_generational)?),
        };
        Ok(Self {
            vm,
            is_generational,
            offset_mask,
            good_mask_address: names.global(good_mask)?,
            stale_mask_address: names.global(stale_mask)?,
            forwarding,
        })
    }

    /// The present address of the object behind a coloured oop.
    pub fn resolve(&self, oop: u64) -> Result<u64, Fault> {
        let good_mask = self.vm.memory.current_word(self.good_mask_address)?;
        let is_stale = oop & self.vm.memory.current_word(self.stale_mask_address)? != 0;
        if !self.is_generational {
            let mut offset = oop & self.offset_mask;
            if is_stale {
                offset = self.forwarded(0, offset).unwrap_or(offset);
            }
            return Ok(offset | good_mask);
        }
        let address = oop >> (REMAP_SHIFT + 1 + colour(oop));
        // One bit of the colour flips with each young relocation, and the other with each old one.
        let flipped = colour(oop) ^ colour(good_mask);
        for generation in GENERATIONS {
            let has_missed_relocation = is_stale && flipped >> generation & 1 == 1;
            if has_missed_relocation && let Some(moved) = self.moved(generation, address) {
                return Ok(moved);
            }
        }
        Ok(address)
    }

    /// Where an object may be, given an oop without a colour.
    pub fn candidates(&self, address: u64) -> impl Iterator<Item = u64> {
        let moved = move |generation| self.moved(generation, address);
        GENERATIONS.into_iter().filter_map(moved).chain([address])
    }

    fn moved(&self, generation: usize, address: u64) -> Option<u64> {
        let offset = self.forwarded(generation, address & self.offset_mask)?;
        Some(offset | address & !self.offset_mask)
    }

    /// The offset in the heap that an object has moved to, if it has.
    fn forwarded(&self, generation: usize, offset: u64) -> Option<u64> {
        let table = match &self.forwarding {
            Forwarding::InPages(layout) => layout.table(self.vm, offset)?,
            Forwarding::InMaps(layout) => layout.table(self.vm, generation, offset)?,
        };
        let offset_in_page = offset.checked_sub(table.page_start)?;
        let index = offset_in_page.wrapping_shr(table.alignment_shift);
        for step in 0..table.length.min(LONGEST_PROBE) {
            let slot = (u64::from(hash(index as u32)) + step) & (table.length - 1);
            let entry = word(self.vm, table.entries.slot(slot as i64))?;
            let (from_index, to_offset) = self.forwarding.decode(entry)?;
            if from_index == index {
                return Some(to_offset);
            }
        }
        None
    }
}

impl Forwarding {
    /// An entry's index in the old page and its new offset, or `None` if the entry is empty.
    fn decode(&self, entry: u64) -> Option<(u64, u64)> {
        match self {
            Self::InPages(_) if entry != u64::MAX => Some((entry >> 42, entry & ((1 << 42) - 1))),
            Self::InMaps(_) if entry & 1 == 1 => Some((entry >> 46, entry >> 1 & ((1 << 45) - 1))),
            _ => None,
        }
    }
}

impl PageLayout {
    fn read(names: &Names, page_table: u64) -> Result<Self, Failure> {
        let range_map = page_table.plus(names.offset("ZPageTable::_map")?);
        let table = names.offset("ZPage::_forwarding")?;
        Ok(Self {
            page_map: names.word(range_map, "ZAddressRangeMapForPageTable::_map")?,
            start_offset: names.offset("ZPage::_virtual")?,
            entries_offset: table.plus(names.offset("ZForwardingTable::_table")?),
            length_offset: table.plus(names.offset("ZForwardingTable::_size")?),
            page_type: names.field("ZPage::_type")?,
        })
    }

    fn table(&self, vm: &Vm, offset: u64) -> Option<ForwardingTable> {
        // The lowest bit of the entry says that the page is being relocated.
        let page = granule_entry(vm, self.page_map, offset)? & !1;
        let is_small = current_field(vm, page, self.page_type)? == 0;
        Some(ForwardingTable {
            page_start: word(vm, page.plus(self.start_offset))?,
            alignment_shift: if is_small { 3 } else { 12 },
            entries: word(vm, page.plus(self.entries_offset))?,
            length: word(vm, page.plus(self.length_offset))?,
        })
    }
}

impl MapLayout {
    fn read(names: &Names, heap: u64, is_generational: bool) -> Result<Self, Failure> {
        let maps = if is_generational {
            generation_maps(names.vm, heap)?
        } else {
            let table = heap.plus(names.offset("ZHeap::_forwarding_table")?);
            vec![names.word(table, "ZGranuleMapForForwarding::_map")?]
        };
        Ok(Self {
            maps,
            start_offset: names.offset("ZForwarding::_virtual")?,
            entries_offset: names
                .vm
                .tables
                .size(&format!("{}Forwarding", names.letter))?,
            length_offset: names.offset("ZForwarding::_entries")?,
            alignment_shift: names.field("ZForwarding::_object_alignment_shift")?,
        })
    }

    fn table(&self, vm: &Vm, generation: usize, offset: u64) -> Option<ForwardingTable> {
        let forwarding = granule_entry(vm, *self.maps.get(generation)?, offset)?;
        Some(ForwardingTable {
            page_start: word(vm, forwarding.plus(self.start_offset))?,
            alignment_shift: current_field(vm, forwarding, self.alignment_shift)? as u32,
            entries: forwarding.plus(self.entries_offset),
            length: word(vm, forwarding.plus(self.length_offset))?,
        })
    }
}

/// The forwarding maps of the young and the old generation. The tables do not describe a
/// `ZGeneration`, but it lies inside the `ZHeap`. It begins with its id, the addresses of two of
/// the heap's members, and the length and address of its map.
fn generation_maps(vm: &Vm, heap: u64) -> Result<Vec<u64>, Failure> {
    let allocator = heap.plus(vm.tables.offset("ZHeap::_page_allocator")?);
    let page_table = heap.plus(vm.tables.offset("ZHeap::_page_table")?);
    let mut maps = [None; GENERATIONS.len()];
    for index in 0..vm.tables.size("ZHeap")? as i64 / 8 {
        let slot = |slot| vm.memory.word(heap.slot(index + slot)).unwrap_or(0);
        // The length equals that of the page table only for some heap sizes, so any is accepted.
        let is_generation = slot(0) == allocator
            && slot(1) == page_table
            && (1..=MOST_GRANULES).contains(&slot(2))
            && slot(3) > MOST_GRANULES;
        if is_generation && let Some(map) = maps.get_mut(slot(-1) as usize & 0xff) {
            map.get_or_insert(slot(3));
        }
    }
    match maps {
        [Some(young), Some(old)] => Ok(vec![young, old]),
        _ => Err(Failure::UnknownZgc),
    }
}

fn word(vm: &Vm, address: u64) -> Option<u64> {
    vm.memory.current_word(address).ok()
}

fn current_field(vm: &Vm, base: u64, field: Field) -> Option<u64> {
    vm.memory.current(base.plus(field.offset), field.size).ok()
}

fn granule_entry(vm: &Vm, map: u64, offset: u64) -> Option<u64> {
    word(vm, map.slot((offset >> GRANULE_SHIFT) as i64)).filter(|&entry| entry != 0)
}

/// Which of the four remap bits is set, or 4 if none is.
fn colour(bits: u64) -> u32 {
    (bits >> REMAP_SHIFT & 0xf | 0x10).trailing_zeros()
}

/// Thomas Wang's integer hash, by which ZGC places an entry.
fn hash(key: u32) -> u32 {
    let key = (!key).wrapping_add(key << 15);
    let key = (key ^ key >> 12).wrapping_mul(5);
    let key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}
