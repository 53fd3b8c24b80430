//! Finding the holders of a heap, within the memory that can be spared.

use std::fs::File;
use std::io::{self};
use std::os::unix::fs::FileExt;

use flate2::read::MultiGzDecoder;

use crate::analysis::Holders;
use crate::attach::Client;
use crate::error::{Error, Result, plain};
use crate::formats::hprof::tags::MAGIC;
use crate::options::Options;
use crate::process::spare_memory;
use crate::transfer::heap::spool::spool;
use crate::transfer::heap::watched::Watched;
use crate::transfer::heap::{self, HeapDumpOptions};

/// Finds the few objects that retain most of the heap in an HPROF file, which may be gzipped.
///
/// That takes 25 to 40 bytes of memory for each object. It fails before it would take more than
/// half of what is left under a cgroup's limit, or three quarters of what the machine has free.
/// A gzipped file is first unpacked into a temporary file that has no name.
pub fn find_holders(dump: &File, options: &Options) -> Result<Holders> {
    if is_plain(dump) {
        return in_plain_file(dump, options);
    }
    in_plain_file(&spool(&mut MultiGzDecoder::new(dump), options)?, options)
}

pub fn in_jvm(client: &Client, options: HeapDumpOptions) -> Result<Holders> {
    let dir = heap::spool_dir();
    let dump = |force| {
        let options = HeapDumpOptions { force, ..options };
        heap::to_unnamed_file(client.open_ended_call(), &dir, options)
    };
    let dump = match dump(true) {
        Err(memory) if !options.force && jvm_could_dump(&memory) => {
            client.options.note(format_args!(
                "the JVM writes the heap dump itself, with a longer pause: {memory}"
            ));
            match dump(false) {
                Err(attach) if attach.memory_would_answer() => {
                    let (attach, memory) = (Box::new(attach), Box::new(memory));
                    return Err(Error::NoWayIn { attach, memory });
                }
                dump => dump?,
            }
        }
        dump => dump?,
    };
    in_plain_file(&dump, &client.options)
}

/// Whether the JVM's own writer is the way out. It is not if even the short pause was too long.
fn jvm_could_dump(from_memory: &Error) -> bool {
    use Error::*;
    matches!(
        from_memory,
        PtraceDenied { .. }
            | CannotStop { .. }
            | CouldBeFrozen { .. }
            | NoHeapDump { .. }
            | UnknownLayout { .. }
            | NoRoom { .. }
            | System { .. }
    )
}

fn is_plain(dump: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    dump.read_exact_at(&mut start, 0).is_ok() && start == MAGIC
}

pub fn in_plain_file(dump: &File, options: &Options) -> Result<Holders> {
    let mut dump = Watched::new(dump, "analysing", options)?;
    Holders::of(&mut dump, spare_memory()).map_err(|cause| match cause.kind() {
        io::ErrorKind::OutOfMemory | io::ErrorKind::FileTooLarge => Error::HeapTooLarge {
            reason: plain(&cause),
        },
        _ => Watched::failure(options, cause),
    })
}
