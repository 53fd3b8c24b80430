//! Copying, redacting or compressing a dump that has arrived.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use super::HeapDumpOptions;
use super::gzip::{BLOCK_BYTES, Gzip, HEAP_LEVEL};
use super::head_start::HeadStart;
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
    export_with(None, dump, out, form, options)
}

/// The same, for a dump of which some blocks may be compressed already.
pub fn export_with(
    head_start: Option<HeadStart>,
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
        } else if let Some(head_start) = head_start {
            compress_rest(dump, &head_start, &mut gzip, options)?;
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

fn compress_rest(
    dump: &File,
    head_start: &HeadStart,
    gzip: &mut Gzip<&mut dyn Write>,
    options: &Options,
) -> Result<()> {
    let mut dump = Watched::new(dump, "compressing", options)?;
    let mut compress = || {
        let mut dump = BufReader::with_capacity(BLOCK_BYTES, &mut dump);
        let mut done = 0;
        for block in &head_start.blocks {
            io::copy(&mut dump.by_ref().take(block.offset - done), gzip)?;
            gzip.write_deflated(head_start.deflated(block)?)?;
            dump.seek_relative(BLOCK_BYTES as i64)?;
            done = block.offset + BLOCK_BYTES as u64;
        }
        io::copy(&mut dump, gzip)
    };
    let outcome = compress();
    options.cancel.check()?;
    outcome.map(drop).map_err(Error::Output)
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
