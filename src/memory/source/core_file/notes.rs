//! The notes of a core file: the process, its threads, its last signal and its mapped files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::LittleEndian as LE;
use object::elf::{self, NoteHeader64, NoteType};

use super::headers::Defect;
use crate::memory::address::words;
use crate::memory::arch::KernelAbi;
use crate::memory::source::Registers;

const MOST_NOTES: usize = 1 << 20;
const LARGEST_NOTE: u64 = 32 << 20;
const OWNER: [u8; 8] = *b"CORE\0\0\0\0";

// These are offsets in `elf_prstatus` and `elf_prpsinfo`, which all 64-bit machines share.
const STATUS_TID: usize = 32;
const STATUS_REGISTERS: usize = 112;
const INFO_PID: usize = 24;
const INFO_NAME: Range<usize> = 40..56;

pub struct Task {
    /// The kernel writes the id in the process's own pid namespace, and `gcore` that in its own.
    pub tid: u32,
    pub registers: Registers,
    /// The low word of each vector register.
    pub vector_registers: Vec<u64>,
    pub is_waiting_for_child: bool,
}

/// A part of a file that was mapped into memory.
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Notes {
    pub pid: u32,
    /// The kernel's name for the process.
    pub program: String,
    /// The threads. If a signal caused the dump, the first is the one that took it.
    pub tasks: Vec<Task>,
    /// The `siginfo_t` of the first thread.
    pub signal: Vec<u8>,
    pub auxv: Vec<u8>,
    /// The mappings in the order of their addresses.
    pub mappings: Vec<Mapping>,
}

impl Notes {
    /// The notes are read as a stream, because each thread has up to 11 kB of vector registers.
    pub fn read(file: &File, place: Range<u64>, abi: &KernelAbi) -> Result<Self, Defect> {
        let mut input = BufReader::with_capacity(64 << 10, file);
        input.seek(SeekFrom::Start(place.start))?;
        let mut notes = Self::default();
        let mut left = place.end - place.start;
        let mut content = Vec::new();
        for _ in 0..MOST_NOTES {
            let mut bytes = [0; size_of::<NoteHeader64<LE>>()];
            if left < bytes.len() as u64 {
                break;
            }
            input.read_exact(&mut bytes)?;
            let parsed = object::from_bytes::<NoteHeader64<LE>>(&bytes);
            let (header, _) = parsed.or(Err(Defect::BrokenNotes))?;
            let name_size = u64::from(header.n_namesz.get(LE)).next_multiple_of(4);
            let size = name_size + u64::from(header.n_descsz.get(LE)).next_multiple_of(4);
            let rest = left.checked_sub(bytes.len() as u64 + size);
            left = rest.ok_or(Defect::BrokenNotes)?;
            if name_size != OWNER.len() as u64 || size > LARGEST_NOTE {
                input.seek_relative(size as i64)?;
                continue;
            }
            content.resize(size as usize, 0);
            input.read_exact(&mut content)?;
            if let Some(content) = content.strip_prefix(&OWNER) {
                let added = notes.add(header.n_type.get(LE), content, abi);
                added.ok_or(Defect::BrokenNotes)?;
            }
        }
        if notes.tasks.is_empty() {
            return Err(Defect::BrokenNotes);
        }
        Ok(notes)
    }

    fn add(&mut self, kind: NoteType, content: &[u8], abi: &KernelAbi) -> Option<()> {
        match kind {
            elf::NT_PRSTATUS => self.tasks.push(task(content, abi)?),
            elf::NT_PRFPREG => {
                let registers = content
                    .get(abi.vector_registers.clone())
                    .unwrap_or_default();
                if let Some(task) = self.tasks.last_mut() {
                    task.vector_registers = words(registers).step_by(2).collect();
                }
            }
            elf::NT_PRPSINFO => {
                self.pid = int_at(content, INFO_PID)?;
                let name = content.get(INFO_NAME)?.split(|&byte| byte == 0).next()?;
                self.program = String::from_utf8_lossy(name).into_owned();
            }
            elf::NT_SIGINFO if self.signal.is_empty() => self.signal = content.to_vec(),
            elf::NT_AUXV => self.auxv = content.to_vec(),
            elf::NT_FILE => self.mappings = mappings(content)?,
            _ => {}
        }
        Some(())
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let is_before = |mapping: &Mapping| mapping.addresses.end <= address;
        let mapping = self
            .mappings
            .get(self.mappings.partition_point(is_before))?;
        mapping.addresses.contains(&address).then_some(mapping)
    }
}

pub fn int_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn task(status: &[u8], abi: &KernelAbi) -> Option<Task> {
    let mut saved = words(status.get(STATUS_REGISTERS..)?);
    let mut registers = Registers::default();
    for register in &mut registers.words_mut()[..abi.register_count] {
        *register = saved.next()?;
    }
    Some(Task {
        tid: int_at(status, STATUS_TID)?,
        is_waiting_for_child: registers.words_mut()[abi.system_call] == abi.wait4,
        registers,
        vector_registers: Vec::new(),
    })
}

/// The note has a count, a page size, three words for each mapping, and then all the paths.
fn mappings(note: &[u8]) -> Option<Vec<Mapping>> {
    let mut numbers = words(note);
    let count = numbers.next()?;
    let page_size = numbers.next()?;
    let paths_offset = count.checked_mul(24)?.checked_add(16)?;
    let mut paths = note.get(paths_offset as usize..)?.split(|&byte| byte == 0);
    let mut mappings = Vec::new();
    for _ in 0..count {
        let path = paths.next()?;
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        mappings.push(Mapping {
            addresses: numbers.next()?..numbers.next()?,
            offset: numbers.next()?.checked_mul(page_size)?,
            path: OsStr::from_bytes(path).into(),
        });
    }
    mappings.sort_unstable_by_key(|mapping| mapping.addresses.start);
    Some(mappings)
}
