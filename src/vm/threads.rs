//! The Java threads: who they are, where they are, and what they hold and wait for.

use super::collections::Collections;
use super::flags::value;
use super::memory::Address;
pub use super::objects::Object;
use super::objects::Objects;
use super::owners::{self, OwnerMarks};
use super::sample::{CANNOT_STOP, DID_NOT_STOP, Record, Sample, Sampler};
use super::stack::{IN_HEAP, TOO_DEEP, Trace, Walker};
use super::tables::Field;
use super::{Read, Vm};
use crate::error::{Error, Result};
use crate::formats::flags::FlagValue;

/// Threads are copied this many at a time.
pub const BATCH: usize = 32;
const MOST_FRAMES: usize = 4096;
/// How often a thread is read while it runs, before it is stopped, and how often in all.
const TRIES_UNSTOPPED: usize = 3;
const TRIES: usize = 24;

/// What a thread's `Thread` object says.
#[derive(Default)]
pub struct Person {
    pub object: u64,
    pub name: String,
    pub id: Option<u64>,
    pub daemon: bool,
    pub priority: u64,
    /// The JVMTI thread state.
    pub status: Option<u64>,
    /// The id of the virtual thread that it carries.
    pub carrying: Option<u64>,
    park_blocker: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Enter,
    Notification,
    Park,
}

#[derive(Default)]
pub struct JavaThread {
    pub address: u64,
    pub nid: u32,
    pub person: Person,
    pub trace: Trace,
    pub last_java_sp: u64,
    pub awaited: Option<(Wait, Object)>,
    /// The monitors that it has entered, each with the index of its frame.
    pub locked: Vec<(usize, Object)>,
    /// The `java.util.concurrent` locks that it owns and another thread waits for.
    pub synchronizers: Vec<Object>,
    pub owner_marks: OwnerMarks,
    /// The VM's monitor that it is blocked on.
    pub monitor: u64,
}

impl JavaThread {
    /// Whether another attempt could tell no more.
    fn is_whole(&self) -> bool {
        self.person.id.is_some()
            && self.trace.incomplete.is_none_or(|why| [TOO_DEEP, IN_HEAP, CANNOT_STOP, DID_NOT_STOP].contains(&why))
    }
}

struct Reader<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    walker: Walker<'a>,
    sampler: Sampler<'a>,
    collections: Collections<'a>,
    object: Field,
    /// From JDK 16 on, the VM refers to objects through handles.
    uses_handles: bool,
    mounted: Option<Field>,
    anchor: u64,
    pending_monitor: Field,
    waiting_monitor: Field,
    monitor_object: Field,
    owner_id: Option<Field>,
    lock_stack: Option<(Field, u64)>,
}

impl Vm<'_> {
    pub(super) fn java_threads(&self) -> Result<Vec<JavaThread>> {
        let flags = self.all_flags()?;
        let deepest = match value(&flags, "MaxJavaStackTraceDepth") {
            Some(&FlagValue::Integer(depth @ 1..)) => (depth as usize).min(MOST_FRAMES),
            _ => MOST_FRAMES,
        };
        let objects = Objects::new(self, &flags)?;
        let mut reader = Reader::new(self, &objects, deepest)?;
        let (mut threads, mut samples) = (Vec::new(), Vec::new());
        // Every stack begins with much the same native frames, which need not be copied once their size is known.
        let mut margin = 0;
        for addresses in self.thread_list()?.chunks(BATCH) {
            self.ensure_in_time()?;
            samples.resize_with(addresses.len(), Sample::default);
            samples.iter_mut().zip(addresses).for_each(|(sample, &address)| sample.address = address);
            let batch = reader.attempt(&mut samples, margin, false);
            let walked =
                batch.iter().flatten().filter(|thread| thread.trace.incomplete.is_none() && thread.trace.end != 0);
            margin =
                walked.map(|thread| thread.owner_marks.stack.end.saturating_sub(thread.trace.end)).min().unwrap_or(0);
            for (thread, sample) in batch.into_iter().zip(&mut samples) {
                threads.extend(thread.filter(JavaThread::is_whole).or_else(|| reader.persist(sample)));
            }
        }
        owners::find(self, &objects, &mut threads);
        self.process.status().map_err(|_| Error::Died { pid: self.process.pid() })?;
        Ok(threads)
    }
}

impl<'a> Reader<'a> {
    fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>, deepest: usize) -> Result<Self> {
        let tables = &vm.tables;
        let either = |name| tables.field(&format!("JavaThread::{name}|Thread::{name}"));
        let lock_stack = || {
            let (at, top) = (tables.optional("JavaThread::_lock_stack")?.at, tables.optional("LockStack::_top")?);
            Some((Field { at: at.plus(top.at), ..top }, at.plus(tables.optional("LockStack::_base[0]")?.at)))
        };
        Ok(Self {
            vm,
            objects,
            walker: Walker::new(vm, objects, deepest)?,
            sampler: Sampler::new(vm)?,
            collections: Collections::new(vm)?,
            object: either("_threadObj")?,
            uses_handles: tables.is_a("JavaThread::_threadObj", "OopHandle"),
            mounted: tables.optional("JavaThread::_vthread"),
            anchor: either("_anchor")?.at,
            pending_monitor: either("_current_pending_monitor")?,
            waiting_monitor: either("_current_waiting_monitor")?,
            monitor_object: tables.field("ObjectMonitor::_object")?,
            owner_id: tables.optional("JavaThread::_monitor_owner_id|JavaThread::_lock_id"),
            lock_stack: lock_stack(),
        })
    }

    /// Reads one thread until it comes out whole, and else gives the best attempt. Gives nothing if it has ended.
    fn persist(&mut self, sample: &mut Sample) -> Option<JavaThread> {
        let mut best: Option<JavaThread> = None;
        for attempt in 0..TRIES {
            let is_restless = attempt >= TRIES_UNSTOPPED && best.is_none();
            let Some(mut thread) = self.attempt(std::slice::from_mut(sample), 0, is_restless).pop()? else {
                if sample.exists { continue } else { return None }
            };
            if thread.is_whole() {
                return Some(thread);
            }
            let tid = self.sampler.outer_tid(sample.nid)?;
            if thread.person.id.is_none() {
                thread.person.name = self.vm.process.task_name(tid)?;
            }
            best = best.filter(|best| best.trace.frames.len() > thread.trace.frames.len()).or(Some(thread));
            // More attempts help only where the thread runs on between them.
            if attempt >= TRIES_UNSTOPPED && (sample.cpu.is_none() || self.vm.status.stopped) {
                break;
            }
            self.walker.forget();
        }
        // It exists, so it is listed even if no attempt was sound.
        let unread = || Trace { incomplete: Some("the thread would not hold still"), ..Trace::default() };
        let best = best
            .or_else(|| Some(JavaThread { trace: unread(), awaited: None, locked: Vec::new(), ..self.decode(sample) }));
        // A thread without an object or a frame is only just starting or ending.
        best.filter(|thread| thread.person.id.is_some() || !thread.trace.frames.is_empty())
    }

    /// Gives nothing for a thread that has ended, or that it or a collection has changed while it was read.
    fn attempt(&mut self, samples: &mut [Sample], margin: u64, stop_anyway: bool) -> Vec<Option<JavaThread>> {
        self.collections.await_change();
        self.collections.begin_reading();
        self.sampler.copy(samples, margin);
        let read = |sample: &mut Sample| {
            if sample.exists && (stop_anyway || self.sampler.is_in_java(&sample.record)) {
                self.sampler.copy_stopped(sample);
            }
            sample.exists.then(|| self.decode(sample))
        };
        let threads: Vec<_> = samples.iter_mut().map(read).collect();
        let unchanged = self
            .sampler
            .are_unchanged(samples, threads.iter().map(|thread| thread.as_ref().map_or(0, |thread| thread.trace.end)));
        let is_sound = samples.iter().zip(unchanged).map(|(sample, unchanged)| {
            // A thread in Java code has no anchor, so its copy is empty unless it was stopped.
            let held_still = unchanged && !self.sampler.is_in_java(&sample.record);
            held_still || sample.cpu.is_some() || sample.failure.is_some()
        });
        let was_calm = self.collections.end_reading().is_calm || self.collections.is_out_of_patience();
        threads.into_iter().zip(is_sound).map(|(thread, is_sound)| thread.filter(|_| is_sound && was_calm)).collect()
    }

    fn decode(&mut self, sample: &Sample) -> JavaThread {
        let Sample { address, nid, ref record, .. } = *sample;
        let person = self.person(address, record).unwrap_or_default();
        let anchor = self.walker.anchor(|offset| Ok(record.word(self.anchor.plus(offset)))).unwrap_or_default();
        let trace = match sample.failure {
            None => self.walker.walk(&sample.stack, anchor, sample.cpu.filter(|_| self.sampler.is_in_java(record))),
            why => Trace { incomplete: why, ..Trace::default() },
        };

        let top = trace.frames.first().map_or("", |frame| frame);
        let monitor = record.get(self.pending_monitor);
        let of_monitor =
            |monitor| self.objects.root(self.vm.memory.get_fresh(monitor, self.monitor_object)?, self.uses_handles);
        let awaited = match record.get(self.waiting_monitor) {
            waiting @ 1.. if top.starts_with("java.lang.Object.wait") => {
                Some((Wait::Notification, of_monitor(waiting)))
            }
            _ if monitor != 0 => Some((Wait::Enter, of_monitor(monitor))),
            _ => top.contains(".Unsafe.park(").then_some((Wait::Park, Ok(person.park_blocker))),
        };
        let awaited = awaited.and_then(|(wait, object)| Some((wait, self.describe(object.ok()?)?)));
        let entered = trace
            .monitors
            .iter()
            .filter_map(|&(frame, reference)| Some((frame, self.describe(self.objects.locked(reference).ok()?)?)));
        // A frame lists the monitor that it is still waiting for.
        let locked = entered
            .filter(|(_, object)| !matches!(&awaited, Some((Wait::Enter, wanted)) if wanted == object))
            .collect();
        let lock_stack = self
            .lock_stack
            .map(|(top, base)| (base..record.get(top)).step_by(8).take(64).map(|at| record.word(at)).collect());
        let owner_marks = OwnerMarks {
            stack: self.sampler.stack_range(record),
            id: self.owner_id.map(|id| record.get(id)),
            lock_stack: lock_stack.unwrap_or_default(),
        };
        JavaThread {
            address,
            nid,
            person,
            trace,
            last_java_sp: anchor.sp,
            awaited,
            locked,
            synchronizers: Vec::new(),
            owner_marks,
            monitor,
        }
    }

    fn person(&self, address: u64, record: &Record) -> Read<Person> {
        let objects = self.objects;
        let object = objects.root(record.get(self.object), self.uses_handles)?;
        if objects.number(object, "eetop", 8)? != address {
            return Err("the thread's object has moved");
        }
        let holder = if objects.has_field(object, "holder") { objects.reference(object, "holder")? } else { object };
        let mounted = self.mounted.map_or(Ok(object), |field| objects.root(record.get(field), true))?;
        let mounted = if mounted == 0 { object } else { mounted };
        Ok(Person {
            object,
            name: objects.string(objects.reference(object, "name")?)?,
            id: Some(objects.number(object, "tid", 8)?),
            daemon: objects.number(holder, "daemon", 1)? != 0,
            priority: objects.number(holder, "priority", 4)?,
            status: Some(objects.number(holder, "threadStatus", 4)?),
            carrying: (mounted != object).then(|| objects.number(mounted, "tid", 8)).transpose()?,
            park_blocker: objects.reference(mounted, "parkBlocker")?,
        })
    }

    fn describe(&self, address: u64) -> Option<Object> {
        Some(Object { address, class: self.objects.class_name(Some(address).filter(|&address| address != 0)?).ok()? })
    }
}
