//! Copying, redacting or compressing a dump that has arrived.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use super::HeapDumpOptions;
use super::gzip::{Gzip, HEAP_LEVEL};
use super::watched::Watched;
use crate::error::{Error, Result};
use crate::formats::hprof::{CopyError, Redacted};
use crate::options::{Event, Options};

const STEP: u64 = 8 << 20;

/// Writes the dump to `out`, and tells how many bytes that took.
pub fn export(
    dump: &File,
    out: impl Write,
    form: HeapDumpOptions,
    options: &Options,
) -> Result<u64> {
    let mut out = Counted { out, bytes: 0 };
    if form.gzip {
        let mut gzip = Gzip::new(&mut out as &mut dyn Write, HEAP_LEVEL).map_err(Error::Output)?;
        if form.redact {
            redact_dump(dump, options, |_| Ok(&mut gzip))?;
        } else {
            copy_dump(dump, &mut gzip, "compressing", options)?;
        }
        gzip.finish().map_err(Error::Output)?;
    } else if form.redact {
        redact_dump(dump, options, |_| Ok(&mut out))?;
    } else {
        out.bytes = copy_dump(dump, &mut out.out, "copying", options)?;
    }
    out.flush().map_err(Error::Output)?;
    Ok(out.bytes)
}

/// Writes a dump without its values, and gives the size of that. `begin` hears the size first, and
/// gives the writer.
pub fn redact_dump<W: Write>(
    dump: &File,
    options: &Options,
    begin: impl FnOnce(u64) -> io::Result<W>,
) -> Result<u64> {
    let mut dump = Watched::new(dump, "redacting", options)?;
    let failure = |cause| Watched::failure(options, cause);
    let redacted = Redacted::of(&mut dump).map_err(failure)?;
    let size = redacted.size();
    match redacted.write_to(&mut begin(size).map_err(Error::Output)?) {
        Ok(()) => Ok(size),
        Err(CopyError::Read(cause)) => Err(failure(cause)),
        Err(CopyError::Write(cause)) => Err(Error::Output(cause)),
    }
}

/// Copies a dump in steps, between which it reports progress and may be cancelled. Gives the size.
pub fn copy_dump(
    dump: &File,
    mut out: impl Write,
    stage: &'static str,
    options: &Options,
) -> Result<u64> {
    let size = dump.metadata().map_err(Error::Output)?.len();
    let mut dump = BufReader::with_capacity(256 << 10, dump);
    for done in (0..size).step_by(STEP as usize) {
        options.cancel.check()?;
        options.tell(Event::Transfer {
            stage,
            done,
            expected: size,
        });
        let length = STEP.min(size - done);
        // Between two files, this leaves the work to the kernel.
        let copied = io::copy(&mut dump.by_ref().take(length), &mut out).map_err(Error::Output)?;
        if copied < length {
            return Err(Error::Malformed {
                what: "the heap dump",
                reason: "it shrank while it was copied".into(),
            });
        }
    }
    Ok(size)
}

struct Counted<W> {
    out: W,
    bytes: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
