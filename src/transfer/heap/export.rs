//! Copying or compressing a dump that has arrived.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::error::{Error, Result};
use crate::options::{Event, Options};

const STEP: u64 = 8 << 20;

/// Writes the dump to `out`, and tells how many bytes that took.
pub fn export(dump: &File, mut out: impl Write, gzip: bool, options: &Options) -> Result<u64> {
    let size = if gzip {
        let counted = Counted {
            out: &mut out,
            bytes: 0,
        };
        let mut encoder = GzEncoder::new(counted, Compression::fast());
        copy_dump(dump, &mut encoder, "compressing", options)?;
        encoder.finish().map_err(Error::Output)?.bytes
    } else {
        copy_dump(dump, &mut out, "copying", options)?
    };
    out.flush().map_err(Error::Output)?;
    Ok(size)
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
