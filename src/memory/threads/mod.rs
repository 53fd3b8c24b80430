//! The Java threads: who they are, where they are, and what they hold and wait for.
//!
//! A dump is made in steps. `list` finds the threads, `sample` copies each one, `reader` decodes
//! the copies, and `confirm` reads again whatever is in doubt. The result is a [`ForcedDump`], which
//! `text` prints and `snapshot` turns into the library's model.

mod confirm;
mod cycles;
mod evidence;
mod executors;
mod list;
mod lock_owners;
mod locks;
mod object;
mod owners;
mod post_mortem;
mod profiling;
mod reader;
mod sample;
mod snapshot;
mod status;
mod text;
mod thread;
mod virtual_threads;

use std::time::{Duration, SystemTime};

pub use executors::executors;
pub use list::java_threads;
pub use lock_owners::{LockOwner, lock_owners};
pub use profiling::{ProfileReader, ThreadPlace};
pub use virtual_threads::has_virtual_threads;

use super::fault::Failure;
use super::heap::Objects;
use super::vm::Vm;
use crate::error::Error;
use crate::formats::thread_dump::{
    FROM_MEMORY, WITH_SOME_VIRTUAL_THREADS, WITH_VIRTUAL_THREADS, WITHOUT_LOCKS,
};
use confirm::Confirmation;
use reader::ThreadReader;
use thread::JavaThread;
use virtual_threads::Listed;

/// Threads are read this many at a time.
const BATCH: usize = 32;

/// The Java threads of one reading. `Display` gives them in the layout of the JVM's own dump.
pub struct ForcedDump {
    threads: Vec<JavaThread>,
    /// Whether the locks could be confirmed. If not, no thread shows any.
    has_locks: bool,
    virtual_threads: Listed,
    time: SystemTime,
    release: String,
    version: u64,
    /// The longest that any thread was held still.
    pub longest_stop: Duration,
}

impl ForcedDump {
    pub(super) fn read(vm: &Vm, with_virtual_threads: bool) -> Result<Self, Failure> {
        // An unknown architecture is named before anything else that is unknown because of it.
        vm.arch()?;
        let objects = Objects::new(vm)?;
        let mut reader = ThreadReader::new(vm, &objects)?;
        let (confirmed, virtual_threads) = if with_virtual_threads {
            virtual_threads::read_all(&mut reader)?
        } else {
            (Confirmation::of_all(&mut reader)?, Listed::None)
        };
        if vm.source.has_exited() {
            let pid = vm.source.pid();
            return Err(Error::Died { pid }.into());
        }
        let release = vm.get_static("Abstract_VM_Version::_s_vm_release")?;
        Ok(Self {
            threads: confirmed.threads,
            has_locks: confirmed.has_locks,
            virtual_threads,
            time: SystemTime::now(),
            release: vm.memory.c_string(release)?,
            version: vm.version,
            longest_stop: reader.longest_stop(),
        })
    }

    /// Whether any thread waits for a lock. If none does, there is no deadlock to look for.
    pub fn has_contention(&self) -> bool {
        self.threads.iter().any(|thread| {
            thread.is_blocked()
                || thread.wait() == Some(locks::Wait::Enter)
                || !thread.synchronizers.is_empty()
        })
    }

    fn timestamp(&self) -> String {
        humantime::format_rfc3339_seconds(self.time).to_string()
    }

    /// What the banner has in place of the VM's name.
    fn title(&self) -> String {
        let mut words = vec![FROM_MEMORY];
        match self.virtual_threads {
            Listed::None => {}
            Listed::Some => words.push(WITH_SOME_VIRTUAL_THREADS),
            Listed::All => words.push(WITH_VIRTUAL_THREADS),
        }
        if !self.has_locks {
            words.push(WITHOUT_LOCKS);
        }
        format!("{} ({})", words.join(" "), self.release)
    }
}
