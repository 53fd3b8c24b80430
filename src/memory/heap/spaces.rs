//! Which parts of the heap hold objects.

use std::ops::Range;

use super::collector::Collector;
use super::generations::{Generations, Space};
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

const LARGEST_HEAP: u64 = 4 << 40;
const MOST_REGIONS: u64 = 1 << 20;

pub struct HeapSpaces {
    pub reserved: Range<u64>,
    /// Each space or region from its bottom to its top, in rising order. None is empty.
    pub used: Vec<Range<u64>>,
}

impl HeapSpaces {
    pub fn read(vm: &Vm) -> Result<Self, Failure> {
        let heap = vm.get_static("Universe::_collectedHeap")?;
        // The other collectors move or free objects while the application runs.
        let refuse = |name| {
            let reason = format!("it uses {name}, and only G1, Parallel and Serial can be read");
            Err(Failure::no_heap_dump(vm, reason))
        };
        let objects_of = |heap: Generations| heap.spaces().map(Space::objects).to_vec();
        let mut used = match Collector::of(vm)? {
            Collector::G1 => g1_regions(vm, heap)?,
            Collector::Parallel => objects_of(Generations::of_parallel(vm, heap)?),
            Collector::Serial => objects_of(Generations::of_serial(vm, heap)?),
            Collector::Epsilon => {
                vec![Space::contiguous(vm, vm.get(heap, "EpsilonHeap::_space")?)?.objects()]
            }
            Collector::Zgc => return refuse("ZGC"),
            Collector::Shenandoah => return refuse("Shenandoah"),
            Collector::Cms => return refuse("CMS"),
        };

        let region = heap.plus(vm.tables.offset("CollectedHeap::_reserved")?);
        let start = vm.get(region, "MemRegion::_start")?;
        let size = vm.get(region, "MemRegion::_word_size")?.saturating_mul(8);
        if size > LARGEST_HEAP {
            return Err(Failure::no_heap_dump(vm, "its heap is larger than 4 TiB"));
        }
        let reserved = start..start.checked_add(size).ok_or(Failure::UnknownSpaces)?;

        used.retain(|space| !space.is_empty());
        used.sort_unstable_by_key(|space| space.start);
        let is_inside = |space: &Range<u64>| start <= space.start && space.end <= reserved.end;
        if !start.is_multiple_of(8) || !used.iter().all(is_inside) {
            return Err(Failure::UnknownSpaces);
        }
        Ok(Self { reserved, used })
    }
}

fn g1_regions(vm: &Vm, heap: u64) -> Result<Vec<Range<u64>>, Failure> {
    let tables = vm.tables;
    let table = heap
        .plus(tables.offset("G1CollectedHeap::_hrm")?)
        .plus(tables.offset("G1HeapRegionManager::_regions|HeapRegionManager::_regions")?);
    let bottom = tables.field("G1HeapRegion::_bottom|HeapRegion::_bottom|Space::_bottom")?;
    let top = tables.field(
        "G1HeapRegion::_top|HeapRegion::_top|G1ContiguousSpace::_top|G1OffsetTableContigSpace::_top|ContiguousSpace::_top",
    )?;
    let first = vm.get(table, "G1HeapRegionTable::_base")?;
    let count = vm.get(table, "G1HeapRegionTable::_length")?;
    if count > MOST_REGIONS {
        return Err(Failure::UnknownSpaces);
    }
    let mut regions = Vec::new();
    for index in 0..count {
        // A region that has never been committed has no record.
        let region = vm.memory.word(first.slot(index as i64))?;
        if region != 0 {
            regions.push(vm.memory.get(region, bottom)?..vm.memory.get(region, top)?);
        }
    }
    Ok(regions)
}
