//! A heap dump through FIFOs, which take no space in the JVM's file system.
//!
//! From JDK 22 on, each of the JVM's dump threads writes its part of the heap to `PATH.pN`, to be
//! merged later (`DumpMerger` in heapDumper.cpp). As FIFOs these look empty to the merge, which is
//! left to us. The JVM opens them with its application paused, and would wait for ever if their
//! readers had been killed. So it is given paths that exist only while a reader does.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::symlinkat;

use super::head_start::HeadStart;
use super::{Dump, TICK, room};
use crate::attach::operations::Objects;
use crate::attach::{Preflight, Request, jcmd, verdict};
use crate::error::{Doing, Error, Result};
use crate::formats::flags::FlagValue;
use crate::formats::hprof::END_RECORD;
use crate::process::TargetFs;
use crate::sys::pending_file::unnamed_in;
use crate::sys::readers::{self, Namespaces, Readers};
use crate::transfer::scratch::Scratch;

const MOST_PARTS: i128 = 8;
const MERGE_STEP: u64 = 32 << 20;
const NAME: &str = "heap";

impl Dump<'_> {
    /// Writes the dump to `file`, with the help of unnamed files in `dir`. Gives `false`, before
    /// any pause, if the JVM needs to see the readers and cannot.
    pub(super) fn pipe(&self, file: &File, dir: &Path) -> Result<bool> {
        let mut parts = Vec::new();
        for _ in 0..self.part_count()? {
            parts.push(unnamed_in(dir).map_err(Error::Output)?);
        }
        room::with_reserved(file, self.heap_used, || {
            let was_piped = self.receive(file, &parts, dir)?;
            if was_piped && !parts.is_empty() {
                self.merge(file, &parts)?;
            }
            Ok(was_piped)
        })
    }

    /// As many dump threads as the JVM would choose itself, or 0 if it has no such threads.
    fn part_count(&self) -> Result<i128> {
        if !self.support.in_parts {
            return Ok(0);
        }
        match self.call.brief().flag("ParallelGCThreads")? {
            FlagValue::Integer(threads) => Ok((threads.saturating_mul(3) / 8).clamp(1, MOST_PARTS)),
            _ => Ok(1),
        }
    }

    fn receive(&self, file: &File, parts: &[File], dir: &Path) -> Result<bool> {
        let preflight = self.call.client.preflight()?;
        let sinks: Vec<&File> = [file].into_iter().chain(parts).collect();
        let started = if parts.is_empty() {
            Some(start_one_reader(&preflight, file)?)
        } else {
            start_visible_readers(&preflight, &sinks)?
        };
        let Some((scratch, readers)) = started else {
            return Ok(false);
        };

        let receive = || self.receive_from(scratch, readers, &sinks);
        if self.wants_head_start
            && let Some(head_start) = HeadStart::prepare(dir)
        {
            let (outcome, head_start) = head_start.take_during(&sinks, receive);
            if let Ok(true) = outcome {
                self.head_start.set(head_start);
            }
            return outcome;
        }
        receive()
    }

    fn receive_from(&self, scratch: Scratch, readers: Readers, sinks: &[&File]) -> Result<bool> {
        let outcome = self.run_command(&scratch.path(NAME), &readers, sinks);
        // The directory goes first, so that the JVM never opens a FIFO whose reader has ended.
        match outcome {
            Ok(()) | Err(Error::Refused { .. }) => scratch.remove_unused(),
            Err(_) => drop(scratch),
        }
        // A reader's failure explains the JVM's.
        if outcome.is_ok() || readers.has_failed() {
            readers
                .finish()
                .map_err(|cause| self.reader_failure(cause))?;
        }
        match outcome {
            Ok(()) => Ok(true),
            // A security module may keep from the JVM what we can see in its /proc.
            Err(Error::Refused { .. }) if sinks.len() > 1 && total_size(sinks) == 0 => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn run_command(&self, path: &str, readers: &Readers, sinks: &[&File]) -> Result<()> {
        let parallel = format!("-parallel={}", sinks.len() - 1);
        let mut arguments = vec!["-overwrite"];
        if self.objects == Objects::All {
            arguments.push("-all");
        }
        if self.support.in_parts {
            arguments.push(&parallel);
        }
        arguments.push(path);
        let line = jcmd::line("GC.heap_dump", &arguments)?;
        let request = Request::new("jcmd", &[&line]);
        let mut pending = self.call.submit(&request)?;
        pending.wait(TICK, || {
            self.progress("dumping", total_size(sinks), self.heap_used);
            if readers.has_failed() {
                Err(Error::Interrupted)
            } else {
                Ok(())
            }
        })?;
        verdict::body(&request, pending.reply()?)?;
        Ok(())
    }

    fn reader_failure(&self, cause: io::Error) -> Error {
        let process = &self.call.client.process;
        let pid = process.pid();
        match cause.kind() {
            // The end of a container kills the readers in it.
            io::ErrorKind::UnexpectedEof if process.has_exited() => Error::Died { pid },
            io::ErrorKind::UnexpectedEof => Error::DumpAbandoned { pid },
            _ => Error::Output(cause),
        }
    }

    /// Puts the parts before the end record, and frees their space as it goes.
    fn merge(&self, mut file: &File, parts: &[File]) -> Result<()> {
        let end_record = take_back_end(file).map_err(Error::Output)?;
        for mut part in parts {
            let size = total_size(&[part]);
            part.rewind().map_err(Error::Output)?;
            for done in (0..size).step_by(MERGE_STEP as usize) {
                self.call.client.options.cancel.check()?;
                self.progress("merging", done, size);
                io::copy(&mut part.take(MERGE_STEP), &mut file).map_err(Error::Output)?;
                let punch =
                    FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
                let _ = fallocate(part, punch, done as i64, MERGE_STEP as i64);
            }
        }
        file.write_all(&end_record).map_err(Error::Output)
    }
}

fn start_one_reader(preflight: &Preflight, sink: &File) -> Result<(Scratch, Readers)> {
    let (scratch, fifos) = Scratch::with_fifos(preflight, &[NAME.into()])?;
    let readers = Readers::start(fifos, &[sink], None).doing("start a process")?;
    Ok((scratch, readers))
}

/// Starts readers that show in the JVM's `/proc`, and gives it links that lead through them.
fn start_visible_readers(
    preflight: &Preflight,
    sinks: &[&File],
) -> Result<Option<(Scratch, Readers)>> {
    let target = preflight.target_fs()?;
    let mut namespaces = None;
    if let Some(pid) = target.process.other_namespace(&target.status, "pid") {
        // Such a container could take our files from a reader.
        if target.status.may_trace_but_not_administer() {
            return Ok(None);
        }
        namespaces = Some(Namespaces {
            pid,
            user: target.identity().other_user_namespace(),
        });
    }
    let fifo_names: Vec<_> = (0..sinks.len())
        .map(|index| format!("fifo{index}"))
        .collect();
    let (scratch, fifos) = Scratch::with_fifos(preflight, &fifo_names)?;
    let readers = match Readers::start(fifos, sinks, namespaces.as_ref()) {
        Err(_) if namespaces.is_some() => return Ok(None),
        readers => readers.doing("start a process")?,
    };
    for (index, &pid) in readers.pids.iter().enumerate() {
        if !is_reader(target, pid) {
            return Ok(None);
        }
        // A path through /proc/PID/net needs no rights over the reader, and fails to resolve once
        // the reader has ended. The JVM's `open` then fails instead of waiting.
        let path = format!(
            "/proc/{pid}/net/stat/../../../..{}",
            scratch.path(&fifo_names[index])
        );
        let name = match index {
            0 => NAME.into(),
            _ => format!("{NAME}.p{}", index - 1),
        };
        target
            .act(|| Ok(symlinkat(&*path, &scratch.dir, &*name)?))?
            .doing("make a link")?;
    }
    Ok(Some((scratch, readers)))
}

/// Whether the JVM's `/proc` shows one of our readers under this pid.
fn is_reader(target: &TargetFs, pid: u32) -> bool {
    let Ok(Ok(file)) = target.open(Path::new(&format!("/proc/{pid}/comm"))) else {
        return false;
    };
    let name = io::read_to_string(file.take(64)).unwrap_or_default();
    name.trim_end().as_bytes() == readers::NAME.to_bytes()
}

/// Reads the last record, and leaves the file so that the next write replaces it.
fn take_back_end(mut file: &File) -> io::Result<[u8; END_RECORD.len()]> {
    let mut record = END_RECORD;
    let start = SeekFrom::End(-(record.len() as i64));
    file.seek(start)?;
    file.read_exact(&mut record)?;
    file.seek(start)?;
    Ok(record)
}

fn total_size(files: &[&File]) -> u64 {
    files
        .iter()
        .flat_map(|file| file.metadata())
        .map(|metadata| metadata.len())
        .sum()
}
