//! A heap dump through FIFOs, which take no space in the JVM's file system.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use nix::fcntl::{FallocateFlags, fallocate};

use super::{Dump, room};
use crate::error::{Error, Result};
use crate::formats::flags::FlagValue;
use crate::formats::hprof::END_RECORD;
use crate::jvm::{Objects, jcmd};
use crate::wait;

const MOST_WRITERS: i128 = 8;

impl Dump<'_> {
    /// Writes the dump to `file`, with the help of unnamed files in `dir`.
    ///
    /// From JDK 22 on, each of the JVM's dump threads writes its part of the heap to `PATH.pN`, to be merged
    /// later. As FIFOs these look empty to the merge, which is left to us.
    pub(super) fn pipe(&self, file: &File, dir: &Path) -> Result<()> {
        room::with_reserved(file, self.heap_used, || self.receive(file, dir))
    }

    fn receive(&self, file: &File, dir: &Path) -> Result<()> {
        let writers = self.writers()?;
        let parts =
            (0..writers).map(|_| tempfile::tempfile_in(dir)).collect::<io::Result<Vec<_>>>().map_err(Error::Output)?;
        let names: Vec<_> =
            ["heap".to_owned()].into_iter().chain((0..writers).map(|part| format!("heap.p{part}"))).collect();
        let scratch = self.jvm.fifos(&names)?;

        let (path, parallel) = (scratch.path("heap"), format!("-parallel={writers}"));
        let mut arguments = vec!["-overwrite"];
        arguments.extend((self.objects == Objects::All).then_some("-all"));
        arguments.extend((writers > 0).then_some(&*parallel));
        arguments.push(&path);
        let sinks = [file].into_iter().chain(&parts).collect();
        scratch.receive(&self.call, &jcmd::line("GC.heap_dump", &arguments)?, sinks, |done| {
            self.progress("dumping", done, self.heap_used)
        })?;
        drop(scratch);
        if parts.is_empty() { Ok(()) } else { self.merge(file, &parts) }
    }

    /// As many dump threads as the JVM would choose itself, or 0 if it has no such threads.
    fn writers(&self) -> Result<i128> {
        if !self.help.contains("-parallel") {
            return Ok(0);
        }
        match self.call.flag("ParallelGCThreads")? {
            FlagValue::Integer(threads) => Ok((threads.saturating_mul(3) / 8).clamp(1, MOST_WRITERS)),
            _ => Ok(1),
        }
    }

    /// Puts the parts before the end record, and frees their space as it goes.
    fn merge(&self, mut file: &File, parts: &[File]) -> Result<()> {
        const STEP: u64 = 32 << 20;
        let mut end = END_RECORD;
        let before_end = SeekFrom::End(-(end.len() as i64));
        file.seek(before_end)
            .and_then(|_| file.read_exact(&mut end))
            .and_then(|()| file.seek(before_end))
            .map_err(Error::Output)?;
        for mut part in parts {
            let size = part.stream_position().and_then(|size| part.rewind().map(|()| size)).map_err(Error::Output)?;
            for done in (0..size).step_by(STEP as usize) {
                wait::check_interrupt()?;
                self.progress("merging", done, size);
                io::copy(&mut part.take(STEP), &mut file).map_err(Error::Output)?;
                let _ = fallocate(
                    part,
                    FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE,
                    done as i64,
                    STEP as i64,
                );
            }
        }
        file.write_all(&end).map_err(Error::Output)
    }
}
