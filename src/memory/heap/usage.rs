//! How full the heap is now, for the collectors whose counters tell that only after a collection.

use crate::formats::heap_usage::{HeapUsage, Parts, Space};
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

/// ZGC keeps the copies of a value for each NUMA node this far apart (zValue.hpp).
const NUMA_STRIDE: u64 = 4096;
const MOST_NUMA_NODES: u64 = 1024;

/// The names by which the tables know a collector with a young and an old generation.
struct Generational {
    heap: &'static str,
    young: &'static str,
    old_space: &'static str,
    space: &'static str,
}

const SERIAL: Generational = Generational {
    heap: "SerialHeap",
    young: "DefNewGeneration",
    old_space: "TenuredGeneration::_the_space",
    space: "ContiguousSpace",
};
const PARALLEL: Generational = Generational {
    heap: "ParallelScavengeHeap",
    young: "PSYoungGen",
    old_space: "PSOldGen::_object_space",
    space: "MutableSpace",
};

pub fn heap_usage(vm: &Vm) -> Result<HeapUsage, Failure> {
    let flags = vm.startup_flags()?;
    let heap = vm.get_static("Universe::_collectedHeap")?;
    if flags.is_on("UseSerialGC") {
        return SERIAL.usage(vm, heap);
    }
    // With NUMA, eden has a top for each node, and the tables have none of them
    // (mutableNUMASpace.hpp).
    if flags.is_on("UseParallelGC") && !flags.is_on("UseNUMA") {
        return PARALLEL.usage(vm, heap);
    }
    if flags.is_on("UseZGC") {
        // While there were two ZGCs, the names of the older one began with X.
        let is_x = vm.tables.has("XCollectedHeap::_heap") && !flags.is_on("ZGenerational");
        return zgc_usage(vm, heap, if is_x { "X" } else { "Z" });
    }
    Err(Failure::UnknownSpaces)
}

impl Generational {
    fn usage(&self, vm: &Vm, heap: u64) -> Result<HeapUsage, Failure> {
        let generation = |field| vm.get_member(heap, &format!("{}::{field}", self.heap));
        let young = generation("_young_gen")?;
        let young_space =
            |field| self.space(vm, vm.get(young, &format!("{}::{field}", self.young))?);
        let eden = young_space("_eden_space")?;
        let from = young_space("_from_space")?;
        let to = young_space("_to_space")?;
        let old = self.space(vm, vm.get(generation("_old_gen")?, self.old_space)?)?;
        // The to-space holds only copies, which a running collection has made.
        Ok(HeapUsage {
            used: eden.used.plus(from.used).plus(old.used),
            committed: Some(
                eden.capacity
                    .plus(from.capacity)
                    .plus(to.capacity)
                    .plus(old.capacity),
            ),
            parts: Parts::Spaces { eden, old },
        })
    }

    fn space(&self, vm: &Vm, space: u64) -> Result<Space, Failure> {
        let bound = |field| vm.get(space, &format!("{}::{field}", self.space));
        let bottom = bound("_bottom")?;
        // A collection may be moving the bounds just now.
        let capacity = bound("_end")?.saturating_sub(bottom);
        let used = bound("_top")?.saturating_sub(bottom).min(capacity);
        Ok(Space { used, capacity })
    }
}

fn zgc_usage(vm: &Vm, heap: u64, prefix: &str) -> Result<HeapUsage, Failure> {
    let offset = |name| vm.tables.offset(&format!("{prefix}{name}"));
    let allocator = heap
        .plus(offset("CollectedHeap::_heap")?)
        .plus(offset("Heap::_page_allocator")?);
    let Some(partitions) = vm.tables.optional("ZPageAllocator::_partitions") else {
        let figure = |field| vm.get(allocator, &format!("{prefix}PageAllocator::{field}"));
        return Ok(HeapUsage {
            used: figure("_used")?,
            // The tables of JDK 11 lack this field.
            committed: figure("_capacity").ok(),
            parts: Parts::Unknown,
        });
    };
    let first = vm.get(
        allocator.plus(partitions.offset),
        "ZPerNUMAZPartition::_addr",
    )?;
    let mut used = 0;
    let mut committed = 0;
    for node in 0..vm.get_static("ZNUMA::_count")?.min(MOST_NUMA_NODES) {
        let partition = first.plus(node * NUMA_STRIDE);
        used = vm.get(partition, "ZPartition::_used")?.plus(used);
        committed = vm.get(partition, "ZPartition::_capacity")?.plus(committed);
    }
    Ok(HeapUsage {
        used,
        committed: Some(committed),
        parts: Parts::Unknown,
    })
}
