//! What a sampler has seen, thread by thread. It grows with the distinct stacks, not with time.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::analysis::groups::pool_key;
use crate::formats::starts_with_any;
use crate::snapshot::{Frame, Stack, Thread, ThreadState};

/// Beyond this many, threads that have ended are added to an earlier one of their pool.
const MOST_ENDED_THREADS: usize = 1000;
const GC_THREADS: &[&str] = &[
    "GC Thread#",
    "ParGC Thread",
    "CMS ",
    "G1 ",
    "Shenandoah",
    "StringDedup",
    "StrDedup",
    "ZDirector",
    "ZDriver",
    "ZStat",
    "ZUn",
    "ZWorker",
    "XWorker",
];
const JIT_THREADS: &[&str] = &["C1 Comp", "C2 Comp", "JVMCI", "Sweeper thread"];
const VM_THREADS: &[&str] = &["VM Thread", "VM Peri", "RuntimeWorker"];

/// The kind of code that uses the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Code {
    Java,
    Native,
    /// The JVM's own code, apart from collecting and compiling.
    Vm,
    Gc,
    Jit,
    /// The sample was lost, or there is none.
    Unknown,
}

impl Code {
    /// What a thread of the JVM's own runs, given the kernel's name for it.
    pub fn of_thread(name: &str) -> Option<Self> {
        let kinds = [
            (Self::Gc, GC_THREADS),
            (Self::Jit, JIT_THREADS),
            (Self::Vm, VM_THREADS),
        ];
        let found = kinds.iter().find(|(_, names)| starts_with_any(name, names));
        found.map(|(code, _)| *code)
    }
}

/// Where a sample has found a thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sighting {
    pub frames: Stack,
    pub code: Code,
    pub lacks_outer_frames: bool,
}

impl Sighting {
    pub fn of(thread: &Thread, code: Code) -> Self {
        Self {
            frames: thread.frames.clone(),
            code,
            lacks_outer_frames: thread.truncated.is_some(),
        }
    }

    pub fn without_stack(code: Code) -> Self {
        Self {
            frames: Stack::default(),
            code,
            lacks_outer_frames: false,
        }
    }
}

#[derive(Debug)]
pub struct RecordedThread {
    pub name: String,
    /// Whether the name is the kernel's, which is cut short.
    pub has_kernel_name: bool,
    pub tid: u32,
    pub nid: u32,
    /// This is `Java` for every thread that is sampled.
    pub code: Code,
    pub state: Option<ThreadState>,
    pub cpu: Duration,
    /// The samples in a profile of CPU time, and the seconds in one of wall time.
    pub weights: HashMap<Sighting, f64>,
}

impl RecordedThread {
    pub fn new(name: &str, code: Code) -> Self {
        Self {
            name: name.into(),
            has_kernel_name: false,
            tid: 0,
            nid: 0,
            code,
            state: None,
            cpu: Duration::ZERO,
            weights: HashMap::default(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Recording {
    pub is_wall: bool,
    pub from_memory: bool,
    pub length: Duration,
    /// The CPU time of the whole process.
    pub cpu: Duration,
    pub samples: u64,
    pub lost_samples: u64,
    pub threads: Vec<RecordedThread>,
    /// The index of the thread that stands for the later ones of its pool.
    ended_pools: HashMap<Vec<u8>, usize>,
    stacks: HashSet<Stack>,
    frames: HashSet<Frame>,
}

impl Recording {
    /// Adds a sample to a thread. Without a sighting it counts as lost.
    pub fn count(&mut self, thread: &mut RecordedThread, sighting: Option<Sighting>, weight: f64) {
        self.samples += 1;
        self.lost_samples += u64::from(sighting.is_none());
        let mut sighting = sighting.unwrap_or(Sighting::without_stack(Code::Unknown));
        sighting.frames = self.shared(&sighting.frames);
        *thread.weights.entry(sighting).or_default() += weight;
    }

    /// Adds a thread whose sampling is over.
    pub fn add(&mut self, thread: RecordedThread) {
        if !thread.cpu.is_zero() || !thread.weights.is_empty() {
            self.threads.push(thread);
        }
    }

    /// Adds a thread that has ended. A JVM may start any number of them.
    pub fn add_ended(&mut self, thread: RecordedThread) {
        if self.threads.len() < MOST_ENDED_THREADS {
            return self.add(thread);
        }
        let count = self.threads.len();
        let index = *(self.ended_pools.entry(pool_key(&thread.name))).or_insert(count);
        let Some(earlier) = self.threads.get_mut(index) else {
            return self.threads.push(thread);
        };
        earlier.cpu += thread.cpu;
        for (sighting, weight) in thread.weights {
            *earlier.weights.entry(sighting).or_default() += weight;
        }
    }

    fn shared(&mut self, stack: &Stack) -> Stack {
        if let Some(known) = self.stacks.get(stack) {
            return known.clone();
        }
        let mut frames = Vec::with_capacity(stack.len());
        for frame in stack {
            let known = self.frames.get(frame).unwrap_or(frame).clone();
            self.frames.insert(known.clone());
            frames.push(known);
        }
        let stack = Stack::from(frames);
        self.stacks.insert(stack.clone());
        stack
    }
}
