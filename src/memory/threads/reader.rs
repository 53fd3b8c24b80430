//! Reading threads, each so that its stack, its locks and its object are of one moment.

use std::time::Duration;

use super::BATCH;
use super::locks::{LockReader, Locks};
use super::object::ThreadObjects;
use super::owners::{MonitorOwner, OwnerMarks};
use super::sample::{Sample, Sampler};
use super::thread::JavaThread;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Collections, Objects, Period};
use crate::memory::layout::Field;
use crate::memory::stack::{Trace, Walker};
use crate::memory::vm::Vm;

/// How often a thread is read while it runs, before it is stopped.
const ATTEMPTS_UNSTOPPED: usize = 3;
/// How often a thread is read in all.
const ATTEMPTS: usize = 24;
/// The target decides how long its names are, so the size of the whole dump needs a limit.
const MOST_TEXT_BYTES: usize = 2 << 30;

/// Which threads an attempt stops.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    ThoseInJava,
    All,
}

pub struct ThreadReader<'a> {
    pub vm: &'a Vm<'a>,
    pub objects: &'a Objects<'a>,
    pub collections: Collections<'a>,
    sampler: Sampler<'a>,
    thread_objects: ThreadObjects<'a>,
    locks: LockReader<'a>,
    pub walker: Walker<'a>,
    /// Whether the walker remembers frames that it decoded during a collection. The name of a
    /// frame's module comes from the heap, and may then be wrong.
    has_doubtful_frames: bool,
    anchor_offset: u64,
    owner_id: Option<Field>,
}

impl<'a> ThreadReader<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        let thread_objects = ThreadObjects::new(vm, objects)?;
        Ok(Self {
            vm,
            objects,
            walker: Walker::new(vm, objects)?,
            sampler: Sampler::new(vm)?,
            collections: Collections::new(vm)?,
            locks: LockReader::new(vm, objects, thread_objects.uses_handles)?,
            thread_objects,
            has_doubtful_frames: false,
            anchor_offset: tables.offset("JavaThread::_anchor")?,
            owner_id: tables.optional("JavaThread::_monitor_owner_id|JavaThread::_lock_id"),
        })
    }

    pub fn longest_stop(&self) -> Duration {
        self.sampler.longest_stop
    }

    /// Reads the `JavaThread`s at these addresses, and leaves out those that have ended.
    pub fn read(&mut self, addresses: &[u64]) -> Result<Vec<JavaThread>, Failure> {
        let mut threads = Vec::new();
        let mut samples = Vec::new();
        let mut text_size = 0;
        let mut margin = 0;
        for addresses in addresses.chunks(BATCH) {
            self.vm.memory.ensure_in_time()?;
            samples.resize_with(addresses.len(), Sample::default);
            for (sample, &address) in samples.iter_mut().zip(addresses) {
                sample.address = address;
            }
            let batch = self.attempt(&mut samples, margin, Stop::ThoseInJava);
            margin = native_margin(&batch);
            for (first_reading, sample) in batch.into_iter().zip(&mut samples) {
                let reading = match first_reading {
                    Some(thread) if is_final(&thread) => Some(thread),
                    _ => self.read_persistently(sample),
                };
                if let Some(thread) = reading {
                    text_size += thread.text_size();
                    threads.push(thread);
                }
            }
            if text_size > MOST_TEXT_BYTES {
                return Err(Failure::too_large(self.vm.source.pid()));
            }
        }
        Ok(threads)
    }

    pub fn forget_doubtful_frames(&mut self) {
        if self.has_doubtful_frames {
            self.has_doubtful_frames = false;
            self.walker.forget();
        }
    }

    /// Reads one thread until it comes out whole, and otherwise gives the best attempt. Gives
    /// nothing if the thread has ended.
    fn read_persistently(&mut self, sample: &mut Sample) -> Option<JavaThread> {
        let mut best: Option<JavaThread> = None;
        for attempt in 0..ATTEMPTS {
            // A collection changes the oops on the stack of a thread that does not run at all.
            let is_calm = self.collections.end_period().is_calm;
            let attempts_unstopped = if is_calm {
                ATTEMPTS_UNSTOPPED
            } else {
                ATTEMPTS / 2
            };
            let is_restless = attempt >= attempts_unstopped && best.is_none();
            let stop = if is_restless {
                Stop::All
            } else {
                Stop::ThoseInJava
            };
            let thread = match self.attempt(std::slice::from_mut(sample), 0, stop).pop()? {
                Some(thread) => thread,
                None if sample.exists => continue,
                None => return None,
            };
            if is_final(&thread) {
                return Some(thread);
            }
            if !self.vm.source.has_thread(sample.nid) {
                return None;
            }
            let best_depth = best.as_ref().map_or(0, |best| best.trace.frames.len());
            if thread.trace.frames.len() >= best_depth {
                best = Some(thread);
            }
            // More attempts help only if the thread runs on between them.
            let runs_on = sample.cpu.is_some() && self.vm.source.can_change();
            if attempt >= ATTEMPTS_UNSTOPPED && !runs_on {
                break;
            }
            self.walker.forget();
        }
        // The thread exists, so it is listed even if no attempt was sound.
        Some(best.unwrap_or_else(|| self.read_without_stack(sample)))
    }

    fn read_without_stack(&mut self, sample: &Sample) -> JavaThread {
        self.collections.begin_period();
        let mut thread = self.decode(sample);
        self.judge(&mut thread, self.collections.end_period());
        thread.trace = Trace::failed(Fault::RestlessThread);
        thread.locks = Locks::default();
        thread.is_busy = true;
        thread
    }

    /// Gives nothing for a thread that has ended, or whose stack has changed while it was read.
    fn attempt(
        &mut self,
        samples: &mut [Sample],
        margin: u64,
        stop: Stop,
    ) -> Vec<Option<JavaThread>> {
        self.collections.begin_period();
        if self.collections.began_calm() || self.walker.lacks_a_module() {
            self.forget_doubtful_frames();
        }
        self.sampler.copy(samples, margin);
        let mut threads = Vec::with_capacity(samples.len());
        let mut ends = Vec::with_capacity(samples.len());
        for sample in samples.iter_mut() {
            if sample.exists && (stop == Stop::All || self.sampler.is_in_java(&sample.record)) {
                self.sampler.copy_stopped(sample);
                // The thread's status, which is on the heap, must be no older than its stack.
                self.vm.memory.begin_round();
            }
            if sample.exists {
                let thread = self.decode(sample);
                ends.push(thread.trace.end);
                threads.push(Some(thread));
            } else {
                ends.push(0);
                threads.push(None);
            }
        }
        let unchanged = self.sampler.are_unchanged(samples, &ends);
        let period = self.collections.end_period();
        self.has_doubtful_frames |= !period.is_calm;
        for (index, sample) in samples.iter().enumerate() {
            // A thread in Java code has no anchor, so its copy is empty unless it was stopped.
            let held_still = unchanged[index] && !self.sampler.is_in_java(&sample.record);
            let is_sound = held_still || sample.cpu.is_some() || sample.fault.is_some();
            match &mut threads[index] {
                Some(thread) if is_sound => self.judge(thread, period),
                unsound => *unsound = None,
            }
        }
        threads
    }

    /// Decides whether a thread that was read in this period is confirmed by that alone.
    fn judge(&self, thread: &mut JavaThread, period: Period) {
        thread.period = period;
        // Two collections can hide the same module, and the readings would then confirm each other.
        if !period.is_calm && self.walker.lacks_a_module() {
            thread.is_legible = false;
        }
        thread.is_confirmed =
            period.is_calm && (thread.is_legible || !self.objects.move_concurrently());
    }

    fn decode(&mut self, sample: &Sample) -> JavaThread {
        let record = &sample.record;
        let is_in_java = self.sampler.is_in_java(record);
        let anchor_word = |offset| Ok(record.word(self.anchor_offset.plus(offset)));
        let anchor = self.walker.anchor(anchor_word).unwrap_or_default();

        let object = self
            .objects
            .read_stable(|| self.thread_objects.read(sample.address, Some(record)));
        let is_object_legible = object.is_ok();
        let mut object = object.unwrap_or_default();

        let cpu = if is_in_java { sample.cpu } else { None };
        let trace = match sample.fault {
            Some(fault) => Trace::failed(fault),
            None => self.walker.walk(&sample.stack, anchor, cpu),
        };
        // A virtual thread is the current thread a little longer than its frames are on the
        // carrier.
        if let Some(object) = &mut object
            && trace.mounted.is_none()
            && trace.incomplete.is_none()
        {
            object.carrying = None;
        }

        let read_locks = || self.locks.read(record, &trace, object.as_ref());
        let locks = self.objects.read_stable(read_locks).unwrap_or_default();
        let pending_monitor = self.locks.pending_monitor(record);
        JavaThread {
            address: sample.address,
            nid: sample.nid,
            object,
            trace,
            last_java_sp: anchor.sp,
            is_legible: is_object_legible && locks.is_whole,
            locks,
            owner_marks: OwnerMarks {
                stack: self.sampler.stack_range(record),
                id: self.owner_id.map(|field| record.get(field)),
            },
            pending_monitor,
            monitor_owner: MonitorOwner::read(self.vm, pending_monitor),
            is_busy: is_in_java,
            ..JavaThread::default()
        }
    }
}

/// How many bytes at the base of these stacks no walk has needed. Every stack begins with much the
/// same native frames, so the next batch need not copy them.
fn native_margin(batch: &[Option<JavaThread>]) -> u64 {
    let mut margins = Vec::with_capacity(batch.len());
    for thread in batch.iter().flatten() {
        if thread.trace.incomplete.is_none() && thread.trace.end != 0 {
            let base = thread.owner_marks.stack.end;
            margins.push(base.saturating_sub(thread.trace.end));
        }
    }
    margins.into_iter().min().unwrap_or(0)
}

/// Whether another attempt right now could tell no more.
fn is_final(thread: &JavaThread) -> bool {
    if thread.object.is_none() && thread.is_confirmed {
        return false;
    }
    matches!(
        thread.trace.incomplete,
        None | Some(Fault::TooDeep | Fault::FramesOnHeap | Fault::CannotStop | Fault::DidNotStop)
    )
}
