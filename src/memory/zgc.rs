//! ZGC's references. They carry a colour, and may lead to where an object was until the next collection repairs them.

use super::pages::Address;
use super::tables::Field;
use super::{Read, Vm};
use crate::error::Result;

const GRANULE_SHIFT: u64 = 21;
/// Enough for the largest address space that ZGC reserves.
const MOST_GRANULES: u64 = 1 << (46 - GRANULE_SHIFT);
const LONGEST_PROBE: u64 = 4096;
/// In a generational reference, four bits of which one is set tell the colour and how far the address is shifted.
const REMAP_SHIFT: u32 = 12;

pub struct Zgc<'a> {
    vm: &'a Vm<'a>,
    pub is_generational: bool,
    offset_mask: u64,
    /// Where the VM keeps the colour of the moment, and the colours that are out of date.
    good_mask: u64,
    stale_mask: u64,
    layout: Layout,
}

enum Layout {
    /// JDK 11: each page has its forwarding table.
    InPages {
        pages: u64,
        start: u64,
        entries: u64,
        length: u64,
        kind: Field,
    },
    /// A map from address to forwarding table for the whole heap, or for the young and the old generation.
    InMaps {
        maps: Vec<u64>,
        start: u64,
        alignment: Field,
        length: u64,
        entries: u64,
    },
}

impl<'a> Zgc<'a> {
    pub fn new(vm: &'a Vm<'a>, wants_generations: bool) -> Result<Self> {
        let tables = &vm.tables;
        // JDK 21 to 23 have both kinds, and call the older one X.
        let z = if !wants_generations
            && tables
                .optional("XGlobalsForVMStructs::_instance_p")
                .is_some()
        {
            "X"
        } else {
            "Z"
        };
        let field = |name: &str| tables.field(&name.replace('Z', z));
        let offset = |name: &str| field(name).map(|field| field.at);
        let read = |address| vm.memory.word(address).map_err(|why| vm.unreadable(why));
        let globals = read(offset("ZGlobalsForVMStructs::_instance_p")?)?;
        let global =
            |name: &str| read(globals.plus(offset(&format!("ZGlobalsForVMStructs::_Z{name}"))?));
        let is_generational = global("PointerLoadGoodMask").is_ok();
        let heap = vm
            .setting("Universe::_collectedHeap")?
            .plus(offset("ZCollectedHeap::_heap")?);

        let layout = match offset("ZHeap::_pagetable") {
            Ok(table) => Layout::InPages {
                pages: read(
                    heap.plus(table)
                        .plus(offset("ZPageTable::_map")?)
                        .plus(offset("ZAddressRangeMapForPageTable::_map")?),
                )?,
                start: offset("ZPage::_virtual")?,
                entries: offset("ZPage::_forwarding")?.plus(offset("ZForwardingTable::_table")?),
                length: offset("ZPage::_forwarding")?.plus(offset("ZForwardingTable::_size")?),
                kind: field("ZPage::_type")?,
            },
            Err(_) => Layout::InMaps {
                maps: match is_generational {
                    true => generation_maps(vm, heap)?,
                    false => vec![read(
                        heap.plus(offset("ZHeap::_forwarding_table")?)
                            .plus(offset("ZGranuleMapForForwarding::_map")?),
                    )?],
                },
                start: offset("ZForwarding::_virtual")?,
                alignment: field("ZForwarding::_object_alignment_shift")?,
                length: offset("ZForwarding::_entries")?,
                entries: tables.size(&format!("{z}Forwarding"))?,
            },
        };
        Ok(Self {
            vm,
            is_generational,
            offset_mask: global("AddressOffsetMask")
                .and_then(read)
                .or_else(|_| tables.constant("ZAddressOffsetMask"))?,
            good_mask: global(if is_generational {
                "PointerLoadGoodMask"
            } else {
                "AddressGoodMask"
            })?,
            stale_mask: global(if is_generational {
                "PointerLoadBadMask"
            } else {
                "AddressWeakBadMask"
            })?,
            layout,
        })
    }

    pub fn resolve(&self, reference: u64) -> Read<u64> {
        let good = self.vm.memory.current_word(self.good_mask)?;
        let is_stale = reference & self.vm.memory.current_word(self.stale_mask)? != 0;
        if !self.is_generational {
            let offset = reference & self.offset_mask;
            return Ok(is_stale
                .then(|| self.forwarded(0, offset))
                .flatten()
                .unwrap_or(offset)
                | good);
        }
        let colour = |bits: u64| (bits >> REMAP_SHIFT & 0xf | 0x10).trailing_zeros();
        let address = reference >> (REMAP_SHIFT + 1 + colour(reference));
        // One bit of the colour flips with each young relocation, and the other with each old one.
        let mut missed = (0..2).filter(|generation| {
            is_stale && (colour(reference) ^ colour(good)) >> generation & 1 == 1
        });
        Ok(missed
            .find_map(|generation| self.moved(generation, address))
            .unwrap_or(address))
    }

    /// Where an object may be, given a reference without a colour.
    pub fn candidates(&self, address: u64) -> impl Iterator<Item = u64> {
        (0..2)
            .filter_map(move |generation| self.moved(generation, address))
            .chain([address])
    }

    fn moved(&self, generation: usize, address: u64) -> Option<u64> {
        self.forwarded(generation, address & self.offset_mask)
            .map(|offset| offset | address & !self.offset_mask)
    }

    /// Looks an offset up in the open hash table of the page that it was in.
    fn forwarded(&self, generation: usize, offset: u64) -> Option<u64> {
        let memory = &self.vm.memory;
        let word = |address| memory.current_word(address).ok();
        let table_in =
            |map: u64| word(map.slot((offset >> GRANULE_SHIFT) as i64)).filter(|&table| table != 0);
        let (start, alignment, entries, length) = match &self.layout {
            Layout::InPages {
                pages,
                start,
                entries,
                length,
                kind,
            } => {
                let page = table_in(*pages)? & !1;
                let alignment = if memory.current(page.plus(kind.at), kind.size).ok()? == 0 {
                    3
                } else {
                    12
                };
                (
                    word(page.plus(*start))?,
                    alignment,
                    word(page.plus(*entries))?,
                    word(page.plus(*length))?,
                )
            }
            Layout::InMaps {
                maps,
                start,
                alignment,
                length,
                entries,
            } => {
                let table = table_in(*maps.get(generation)?)?;
                (
                    word(table.plus(*start))?,
                    memory
                        .current(table.plus(alignment.at), alignment.size)
                        .ok()?,
                    table.plus(*entries),
                    word(table.plus(*length))?,
                )
            }
        };
        let index = offset.checked_sub(start)?.wrapping_shr(alignment as u32);
        let decode = |entry: u64| match self.layout {
            Layout::InPages { .. } => {
                (entry != u64::MAX).then_some((entry >> 42, entry & ((1 << 42) - 1)))
            }
            Layout::InMaps { .. } => {
                (entry & 1 == 1).then_some((entry >> 46, entry >> 1 & ((1 << 45) - 1)))
            }
        };
        let slots = (0..length.min(LONGEST_PROBE))
            .map(|step| (u64::from(hash(index as u32)) + step) & (length - 1));
        slots
            .map_while(|slot| decode(word(entries.slot(slot as i64))?))
            .find(|(from, _)| *from == index)
            .map(|(_, to)| to)
    }
}

/// The forwarding maps of the young and the old generation. The tables do not describe a generation, but it lies
/// in the heap's struct and begins with its number, the addresses of two of the heap's members, and its map.
fn generation_maps(vm: &Vm, heap: u64) -> Result<Vec<u64>> {
    let member = |name| vm.tables.field(name).map(|field| heap.plus(field.at));
    let (allocator, page_table) = (
        member("ZHeap::_page_allocator")?,
        member("ZHeap::_page_table")?,
    );
    let word = |address| vm.memory.word(address).unwrap_or(0);
    let places = (0..vm.tables.size("ZHeap")? as i64 / 8).map(|index| heap.slot(index));
    // A map is its length and its address. Only for some heap sizes is the length that of the page table.
    let is_map =
        |at: u64| (1..=MOST_GRANULES).contains(&word(at)) && word(at.slot(1)) > MOST_GRANULES;
    let generations: Vec<_> = places
        .filter(|&at| word(at) == allocator && word(at.slot(1)) == page_table && is_map(at.slot(2)))
        .collect();
    let map = |number| {
        generations
            .iter()
            .find(|at| word(at.slot(-1)) & 0xff == number)
            .map(|at| word(at.slot(3)))
    };
    [0, 1]
        .into_iter()
        .map(map)
        .collect::<Option<_>>()
        .ok_or_else(|| vm.unreadable("its ZGC has a layout that is unknown to rattach"))
}

/// Thomas Wang's integer hash, by which ZGC places an entry.
fn hash(key: u32) -> u32 {
    let key = (!key).wrapping_add(key << 15);
    let key = (key ^ key >> 12).wrapping_mul(5);
    let key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}
