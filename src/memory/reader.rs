//! Reading threads, each so that its stack, its locks and its object are of one moment.

use super::collections::{Collections, Period};
use super::objects::{MOVED, Object, Objects};
use super::owners::{MonitorOwner, OwnerMarks};
use super::pages::Address;
use super::sample::{CANNOT_STOP, DID_NOT_STOP, Record, Sample, Sampler};
use super::stack::{IN_HEAP, TOO_DEEP, Trace, Walker};
use super::tables::Field;
use super::thread_object::ThreadObjects;
use super::threads::{JavaThread, Locks, Wait};
use super::{Read, Vm};
use crate::error::{Error, Result};

/// Threads are copied this many at a time.
pub const BATCH: usize = 32;
/// How often a thread is read while it runs, before it is stopped, and how often in all.
const TRIES_UNSTOPPED: usize = 3;
const TRIES: usize = 24;
/// The target decides how long its names are, and how many locks its frames list.
const TEXT_LIMIT: usize = 2 << 30;
const MOST_LOCKS: usize = 4096;
const LOCK_STACK_LIMIT: usize = 64;

pub struct Reader<'a> {
    pub vm: &'a Vm<'a>,
    pub objects: &'a Objects<'a>,
    pub collections: Collections<'a>,
    pub sampler: Sampler<'a>,
    thread_objects: ThreadObjects<'a>,
    walker: Walker<'a>,
    /// Whether the walker remembers frames from during a collection. A frame has its module's name from the heap.
    has_doubtful_frames: bool,
    anchor: u64,
    pending_monitor: Field,
    waiting_monitor: Field,
    monitor_object: Field,
    owner_id: Option<Field>,
    lock_stack: Option<(Field, u64)>,
}

impl<'a> Reader<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>, deepest: usize) -> Result<Self> {
        let tables = &vm.tables;
        let either = |name| tables.field(&format!("JavaThread::{name}|Thread::{name}"));
        let lock_stack = || {
            let (at, top) = (
                tables.optional("JavaThread::_lock_stack")?.at,
                tables.optional("LockStack::_top")?,
            );
            Some((
                Field {
                    at: at.plus(top.at),
                    ..top
                },
                at.plus(tables.optional("LockStack::_base[0]")?.at),
            ))
        };
        Ok(Self {
            vm,
            objects,
            walker: Walker::new(vm, objects, deepest)?,
            has_doubtful_frames: false,
            sampler: Sampler::new(vm)?,
            collections: Collections::new(vm)?,
            thread_objects: ThreadObjects::new(vm, objects)?,
            anchor: either("_anchor")?.at,
            pending_monitor: either("_current_pending_monitor")?,
            waiting_monitor: either("_current_waiting_monitor")?,
            monitor_object: tables.field("ObjectMonitor::_object")?,
            owner_id: tables.optional("JavaThread::_monitor_owner_id|JavaThread::_lock_id"),
            lock_stack: lock_stack(),
        })
    }

    /// Reads the `JavaThread`s at these addresses, and leaves out those that have ended.
    pub fn read(&mut self, addresses: &[u64]) -> Result<Vec<JavaThread>> {
        let (mut threads, mut samples, mut text_size) = (Vec::new(), Vec::new(), 0);
        // Every stack begins with much the same native frames, which need not be copied once their size is known.
        let mut margin = 0;
        for addresses in addresses.chunks(BATCH) {
            self.vm.ensure_in_time()?;
            samples.resize_with(addresses.len(), Sample::default);
            for (sample, &address) in samples.iter_mut().zip(addresses) {
                sample.address = address;
            }
            let batch = self.attempt(&mut samples, margin, false);
            let walked = batch
                .iter()
                .flatten()
                .filter(|thread| thread.trace.incomplete.is_none() && thread.trace.end != 0);
            margin = walked
                .map(|thread| {
                    thread
                        .owner_marks
                        .stack
                        .end
                        .saturating_sub(thread.trace.end)
                })
                .min()
                .unwrap_or(0);
            for (thread, sample) in batch.into_iter().zip(&mut samples) {
                let Some(thread) = thread.filter(is_whole).or_else(|| self.persist(sample)) else {
                    continue;
                };
                text_size += thread.text_size();
                threads.push(thread);
            }
            if text_size > TEXT_LIMIT {
                return Err(Error::CutShort {
                    pid: self.vm.process.pid(),
                    reason: "rattach stops at 2 GiB",
                });
            }
        }
        Ok(threads)
    }

    pub fn forget_doubtful_frames(&mut self) {
        if std::mem::take(&mut self.has_doubtful_frames) {
            self.walker.forget();
        }
    }

    /// Reads one thread until it comes out whole, and else gives the best attempt. Gives nothing if it has ended.
    fn persist(&mut self, sample: &mut Sample) -> Option<JavaThread> {
        let mut best: Option<JavaThread> = None;
        for attempt in 0..TRIES {
            // A collection changes the references on the stack of a thread that does not run at all.
            let tries_unstopped = if self.collections.end_reading().is_calm {
                TRIES_UNSTOPPED
            } else {
                TRIES / 2
            };
            let is_restless = attempt >= tries_unstopped && best.is_none();
            let Some(thread) = self
                .attempt(std::slice::from_mut(sample), 0, is_restless)
                .pop()?
            else {
                if sample.exists { continue } else { return None }
            };
            if is_whole(&thread) {
                return Some(thread);
            }
            self.sampler.outer_tid(sample.nid)?;
            best = best
                .filter(|best| best.trace.frames.len() > thread.trace.frames.len())
                .or(Some(thread));
            // More attempts help only where the thread runs on between them.
            if attempt >= TRIES_UNSTOPPED && (sample.cpu.is_none() || self.vm.status.stopped) {
                break;
            }
            self.walker.forget();
        }
        // It exists, so it is listed even if no attempt was sound.
        best.or_else(|| {
            self.collections.begin_reading();
            let mut thread = self.decode(sample);
            self.judge(&mut thread, self.collections.end_reading());
            let trace = Trace {
                incomplete: Some("the thread would not hold still"),
                ..Trace::default()
            };
            Some(JavaThread {
                trace,
                locks: Locks::default(),
                is_busy: true,
                ..thread
            })
        })
    }

    /// Gives nothing for a thread that has ended, or whose stack has changed while it was read.
    fn attempt(
        &mut self,
        samples: &mut [Sample],
        margin: u64,
        stop_anyway: bool,
    ) -> Vec<Option<JavaThread>> {
        self.collections.begin_reading();
        if self.collections.began_calm() || self.walker.lacks_a_module.get() {
            self.forget_doubtful_frames();
        }
        self.sampler.copy(samples, margin);
        let mut threads = Vec::with_capacity(samples.len());
        for sample in samples.iter_mut() {
            if sample.exists && (stop_anyway || self.sampler.is_in_java(&sample.record)) {
                self.sampler.copy_stopped(sample);
                // The thread's state must be no older than its stack.
                self.vm.memory.begin_round();
            }
            threads.push(sample.exists.then(|| self.decode(sample)));
        }
        let ends = threads
            .iter()
            .map(|thread| thread.as_ref().map_or(0, |thread| thread.trace.end));
        let unchanged = self.sampler.are_unchanged(samples, ends);
        let period = self.collections.end_reading();
        self.has_doubtful_frames |= !period.is_calm;
        for ((thread, sample), unchanged) in threads.iter_mut().zip(&*samples).zip(unchanged) {
            // A thread in Java code has no anchor, so its copy is empty unless it was stopped.
            let held_still = unchanged && !self.sampler.is_in_java(&sample.record);
            match thread {
                Some(thread) if held_still || sample.cpu.is_some() || sample.failure.is_some() => {
                    self.judge(thread, period);
                }
                _ => *thread = None,
            }
        }
        threads
    }

    fn judge(&self, thread: &mut JavaThread, period: Period) {
        thread.period = period;
        // Two collections can hide the same module, and the readings would then confirm each other.
        thread.is_legible &= period.is_calm || !self.walker.lacks_a_module.get();
        thread.is_confirmed =
            period.is_calm && (thread.is_legible || !self.objects.move_concurrently());
    }

    fn decode(&mut self, sample: &Sample) -> JavaThread {
        let Sample {
            address,
            nid,
            ref record,
            ..
        } = *sample;
        let is_in_java = self.sampler.is_in_java(record);
        let anchor = self
            .walker
            .anchor(|offset| Ok(record.word(self.anchor.plus(offset))))
            .unwrap_or_default();
        let pending_monitor = record.get(self.pending_monitor);
        let object = self
            .objects
            .read_stable(|| self.thread_objects.read(address));
        let trace = match sample.failure {
            None => self
                .walker
                .walk(&sample.stack, anchor, sample.cpu.filter(|_| is_in_java)),
            why => Trace {
                incomplete: why,
                ..Trace::default()
            },
        };
        let has_read_object = object.is_ok();
        let mut object = object.unwrap_or_default();
        if let Some(object) = &mut object
            && trace.mounted.is_none()
            && trace.incomplete.is_none()
        {
            // A virtual thread is the current thread a little longer than its frames are on the carrier.
            object.carrying = None;
        }
        let park_blocker = object
            .as_ref()
            .and_then(|object| object.park_blocker.as_ref());
        let locks = self
            .objects
            .read_stable(|| self.locks(record, &trace, park_blocker))
            .unwrap_or_default();
        JavaThread {
            address,
            nid,
            object,
            trace,
            last_java_sp: anchor.sp,
            is_legible: has_read_object && locks.is_whole,
            locks,
            owner_marks: OwnerMarks {
                stack: self.sampler.stack_range(record),
                id: self.owner_id.map(|id| record.get(id)),
            },
            pending_monitor,
            monitor_owner: MonitorOwner::read(self.vm, pending_monitor),
            is_busy: is_in_java,
            ..JavaThread::default()
        }
    }

    /// Fails if the awaited monitor cannot be read, since the frames would then show the waiter as its owner.
    fn locks(&self, record: &Record, trace: &Trace, park_blocker: Option<&Object>) -> Read<Locks> {
        let objects = self.objects;
        let top = trace.frames.first().map_or("", |frame| frame);
        let is_in_wait = top.starts_with("java.lang.Object.wait");
        let awaited = match (
            record.get(self.waiting_monitor),
            record.get(self.pending_monitor),
        ) {
            (monitor @ 1.., _) if is_in_wait => {
                Some((Wait::Notification, self.object_of(monitor)?))
            }
            (_, monitor @ 1..) => Some((Wait::Enter, self.object_of(monitor)?)),
            _ if top.contains(".Unsafe.park(") => {
                park_blocker.map(|blocker| (Wait::Park, blocker.clone()))
            }
            _ => None,
        };
        let mut locks = Locks {
            awaited,
            is_whole: true,
            ..Locks::default()
        };
        for &(frame, reference) in trace
            .monitors
            .iter()
            .filter(|(_, reference)| *reference != 0)
            .take(MOST_LOCKS)
        {
            let Ok(Some(object)) = objects
                .locked(reference)
                .and_then(|address| objects.describe(address))
            else {
                locks.is_whole = false;
                continue;
            };
            // A frame lists the monitor that it is still waiting for.
            if !matches!(&locks.awaited, Some((Wait::Enter, wanted)) if *wanted == object) {
                locks.locked.push((frame, object));
            }
        }
        if is_in_wait && locks.awaited.is_none() {
            // The VM names no monitor at the very start and end of a wait. It is the one locked last.
            locks.awaited = locks
                .locked
                .first()
                .map(|(_, object)| (Wait::Notification, object.clone()));
        }
        if let Some((top, base)) = self.lock_stack {
            let slots = (base..record.get(top)).step_by(8).take(LOCK_STACK_LIMIT);
            locks.lock_stack = slots
                .filter_map(|at| objects.locked(record.word(at)).ok())
                .collect();
        }
        Ok(locks)
    }

    fn object_of(&self, monitor: u64) -> Read<Object> {
        let reference = self.vm.memory.get_fresh(monitor, self.monitor_object)?;
        self.objects
            .describe(
                self.objects
                    .root(reference, self.thread_objects.uses_handles)?,
            )?
            .ok_or(MOVED)
    }
}

/// Whether another attempt right now could tell no more.
fn is_whole(thread: &JavaThread) -> bool {
    (thread.object.is_some() || !thread.is_confirmed)
        && thread
            .trace
            .incomplete
            .is_none_or(|why| [TOO_DEEP, IN_HEAP, CANNOT_STOP, DID_NOT_STOP].contains(&why))
}
