//! The four spaces of a Serial or a Parallel heap.

use std::ops::Range;

use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

pub struct Generations {
    pub eden: Space,
    pub from: Space,
    /// This has copies during a collection, and objects after one that could not promote them all.
    pub to: Space,
    pub old: Space,
}

/// Objects lie from `bottom` to `top`, and there is room up to `end`.
#[derive(Clone, Copy)]
pub struct Space {
    bottom: u64,
    top: u64,
    end: u64,
}

impl Generations {
    pub fn of_parallel(vm: &Vm, heap: u64) -> Result<Self, Failure> {
        let young = vm.get_member(heap, "ParallelScavengeHeap::_young_gen")?;
        let old = vm.get_member(heap, "ParallelScavengeHeap::_old_gen")?;
        let space = |generation, field| Space::mutable(vm, vm.get(generation, field)?);
        Ok(Self {
            eden: space(young, "PSYoungGen::_eden_space")?,
            from: space(young, "PSYoungGen::_from_space")?,
            to: space(young, "PSYoungGen::_to_space")?,
            old: space(old, "PSOldGen::_object_space")?,
        })
    }

    pub fn of_serial(vm: &Vm, heap: u64) -> Result<Self, Failure> {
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
        let old_space = "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space";
        let space = |generation, field| Space::contiguous(vm, vm.get(generation, field)?);
        Ok(Self {
            eden: space(young, "DefNewGeneration::_eden_space")?,
            from: space(young, "DefNewGeneration::_from_space")?,
            to: space(young, "DefNewGeneration::_to_space")?,
            old: space(old, old_space)?,
        })
    }

    pub fn spaces(&self) -> [Space; 4] {
        [self.eden, self.from, self.to, self.old]
    }
}

impl Space {
    pub fn contiguous(vm: &Vm, space: u64) -> Result<Self, Failure> {
        Ok(Self {
            bottom: vm.get(space, "ContiguousSpace::_bottom|Space::_bottom")?,
            top: vm.get(space, "ContiguousSpace::_top")?,
            end: vm.get(space, "ContiguousSpace::_end|Space::_end")?,
        })
    }

    fn mutable(vm: &Vm, space: u64) -> Result<Self, Failure> {
        Ok(Self {
            bottom: vm.get(space, "MutableSpace::_bottom|ImmutableSpace::_bottom")?,
            top: vm.get(space, "MutableSpace::_top")?,
            end: vm.get(space, "MutableSpace::_end|ImmutableSpace::_end")?,
        })
    }

    pub fn objects(self) -> Range<u64> {
        self.bottom..self.top
    }

    pub fn capacity(self) -> u64 {
        self.end.saturating_sub(self.bottom)
    }

    pub fn used(self) -> u64 {
        // A collection may be moving the bounds just now.
        self.top.saturating_sub(self.bottom).min(self.capacity())
    }
}
