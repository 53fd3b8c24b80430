//! Keeping out of the way of collections that stop the world, during which no reference can be trusted.

use std::time::Duration;

use super::Vm;
use super::tables::Field;
use crate::error::Result;

/// How long one dump waits for collections in all. A JVM that does nothing else is still worth a dump.
const PATIENCE: Duration = Duration::from_millis(500);
const STEP: Duration = Duration::from_micros(200);

pub struct Collections<'a> {
    vm: &'a Vm<'a>,
    heap: u64,
    is_active: Field,
    count: Field,
    seen: Option<u64>,
    patience: Duration,
}

impl<'a> Collections<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        Ok(Self {
            vm,
            heap: vm.setting("Universe::_collectedHeap")?,
            is_active: vm.tables.field("CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?,
            count: vm.tables.field("CollectedHeap::_total_collections")?,
            seen: None,
            patience: if vm.status.stopped { Duration::ZERO } else { PATIENCE },
        })
    }

    /// Waits for a collection to end, and forgets what any since the last call has outdated.
    pub fn await_calm(&mut self) {
        while self.calm_count().is_none() && !self.patience.is_zero() {
            self.patience = self.patience.saturating_sub(STEP);
            std::thread::sleep(STEP);
        }
        let now = self.calm_count();
        if std::mem::replace(&mut self.seen, now) != now {
            self.vm.memory.forget_all();
        }
    }

    /// Whether what was read since [`Collections::await_calm`] is as good as it will get.
    pub fn stayed_calm(&self) -> bool {
        self.patience.is_zero() || self.calm_count() == self.seen
    }

    fn calm_count(&self) -> Option<u64> {
        let get = |field| self.vm.memory.get_fresh(self.heap, field).unwrap_or(0);
        (get(self.is_active) == 0).then(|| get(self.count))
    }
}
