//! What a process has mapped.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{PROC_FILE_LIMIT, Process, Status};
use crate::error::Result;

/// A file's first mapping.
#[derive(Clone, Debug)]
pub struct MappedFile {
    /// As `/proc` shows it: see [`super::TargetFs::inner_path`].
    pub path: PathBuf,
    pub start: u64,
    pub deleted: bool,
}

impl MappedFile {
    pub fn name(&self) -> &str {
        self.path
            .file_name()
            .and_then(OsStr::to_str)
            .unwrap_or_default()
    }

    fn parse(line: &[u8]) -> Option<Self> {
        memchr::memchr(b'/', line)?;
        let mapping = Mapping::parse(line)?;
        (mapping.offset == 0).then_some(Self {
            path: mapping.path,
            start: mapping.addresses.start,
            deleted: mapping.deleted,
        })
    }
}

/// A line of `maps`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// This is 0 for memory that belongs to no file.
    pub inode: u64,
    /// A path as `/proc` shows it, a name such as `[stack]`, or nothing.
    pub path: PathBuf,
    pub deleted: bool,
}

impl Mapping {
    /// The fields are the range, permissions, offset, device, inode and path.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next_text = || std::str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = next_text()?.split_once('-')?;
        let permissions = next_text()?;
        let offset = hex(next_text()?)?;
        let _device = next_text()?;
        let inode = next_text()?.parse().ok()?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let former_path = path.strip_suffix(b" (deleted)");
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_readable: permissions.contains('r'),
            is_writable: permissions.contains('w'),
            is_shared: permissions.contains('s'),
            offset,
            inode,
            path: OsStr::from_bytes(former_path.unwrap_or(path)).into(),
            deleted: former_path.is_some(),
        })
    }
}

impl Process {
    /// This takes about a microsecond for each mapping, and some servers have 60,000.
    pub fn mapped_files(&self, status: &Status) -> Result<Vec<MappedFile>> {
        let files = self.mapped_files_within(status, PROC_FILE_LIMIT)?;
        Ok(files.unwrap_or_default())
    }

    /// The mapped files, unless the text that lists them is longer than `bytes`.
    pub fn mapped_files_within(
        &self,
        status: &Status,
        bytes: u64,
    ) -> Result<Option<Vec<MappedFile>>> {
        let text = self.read_guarded(status, "maps", bytes)?;
        if text.len() as u64 == bytes {
            return Ok(None);
        }
        let lines = text.split(|&byte| byte == b'\n');
        Ok(Some(lines.filter_map(MappedFile::parse).collect()))
    }

    /// Every mapping, by address.
    pub fn mappings(&self, status: &Status) -> Result<Vec<Mapping>> {
        let text = self.read_guarded(status, "maps", PROC_FILE_LIMIT)?;
        let lines = text.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(Mapping::parse).collect())
    }

    pub(super) fn mapping_count(&self, status: &Status) -> Result<u64> {
        let text = self.read_guarded(status, "maps", PROC_FILE_LIMIT)?;
        Ok(memchr::memchr_iter(b'\n', &text).count() as u64)
    }
}
