//! Heap dumps, delivered to the caller.

mod piped;
mod room;
mod staged;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::attach::Call;
use crate::error::{Error, Result};
use crate::formats::hprof;
use crate::jvm::{Jvm, Objects};
use crate::options::{Event, Options};
use crate::process::{Process, TargetFs};
use crate::sys::pending_file::PendingFile;
use crate::sys::wait::{self, HeldSignals};

const CANNOT_PIPE: &str = "this JDK cannot write to a pipe";

/// How to dump a heap.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeapDumpOptions {
    /// Which objects to include.
    pub objects: Objects,
    /// Compress the dump. That happens here, after the JVM has resumed.
    pub gzip: bool,
    /// Replace an existing file, once the new dump is whole.
    pub overwrite: bool,
}

/// One heap dump in the making.
struct Dump<'a> {
    jvm: &'a Jvm,
    call: Call<'a>,
    objects: Objects,
    /// The bytes in use on the heap, garbage included.
    heap_used: u64,
    /// What the JVM says of its `GC.heap_dump` command.
    help: String,
}

impl Jvm {
    /// Dumps the heap to `path` in the caller's file system, with mode 0600, and tells the size.
    ///
    /// The name appears only once the dump is whole and its structure has been checked.
    pub fn dump_heap(&self, path: &Path, options: HeapDumpOptions) -> Result<u64> {
        let _held = HeldSignals::begin()?;
        let output = PendingFile::create(path, options.overwrite)?;
        let dump = Dump::plan(self, self.client.call(), options.objects)?;
        room::first_with(&[output.dir().to_owned()], dump.least_size())?;
        if options.gzip {
            dump.export(&dump.fetch(output.dir())?, output.file(), true)?;
        } else if let Some(staged) = dump.take(output.file(), output.dir())? {
            let size = staged.metadata().map_err(Error::Output)?.len();
            room::with_reserved(output.file(), size, || {
                dump.export(&staged, output.file(), false)
            })?;
        }
        output.commit()
    }

    /// Dumps the heap to `out`, and tells how many bytes were written.
    ///
    /// The dump goes to a temporary file first, so that a slow `out` does not lengthen the JVM's pause.
    pub fn dump_heap_to(&self, out: impl Write, options: HeapDumpOptions) -> Result<u64> {
        let dump = Dump::plan(self, self.client.call(), options.objects)?;
        let spool_dir = if dump.can_pipe() {
            room::first_with(&room::spool_dirs(), dump.least_size())?
        } else {
            PathBuf::new()
        };
        dump.export(&dump.fetch(&spool_dir)?, out, options.gzip)
    }

    /// A checked dump in an unnamed file, which is in `dir` if the JVM can pipe it.
    pub(crate) fn heap_in_file(&self, call: Call, dir: &Path, objects: Objects) -> Result<File> {
        let dump = Dump::plan(self, call, objects)?;
        room::first_with(&[dir.to_owned()], dump.least_size())?;
        dump.fetch(dir)
    }
}

impl<'a> Dump<'a> {
    fn plan(jvm: &'a Jvm, call: Call<'a>, objects: Objects) -> Result<Self> {
        let help = call.brief().text("jcmd", &["help GC.heap_dump"])?;
        Ok(Self {
            jvm,
            call,
            objects,
            heap_used: call.heap_used()?,
            help,
        })
    }

    /// Without `-overwrite` the JVM insists on creating the file, so it cannot be a FIFO.
    fn can_pipe(&self) -> bool {
        self.help.contains("-overwrite")
    }

    /// Whether the JVM's dump threads each write a file of their own.
    fn has_parts(&self) -> bool {
        self.help.contains("-parallel")
    }

    /// The least free space with which a dump is started. Nobody knows how much a full GC will free, so half is
    /// allowed for.
    fn least_size(&self) -> u64 {
        if self.objects == Objects::Live {
            self.heap_used / 2
        } else {
            self.heap_used
        }
    }

    /// A checked dump in an unnamed file, which is in `dir` if the JVM has piped it.
    fn fetch(&self, dir: &Path) -> Result<File> {
        let _held = HeldSignals::begin()?;
        if !self.can_pipe() {
            return self.stage(CANNOT_PIPE, dir);
        }
        let file = tempfile::tempfile_in(dir).map_err(Error::Output)?;
        Ok(self.take(&file, dir)?.unwrap_or(file))
    }

    /// Pipes a checked dump into `file`, which is in `dir`. Where the pause would then depend on us, the JVM writes
    /// a file of its own instead, and this gives that one.
    fn take(&self, file: &File, dir: &Path) -> Result<Option<File>> {
        if !self.can_pipe() {
            return self.stage(CANNOT_PIPE, dir).map(Some);
        }
        let this = Process::this()?;
        if this.can_be_frozen_without(self.jvm.process()) {
            return self
                .stage(
                    "rattach could be frozen by cgroup v1 with the JVM paused",
                    dir,
                )
                .map(Some);
        }
        if TargetFs::current(&this)?
            .cpu_limit()
            .is_some_and(|cores| cores < 1.0)
        {
            match self.stage("rattach is limited to less than one core", dir) {
                // A pipe is slower, and its readers give up before they have cost the JVM much.
                Err(Error::NoStagingRoom { .. }) => {}
                staged => return staged.map(Some),
            }
        }
        if !self.pipe(file, dir)? {
            return self
                .stage("it cannot see rattach's processes", dir)
                .map(Some);
        }
        checked(file)?;
        Ok(None)
    }

    fn export(&self, dump: &File, mut out: impl Write, gzip: bool) -> Result<u64> {
        let options = &self.jvm.client.options;
        let size = if gzip {
            let mut encoder = GzEncoder::new(Counted(&mut out, 0), Compression::fast());
            copy_dump(dump, &mut encoder, "compressing", options)?;
            encoder.finish().map_err(Error::Output)?.1
        } else {
            copy_dump(dump, &mut out, "copying", options)?
        };
        out.flush().map(|()| size).map_err(Error::Output)
    }

    fn progress(&self, stage: &'static str, done: u64, expected: u64) {
        self.jvm.client.options.tell(Event::Transfer {
            stage,
            done,
            expected: expected.max(done),
        });
    }
}

/// Checks a dump's structure, and leaves it ready to be read.
fn checked(mut dump: &File) -> Result<()> {
    hprof::check(dump)?;
    dump.rewind().map_err(Error::Output)
}

/// Copies a dump in steps, between which it shows progress and heeds Ctrl-C. Gives the size.
pub(crate) fn copy_dump(
    dump: &File,
    mut out: impl Write,
    stage: &'static str,
    options: &Options,
) -> Result<u64> {
    const STEP: u64 = 8 << 20;
    let size = dump.metadata().map_err(Error::Output)?.len();
    let mut dump = io::BufReader::with_capacity(256 << 10, dump);
    for done in (0..size).step_by(STEP as usize) {
        wait::check_interrupt()?;
        options.tell(Event::Transfer {
            stage,
            done,
            expected: size,
        });
        let length = STEP.min(size - done);
        // Between two files, this leaves the work to the kernel.
        if io::copy(&mut dump.by_ref().take(length), &mut out).map_err(Error::Output)? < length {
            return Err(Error::Malformed {
                what: "the heap dump",
                reason: "it shrank while it was copied".into(),
            });
        }
    }
    Ok(size)
}

impl Call<'_> {
    /// The bytes in use on the heap, garbage included, or else an upper bound. Asking needs no safepoint.
    pub(crate) fn heap_used(&self) -> Result<u64> {
        let used = match self.brief().text("jcmd", &["GC.heap_info"]) {
            Ok(info) => crate::formats::heap_info::heap_used(&info),
            Err(Error::Refused { .. }) => None,
            Err(error) => return Err(error),
        };
        match used {
            Some(used) => Ok(used),
            None => Ok(self.client.process.status()?.private_memory),
        }
    }
}

struct Counted<W>(W, u64);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .inspect(|&written| self.1 += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
