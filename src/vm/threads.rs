//! The Java threads: who they are, where they are, and what they hold and wait for.

use foldhash::{HashMap, HashSet};

use super::flags::value;
use super::memory::Address;
use super::objects::Objects;
use super::sample::{CANNOT_STOP, DID_NOT_STOP, Record, Sampler};
use super::stack::{IN_HEAP, Stack, TOO_DEEP, Trace, Walker};
use super::tables::Field;
use super::{Read, Vm};
use crate::error::{Error, Result};
use crate::formats::flags::FlagValue;

const MOST_THREADS: u64 = 1 << 20;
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

/// An object, as a lock line shows it.
#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    pub address: u64,
    pub class: String,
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
    owner_marks: OwnerMarks,
    /// The VM's monitor that it is blocked on.
    monitor: u64,
}

/// The ways in which a monitor may name this thread as its owner.
#[derive(Default)]
struct OwnerMarks {
    stack: std::ops::Range<u64>,
    id: Option<u64>,
    lock_stack: Vec<u64>,
}

struct Reader<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    walker: Walker<'a>,
    sampler: Sampler<'a>,
    stack: Stack,
    spare: Vec<u8>,
    object: Field,
    /// From JDK 16 on, the VM refers to objects through handles.
    uses_handles: bool,
    mounted: Option<Field>,
    os_thread: Field,
    nid: Field,
    state: Field,
    in_java: u64,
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
        let mut threads = Vec::new();
        for address in self.thread_list()? {
            if self.deadline.passed() {
                return Err(Error::MemoryTimeout { pid: self.process.pid(), waited: self.deadline.waited() });
            }
            threads.extend(reader.thread(address));
        }
        reader.find_owners(&mut threads);
        self.process.status().map_err(|_| Error::Died { pid: self.process.pid() })?;
        Ok(threads)
    }

    /// The threads' records, in the order of the JVM's own dump. The list is read until it ends the same way twice.
    fn thread_list(&self) -> Result<Vec<u64>> {
        let (memory, tables) = (&self.memory, &self.tables);
        let read: Box<dyn Fn() -> Read<(Vec<u64>, u64)>> = match tables.optional("ThreadsSMRSupport::_java_thread_list")
        {
            Some(current) => {
                let (length, array) = (tables.field("ThreadsList::_length")?, tables.field("ThreadsList::_threads")?);
                Box::new(move || {
                    let list = memory.get_fresh(0, current)?;
                    let mut bytes = vec![0; 8 * memory.get_fresh(list, length)?.min(MOST_THREADS) as usize];
                    memory.fresh(memory.get_fresh(list, array)?, &mut bytes)?;
                    // A list never changes, but it is freed once it has been replaced.
                    let threads = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
                    if memory.get_fresh(0, current)? == list {
                        Ok((threads, 0))
                    } else {
                        Err("its list of threads keeps changing")
                    }
                })
            }
            None => {
                let (first, next) = (tables.field("Threads::_thread_list")?, tables.field("JavaThread::_next")?);
                Box::new(move || {
                    let (mut threads, mut thread) = (Vec::new(), memory.get_fresh(0, first)?);
                    while thread != 0 && (threads.len() as u64) < MOST_THREADS {
                        threads.push(thread);
                        thread = memory.get_fresh(thread, next)?;
                    }
                    // The newest comes first, so a walk that a dying thread has derailed does not reach the oldest.
                    let oldest = threads.last().copied().unwrap_or(0);
                    if self.version > 8 {
                        threads.reverse();
                    }
                    Ok((threads, oldest))
                })
            }
        };
        let mut before = None;
        for (mut threads, end) in (0..100).filter_map(|_| read().ok()) {
            if before.replace(end) == Some(end) && !threads.is_empty() {
                let mut seen = HashSet::default();
                threads.retain(|&thread| seen.insert(thread));
                return Ok(threads);
            }
        }
        Err(self.unreadable("it has no list of threads that holds still"))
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
            stack: Stack::default(),
            spare: Vec::new(),
            object: either("_threadObj")?,
            uses_handles: tables.is_a("JavaThread::_threadObj", "OopHandle"),
            mounted: tables.optional("JavaThread::_vthread"),
            os_thread: either("_osthread")?,
            nid: Field { size: 4, ..tables.field("OSThread::_thread_id")? },
            state: either("_thread_state")?,
            in_java: tables.constant("_thread_in_Java")?,
            anchor: either("_anchor")?.at,
            pending_monitor: either("_current_pending_monitor")?,
            waiting_monitor: either("_current_waiting_monitor")?,
            monitor_object: tables.field("ObjectMonitor::_object")?,
            owner_id: tables.optional("JavaThread::_monitor_owner_id|JavaThread::_lock_id"),
            lock_stack: lock_stack(),
        })
    }

    /// Reads a thread until it comes out whole, and else gives the best attempt. Gives nothing if it has ended.
    fn thread(&mut self, address: u64) -> Option<JavaThread> {
        let mut best: Option<JavaThread> = None;
        for attempt in 0..TRIES {
            let record = self.sampler.record(address).ok()?;
            let nid = self.vm.memory.get_fresh(record.get(self.os_thread), self.nid).ok()? as u32;
            let must_stop = record.get(self.state) == self.in_java || attempt >= TRIES_UNSTOPPED && best.is_none();
            let Some(thread) = self.attempt(address, nid, record, must_stop) else { continue };
            let is_final =
                thread.trace.incomplete.is_none_or(|why| [TOO_DEEP, IN_HEAP, CANNOT_STOP, DID_NOT_STOP].contains(&why));
            if is_final && thread.person.id.is_some() {
                return Some(thread);
            }
            let tid = self.sampler.outer_tid(nid)?;
            // More attempts help only where the thread runs on between them.
            let is_hopeless = is_final || !must_stop || self.vm.status.stopped;
            let name =
                if thread.person.id.is_some() { thread.person.name.clone() } else { self.vm.process.task_name(tid)? };
            let thread = JavaThread { person: Person { name, ..thread.person }, ..thread };
            best = best.filter(|best| best.trace.frames.len() > thread.trace.frames.len()).or(Some(thread));
            if is_hopeless && attempt >= TRIES_UNSTOPPED {
                break;
            }
            self.walker.forget();
        }
        // A thread without an object or a frame is only just starting or ending.
        best.filter(|thread| thread.person.id.is_some() || !thread.trace.frames.is_empty())
    }

    /// Gives nothing if the thread has moved meanwhile.
    fn attempt(&mut self, address: u64, nid: u32, mut record: Record, must_stop: bool) -> Option<JavaThread> {
        let copied = match must_stop {
            true => self.sampler.copy_stopped(address, nid, &mut self.stack).map(|(stopped, cpu)| {
                record = stopped;
                Some(cpu).filter(|_| record.get(self.state) == self.in_java)
            }),
            false => self.sampler.copy_anchored(&record, &mut self.stack).map(|()| None),
        };
        let person = self.person(address, &record).unwrap_or_default();
        let anchor = self.walker.anchor(|offset| Ok(record.word(self.anchor.plus(offset)))).ok()?;
        let trace = match copied {
            Ok(cpu) => self.walker.walk(&self.stack, anchor, cpu),
            Err(why) => Trace { incomplete: Some(why), ..Trace::default() },
        };
        if !must_stop
            && copied.is_ok()
            && !self.sampler.is_unchanged(address, &record, &self.stack, trace.end, &mut self.spare)
        {
            return None;
        }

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
            stack: self.sampler.stack_range(&record),
            id: self.owner_id.map(|id| record.get(id)),
            lock_stack: lock_stack.unwrap_or_default(),
        };
        Some(JavaThread {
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
        })
    }

    fn person(&self, address: u64, record: &Record) -> Read<Person> {
        let objects = self.objects;
        // The state changes all the time, so these objects are not taken from the cache.
        let afresh = |object: u64| {
            self.vm.memory.forget(object);
            object
        };
        let object = afresh(objects.root(record.get(self.object), self.uses_handles)?);
        if objects.number(object, "eetop", 8)? != address {
            return Err("the thread's object has moved");
        }
        let holder = if objects.has_field(object, "holder") { objects.reference(object, "holder")? } else { object };
        if holder >> 12 != object >> 12 {
            afresh(holder);
        }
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

    /// Tells each thread of the locks that it owns and others wait for, where its frames have not shown them.
    fn find_owners(&self, threads: &mut [JavaThread]) {
        let by_object: HashMap<_, _> =
            threads.iter().enumerate().map(|(index, thread)| (thread.person.object, index)).collect();
        let is_held =
            |thread: &JavaThread, object: &Object| thread.awaited.as_ref().is_none_or(|(_, awaited)| awaited != object);
        let held = threads.iter().flat_map(|thread| thread.locked.iter().filter(|(_, object)| is_held(thread, object)));
        let mut settled: HashSet<_> = held.map(|(_, object)| object.address).collect();
        for waiter in 0..threads.len() {
            let Some((wait, object)) = threads[waiter]
                .awaited
                .clone()
                .filter(|(wait, object)| *wait != Wait::Notification && settled.insert(object.address))
            else {
                continue;
            };
            if wait == Wait::Park {
                let owner =
                    self.objects.reference(object.address, "exclusiveOwnerThread").ok().filter(|&owner| owner != 0);
                owner
                    .and_then(|owner| by_object.get(&owner))
                    .into_iter()
                    .for_each(|&owner| threads[owner].synchronizers.push(object.clone()));
            } else if let Some(owner) =
                self.monitor_owner(threads, threads[waiter].monitor, &object).filter(|&owner| owner != waiter)
            {
                threads[owner].locked.insert(0, (0, object));
            }
        }
    }

    /// For a monitor that was entered through JNI, or by a frame that is running.
    fn monitor_owner(&self, threads: &[JavaThread], monitor: u64, object: &Object) -> Option<usize> {
        let field = |name| self.vm.memory.get_fresh(monitor, self.vm.tables.optional(name)?).ok();
        let (owner, on_stack) = (
            field("ObjectMonitor::_owner").filter(|&owner| owner != 0)?,
            field("ObjectMonitor::_stack_locker").unwrap_or(0),
        );
        threads.iter().position(|thread| {
            let marks = &thread.owner_marks;
            owner == marks.id.unwrap_or(thread.address)
                || [owner, on_stack].iter().any(|address| marks.stack.contains(address))
                || marks.lock_stack.iter().any(|&reference| self.objects.locked(reference) == Ok(object.address))
        })
    }
}
