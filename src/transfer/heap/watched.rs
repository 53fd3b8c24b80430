//! A dump whose reading shows progress and can be cancelled.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use crate::error::{Error, Result, plain};
use crate::options::{Event, Options};

pub struct Watched<'a> {
    dump: &'a File,
    size: u64,
    position: u64,
    stage: &'static str,
    options: &'a Options,
}

impl<'a> Watched<'a> {
    pub fn new(dump: &'a File, stage: &'static str, options: &'a Options) -> Result<Self> {
        let size = dump.metadata().map_err(Error::Output)?.len();
        Ok(Self {
            dump,
            size,
            position: 0,
            stage,
            options,
        })
    }

    /// What it means that a reader of such a dump has failed.
    pub fn failure(options: &Options, cause: io::Error) -> Error {
        if options.cancel.is_cancelled() {
            return Error::Interrupted;
        }
        match cause.kind() {
            io::ErrorKind::InvalidData => Error::Malformed {
                what: "the heap dump",
                reason: plain(&cause),
            },
            _ => Error::System {
                action: "read the heap dump".into(),
                cause,
            },
        }
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.options.cancel.check().map_err(io::Error::other)?;
        self.options.tell(Event::Transfer {
            stage: self.stage,
            done: self.position.min(self.size),
            expected: self.size,
        });
        let read = self.dump.read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.dump.seek(to)?;
        Ok(self.position)
    }
}
