//! Which parts of the heap hold objects.

use std::ops::Range;

use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

const LARGEST_HEAP: u64 = 4 << 40;
const MOST_REGIONS: u64 = 1 << 20;

/// The flags of the collectors whose heap cannot be walked, and their names. They move or free
/// objects while the application runs.
const REFUSED: [(&str, &str); 3] = [
    ("UseZGC", "ZGC"),
    ("UseShenandoahGC", "Shenandoah"),
    ("UseConcMarkSweepGC", "CMS"),
];

pub struct HeapSpaces {
    pub reserved: Range<u64>,
    /// Each space or region from its bottom to its top, in rising order. None is empty.
    pub used: Vec<Range<u64>>,
}

impl HeapSpaces {
    pub fn read(vm: &Vm) -> Result<Self, Failure> {
        let flags = vm.startup_flags()?;
        for (flag, name) in REFUSED {
            if flags.is_on(flag) {
                let reason =
                    format!("it uses {name}, and only G1, Parallel and Serial can be read");
                return Err(Failure::no_heap_dump(vm, reason));
            }
        }
        let heap = vm.get_static("Universe::_collectedHeap")?;
        let region = heap.plus(vm.tables.offset("CollectedHeap::_reserved")?);
        let start = vm.get(region, "MemRegion::_start")?;
        let size = vm.get(region, "MemRegion::_word_size")?.saturating_mul(8);
        if size > LARGEST_HEAP {
            return Err(Failure::no_heap_dump(vm, "its heap is larger than 4 TiB"));
        }
        let reserved = start..start.checked_add(size).ok_or(Failure::UnknownSpaces)?;

        let mut used = if flags.is_on("UseG1GC") {
            g1_regions(vm, heap)?
        } else if flags.is_on("UseParallelGC") {
            parallel_spaces(vm, heap)?
        } else if flags.is_on("UseEpsilonGC") {
            vec![contiguous(vm, vm.get(heap, "EpsilonHeap::_space")?)?]
        } else {
            // On a small machine JDK 8 chooses Serial without setting its flag.
            serial_spaces(vm, heap)?
        };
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

fn parallel_spaces(vm: &Vm, heap: u64) -> Result<Vec<Range<u64>>, Failure> {
    let young = vm.get_member(heap, "ParallelScavengeHeap::_young_gen")?;
    let old = vm.get_member(heap, "ParallelScavengeHeap::_old_gen")?;
    let mut spaces = Vec::new();
    for (generation, field) in [
        (young, "PSYoungGen::_eden_space"),
        (young, "PSYoungGen::_from_space"),
        (young, "PSYoungGen::_to_space"),
        (old, "PSOldGen::_object_space"),
    ] {
        let space = vm.get(generation, field)?;
        let bottom = vm.get(space, "MutableSpace::_bottom|ImmutableSpace::_bottom")?;
        spaces.push(bottom..vm.get(space, "MutableSpace::_top")?);
    }
    Ok(spaces)
}

fn serial_spaces(vm: &Vm, heap: u64) -> Result<Vec<Range<u64>>, Failure> {
    let (young, old) = match vm.tables.optional("GenCollectedHeap::_gens") {
        Some(array) => {
            let first = heap.plus(array.offset);
            (vm.memory.word(first)?, vm.memory.word(first.slot(1))?)
        }
        None => (
            vm.get(heap, "SerialHeap::_young_gen|GenCollectedHeap::_young_gen")?,
            vm.get(heap, "SerialHeap::_old_gen|GenCollectedHeap::_old_gen")?,
        ),
    };
    let mut spaces = Vec::new();
    // The to-space keeps objects after a collection that could not promote them all.
    for (generation, field) in [
        (young, "DefNewGeneration::_eden_space"),
        (young, "DefNewGeneration::_from_space"),
        (young, "DefNewGeneration::_to_space"),
        (
            old,
            "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space",
        ),
    ] {
        spaces.push(contiguous(vm, vm.get(generation, field)?)?);
    }
    Ok(spaces)
}

fn contiguous(vm: &Vm, space: u64) -> Result<Range<u64>, Failure> {
    let bottom = vm.get(space, "ContiguousSpace::_bottom|Space::_bottom")?;
    Ok(bottom..vm.get(space, "ContiguousSpace::_top")?)
}
