//! The one model of a thread dump, whether it came from a JVM, a file or memory.

mod crash;
mod frame;
mod hot_thread;
mod layout;
mod lock;
mod stack;
#[cfg(test)]
mod tests;
mod thread;
mod version;
mod vitals;

use foldhash::{HashMap, HashSet};

pub use crash::Crash;
pub(crate) use frame::is_jdk_code;
pub use frame::{Frame, Location};
pub use hot_thread::HotThread;
pub use lock::{Lock, LockRelation};
pub use stack::Stack;
pub use thread::{Thread, ThreadKind, ThreadState};
pub use version::JavaVersion;
pub use vitals::{Executor, Limit, Trigger, Vitals};

/// Every thread of a JVM at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
    /// Why a deadlock could have been overlooked, in a kind of dump that does show locks.
    pub unread_locks: Option<String>,
    /// Deadlocks that the dump reports between threads that it does not otherwise name.
    pub reported_deadlocks: Vec<Vec<String>>,
    /// The fatal error, if the dump is from a core or an `hs_err` file.
    pub crash: Option<Crash>,
    /// Whether it is from an `hs_err` file, which has no stack but that of the thread that crashed.
    pub is_crash_report: bool,
    /// Whether the dump is from a core that was taken while a collection was moving objects.
    pub during_gc: bool,
    /// The vital signs of the time up to this dump, if they were taken.
    pub vitals: Option<Box<Vitals>>,
}

/// What a dump tells, so that an analysis can say what it could not check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Which monitors threads hold and wait for.
    pub monitors: bool,
    /// Who owns each `java.util.concurrent` lock.
    pub lock_owners: bool,
    /// Which threads wait for a class to be initialised.
    pub class_initialisation: bool,
    /// Virtual threads that are not mounted.
    pub virtual_threads: bool,
    /// Which virtual threads own the locks that are waited for, of both kinds.
    pub virtual_lock_owners: bool,
}

impl Snapshot {
    /// Whether virtual threads were read from memory, and some of them could not be.
    pub(crate) fn has_only_some_virtual_threads(&self) -> bool {
        self.coverage.virtual_lock_owners && !self.coverage.virtual_threads
    }

    /// The version of Java, if the dump tells.
    pub fn version(&self) -> Option<JavaVersion> {
        // A banner has "NAME (VERSION MODE)", and `Thread.dump_to_file` has the version alone.
        let vm = self.vm.as_deref()?;
        let details = vm.rsplit_once('(').map_or(vm, |(_, details)| details);
        JavaVersion::parse(details.split([' ', ')']).next()?)
    }

    /// The feature version of Java, such as 8 or 21, if the dump tells.
    pub fn java_version(&self) -> Option<u32> {
        Some(self.version()?.feature())
    }

    /// Adds the virtual threads from another dump of the same JVM.
    ///
    /// A dump from memory brings its own platform threads, whose locks agree with those of its
    /// virtual threads. `Thread.dump_to_file` names locks by hash and not by address. So that waits
    /// between the two kinds of thread can be followed, a platform thread gets a second entry,
    /// under the hash, for each lock that it shares with a virtual thread.
    pub fn add_virtual_threads(&mut self, all: Self) {
        if all.coverage.virtual_lock_owners {
            return self.replace_java_threads(all);
        }
        let mut virtual_threads = Vec::new();
        let mut platform_locks = HashMap::default();
        for thread in all.threads {
            if thread.kind == ThreadKind::Virtual {
                virtual_threads.push(thread);
            } else {
                platform_locks.insert(thread.id, thread.locks);
            }
        }

        let virtual_locks = virtual_threads.iter().flat_map(|thread| &thread.locks);
        let shared: HashSet<_> = virtual_locks.map(|lock| &lock.id).collect();
        for thread in &mut self.threads {
            for mut lock in platform_locks.remove(&thread.id).unwrap_or_default() {
                if shared.contains(&lock.id) {
                    // The index belongs to the stack in the other dump.
                    lock.frame = None;
                    thread.locks.push(lock);
                }
            }
        }

        self.threads.extend(virtual_threads);
        self.incomplete |= all.incomplete;
        self.coverage.virtual_threads = all.coverage.virtual_threads;
    }

    /// Takes the threads of a dump from memory, and keeps what only the JVM's own dump tells.
    fn replace_java_threads(&mut self, mut all: Self) {
        let mut earlier = HashMap::default();
        let mut vm_threads = Vec::new();
        for thread in std::mem::take(&mut self.threads) {
            if thread.kind == ThreadKind::Vm {
                vm_threads.push(thread);
            } else {
                earlier.insert(thread.id, thread);
            }
        }
        let mut awaited_by_mounted = HashMap::default();
        for thread in &mut all.threads {
            let Some(known) = earlier.remove(&thread.id) else {
                continue;
            };
            thread.cpu_millis = known.cpu_millis;
            thread.elapsed_millis = known.elapsed_millis;
            let first_lock = known.locks.into_iter().next();
            let Some(lock) = first_lock.filter(|lock| lock.relation == LockRelation::AwaitsClass)
            else {
                continue;
            };
            // The JVM prints the wait of a mounted thread under its carrier.
            if known.carrying.is_some() && known.carrying == thread.carrying {
                awaited_by_mounted.insert(
                    known.carrying,
                    Lock {
                        frame: Some(0),
                        ..lock
                    },
                );
            } else if known.frames == thread.frames {
                thread.wait_for(lock);
            }
        }
        for thread in &mut all.threads {
            if let Some(lock) = awaited_by_mounted.remove(&thread.id) {
                thread.wait_for(lock);
            }
        }
        self.threads = all.threads;
        self.threads.extend(vm_threads);
        self.incomplete |= all.incomplete;
        self.coverage = Coverage {
            class_initialisation: self.coverage.class_initialisation,
            ..all.coverage
        };
    }
}
