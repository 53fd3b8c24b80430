//! The ELF headers of a core file, which tell where each piece of memory lies in it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytesize::ByteSize;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadCache};

use crate::error::plain;

/// This is sixteen times the kernel's default limit on mappings.
const MOST_SEGMENTS: u32 = 1 << 20;

/// How each kind of packed file begins, its name, and the command that unpacks it.
const PACKERS: [(&[u8], &str, &str); 7] = [
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd -d FILE"),
    (b"\x04\x22\x4d\x18", "lz4", "lz4 -d FILE"),
    (b"\x1f\x8b", "gzip", "gunzip FILE"),
    (b"\xfd7zXZ", "xz", "unxz FILE"),
    (b"BZh", "bzip2", "bunzip2 FILE"),
    (b"PK\x03\x04", "zip", "unzip FILE"),
    (b"ProblemType:", "apport", "apport-unpack FILE DIR"),
];

/// Why a file cannot be read as a core.
#[derive(Debug, thiserror::Error)]
pub enum Defect {
    #[error("{}", plain(.0))]
    Io(#[from] std::io::Error),
    #[error("it is not a regular file, and a core cannot be read as a stream")]
    NotRegular,
    #[error("it is empty; was `ulimit -c` 0, or the disk full?")]
    Empty,
    #[error("it is compressed with {0}; unpack it first with `{1}`")]
    Packed(&'static str, &'static str),
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is an ELF program or library, not a core")]
    NotCore,
    #[error("it is of a 32-bit process, and only 64-bit JVMs can be read")]
    Is32Bit,
    #[error("it is from a machine that is neither x86-64 nor aarch64")]
    UnknownMachine,
    #[error("it is cut off or damaged, and its ELF headers are not whole")]
    BrokenHeaders,
    #[error("its notes about threads and files are missing or damaged")]
    BrokenNotes,
    #[error("it is cut off after {} of {}; was `ulimit -c` too low, or the disk full?",
        ByteSize(*length), ByteSize(*expected))]
    Cut { length: u64, expected: u64 },
}

/// Memory that was written to the core.
pub struct Segment {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_writable: bool,
}

pub struct Headers {
    pub machine: u16,
    /// The segments in the order of their addresses.
    pub segments: Vec<Segment>,
    /// Where the notes lie in the file.
    pub notes: Range<u64>,
    pub length: u64,
    /// The length that the file has unless it is cut off.
    pub expected_length: u64,
}

impl Headers {
    pub fn read(file: &File) -> Result<Self, Defect> {
        let length = file.metadata()?.len();
        identify(file)?;
        let data = &ReadCache::new(file);
        let header = FileHeader64::<LE>::parse(data).or(Err(Defect::BrokenHeaders))?;
        if header.e_type.get(LE) != elf::ET_CORE {
            return Err(Defect::NotCore);
        }
        // With 65,535 segments or more, their number is in a section header at the file's end.
        if !matches!(header.phnum(LE, data), Ok(1..=MOST_SEGMENTS)) {
            return Err(Defect::BrokenHeaders);
        }
        let mut headers = Self {
            machine: header.e_machine.get(LE).0,
            segments: Vec::new(),
            notes: 0..0,
            length,
            expected_length: 0,
        };
        let entries = header.program_headers(LE, data);
        for entry in entries.or(Err(Defect::BrokenHeaders))? {
            headers.add(entry).ok_or(Defect::BrokenHeaders)?;
        }
        let segments = &mut headers.segments;
        segments.sort_unstable_by_key(|segment| segment.addresses.start);
        Ok(headers)
    }

    fn add(&mut self, entry: &ProgramHeader64<LE>) -> Option<()> {
        let size = entry.p_filesz.get(LE);
        if size == 0 {
            return Some(());
        }
        let offset = entry.p_offset.get(LE);
        let end = offset.checked_add(size)?;
        self.expected_length = self.expected_length.max(end);
        if entry.p_type.get(LE) == elf::PT_NOTE {
            self.notes = offset..end;
        } else if entry.p_type.get(LE) == elf::PT_LOAD {
            let start = entry.p_vaddr.get(LE);
            self.segments.push(Segment {
                addresses: start..start.checked_add(size)?,
                offset,
                is_writable: entry.p_flags.get(LE).0 & elf::PF_W.0 != 0,
            });
        }
        Some(())
    }

    /// The defect that explains a read beyond the end of the file.
    pub fn cut(&self) -> Defect {
        Defect::Cut {
            length: self.length,
            expected: self.expected_length,
        }
    }

    /// The segments that end after an address, the nearest first.
    pub fn segments_from(&self, address: u64) -> &[Segment] {
        let is_before = |segment: &Segment| segment.addresses.end <= address;
        &self.segments[self.segments.partition_point(is_before)..]
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        let segment = self.segments_from(address).first()?;
        segment.addresses.contains(&address).then_some(segment)
    }
}

/// Tells by its first bytes what a file is, if it is not 64-bit little-endian ELF.
fn identify(file: &File) -> Result<(), Defect> {
    let mut start = [0; 16];
    let length = file.read_at(&mut start, 0)?;
    for (magic, name, command) in PACKERS {
        if start.starts_with(magic) {
            return Err(Defect::Packed(name, command));
        }
    }
    match start[..length].strip_prefix(&elf::ELFMAG) {
        None if length == 0 => Err(Defect::Empty),
        None => Err(Defect::NotElf),
        Some(&[class, ..]) if class == elf::ELFCLASS32.0 => Err(Defect::Is32Bit),
        Some(&[_, order, ..]) if order == elf::ELFDATA2MSB.0 => Err(Defect::UnknownMachine),
        Some(_) => Ok(()),
    }
}
