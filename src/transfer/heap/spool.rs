//! A dump from a stream, put into a file so that it can be read more than once.

use std::fs::File;
use std::io::{self, Read, Write};

use super::room;
use crate::error::{Error, Result, plain};
use crate::options::{Event, Options};
use crate::sys::pending_file::unnamed_in;

const PIECE_BYTES: usize = 256 << 10;

/// Copies a dump into a temporary file that has no name.
pub fn spool(dump: &mut dyn Read, options: &Options) -> Result<File> {
    let (dir, spare) = room::roomiest_spool_dir();
    let mut file = unnamed_in(&dir).map_err(Error::Output)?;
    let mut piece = vec![0; PIECE_BYTES];
    let mut done = 0;
    loop {
        options.cancel.check()?;
        let length = dump.read(&mut piece).map_err(malformed)?;
        if length == 0 {
            return Ok(file);
        }
        done += length as u64;
        if done > spare {
            let place = dir.display().to_string();
            return Err(Error::NoRoom {
                place,
                needed: done * 2,
                free: spare,
            });
        }
        file.write_all(&piece[..length]).map_err(Error::Output)?;
        options.tell(Event::Transfer {
            stage: "unpacking",
            done,
            expected: done,
        });
    }
}

fn malformed(cause: io::Error) -> Error {
    let reason = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "its compressed file is cut off".into(),
        _ => plain(&cause),
    };
    Error::Malformed {
        what: "the heap dump",
        reason,
    }
}
