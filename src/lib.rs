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
//! Start at [`Jvm`]. A process is signalled only once it is proved to be a JVM that is ready for
//! it, and `Ok` means that the operation worked, whatever status the JVM sent.
//!
//! Options may gain fields, so start from their defaults:
//!
//! ```no_run
//! let mut options = rattach::Options::default();
//! options.timeout = Some(std::time::Duration::from_secs(5));
//! let cancel = options.cancel.clone(); // Any thread may call `cancel.cancel()`.
//! let jvm = rattach::Jvm::open_with(&"Kafka".parse()?, options)?;
//! # Ok::<(), rattach::Error>(())
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `html` | The report as a page |
//! | `bundle` | `Jvm::collect`, and reading its bundles |
//! | `cli` | The `rattach` command |
//!
//! All three are on by default.
//!
//! # Effects on the calling process
//!
//! The library never prints, and may be called from several threads for several JVMs. It installs
//! no signal handler unless you call [`Cancel::on_fatal_signals`], and leaves every thread's ids
//! and signal mask as it found them. These are all its effects:
//!
//! | When | Effect |
//! |---|---|
//! | The JVM runs as another user | Short-lived threads take that user's ids. Meanwhile the process is not dumpable; the flag is restored afterwards |
//! | The JVM is in a rootless container | Short-lived children that share our memory do the same. A SIGKILL for one of them aborts the process |
//! | A stack is copied from a running thread, or the JVM's SIGQUIT handler is checked | A short-lived child that shares our memory traces that thread |
//! | A profile is taken | One such child follows another, and the calling thread takes signals only in between, ten times a second. Up to 400 descriptors are open, and at most half of the limit |
//! | A heap dump is made from memory | A child that shares our memory holds the JVM's threads. Several threads hash and write. The copy, or the core file, is mapped, so a core that is cut meanwhile raises SIGBUS |
//! | The JVM's memory has been read | The `Jvm` keeps one more descriptor until it is dropped |
//! | A call has waited | Its `Cancel` token keeps one descriptor until it is dropped |
//! | A reply is long | A thread writes it to your writer, by way of an unnamed file in `$TMPDIR` if that is slow |
//! | A heap dump, or a dump of virtual threads | Forked children read it and tidy up. If the process dies, they outlive it for a moment |
//! | A heap dump or a bundle is compressed | Up to five threads do that |
//! | A first attach to a JVM that may be near a limit on threads | A forked child tries whether the kernel would start more |
//!
//! Every child is reaped before the call returns. The forked ones raise SIGCHLD, and close all
//! descriptors but their own. Forking runs your `pthread_atfork` handlers, and a page that you
//! write while such a child lives is copied, so a heap dump can for its duration double your
//! memory. A write to a JVM that has hung up raises SIGPIPE, which Rust programs ignore.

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

pub use analysis::profile::{CodeShares, MethodShare, PlaceShare, PoolShare, Profile, StackShare};
pub use analysis::{
    Analysis, Analyzer, Blocker, Deadlock, Finding, FindingKind, Group, GrowingPool, Pool,
    Severity, StuckThread, Wait, find_deadlocks,
};
pub use analysis::{Holder, Holders};
pub use attach::doctor::{Check, Diagnosis};
pub use attach::flags::FlagChange;
pub use attach::operations::{Objects, ThreadDumpOptions};
#[cfg(feature = "bundle")]
pub use collect::{Bundle, CollectOptions, Outcome, Step};
pub use detect::discover::Target;
pub use error::{Error, ErrorKind, Result};
pub use formats::dump_files::read_dumps;
pub use formats::flags::{Flag, FlagValue};
pub use formats::histogram::{ClassUsage, Histogram};
pub use formats::perfdata::{Counter, Counters};
pub use formats::stats::Stats;
pub use inspect::core_file::{CoreFile, CoreOptions};
pub use inspect::examine::AnalyzeOptions;
pub use inspect::fallback::Answer;
pub use inspect::holders::find_holders;
pub use inspect::listing::{JvmInfo, list_jvms};
pub use inspect::profile::ProfileOptions;
pub use jvm::Jvm;
pub use options::{Event, Observer, Options};
pub use report::{FoldedStacks, Report};
pub use snapshot::{
    Coverage, Crash, Executor, Frame, HotThread, JavaVersion, Limit, Location, Lock, LockRelation,
    Snapshot, Stack, Thread, ThreadKind, ThreadState, Trigger, Vitals,
};
pub use sys::cancel::Cancel;
pub use transfer::heap::HeapDumpOptions;
pub use watch::{Change, Health, WatchOptions, Watcher};
