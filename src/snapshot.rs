//! The one model of a thread dump, whether it came from a JVM, a file or memory.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// Every thread of a JVM at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// When it was taken, as the dump says it.
    pub time: Option<String>,
    /// The JVM's name and version, as the dump says them.
    pub vm: Option<String>,
    /// The threads, in the dump's order.
    pub threads: Vec<Thread>,
    /// Whether the dump was cut off.
    pub incomplete: bool,
    /// What this kind of dump tells.
    pub coverage: Coverage,
    /// Deadlocks that the dump reports between threads that it does not otherwise name.
    pub reported_deadlocks: Vec<Vec<String>>,
}

/// What a dump tells, so that an analysis can say what it could not check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Which monitors threads hold and wait for.
    pub monitors: bool,
    /// Who owns each `java.util.concurrent` lock.
    pub lock_owners: bool,
    /// Which threads wait for a class to be initialised.
    pub class_initialisation: bool,
    /// Virtual threads that are not mounted.
    pub virtual_threads: bool,
}

/// One thread.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Thread {
    /// Its name, which need not be unique and may be empty.
    pub name: String,
    /// Its `Thread.threadId()`.
    pub id: Option<u64>,
    /// Its thread id in the JVM's pid namespace.
    pub nid: Option<u64>,
    /// What sort of thread it is.
    pub kind: ThreadKind,
    /// Whether it is a daemon.
    pub daemon: bool,
    /// Its state. The JVM's own threads have none, and some dumps omit it.
    pub state: Option<ThreadState>,
    /// The CPU time of its life so far.
    pub cpu_millis: Option<f64>,
    /// The virtual thread that it carries, whose frames then come first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carrying: Option<u64>,
    /// Its frames, innermost first. Threads with the same stack share one.
    pub frames: Arc<[Frame]>,
    /// Why the stack stops early, if the dump says that it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<String>,
    /// What it holds and waits for. A monitor that `wait()` has released is not held.
    pub locks: Vec<Lock>,
}

/// What sort of thread a [`Thread`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadKind {
    /// An ordinary Java thread.
    #[default]
    Platform,
    /// A virtual thread.
    Virtual,
    /// A thread that runs no Java, such as a collector's.
    Vm,
}

/// A `java.lang.Thread.State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum ThreadState {
    New,
    Runnable,
    Blocked,
    Waiting,
    TimedWaiting,
    Terminated,
}

/// A stack frame as the dump prints it, such as `java.lang.Thread.run(java.base@21/Thread.java:1583)`.
/// `Display` leaves out the module.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Frame(pub Arc<str>);

/// A thread's relation to a monitor, lock or class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Lock {
    /// How the thread relates to it.
    pub relation: LockRelation,
    /// Its address or hash, which means something within one dump only. For a class, the name.
    pub id: Box<str>,
    /// Its class.
    pub class: Arc<str>,
    /// The index of the frame that the dump shows it under.
    pub frame: Option<usize>,
}

/// How a thread relates to a [`Lock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LockRelation {
    /// It owns the monitor or lock.
    Holds,
    /// It is blocked on entering the monitor.
    Enters,
    /// It is in `wait()` on the monitor.
    WaitsOn,
    /// It is parked on the lock, condition or queue.
    ParksOn,
    /// It waits for another thread to initialise the class.
    AwaitsClass,
}

impl Snapshot {
    /// The feature version of Java, such as 8 or 21, if the dump tells.
    pub fn java_version(&self) -> Option<u32> {
        let vm = self.vm.as_deref()?;
        let version = vm.rsplit_once('(').map_or(vm, |(_, version)| version);
        let mut numbers = version
            .split(|c: char| !c.is_ascii_digit())
            .map(|number| number.parse().ok());
        // Up to Java 8 HotSpot had versions of its own: two numbers and a build, such as 25.472-b08.
        let is_hotspots_own = version.split_once("-b").is_some_and(|(release, _)| {
            release.split('.').count() == 2
                && release
                    .bytes()
                    .all(|byte| byte == b'.' || byte.is_ascii_digit())
        });
        match numbers.next()?? {
            1 => numbers.next()?,
            25.. if is_hotspots_own => Some(8),
            21.. if is_hotspots_own => Some(7),
            _ if is_hotspots_own => Some(6),
            feature => Some(feature),
        }
    }

    /// Adds the virtual threads from a `Thread.dump_to_file` of the same JVM.
    ///
    /// That dump names locks by hash and not by address, so a platform thread gets those of its locks
    /// a second time that it shares with a virtual thread.
    pub fn add_virtual_threads(&mut self, all: Self) {
        let (virtuals, platform): (Vec<_>, Vec<_>) = all
            .threads
            .into_iter()
            .partition(|thread| thread.kind == ThreadKind::Virtual);
        let shared: foldhash::HashSet<_> = virtuals
            .iter()
            .flat_map(|thread| &thread.locks)
            .map(|lock| &lock.id)
            .collect();
        let mut later: foldhash::HashMap<_, _> = platform
            .into_iter()
            .map(|thread| (thread.id, thread.locks))
            .collect();
        for thread in &mut self.threads {
            let locks = later
                .remove(&thread.id)
                .into_iter()
                .flatten()
                .filter(|lock| shared.contains(&lock.id));
            thread.locks.extend(locks.map(|lock| Lock {
                frame: None,
                ..lock
            }));
        }
        self.threads.extend(virtuals);
        self.incomplete |= all.incomplete;
        self.coverage.virtual_threads = true;
    }
}

impl Thread {
    /// Its name, or its id if it has none, as most virtual threads do not.
    pub fn label(&self) -> String {
        match self.id {
            Some(id) if self.name.is_empty() => format!("#{id}"),
            _ => self.name.clone(),
        }
    }

    /// The innermost frame that is not the JDK's, or else the innermost.
    pub fn own_frame(&self) -> Option<&Frame> {
        self.frames
            .iter()
            .find(|frame| !frame.is_jdk())
            .or(self.frames.first())
    }
}

impl ThreadState {
    const NAMES: [(Self, &str); 6] = [
        (Self::New, "NEW"),
        (Self::Runnable, "RUNNABLE"),
        (Self::Blocked, "BLOCKED"),
        (Self::Waiting, "WAITING"),
        (Self::TimedWaiting, "TIMED_WAITING"),
        (Self::Terminated, "TERMINATED"),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, known)| *known == name)
            .map(|(state, _)| *state)
    }
}

impl fmt::Display for ThreadState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl Frame {
    /// The class and method, such as `java.lang.Thread.run`.
    pub fn method(&self) -> &str {
        let qualified = &self.0[..memchr::memchr(b'(', self.0.as_bytes()).unwrap_or(self.0.len())];
        // A class loader and a module may come first, each with a slash. A lambda's slash is followed by a number.
        let starts_name =
            |at: &usize| !qualified[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        memchr::memrchr_iter(b'/', qualified.as_bytes())
            .find(starts_name)
            .map_or(qualified, |at| &qualified[at + 1..])
    }

    /// The file and line, or `Native Method` or `Unknown Source`.
    pub fn location(&self) -> &str {
        let inner = self.0.split_once('(').map_or("", |(_, rest)| {
            rest.rsplit_once(')').map_or(rest, |(inner, _)| inner)
        });
        inner
            .rsplit_once('/')
            .map_or(inner, |(_, location)| location)
    }

    /// Whether the method is native.
    pub fn is_native(&self) -> bool {
        self.location() == "Native Method"
    }

    /// Whether the class belongs to the JDK.
    pub fn is_jdk(&self) -> bool {
        let method = self.method();
        ["java.", "javax.", "jdk.", "sun.", "com.sun."]
            .iter()
            .any(|package| method.starts_with(package))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({})", self.method(), self.location())
    }
}

impl Lock {
    /// Whether the thread cannot go on until an owner lets go, as opposed to waiting for work or a signal.
    pub fn is_contended(&self) -> bool {
        match self.relation {
            LockRelation::Enters | LockRelation::AwaitsClass => true,
            LockRelation::ParksOn => {
                ["Lock$", "Mutex"]
                    .iter()
                    .any(|part| self.class.contains(part))
                    || self.class.ends_with("StampedLock")
            }
            LockRelation::Holds | LockRelation::WaitsOn => false,
        }
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let class = self.class.trim_start_matches("java.util.concurrent.locks.");
        match self.relation {
            LockRelation::AwaitsClass => write!(f, "the initialisation of {}", self.id),
            _ => write!(
                f,
                "{} <{}>",
                class
                    .trim_end_matches("$NonfairSync")
                    .trim_end_matches("$FairSync"),
                self.id
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_reads_the_same_with_any_module_notation() {
        for text in [
            "a.B.c(B.java:1)",
            "a.B.c(mod@1.0/B.java:1)",
            "mod@1.0/a.B.c(B.java:1)",
            "app//a.B.c(B.java:1)",
        ] {
            assert_eq!(Frame(text.into()).to_string(), "a.B.c(B.java:1)");
        }
        assert_eq!(
            Frame("java.base/a.B$$Lambda$1/0x0008.run(Unknown Source)".into()).method(),
            "a.B$$Lambda$1/0x0008.run"
        );
    }

    #[test]
    fn hotspot_25_may_be_java_8() {
        for (vm, version) in [
            ("VM (25.472-b08 mixed mode)", 8),
            ("VM (25.40-b25 mixed mode)", 8),
            ("VM (25.0-b70 mixed mode)", 8),
            ("VM (25.292-b10-jvmci-21.1-b05 mixed mode)", 8),
            ("VM (20.141-b32 mixed mode)", 6),
            ("VM (11.3-b02 mixed mode)", 6),
            ("VM (21-beta+35 mixed mode)", 21),
            ("VM (28-ea+18-1-Debian mixed mode, sharing)", 28),
            ("VM (25+36-LTS mixed mode)", 25),
            ("VM (24.80-b11 mixed mode)", 7),
            ("VM (1.5.0_22-b03 mixed mode)", 5),
            ("21.0.10-internal", 21),
            ("VM (17.0.6+10-b829.9 mixed mode)", 17),
        ] {
            assert_eq!(
                Snapshot {
                    vm: Some(vm.into()),
                    ..Snapshot::default()
                }
                .java_version(),
                Some(version),
                "{vm}"
            );
        }
    }
}
