//! Talk to running HotSpot JVMs, 8 to 27, with no JDK at hand.
//!
//! ```no_run
//! use rattach::{Jvm, ThreadDumpOptions};
//!
//! let jvm = Jvm::open(4242)?;
//! println!("the heap may take {} bytes", jvm.flag("MaxHeapSize")?);
//! jvm.thread_dump(ThreadDumpOptions::default(), std::io::stdout())?;
//! # Ok::<(), rattach::Error>(())
//! ```
//!
//! Start at [`Jvm`]. A process is signalled only once it is proved to be a JVM that is ready for it, and
//! `Ok` means that the operation worked, whatever status the JVM sent.
//!
//! # Effects on the calling process
//!
//! The library never prints or exits, and may be called from several threads for several JVMs.
//!
//! - Work as another user happens on a short-lived thread, so the caller's threads keep their ids.
//!   Meanwhile the process is not dumpable; the flag is restored afterwards.
//! - While there is something to tidy up, the calling thread holds back fatal signals: see [`HeldSignals`].
//! - A heap dump or virtual thread dump forks children, which read the dump and tidy up if the caller is killed.
//!   So does the check of a JVM that is near its user's limit on threads.

// Some crate-private items serve only the CLI or bundles. The full build finds the dead ones.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("rattach needs 64-bit Linux");

mod analysis;
mod attach;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "bundle")]
mod collect;
mod detect;
mod error;
mod formats;
mod inspect;
mod jvm;
mod memory;
mod options;
mod process;
mod report;
mod snapshot;
mod sys;
mod transfer;
mod watch;

pub use analysis::{
    Analysis, Analyzer, Blocker, Deadlock, Finding, FindingKind, Group, GrowingPool, Pool,
    StuckThread, Wait, find_deadlocks,
};
pub use attach::doctor::{Check, Diagnosis};
pub use attach::flags::FlagChange;
#[cfg(feature = "bundle")]
pub use collect::{Bundle, CollectOptions, Outcome, Step};
pub use detect::discover::{JvmInfo, Target, list_jvms};
pub use error::{Error, ErrorKind, Result};
pub use formats::dump_files::read_dumps;
pub use formats::flags::{Flag, FlagValue};
pub use formats::histogram::{ClassUsage, Histogram};
pub use formats::perfdata::{Counter, Counters};
pub use formats::stats::Stats;
pub use inspect::cpu::HotThread;
pub use inspect::fallback::Answer;
pub use inspect::threads::ThreadDumpOptions;
pub use jvm::{Jvm, Objects, RawReply};
pub use options::{Event, Observer, Options};
pub use process::are_others_hidden;
pub use report::{FoldedStacks, Report};
pub use snapshot::{
    Coverage, Frame, JavaVersion, Location, Lock, LockRelation, Snapshot, Stack, Thread,
    ThreadKind, ThreadState,
};
pub use sys::pending_file::PendingFile;
pub use sys::wait::HeldSignals;
pub use transfer::heap::HeapDumpOptions;
pub use watch::{Change, Health, WatchOptions, Watcher};
