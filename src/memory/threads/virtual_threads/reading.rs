//! What the heap says about one virtual thread.

use super::states::{Phase, States};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::heap::{Object, Objects};
use crate::memory::stack::Walker;
use crate::memory::threads::locks::{Locks, Wait};
use crate::memory::threads::object::exclusive_owner;
use crate::memory::threads::status::{BLOCKED, IN_TIMED_WAIT, IN_WAIT, PARKED, TIMED_PARKED};
use crate::memory::vm::Vm;
use crate::snapshot::Frame;

/// The first frame of every virtual thread.
pub const FIRST_METHOD: &str = "jdk.internal.vm.Continuation.enter";
/// The last frame of one that has left its carrier of its own accord.
const YIELD_METHOD: &str = "jdk.internal.vm.Continuation.yield0";
/// How often a thread that keeps changing is read.
const ATTEMPTS: usize = 12;
/// An `ObjectWaiter` has its thread and then its monitor within so many words (objectMonitor.hpp).
const WAITER_WORDS: i64 = 6;

#[derive(PartialEq, Eq)]
pub struct Reading {
    pub id: u64,
    pub name: String,
    pub phase: Phase,
    /// The id of the platform thread that it is mounted on.
    pub carrier: Option<u64>,
    /// The frames that it has on the heap. If it is mounted, these are only the older ones.
    pub frames: Vec<Frame>,
    pub incomplete: Option<Fault>,
    pub locks: Locks,
    /// The id of the thread that owns the synchronizer on which it is parked.
    pub blocker_owner: Option<u64>,
    /// The `ObjectMonitor` that it is blocked on, or 0.
    pub pending_monitor: u64,
}

pub struct Decoder<'r, 'a> {
    pub vm: &'a Vm<'a>,
    pub objects: &'a Objects<'a>,
    pub states: &'r States,
    pub continuation_offset: u64,
    pub walker: &'r mut Walker<'a>,
}

impl Reading {
    /// Leaves only who the thread is.
    pub fn without_stack(self, why: Fault) -> Self {
        Self {
            frames: Vec::new(),
            incomplete: Some(why),
            locks: Locks::default(),
            blocker_owner: None,
            pending_monitor: 0,
            ..self
        }
    }

    /// Whether this reading shows that an earlier one was of a thread that held still.
    pub fn confirms(&self, earlier: &Self) -> bool {
        self == earlier && self.is_whole()
    }

    /// Whether another attempt could tell no more.
    pub fn is_whole(&self) -> bool {
        let is_between = self.phase == Phase::Mounted && self.carrier.is_none();
        !self.has_failed() && !is_between
    }

    /// Whether its stack could not be read, as opposed to being cut at the JVM's limit.
    fn has_failed(&self) -> bool {
        self.incomplete.is_some_and(|fault| fault != Fault::TooDeep)
    }
}

impl Decoder<'_, '_> {
    /// Fails only if the object itself cannot be read.
    pub fn read(&mut self, thread: u64) -> Result<Reading, Fault> {
        let objects = self.objects;
        let carrier = match objects.reference(thread, "carrierThread")? {
            0 => None,
            carrier => Some(objects.number(carrier, "tid", 8)?),
        };
        let mut reading = Reading {
            id: objects.number(thread, "tid", 8)?,
            name: objects.string(objects.reference(thread, "name")?)?,
            phase: self.states.phase(objects.number(thread, "state", 4)?),
            carrier,
            frames: Vec::new(),
            incomplete: None,
            locks: Locks::default(),
            blocker_owner: None,
            pending_monitor: 0,
        };
        match self.add_stack(thread, &mut reading) {
            Ok(()) => Ok(reading),
            Err(fault) => Ok(reading.without_stack(fault)),
        }
    }

    /// Reads one thread until two readings in a row agree, and otherwise gives it no stack.
    pub fn read_persistently(&mut self, thread: u64) -> Result<Reading, Fault> {
        self.vm.memory.begin_round();
        let mut last = self.read(thread)?;
        for attempt in 1..ATTEMPTS {
            // The pages of code that has been compiled meanwhile may be cached from before.
            if attempt == ATTEMPTS / 2 && last.has_failed() {
                self.walker.forget();
            }
            self.vm.memory.begin_round();
            let next = self.read(thread)?;
            if next.confirms(&last) {
                return Ok(next);
            }
            last = next;
        }
        let why = last.incomplete.unwrap_or(Fault::Mounting);
        Ok(last.without_stack(why))
    }

    fn add_stack(&mut self, thread: u64, reading: &mut Reading) -> Result<(), Fault> {
        if matches!(reading.phase, Phase::Absent | Phase::Starting) {
            return Ok(());
        }
        let objects = self.objects;
        let continuation = objects.reference_at(thread.plus(self.continuation_offset))?;
        let trace = self.walker.walk_continuation(continuation)?;
        for &(frame, address) in &trace.monitors {
            if let Some(object) = objects.describe(address)? {
                reading.locks.locked.push((frame, object));
            }
        }
        reading.frames = trace.frames;
        reading.incomplete = trace.incomplete;
        let Phase::Unmounted(status) = reading.phase else {
            return Ok(());
        };

        // A carrier takes frames from the top of the chunks, so a stack with both its ends is
        // whole.
        let has_bottom = reading.frames.last().map(Frame::method) == Some(FIRST_METHOD);
        if !has_bottom && reading.incomplete.is_none() {
            return Err(Fault::Mounting);
        }
        if reading.frames.first().map(Frame::method) != Some(YIELD_METHOD) {
            return self.add_awaited_monitor(thread, status, reading);
        }
        if status == PARKED || status == TIMED_PARKED {
            let blocker = objects.reference(thread, "parkBlocker")?;
            reading.locks.awaited = objects.describe(blocker)?.map(|lock| (Wait::Park, lock));
            reading.blocker_owner = exclusive_owner(objects, blocker)?;
        }
        Ok(())
    }

    /// From JDK 24 on the VM unmounts a thread that waits for a monitor, or on one.
    fn add_awaited_monitor(
        &self,
        thread: u64,
        status: u64,
        reading: &mut Reading,
    ) -> Result<(), Fault> {
        let (monitor, object) = self.awaited_monitor(thread, reading.id)?;
        if status == IN_WAIT || status == IN_TIMED_WAIT {
            reading.locks.awaited = Some((Wait::Notification, object));
            return Ok(());
        }
        // A frame already lists the monitor that it is still waiting to enter.
        reading.locks.locked.retain(|(_, locked)| *locked != object);
        if status == BLOCKED {
            reading.locks.awaited = Some((Wait::Enter, object));
            reading.pending_monitor = monitor;
        }
        Ok(())
    }

    /// The tables do not describe an `ObjectWaiter`, but its handle leads back to the thread.
    fn awaited_monitor(&self, thread: u64, id: u64) -> Result<(u64, Object), Fault> {
        let Self { vm, objects, .. } = self;
        let waiter = objects.number(thread, "objectWaiter", 8).unwrap_or(0);
        let object_field = vm.tables.optional("ObjectMonitor::_object");
        let (1.., Some(object_field)) = (waiter, object_field) else {
            return Err(Fault::Mounting);
        };
        let behind_handle = |address| objects.root(vm.memory.current_word(address)?, true);
        for index in 0..WAITER_WORDS {
            if let Ok(found @ 1..) = behind_handle(waiter.slot(index))
                && (found == thread
                    || objects.move_concurrently() && objects.number(found, "tid", 8) == Ok(id))
            {
                let monitor = vm.memory.current_word(waiter.slot(index + 1))?;
                let object = objects.describe(behind_handle(monitor.plus(object_field.offset))?)?;
                return Ok((monitor, object.ok_or(Fault::ObjectMoved)?));
            }
        }
        Err(Fault::Mounting)
    }
}
