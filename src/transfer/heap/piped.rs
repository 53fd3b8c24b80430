//! A heap dump through FIFOs, which take no space in the JVM's file system.
//!
//! From JDK 22 on, each of the JVM's dump threads writes its part of the heap to `PATH.pN`, to be merged later. As
//! FIFOs these look empty to the merge, which is left to us. The JVM opens them with its application paused, and
//! would wait for ever if their readers had been killed. So it is given paths that exist only while a reader does.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::symlinkat;

use super::{Dump, room};
use crate::attach::Request;
use crate::attach::{jcmd, verdict};
use crate::error::{Doing, Error, Result};
use crate::formats::flags::FlagValue;
use crate::formats::hprof::END_RECORD;
use crate::jvm::Objects;
use crate::process::TargetFs;
use crate::sys::readers::{self, Namespaces, Readers};
use crate::sys::wait;
use crate::transfer::scratch::{Scratch, TICK};

const MOST_WRITERS: i128 = 8;
const NAME: &str = "heap";

impl Dump<'_> {
    /// Writes the dump to `file`, with the help of unnamed files in `dir`. Gives `false`, before any pause, if the
    /// JVM needs to see the readers and cannot.
    pub(super) fn pipe(&self, file: &File, dir: &Path) -> Result<bool> {
        let mut parts = Vec::new();
        for _ in 0..self.writers()? {
            parts.push(tempfile::tempfile_in(dir).map_err(Error::Output)?);
        }
        room::with_reserved(file, self.heap_used, || {
            let was_piped = self.receive(file, &parts)?;
            if was_piped && !parts.is_empty() {
                self.merge(file, &parts)?;
            }
            Ok(was_piped)
        })
    }

    fn receive(&self, file: &File, parts: &[File]) -> Result<bool> {
        let target = self.jvm.target_fs()?;
        let sinks: Vec<&File> = [file].into_iter().chain(parts).collect();
        let has_parts = !parts.is_empty();
        let Some((scratch, readers)) = self.start_readers(&target, &sinks)? else {
            return Ok(false);
        };

        let (path, parallel) = (scratch.path(NAME), format!("-parallel={}", parts.len()));
        let mut arguments = vec!["-overwrite"];
        arguments.extend((self.objects == Objects::All).then_some("-all"));
        arguments.extend(has_parts.then_some(&*parallel));
        arguments.push(&path);
        let line = jcmd::line("GC.heap_dump", &arguments)?;
        let request = Request::new("jcmd", &[&line]);
        let received = || {
            sinks
                .iter()
                .filter_map(|sink| sink.metadata().ok())
                .map(|found| found.len())
                .sum()
        };
        let outcome = self.call.submit(&request).and_then(|mut pending| {
            pending.wait(TICK, || {
                self.progress("dumping", received(), self.heap_used);
                if readers.has_failed() {
                    Err(Error::Interrupted)
                } else {
                    Ok(())
                }
            })?;
            verdict::body(target.pid(), &request, pending.reply()?)
        });

        // The directory goes first, so that the JVM never opens a FIFO whose reader has ended.
        match outcome {
            Ok(_) | Err(Error::Refused { .. }) => scratch.remove_unused(),
            Err(_) => drop(scratch),
        }
        // A reader's failure explains the JVM's.
        if outcome.is_ok() || readers.has_failed() {
            readers.finish().map_err(|cause| match cause.kind() {
                // The end of a container kills the readers in it.
                io::ErrorKind::UnexpectedEof if target.process.status().is_err() => {
                    Error::Died { pid: target.pid() }
                }
                io::ErrorKind::UnexpectedEof => Error::DumpAbandoned { pid: target.pid() },
                _ => Error::Output(cause),
            })?;
        }
        match outcome {
            // A security module may keep from the JVM what we can see in its /proc.
            Err(Error::Refused { .. }) if has_parts && received() == 0 => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    fn start_readers(
        &self,
        target: &TargetFs,
        sinks: &[&File],
    ) -> Result<Option<(Scratch, Readers)>> {
        if let [_] = sinks {
            let (scratch, fifos) = self.jvm.fifos(target, &[NAME.into()])?;
            return Ok(Some((
                scratch,
                Readers::start(fifos, sinks, None).doing("start a process")?,
            )));
        }
        let namespaces = match target.process.other_namespace(&target.status, "pid") {
            Some(_) if target.status.may_trace_but_not_administer => return Ok(None),
            Some(pid) => Some(Namespaces {
                pid,
                user: target.identity().other_user_namespace(),
            }),
            None => None,
        };
        let fifo_names: Vec<_> = (0..sinks.len())
            .map(|index| format!("fifo{index}"))
            .collect();
        let (scratch, fifos) = self.jvm.fifos(target, &fifo_names)?;
        let readers = match Readers::start(fifos, sinks, namespaces.as_ref()) {
            Err(_) if namespaces.is_some() => return Ok(None),
            readers => readers.doing("start a process")?,
        };
        for (index, &pid) in readers.pids.iter().enumerate() {
            if !is_reader(target, pid) {
                return Ok(None);
            }
            // Anyone may pass through a process's `net`, and nobody can once that process has ended.
            let guarded = format!(
                "/proc/{pid}/net/stat/../../../..{}",
                scratch.path(&fifo_names[index])
            );
            let name = if index == 0 {
                NAME.into()
            } else {
                format!("{NAME}.p{}", index - 1)
            };
            target
                .act(|| Ok(symlinkat(guarded.as_str(), &scratch.dir, name.as_str())?))?
                .doing("make a link")?;
        }
        Ok(Some((scratch, readers)))
    }

    /// As many dump threads as the JVM would choose itself, or 0 if it has no such threads.
    fn writers(&self) -> Result<i128> {
        if !self.has_parts() {
            return Ok(0);
        }
        match self.call.brief().flag("ParallelGCThreads")? {
            FlagValue::Integer(threads) => {
                Ok((threads.saturating_mul(3) / 8).clamp(1, MOST_WRITERS))
            }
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
            let size = part
                .stream_position()
                .and_then(|size| part.rewind().map(|()| size))
                .map_err(Error::Output)?;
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

/// Whether the JVM's `/proc` shows one of our readers under this pid.
fn is_reader(target: &TargetFs, pid: u32) -> bool {
    let Ok(Ok(file)) = target.open(Path::new(&format!("/proc/{pid}/comm"))) else {
        return false;
    };
    io::read_to_string(file.take(64))
        .is_ok_and(|name| name.trim_end().as_bytes() == readers::NAME.to_bytes())
}
