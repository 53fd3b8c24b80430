//! The one parser of thread dumps. It takes bytes as they come, and holds only the current dump.
//!
//! [`Parser`] splits the bytes into lines. The `Reader` removes what a log or a page has added to
//! each line, and finds where dumps and threads begin. Each family of forms has a small reader of
//! its own: `header` for names in quotes, `labelled`, `javacore` and `json`. All of them feed one
//! `Builder`. Nothing depends on indentation, which logs and tickets do not preserve.

mod builder;
mod deadlock_report;
mod header;
mod javacore;
mod json;
mod labelled;
mod limits;
mod lines;
mod lock_line;
mod marks;
#[cfg(any(feature = "bundle", test))]
mod names;
mod open_name;
mod preface;
mod reader;
mod restore;
mod stack_line;
#[cfg(test)]
mod tests;
mod writer_last;

use std::io::{self, Write};

use crate::snapshot::Snapshot;
pub use builder::settle_thread;
use lines::Splitter;
#[cfg(any(feature = "bundle", test))]
pub use names::replace_names;
pub use preface::{CORE_DURING_GC, CRASH, CUT_CORE};
use reader::Reader;
pub use stack_line::INCOMPLETE;
pub use writer_last::WriterLast;

/// What the banner of a forced dump has in place of the VM's name.
pub const FROM_MEMORY: &str = "read from memory";
/// What the banner of a forced dump says after that, if the locks could not be read.
pub const WITHOUT_LOCKS: &str = "without locks";
/// What it says if the dump lists every virtual thread, or else some of them.
pub const WITH_VIRTUAL_THREADS: &str = "with virtual threads";
pub const WITH_SOME_VIRTUAL_THREADS: &str = "with some virtual threads";
const BANNER: &str = "Full thread dump";
/// The limits are checked after this many bytes at most.
const PIECE_BYTES: usize = 128 << 10;

/// Whether a dump was read from a JVM's memory, and not written by the JVM.
pub fn is_from_memory(snapshot: &Snapshot) -> bool {
    let banner = snapshot.vm.as_deref().unwrap_or_default();
    banner.starts_with(FROM_MEMORY)
}

/// Hands each dump to `sink` as soon as it has ended. A write fails once a dump is over a limit,
/// or is in a form that is refused.
pub struct Parser<F> {
    splitter: Splitter,
    reader: Reader<F>,
}

impl<F: FnMut(Snapshot)> Parser<F> {
    pub fn new(sink: F) -> Self {
        Self {
            splitter: Splitter::default(),
            reader: Reader::new(sink),
        }
    }

    /// Says that the input is known to stop early, which the text of a dump does not always show.
    pub fn cut_off(&mut self) {
        self.reader.cut_off();
    }

    /// Hands on the last dump.
    pub fn finish(self) -> io::Result<()> {
        self.reader.finish(self.splitter.rest())
    }
}

impl<F: FnMut(Snapshot)> Write for Parser<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.reader.check_limits()?;
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.splitter.feed(piece, |line| {
            self.reader.take_line(line);
        });
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Parses the text of one dump.
pub fn parse_one(bytes: &[u8]) -> Snapshot {
    parse_written(|parser| parser.write_all(bytes)).unwrap_or_default()
}

/// Parses the one dump that `write` writes. If a thread's name has faked the start of another
/// dump, the parts are joined.
///
/// A JVM cannot be asked for less, so a dump that is over a limit is kept up to there, as an
/// incomplete one.
pub fn parse_written<E>(
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>,
) -> Result<Snapshot, E> {
    let mut whole: Option<Snapshot> = None;
    let mut parser = Parser::new(|part: Snapshot| match &mut whole {
        Some(whole) => whole.threads.extend(part.threads),
        None => whole = Some(part),
    });
    parser.reader.is_verbatim = true;
    let mut input = UpToLimit {
        parser,
        is_over: false,
    };
    write(&mut input)?;
    let is_over = input.parser.finish().is_err() || input.is_over;
    let mut whole = whole.unwrap_or_default();
    whole.incomplete |= is_over;
    Ok(whole)
}

/// Discards what the parser no longer takes.
struct UpToLimit<F> {
    parser: Parser<F>,
    is_over: bool,
}

impl<F: FnMut(Snapshot)> Write for UpToLimit<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_over {
            self.is_over = self.parser.write_all(bytes).is_err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
