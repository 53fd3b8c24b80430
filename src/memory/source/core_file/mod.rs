//! A core file, from the kernel or from `gcore`. Only the pages that are asked for are read.

mod crash;
mod files;
mod headers;
mod image;
mod notes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::{CaptureRequest, CapturedThread, FileExtent, MappedFile, Registers, Source};
use crate::error::Error;
use crate::memory::address::Address;
use crate::memory::arch::{self, Arch};
use crate::memory::fault::Fault;
use crate::memory::layout::LIBJVM;
use crate::memory::threads::ForcedDump;
use crate::process::Dir;
use crate::snapshot::Crash;
use crash::FatalSignal;
use files::Lack;
use image::Image;

/// Each mapped file that a read has needed, by its path in the core.
type Files = BTreeMap<PathBuf, Result<File, Lack>>;

pub struct CoreSource {
    path: PathBuf,
    image: Image,
    root: Dir,
    files: Mutex<Files>,
    /// Whether a read has needed a part of the core that is cut off.
    has_met_cut: AtomicBool,
    /// Each thread's registers by its stack pointer. Its id would not do: `gcore` notes the id that
    /// it sees, and a JVM in a container knows another.
    registers: BTreeMap<u64, Registers>,
    /// The index of the task that crashed, and its signal.
    crash: Option<(usize, FatalSignal)>,
}

impl CoreSource {
    /// The files that the core names are looked for under `root`, and no link leads out of it.
    pub fn open(path: &Path, root: &Path) -> Result<Self, Error> {
        let mut source = Self {
            image: Image::open(path).map_err(|defect| bad_core(path, defect))?,
            path: path.to_owned(),
            root: open_root(root)?,
            files: Mutex::default(),
            has_met_cut: AtomicBool::new(false),
            registers: BTreeMap::new(),
            crash: None,
        };
        if let Some(arch) = source.arch() {
            source.crash = crash::find(&source.image, arch);
            for (index, task) in source.image.notes.tasks.iter().enumerate() {
                let registers = match source.crash {
                    Some((crashed, signal)) if crashed == index => signal.registers,
                    _ => task.registers,
                };
                let sp = arch.cpu(&registers).frame.sp;
                source.registers.insert(sp, registers);
            }
        }
        Ok(source)
    }

    pub fn pid(&self) -> u32 {
        self.image.notes.pid
    }

    pub fn time(&self) -> SystemTime {
        self.image.modified
    }

    pub fn has_met_cut(&self) -> bool {
        self.has_met_cut.load(Ordering::Relaxed)
    }

    /// Fails if any part of the core is cut off.
    pub fn ensure_whole(&self) -> Result<(), Error> {
        let headers = &self.image.headers;
        if headers.length < headers.expected_length {
            return Err(bad_core(&self.path, headers.cut()));
        }
        Ok(())
    }

    /// The crash that the core shows, with its thread named as in `dump`.
    pub fn crash(&self, dump: &ForcedDump) -> Option<Crash> {
        let (index, fatal) = self.crash?;
        let frame = self.arch()?.cpu(&fatal.registers).frame;
        let notes = &self.image.notes;
        let thread = dump.thread_with_stack_at(frame.sp);
        let library = notes.mapping_at(frame.pc).map(|mapping| &mapping.path);
        Some(Crash {
            thread: thread.map(|(name, ..)| name.to_owned()),
            id: thread.and_then(|(_, id, _)| id),
            nid: Some(
                thread
                    .map_or(notes.tasks[index].tid, |(.., nid)| nid)
                    .into(),
            ),
            signal: Some(fatal.signal.as_str().to_owned()),
            address: fatal.address.map(|address| format!("{address:#x}")),
            library: library.map(|path| path.to_string_lossy().into_owned()),
            ..Crash::default()
        })
    }

    /// Judges the outcome of a reading by what that reading could not be given.
    pub fn explain<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        for (path, file) in self.files().iter() {
            if let Err(lack) = file
                && self.is_part_of_jvm(path)
            {
                return Err(Error::CoreNeedsFile {
                    path: self.root.path.join(path.strip_prefix("/").unwrap_or(path)),
                    reason: lack.to_string(),
                });
            }
        }
        let Err(Error::UnknownLayout { what, .. }) = &outcome else {
            return outcome;
        };
        let notes = &self.image.notes;
        let has_libjvm = notes.mappings.iter().any(|m| m.path.ends_with(LIBJVM));
        Err(if !has_libjvm && !notes.mappings.is_empty() {
            let reason = format!("it is of {}, which is not a HotSpot JVM", notes.program);
            bad_core(&self.path, reason)
        } else if self.has_met_cut() {
            bad_core(&self.path, self.image.headers.cut())
        } else {
            bad_core(&self.path, what)
        })
    }

    /// Whether a file is libjvm.so or a class-data archive. An archive may have any name, but is
    /// the only file that is mapped without its start. No result rests on any other file.
    fn is_part_of_jvm(&self, path: &Path) -> bool {
        let mut mappings = self.image.notes.mappings.iter();
        path.ends_with(LIBJVM) || !mappings.any(|m| m.offset == 0 && m.path == path)
    }

    fn arch(&self) -> Option<&'static dyn Arch> {
        arch::of_machine(self.image.headers.machine)
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fills the start of a buffer from the core or else from a file, and tells how much of it.
    fn read_part(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        if let Some(segment) = self.image.headers.segment_at(address) {
            let length = self.image.read_in(segment, address, buffer);
            self.has_met_cut
                .fetch_or(length.is_none(), Ordering::Relaxed);
            return length;
        }
        let mapping = self.image.notes.mapping_at(address)?;
        let mut files = self.files();
        let file = files
            .entry(mapping.path.clone())
            .or_insert_with(|| files::open(&self.image, &self.root, &mapping.path));
        files::read_in(file.as_ref().ok()?, mapping, address, buffer)
    }
}

/// The source is shared, so that its owner can ask it what a [`crate::memory::Reader`] has missed.
impl Source for Arc<CoreSource> {
    fn pid(&self) -> u32 {
        CoreSource::pid(self)
    }

    fn machine(&self) -> u16 {
        self.image.headers.machine
    }

    fn auxv(&self) -> Vec<u8> {
        self.image.notes.auxv.clone()
    }

    fn mapped_files(&self) -> Result<Vec<MappedFile>, Error> {
        let mut files = Vec::new();
        for mapping in &self.image.notes.mappings {
            if mapping.offset == 0 {
                files.push(MappedFile {
                    path: mapping.path.clone(),
                    start: mapping.addresses.start,
                    deleted: false,
                });
            }
        }
        Ok(files)
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < buffer.len() {
            let length = self.read_part(address.plus(done as u64), &mut buffer[done..]);
            done += length.ok_or(Fault::Unmapped)?;
        }
        Ok(())
    }

    fn capture_thread(&self, request: CaptureRequest) -> Result<Option<CapturedThread>, Fault> {
        let range = &request.copy.stack_range;
        let (&sp, &registers) = match self.registers.range(range.start..).next() {
            Some(found @ (sp, _)) if range.contains(sp) => found,
            _ => return Err(Fault::ForeignStack),
        };
        request.serve_from(self, registers, sp)
    }

    fn vector_registers(&self, stack: Range<u64>) -> Vec<u64> {
        let mut words = Vec::new();
        for task in &self.image.notes.tasks {
            let sp = self.arch().map(|arch| arch.cpu(&task.registers).frame.sp);
            if sp.is_some_and(|sp| stack.contains(&sp)) {
                words.extend(&task.vector_registers);
            }
        }
        words
    }

    fn file_extents(&self, addresses: Range<u64>) -> Vec<FileExtent<'_>> {
        let mut extents = Vec::new();
        for segment in self.image.headers.segments_from(addresses.start) {
            if segment.addresses.start >= addresses.end {
                break;
            }
            extents.push(FileExtent {
                addresses: segment.addresses.clone(),
                file: &self.image.file,
                offset: segment.offset,
            });
        }
        extents
    }

    fn has_thread(&self, _nid: u32) -> bool {
        true
    }

    /// A core does not have the kernel's names for threads.
    fn thread_name(&self, nid: u32) -> Option<String> {
        Some(format!("unnamed-{nid}"))
    }
}

fn open_root(path: &Path) -> Result<Dir, Error> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    match nix::fcntl::open(path, flags, Mode::empty()) {
        Ok(dir) => Ok(Dir::new(dir.into(), path)),
        Err(errno) => Err(Error::BadFile {
            path: path.to_owned(),
            cause: errno.into(),
        }),
    }
}

fn bad_core(path: &Path, reason: impl ToString) -> Error {
    Error::BadCore {
        path: path.to_owned(),
        reason: reason.to_string(),
    }
}
