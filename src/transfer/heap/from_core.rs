//! Heap dumps that are written from a core file.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use super::export::export;
use super::{HeapDumpOptions, spool_dir};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::sys::pending_file::{PendingFile, unnamed_in};

/// Writes a plain dump.
pub trait Produce: FnOnce(&mut dyn Write) -> Result<()> {}
impl<F: FnOnce(&mut dyn Write) -> Result<()>> Produce for F {}

pub fn to_path(produce: impl Produce, path: &Path, options: HeapDumpOptions) -> Result<u64> {
    let output = PendingFile::create(path, options.overwrite)?;
    if options.gzip || options.redact {
        let dump = to_unnamed_file(produce, output.dir())?;
        export(&dump, output.file(), options, &Options::default())?;
    } else {
        produce(&mut output.file())?;
    }
    output.commit()
}

/// Goes by way of a file, so that `out` gets nothing unless the dump is whole.
pub fn to_writer(produce: impl Produce, out: impl Write, options: HeapDumpOptions) -> Result<u64> {
    let dump = to_unnamed_file(produce, &spool_dir())?;
    export(&dump, out, options, &Options::default())
}

pub fn to_unnamed_file(produce: impl Produce, dir: &Path) -> Result<File> {
    let mut file = unnamed_in(dir).map_err(Error::Output)?;
    produce(&mut file)?;
    file.rewind().map_err(Error::Output)?;
    Ok(file)
}
