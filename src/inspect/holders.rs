//! Finding the holders of a heap, within the memory that can be spared.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use crate::analysis::Holders;
use crate::attach::Client;
use crate::attach::operations::Objects;
use crate::error::{Error, Result, plain};
use crate::formats::hprof::tags::MAGIC;
use crate::options::Options;
use crate::process::spare_memory;
use crate::transfer::heap;
use crate::transfer::heap::spool::spool;
use crate::transfer::heap::watched::Watched;

/// Finds the few objects that retain most of the heap in an HPROF file, which may be gzipped.
///
/// That takes 25 to 45 bytes of memory for each object. It fails before it would take more than
/// half of what is left under a cgroup's limit, or three quarters of what the machine has free.
/// A gzipped file is first unpacked into a temporary file that has no name.
pub fn find_holders(dump: &File, options: &Options) -> Result<Holders> {
    if is_plain(dump) {
        return in_plain_file(dump, options);
    }
    in_stream(&mut flate2::read::MultiGzDecoder::new(dump), options)
}

pub fn in_jvm(client: &Client, objects: Objects) -> Result<Holders> {
    let options = heap::HeapDumpOptions {
        objects,
        ..Default::default()
    };
    let dump = heap::to_unnamed_file(client.open_ended_call(), &heap::spool_dir(), options)?;
    in_plain_file(&dump, &client.options)
}

pub fn is_plain(dump: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    dump.read_exact_at(&mut start, 0).is_ok() && start == MAGIC
}

pub fn in_stream(dump: &mut dyn Read, options: &Options) -> Result<Holders> {
    in_plain_file(&spool(dump, options)?, options)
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
