//! Heap dumps that are written here, from a copy of the JVM's memory.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{HeapDumpOptions, room};
use crate::attach::Client;
use crate::error::{Error, Result};
use crate::memory::{Copied, Reader, Sizes, copy_instant};
use crate::options::{Event, Options};
use crate::process::Process;
use crate::sys::pending_file::unnamed_in;
use crate::sys::wait::Deadline;

/// One dump in the making.
struct Forced<'a> {
    client: &'a Client,
    timeout: Deadline,
    copied: Copied,
}

/// A file whose growth is reported.
struct Growing<'a> {
    file: &'a File,
    options: &'a Options,
    done: u64,
    expected: u64,
}

/// Dumps the heap into `file`, which is in `dir`.
pub fn dump_into(client: &Client, options: HeapDumpOptions, file: &File, dir: &Path) -> Result<()> {
    Forced::copy(client, options, |sizes| file_for_copy(dir, sizes))?.write(file)
}

/// Dumps the heap to an unnamed file, in the first of `dirs` that has room.
pub fn fetch(client: &Client, options: HeapDumpOptions, dirs: &[PathBuf]) -> Result<File> {
    let mut dir = PathBuf::new();
    let forced = Forced::copy(client, options, |sizes| {
        dir = room::first_with(dirs, sizes.heap_used)?;
        file_for_copy(&dir, sizes)
    })?;
    let mut file = unnamed_in(&dir).map_err(Error::Output)?;
    forced.write(&file)?;
    file.rewind().map_err(Error::Output)?;
    Ok(file)
}

impl<'a> Forced<'a> {
    fn copy(
        client: &'a Client,
        options: HeapDumpOptions,
        make_file: impl FnOnce(Sizes) -> Result<File>,
    ) -> Result<Self> {
        let (process, settings) = (&client.process, &client.options);
        if !options.risk_freeze && Process::this()?.can_be_frozen_without(process) {
            return Err(Error::CouldBeFrozen { pid: process.pid() });
        }
        let timeout = Deadline::after(settings.timeout);
        let copied = copy_instant(process, settings, timeout, options.max_pause, make_file);
        let copied = copied.map_err(|error| client.unless_no_hotspot(error))?;
        settings.tell(Event::Paused(copied.paused));
        Ok(Self {
            client,
            timeout,
            copied,
        })
    }

    /// The copy is gone afterwards, which leaves room for a redacted or compressed dump.
    fn write(self, file: &File) -> Result<()> {
        let options = &self.client.options;
        let expected = self.copied.heap_used;
        let mut out = Growing {
            file,
            options,
            done: 0,
            expected,
        };
        let mut reader = Reader::open(self.copied.source, self.timeout)?;
        room::with_reserved(file, expected, || {
            reader.write_heap_dump(&mut out, self.copied.time, &options.cancel, self.timeout)
        })
    }
}

impl Write for Growing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.done += written as u64;
        self.options.tell(Event::Transfer {
            stage: "writing",
            done: self.done,
            expected: self.expected.max(self.done),
        });
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An unnamed file with room for the copy, beside the dump or else in a temporary directory.
fn file_for_copy(dump_dir: &Path, sizes: Sizes) -> Result<File> {
    room::first_with(&[dump_dir.to_owned()], sizes.heap_used)?;
    let device = |dir: &Path| dir.metadata().map(|found| found.dev()).ok();
    let is_in_memory = |dir: &Path| File::open(dir).is_ok_and(room::is_in_memory);
    let mut dirs = vec![dump_dir.to_owned()];
    dirs.extend(room::spool_dirs());
    dirs.sort_by_key(|dir| is_in_memory(dir));

    let mut first_refusal = None;
    for dir in dirs {
        let mut needed = sizes.copy;
        if device(&dir) == device(dump_dir) {
            needed += sizes.heap_used;
        }
        let free = room::spare_in(&dir);
        if free >= needed {
            return unnamed_in(&dir).map_err(Error::Output);
        }
        first_refusal.get_or_insert(Error::NoRoom {
            place: dir.to_string_lossy().into_owned(),
            needed,
            free,
        });
    }
    Err(first_refusal.expect("there is the dump's directory"))
}
