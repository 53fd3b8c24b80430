//! Collections that stop the world. During one, an oop may lead to where its object is not yet, or
//! is no longer.
//!
//! What was read between two collections is right. A JVM that is short of memory leaves no such
//! time, but for much of each collection it only marks objects. So what was read alike in two
//! different collections is right too.

use std::time::Duration;

use super::Objects;
use crate::memory::fault::Failure;
use crate::memory::layout::Field;
use crate::memory::vm::Vm;
use crate::sys::wait::Deadline;

/// How long the heap is read again and again. It is enough for two full collections of a few
/// gigabytes.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The time in which some threads were read, counted in collections.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    first: u64,
    last: u64,
    /// Whether no collection ran in it.
    pub is_calm: bool,
}

impl Period {
    /// Whether the two have no collection in common, so that equal readings confirm each other.
    pub fn is_after(self, earlier: Self) -> bool {
        self.first > earlier.last
    }

    /// Whether no collection began in it.
    pub fn is_undivided(self) -> bool {
        self.first == self.last
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    pub is_active: bool,
    pub count: u64,
}

pub struct Collections<'a> {
    vm: &'a Vm<'a>,
    heap: u64,
    is_active: Field,
    count: Field,
    /// The state at the start of the latest period.
    start: State,
    patience: Option<Deadline>,
}

impl<'a> Collections<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self, Failure> {
        Ok(Self {
            vm,
            heap: vm.get_static("Universe::_collectedHeap")?,
            is_active: vm
                .tables
                .field("CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?,
            count: vm.tables.field("CollectedHeap::_total_collections")?,
            start: State::default(),
            patience: None,
        })
    }

    pub fn begin_period(&mut self) {
        let now = self.state();
        // A collection may have unloaded classes.
        if now != self.start {
            self.vm.memory.forget_all();
        }
        self.start = now;
        self.vm.memory.begin_round();
    }

    /// Repeats `read` until no collection has disturbed it.
    pub fn read_between<T>(
        &mut self,
        objects: &Objects,
        read: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            let is_last_pass = self.is_out_of_patience();
            self.begin_period();
            let outcome = read();
            let may_have_moved = outcome.is_err() && objects.move_concurrently() && !is_last_pass;
            if self.end_period().is_calm && !may_have_moved {
                return outcome;
            }
            if is_last_pass {
                return Err(Failure::RestlessHeap);
            }
            objects.classes.forget();
            self.await_change();
        }
    }

    pub fn began_calm(&self) -> bool {
        !self.start.is_active
    }

    pub fn end_period(&self) -> Period {
        let now = self.state();
        Period {
            first: self.start.count,
            last: now.count,
            is_calm: now == self.start && !now.is_active,
        }
    }

    /// Waits until the collection in which the latest period began has ended, or patience has.
    pub fn await_change(&mut self) {
        while self.start.is_active && self.state() == self.start && !self.is_out_of_patience() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Whether to give up on reading the heap again. The time runs from the first call, and leaves
    /// enough to finish before the caller's deadline.
    pub fn is_out_of_patience(&mut self) -> bool {
        if !self.vm.source.can_change() {
            return true;
        }
        let limit = self.vm.deadline.at_most(2 * PATIENCE) / 2;
        self.patience
            .get_or_insert_with(|| Deadline::after(limit))
            .passed()
    }

    /// The address of the byte that is set during a collection.
    pub fn flag_address(&self) -> u64 {
        self.heap.wrapping_add(self.is_active.offset)
    }

    pub fn state(&self) -> State {
        let get = |field| self.vm.memory.get_fresh(self.heap, field).unwrap_or(0);
        State {
            is_active: get(self.is_active) != 0,
            count: get(self.count),
        }
    }
}
