//! Answers from a core file.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::forced::{reading_for, write_dump};
use super::holders;
use crate::analysis::Holders;
use crate::attach::REPLY_TIMEOUT;
use crate::attach::operations::ThreadDumpOptions;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::formats::thread_dump::{CORE_DURING_GC, CRASH, CUT_CORE};
use crate::memory::{CoreSource, ForcedDump, Reader};
use crate::options::Options;
use crate::snapshot::Snapshot;
use crate::sys::cancel::Cancel;
use crate::sys::wait::Deadline;
use crate::transfer::heap::{HeapDumpOptions, from_core, spool_dir};

/// How to read a [`CoreFile`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CoreOptions {
    /// The directory that stands for `/` in the paths that the core names, such as a container's
    /// image. No link leads out of it.
    pub root: Option<PathBuf>,
    /// Bounds each call. The default is 30 s, and no limit for a heap dump.
    pub timeout: Option<Duration>,
}

/// A JVM's core file, from the kernel or from `gcore`, of x86-64 or aarch64.
///
/// ```no_run
/// let mut core = rattach::CoreFile::open("core.4242", Default::default())?;
/// if let Some(crash) = core.threads(Default::default())?.crash {
///     println!("{crash}");
/// }
/// # Ok::<(), rattach::Error>(())
/// ```
pub struct CoreFile {
    source: Arc<CoreSource>,
    reader: Reader,
    timeout: Duration,
    heap_dump_timeout: Option<Duration>,
}

impl CoreFile {
    /// Opens a core. If it lacks pages of libjvm.so or of the class-data archive, they are read
    /// from those files, which must be of the same build.
    pub fn open(path: impl AsRef<Path>, options: CoreOptions) -> Result<Self> {
        let root = options.root.as_deref().unwrap_or(Path::new("/"));
        let source = Arc::new(CoreSource::open(path.as_ref(), root)?);
        let timeout = options.timeout.unwrap_or(REPLY_TIMEOUT);
        let reader = source.explain(Reader::open(source.clone(), Deadline::after(timeout)))?;
        Ok(Self {
            source,
            reader,
            timeout,
            heap_dump_timeout: options.timeout,
        })
    }

    /// The pid that the JVM had.
    pub fn pid(&self) -> u32 {
        self.source.pid()
    }

    /// Writes a thread dump in the JVM's own layout. Before it stand the thread that crashed, and
    /// any reason for which the dump is partial.
    pub fn thread_dump(&mut self, options: ThreadDumpOptions, mut out: impl Write) -> Result<()> {
        let dump = self.dump(options)?;
        self.write_preface(&dump, &mut out).map_err(Error::Output)?;
        write_dump(&dump, out)
    }

    /// The threads, and the [crash](Snapshot::crash) if there was one.
    pub fn threads(&mut self, options: ThreadDumpOptions) -> Result<Snapshot> {
        let dump = self.dump(options)?;
        let mut snapshot = dump.to_snapshot();
        snapshot.crash = self.source.crash(&dump);
        snapshot.incomplete |= self.source.has_met_cut();
        snapshot.during_gc = dump.is_from_collection();
        Ok(snapshot)
    }

    /// Every flag that the JVM would have listed.
    pub fn flags(&mut self) -> Result<Vec<Flag>> {
        let flags = self.reader.flags(Deadline::after(self.timeout));
        self.source.explain(flags)
    }

    /// Writes the reachable objects as an HPROF file, and tells its size. The file has mode 0600,
    /// and gets its name only when it is whole.
    pub fn dump_heap(&mut self, path: impl AsRef<Path>, options: HeapDumpOptions) -> Result<u64> {
        from_core::to_path(|out| self.write_heap_dump(out), path.as_ref(), options)
    }

    /// The same to a writer, by way of a temporary file.
    pub fn dump_heap_to(&mut self, out: impl Write, options: HeapDumpOptions) -> Result<u64> {
        from_core::to_writer(|file| self.write_heap_dump(file), out, options)
    }

    /// Finds the few objects that retain most of the heap, as [`find_holders`](crate::find_holders)
    /// does in a file. The dump goes to a temporary file that has no name.
    pub fn holders(&mut self) -> Result<Holders> {
        let dump = from_core::to_unnamed_file(|file| self.write_heap_dump(file), &spool_dir())?;
        holders::in_plain_file(&dump, &Options::default())
    }

    fn write_heap_dump(&mut self, out: &mut dyn Write) -> Result<()> {
        self.source.ensure_whole()?;
        let (time, deadline) = (self.source.time(), Deadline::after(self.heap_dump_timeout));
        let outcome = self
            .reader
            .write_heap_dump(out, time, &Cancel::new(), deadline);
        self.source.explain(outcome)
    }

    fn dump(&mut self, options: ThreadDumpOptions) -> Result<ForcedDump> {
        let dump = reading_for(options)?(&mut self.reader, Deadline::after(self.timeout));
        let mut dump = self.source.explain(dump)?;
        dump.set_time(self.source.time());
        Ok(dump)
    }

    fn write_preface(&self, dump: &ForcedDump, out: &mut impl Write) -> io::Result<()> {
        if let Some(crash) = self.source.crash(dump) {
            writeln!(out, "{CRASH}{crash}\n")?;
        }
        if self.source.has_met_cut() {
            writeln!(out, "{CUT_CORE}, so threads or frames may be missing.\n")?;
        }
        if dump.is_from_collection() {
            writeln!(
                out,
                "{CORE_DURING_GC}, so locks and names may be missing.\n"
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for CoreFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "CoreFile({})", self.pid())
    }
}
