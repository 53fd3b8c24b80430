//! Where a JVM keeps what takes its memory, and how far each part may grow. No thread is stopped
//! for this.

use std::ops::Range;

use super::address::Address;
use super::fault::Failure;
use super::heap::{Collections, Objects, boot_classes};
use super::stack::CodeCache;
use super::threads::java_threads;
use super::vm::Vm;
use crate::formats::flags::FlagValue;

/// A flag that sets no limit is 0, or near the largest number.
const NO_LIMIT: i128 = 1 << 62;

/// Each part is missing if it could not be read.
#[derive(Debug, Default)]
pub struct Footprint {
    pub heap: Option<Range<u64>>,
    pub is_zgc: bool,
    pub code: Option<Vec<Range<u64>>>,
    pub stacks: Option<Vec<Range<u64>>>,
    pub direct_bytes: Option<u64>,
    pub heap_limit: Option<u64>,
    pub direct_limit: Option<u64>,
    pub metaspace_limit: Option<u64>,
}

impl Footprint {
    pub(super) fn read(vm: &Vm) -> Result<Self, Failure> {
        let flags = vm.startup_flags()?;
        let limit = |name| match flags.value(name) {
            Some(&FlagValue::Integer(bytes @ 1..NO_LIMIT)) => Some(bytes as u64),
            _ => None,
        };
        let is_zgc = flags.is_on("UseZGC");
        Ok(Self {
            is_zgc,
            // ZGC reserves many times its heap.
            heap: heap(vm).ok().filter(|_| !is_zgc),
            code: CodeCache::ranges(vm).ok(),
            stacks: stacks(vm).ok(),
            direct_bytes: direct_bytes(vm).ok(),
            heap_limit: limit("MaxHeapSize"),
            direct_limit: limit("MaxDirectMemorySize"),
            metaspace_limit: limit("MaxMetaspaceSize"),
        })
    }
}

fn heap(vm: &Vm) -> Result<Range<u64>, Failure> {
    let heap = vm.get_static("Universe::_collectedHeap")?;
    let region = heap.plus(vm.tables.offset("CollectedHeap::_reserved")?);
    let start = vm.get(region, "MemRegion::_start")?;
    let words = vm.get(region, "MemRegion::_word_size")?;
    Ok(start..start.plus(words.wrapping_mul(8)))
}

fn stacks(vm: &Vm) -> Result<Vec<Range<u64>>, Failure> {
    let base = vm
        .tables
        .field("JavaThread::_stack_base|Thread::_stack_base")?;
    let size = vm
        .tables
        .field("JavaThread::_stack_size|Thread::_stack_size")?;
    let mut stacks = Vec::new();
    for thread in java_threads(vm)? {
        if let (Ok(base), Ok(size)) = (
            vm.memory.get_fresh(thread, base),
            vm.memory.get_fresh(thread, size),
        ) && size < 1 << 32
        {
            stacks.push(base.saturating_sub(size)..base);
        }
    }
    Ok(stacks)
}

/// The figure that the JDK holds against `-XX:MaxDirectMemorySize` (Bits.java).
fn direct_bytes(vm: &Vm) -> Result<u64, Failure> {
    let objects = Objects::new(vm)?;
    let [Some(bits)] = boot_classes(vm, &objects, ["java.nio.Bits"])? else {
        return Ok(0);
    };
    let read = || {
        let total = objects.static_reference(bits, "TOTAL_CAPACITY");
        match total.or_else(|_| objects.static_reference(bits, "totalCapacity"))? {
            0 => Ok(0),
            total => objects.number(total, "value", 8),
        }
    };
    // A JVM that does nothing but collect is not waited for.
    let mut collections = Collections::new(vm)?;
    collections.begin_period();
    let first = objects.read_stable(read);
    if collections.end_period().is_calm {
        return Ok(first?);
    }
    collections.await_change();
    collections.begin_period();
    match objects.read_stable(read) {
        Ok(bytes) if collections.end_period().is_calm || first == Ok(bytes) => Ok(bytes),
        _ => Err(Failure::RestlessHeap),
    }
}
