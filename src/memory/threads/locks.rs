//! What one thread has locked and what it waits for.

use std::ops::Range;

use super::object::ThreadObject;
use super::sample::Record;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Object, Objects};
use crate::memory::layout::{Field, Tables};
use crate::memory::stack::Trace;
use crate::memory::vm::Vm;

const LONGEST_LOCK_STACK: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Enter,
    Notification,
    Park,
}

#[derive(Default, PartialEq, Eq)]
pub struct Locks {
    pub awaited: Option<(Wait, Object)>,
    /// The monitors that its frames have entered, each with the index of its frame, in that order.
    pub locked: Vec<(usize, Object)>,
    /// The objects on its `LockStack`, which also has monitors that a running frame does not show.
    pub lock_stack: Vec<u64>,
    /// Whether every object of a lock line could be read.
    pub is_whole: bool,
}

impl Locks {
    /// The awaited object, unless the thread is parked on it. Parking does not touch its monitor.
    pub fn awaited_monitor(&self) -> Option<&Object> {
        match &self.awaited {
            Some((Wait::Enter | Wait::Notification, object)) => Some(object),
            _ => None,
        }
    }

    pub fn locked_in(&self, frames: Range<usize>) -> impl Iterator<Item = &(usize, Object)> {
        self.locked
            .iter()
            .filter(move |(frame, _)| frames.contains(frame))
    }
}

/// Where a `JavaThread` has its `LockStack`, from JDK 21 on.
struct LockStack {
    /// This field holds the offset in the `JavaThread` of the first free entry.
    top: Field,
    base_offset: u64,
}

impl LockStack {
    fn of(tables: &Tables) -> Option<Self> {
        let stack = tables.optional("JavaThread::_lock_stack")?;
        let base = tables.optional("LockStack::_base[0]")?;
        Some(Self {
            top: tables.optional("LockStack::_top")?.within(stack),
            base_offset: stack.offset.plus(base.offset),
        })
    }
}

pub struct LockReader<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    pending_monitor: Field,
    waiting_monitor: Field,
    monitor_object: Field,
    uses_handles: bool,
    lock_stack: Option<LockStack>,
}

impl<'a> LockReader<'a> {
    pub fn new(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
        uses_handles: bool,
    ) -> Result<Self, Failure> {
        let of_thread = |name| {
            vm.tables
                .field(&format!("JavaThread::{name}|Thread::{name}"))
        };
        Ok(Self {
            vm,
            objects,
            pending_monitor: of_thread("_current_pending_monitor")?,
            waiting_monitor: of_thread("_current_waiting_monitor")?,
            monitor_object: vm.tables.field("ObjectMonitor::_object")?,
            uses_handles,
            lock_stack: LockStack::of(vm.tables),
        })
    }

    /// The `ObjectMonitor` that a thread is blocked on, or 0.
    pub fn pending_monitor(&self, record: &Record) -> u64 {
        record.get(self.pending_monitor)
    }

    /// Fails if the awaited monitor cannot be read, since the frames would then show the waiter as
    /// its owner.
    pub fn read(
        &self,
        record: &Record,
        trace: &Trace,
        object: Option<&ThreadObject>,
    ) -> Result<Locks, Fault> {
        let top_method = trace.frames.first().map_or("", |frame| frame.method());
        let is_in_wait = top_method.starts_with("java.lang.Object.wait");
        let waiting_monitor = record.get(self.waiting_monitor);
        let pending_monitor = self.pending_monitor(record);

        let mut locks = Locks {
            lock_stack: self.read_lock_stack(record),
            is_whole: true,
            ..Locks::default()
        };
        if is_in_wait && waiting_monitor != 0 {
            locks.awaited = Some((Wait::Notification, self.object_of(waiting_monitor)?));
        } else if pending_monitor != 0 {
            locks.awaited = Some((Wait::Enter, self.object_of(pending_monitor)?));
        } else if top_method.ends_with(".Unsafe.park")
            && let Some(blocker) = object.and_then(|object| object.park_blocker.clone())
        {
            locks.awaited = Some((Wait::Park, blocker));
        }
        for &(frame, oop) in &trace.monitors {
            let address = self.objects.locked(oop);
            let Ok(Some(object)) = address.and_then(|address| self.objects.describe(address))
            else {
                locks.is_whole = false;
                continue;
            };
            // A frame already lists the monitor that it is still waiting to enter.
            if !matches!(&locks.awaited, Some((Wait::Enter, wanted)) if *wanted == object) {
                locks.locked.push((frame, object));
            }
        }
        // The VM names no monitor at the very start and end of a wait. It is the one locked last.
        if is_in_wait
            && locks.awaited.is_none()
            && let Some((_, latest)) = locks.locked.first()
        {
            locks.awaited = Some((Wait::Notification, latest.clone()));
        }
        Ok(locks)
    }

    fn read_lock_stack(&self, record: &Record) -> Vec<u64> {
        let mut objects = Vec::new();
        let Some(stack) = &self.lock_stack else {
            return objects;
        };
        let offsets = (stack.base_offset..record.get(stack.top)).step_by(8);
        for offset in offsets.take(LONGEST_LOCK_STACK) {
            if let Ok(object) = self.objects.locked(record.word(offset)) {
                objects.push(object);
            }
        }
        objects
    }

    fn object_of(&self, monitor: u64) -> Result<Object, Fault> {
        let value = self.vm.memory.get_fresh(monitor, self.monitor_object)?;
        let address = self.objects.root(value, self.uses_handles)?;
        self.objects.describe(address)?.ok_or(Fault::ObjectMoved)
    }
}
