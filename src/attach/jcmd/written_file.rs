//! The files that diagnostic commands write. Most commands report success even when their writes
//! have failed.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;

use nix::sys::statvfs::fstatvfs;

use super::Command;
use crate::formats::{hprof, jfr};
use crate::process::TargetFs;

/// A file that a command claims to have written.
pub struct WrittenFile {
    pub path: PathBuf,
    format: Format,
}

/// What a command writes, which tells how a whole file ends.
#[derive(Clone, Copy)]
pub enum Format {
    ThreadDump,
    Recording,
    HeapDump,
    MemoryMap,
    PerfMap,
    ClassArchive,
}

impl Format {
    pub fn written_by(command: &Command) -> Option<Self> {
        Some(match command.name() {
            "Thread.dump_to_file" if command.values().next() != Some("-") => Self::ThreadDump,
            "JFR.dump" | "JFR.stop" => Self::Recording,
            "GC.heap_dump" => Self::HeapDump,
            "System.dump_map" => Self::MemoryMap,
            "Compiler.perfmap" => Self::PerfMap,
            "VM.cds" => Self::ClassArchive,
            _ => return None,
        })
    }
}

impl WrittenFile {
    /// Takes the path from the reply where it has one, because the JVM may have expanded or chosen
    /// it.
    pub fn of(format: Format, command: &Command, reply: &str, inner_pid: u32) -> Option<Self> {
        let reply = reply.trim_end_matches('\n');
        let path = match format {
            Format::ThreadDump => reply.strip_prefix("Created ")?.into(),
            Format::Recording => reply.split_once(" written to:\n\n")?.1.into(),
            Format::MemoryMap => reply
                .split_once("Memory map dumped to \"")?
                .1
                .strip_suffix("\".")?
                .into(),
            Format::HeapDump => match reply.strip_prefix("Dumping heap to ") {
                Some(rest) => rest.split_once(" ...\n")?.0.into(),
                None => command.values().next()?.into(),
            },
            Format::ClassArchive => match reply.split_once(" dump: ") {
                Some((_, path)) if path.starts_with('/') => path.into(),
                _ => command.values().nth(1)?.into(),
            },
            Format::PerfMap if reply.is_empty() => {
                let pattern = command.values().next().unwrap_or("/tmp/perf-%p.map");
                let parts: Vec<_> = pattern
                    .split("%%")
                    .map(|part| part.replace("%p", &inner_pid.to_string()))
                    .collect();
                parts.join("%").into()
            }
            Format::PerfMap => return None,
        };
        Some(Self { path, format })
    }

    /// Whether the file is known to be missing or to lack its end. Nothing is known of a pipe, or
    /// of a file that we cannot open.
    pub fn is_cut(&self, target: &TargetFs) -> bool {
        // These links would lead to our own descriptors, not to the JVM's.
        if ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
            .iter()
            .any(|links| self.path.starts_with(links))
        {
            return false;
        }
        let entry = match target.find(&self.path) {
            Ok(Ok(entry)) => entry,
            // The JVM's locale may have spelled a name outside ASCII differently on disk.
            Ok(Err(cause)) => {
                return cause.kind() == io::ErrorKind::NotFound && self.path.as_os_str().is_ascii();
            }
            Err(_) => return false,
        };
        if entry.metadata.file_type().is_char_device() {
            let dev_full = libc::makedev(1, 7);
            return entry.metadata.rdev() == dev_full;
        }
        let Ok(Ok(file)) = target.open(&self.path) else {
            return false;
        };
        self.is_whole(&file).is_ok_and(|is_whole| !is_whole)
    }

    fn is_whole(&self, file: &File) -> io::Result<bool> {
        let length = file.metadata()?.len();
        let (mut start, mut end) = ([0; 2], [0; 3]);
        // Files in /proc and /sys have no size, and so are never read here.
        let Some(end_offset) = length.checked_sub(end.len() as u64) else {
            return Ok(false);
        };
        file.read_exact_at(&mut start, 0)?;
        file.read_exact_at(&mut end, end_offset)?;
        Ok(match self.format {
            // HotSpot reports a failed write of a heap dump itself, so a compressed one is not
            // unpacked.
            Format::HeapDump => start == [0x1f, 0x8b] || hprof::check(file).is_ok(),
            // The JVM gives an archive its name only once it is written.
            Format::ClassArchive => true,
            Format::ThreadDump if start[0] == b'{' => end.trim_ascii_end().ends_with(b"\n}"),
            // The others may be cut just where a record ends.
            _ if stops_where_the_disk_filled(file, length)? => false,
            Format::ThreadDump => end.ends_with(b"\n\n"),
            Format::Recording => jfr::is_whole(file)?,
            Format::MemoryMap | Format::PerfMap => end.ends_with(b"\n"),
        })
    }
}

/// A write that runs out of space stops at the end of a block.
fn stops_where_the_disk_filled(file: &File, length: u64) -> io::Result<bool> {
    let space = fstatvfs(file)?;
    Ok(space.blocks() > 0
        && space.blocks_available() == 0
        && length.is_multiple_of(space.fragment_size()))
}
