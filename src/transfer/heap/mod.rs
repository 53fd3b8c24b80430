//! Heap dumps, delivered to the caller.
//!
//! The JVM writes its dump either into FIFOs (`piped`) or into a file of its own (`staged`). Either
//! way the dump reaches a disk at full speed first, and is redacted, compressed or sent on afterwards
//! (`export`). Or the JVM is not asked, and the dump is made from its memory (`forced`).

mod deflater;
mod export;
mod forced;
pub mod from_core;
pub mod gzip;
mod head_start;
mod piped;
mod room;
pub mod spool;
mod staged;
pub mod watched;

use std::cell::Cell;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[cfg(feature = "bundle")]
pub use export::{copy_dump, redact_dump};

use crate::attach::Call;
use crate::attach::capabilities::{Capabilities, HeapDumpSupport};
use crate::attach::operations::Objects;
use crate::error::{Error, Result};
use crate::formats::hprof;
use crate::options::Event;
use crate::process::{Process, TargetFs};
use crate::sys::pending_file::{PendingFile, unnamed_in};
use export::{export, export_with};
use head_start::HeadStart;

/// How often progress is reported while the JVM writes.
const TICK: Duration = Duration::from_millis(50);
pub const COULD_BE_FROZEN: &str = "rattach could be frozen by cgroup v1 with the JVM paused";
const CANNOT_PIPE: &str = "this JDK cannot write to a pipe";

/// How to dump a heap.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HeapDumpOptions {
    /// Which objects to include.
    pub objects: Objects,
    /// Compress the dump. That happens here, after the JVM has resumed.
    pub gzip: bool,
    /// Zero every primitive value and array, and leave out the symbols that name nothing. That too
    /// happens after the JVM has resumed, from a file that has no name.
    pub redact: bool,
    /// Replace an existing file, once the new dump is whole.
    pub overwrite: bool,
    /// Use FIFOs, or `force`, even where the freezer of cgroup v1 could hold the caller, and with it
    /// the JVM's pause.
    pub risk_freeze: bool,
    /// Make the dump from the JVM's memory, with a short pause that [`Event::Paused`] reports. This
    /// needs the right to ptrace and no answer from the JVM. The dump holds what is reachable,
    /// whatever `objects` says.
    pub force: bool,
    /// The longest that `force` may pause the JVM in all, which is 5 s by default. Past it the JVM
    /// is released and the dump fails.
    pub max_pause: Duration,
}

impl Default for HeapDumpOptions {
    fn default() -> Self {
        Self {
            objects: Objects::default(),
            gzip: false,
            redact: false,
            overwrite: false,
            risk_freeze: false,
            force: false,
            max_pause: Duration::from_secs(5),
        }
    }
}

/// One heap dump in the making.
struct Dump<'a> {
    call: Call<'a>,
    objects: Objects,
    risk_freeze: bool,
    /// The bytes in use on the heap, garbage included.
    heap_used: u64,
    support: HeapDumpSupport,
    /// Whether it will be compressed as it is, and what has been compressed while it arrived.
    wants_head_start: bool,
    head_start: Cell<Option<HeadStart>>,
}

/// Dumps the heap to a path of ours, and tells the size.
pub fn to_path(call: Call, path: &Path, options: HeapDumpOptions) -> Result<u64> {
    let settings = &call.client.options;
    let _untidy = settings.cancel.until_tidy();
    let output = PendingFile::create(path, options.overwrite)?;
    if options.force {
        if options.gzip || options.redact {
            let dump = forced::fetch(call.client, options, &[output.dir().to_owned()])?;
            export(&dump, output.file(), options, settings)?;
        } else {
            forced::dump_into(call.client, options, output.file(), output.dir())?;
        }
        return output.commit();
    }
    let dump = Dump::plan(call, options)?;
    // A redacted dump lies beside the one that it is made from.
    let copies = if options.redact && !options.gzip {
        2
    } else {
        1
    };
    room::first_with(
        &[output.dir().to_owned()],
        dump.least_size().saturating_mul(copies),
    )?;
    if options.gzip || options.redact {
        dump.fetch_and_export(output.dir(), output.file(), options)?;
    } else if let Some(staged) = dump.take(output.file(), output.dir())? {
        let size = staged.metadata().map_err(Error::Output)?.len();
        room::with_reserved(output.file(), size, || {
            export(&staged, output.file(), options, settings)
        })?;
    }
    output.commit()
}

/// Dumps the heap to a writer, by way of a temporary file, and tells how many bytes were written.
pub fn to_writer(call: Call, out: impl Write, options: HeapDumpOptions) -> Result<u64> {
    if options.force {
        let dump = forced::fetch(call.client, options, &room::spool_dirs())?;
        return export(&dump, out, options, &call.client.options);
    }
    let dump = Dump::plan(call, options)?;
    let mut spool_dir = PathBuf::new();
    if dump.support.to_pipe {
        spool_dir = room::first_with(&room::spool_dirs(), dump.least_size())?;
    }
    dump.fetch_and_export(&spool_dir, out, options)
}

/// Dumps the heap to an unnamed file, which is in `dir` if the JVM can pipe it.
pub fn to_unnamed_file(call: Call, dir: &Path, options: HeapDumpOptions) -> Result<File> {
    if options.force {
        return forced::fetch(call.client, options, &[dir.to_owned()]);
    }
    let dump = Dump::plan(call, options)?;
    room::first_with(&[dir.to_owned()], dump.least_size())?;
    dump.fetch(dir)
}

/// The directory for a dump that is only needed for a while.
pub fn spool_dir() -> PathBuf {
    room::roomiest_spool_dir().0
}

impl<'a> Dump<'a> {
    fn plan(call: Call<'a>, options: HeapDumpOptions) -> Result<Self> {
        let support = Capabilities::of(&call).heap_dump()?;
        let dump = Self {
            call,
            objects: options.objects,
            risk_freeze: options.risk_freeze,
            heap_used: call.heap_used()?,
            support,
            wants_head_start: options.gzip && !options.redact,
            head_start: Cell::new(None),
        };
        let event = Event::PauseAhead(dump.likely_pause());
        call.client.options.tell(event);
        Ok(dump)
    }

    /// A heap of small objects takes about this long, and one of large arrays less.
    fn likely_pause(&self) -> Duration {
        let seconds_per_gigabyte = match self.objects {
            Objects::Live => 2.0,
            Objects::All => 1.3,
        };
        Duration::from_secs_f64(self.heap_used as f64 / 1e9 * seconds_per_gigabyte)
    }

    /// The least free disk space with which a dump is started. Nobody knows how much a full GC will
    /// free, so half is allowed for.
    fn least_size(&self) -> u64 {
        match self.objects {
            Objects::Live => self.heap_used / 2,
            Objects::All => self.heap_used,
        }
    }

    fn fetch_and_export(&self, dir: &Path, out: impl Write, form: HeapDumpOptions) -> Result<u64> {
        let file = self.fetch(dir)?;
        export_with(
            self.head_start.take(),
            &file,
            out,
            form,
            &self.call.client.options,
        )
    }

    /// A checked dump in an unnamed file, which is in `dir` if the JVM has piped it.
    fn fetch(&self, dir: &Path) -> Result<File> {
        let _untidy = self.call.client.options.cancel.until_tidy();
        if !self.support.to_pipe {
            return self.stage(CANNOT_PIPE, dir);
        }
        let file = unnamed_in(dir).map_err(Error::Output)?;
        Ok(self.take(&file, dir)?.unwrap_or(file))
    }

    /// Pipes a checked dump into `file`, which is in `dir`. Where the pause would then depend on
    /// us, the JVM writes a file of its own instead, and this gives that one.
    fn take(&self, file: &File, dir: &Path) -> Result<Option<File>> {
        let stage = |why| self.stage(why, dir).map(Some);
        if !self.support.to_pipe {
            return stage(CANNOT_PIPE);
        }
        let this = Process::this()?;
        if !self.risk_freeze && this.can_be_frozen_without(&self.call.client.process) {
            return stage(COULD_BE_FROZEN);
        }
        let cores = TargetFs::current(&this)?.cpu_limit();
        if cores.is_some_and(|cores| cores < 1.0) {
            match stage("rattach is limited to less than one core") {
                // A pipe is slower, and its readers give up before they have cost the JVM much.
                Err(Error::NoStagingRoom { .. }) => {}
                staged => return staged,
            }
        }
        if !self.pipe(file, dir)? {
            return stage("it cannot see rattach's processes");
        }
        check_and_rewind(file)?;
        Ok(None)
    }

    fn progress(&self, stage: &'static str, done: u64, expected: u64) {
        let expected = expected.max(done);
        self.call.client.options.tell(Event::Transfer {
            stage,
            done,
            expected,
        });
    }
}

fn check_and_rewind(mut dump: &File) -> Result<()> {
    hprof::check(dump)?;
    dump.rewind().map_err(Error::Output)
}
