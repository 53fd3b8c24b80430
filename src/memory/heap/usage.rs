//! How full the heap is now, where the counters are missing or tell that only after a collection.

use super::HeapSpaces;
use super::collector::Collector;
use super::generations::{self, Generations};
use crate::formats::flags::FlagValue;
use crate::formats::heap_room::HeapRoom;
use crate::formats::heap_usage::{HeapUsage, Parts, Space};
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

/// ZGC keeps the copies of a value for each NUMA node this far apart (zValue.hpp).
const NUMA_STRIDE: u64 = 4096;
const MOST_NUMA_NODES: u64 = 1024;

pub fn heap_usage(vm: &Vm) -> Result<HeapUsage, Failure> {
    let flags = vm.startup_flags()?;
    let heap = vm.get_static("Universe::_collectedHeap")?;
    match Collector::of(vm)? {
        Collector::Serial => Ok(usage_of(&Generations::of_serial(vm, heap)?)),
        // With NUMA, eden has a top for each node, and the tables have none of them
        // (mutableNUMASpace.hpp).
        Collector::Parallel if !flags.is_on("UseNUMA") => {
            Ok(usage_of(&Generations::of_parallel(vm, heap)?))
        }
        Collector::Zgc => {
            // While there were two ZGCs, the names of the older one began with X.
            let is_x = vm.tables.has("XCollectedHeap::_heap") && !flags.is_on("ZGenerational");
            zgc_usage(vm, heap, if is_x { "X" } else { "Z" })
        }
        _ => Err(Failure::UnknownSpaces),
    }
}

pub fn heap_room(vm: &Vm) -> Result<HeapRoom, Failure> {
    let max = size_flag(vm, "MaxHeapSize")?;
    if Collector::of(vm)? == Collector::G1 {
        return g1_room(vm, max);
    }
    let usage = heap_usage(vm)?;
    let (Parts::Spaces { eden, old }, Some(committed)) = (usage.parts, usage.committed) else {
        return Ok(HeapRoom::new(usage.used, max, 0));
    };
    // New objects do not go to the survivor spaces.
    let survivors = committed.saturating_sub(eden.capacity.plus(old.capacity));
    let in_survivors = usage.used.saturating_sub(eden.used.plus(old.used));
    let unusable = survivors.saturating_sub(in_survivors);
    Ok(HeapRoom::new(usage.used, max, unusable))
}

/// G1 makes new objects only in regions that were empty.
fn g1_room(vm: &Vm, max: u64) -> Result<HeapRoom, Failure> {
    let region = size_flag(vm, "G1HeapRegionSize")?;
    let mut used = 0;
    let mut occupied = 0;
    let mut end = 0;
    for objects in HeapSpaces::read(vm)?.used {
        // In JDK 8 the first region of a humongous object spans the others.
        let size = objects.end.saturating_sub(objects.start.max(end));
        end = objects.end.max(end);
        used = size.plus(used);
        occupied = size.div_ceil(region).saturating_mul(region).plus(occupied);
    }
    Ok(HeapRoom::new(used, max, occupied.saturating_sub(used)))
}

fn size_flag(vm: &Vm, name: &str) -> Result<u64, Failure> {
    match vm.startup_flags()?.value(name) {
        Some(&FlagValue::Integer(size @ 1..)) => Ok(size as u64),
        _ => Err(Failure::UnknownSpaces),
    }
}

fn usage_of(heap: &Generations) -> HeapUsage {
    let figures = |space: generations::Space| Space {
        used: space.used(),
        capacity: space.capacity(),
    };
    let capacities = heap.spaces().map(generations::Space::capacity);
    HeapUsage {
        used: heap
            .eden
            .used()
            .plus(heap.from.used())
            .plus(heap.old.used()),
        committed: Some(capacities.into_iter().fold(0, u64::saturating_add)),
        parts: Parts::Spaces {
            eden: figures(heap.eden),
            old: figures(heap.old),
        },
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
