//! The files that a process has mapped.

use std::ffi::OsStr;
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

    /// Reads a line of `maps`: the range, permissions, offset, device, inode and path.
    fn parse(line: &[u8]) -> Option<Self> {
        let (fields, path) = line.split_at(memchr::memchr(b'/', line)?);
        let mut fields = std::str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let (start, _) = fields.next()?.split_once('-')?;
        let offset = u64::from_str_radix(fields.nth(1)?, 16).ok()?;
        if offset != 0 {
            return None;
        }
        let former_path = path.strip_suffix(b" (deleted)");
        Some(Self {
            path: OsStr::from_bytes(former_path.unwrap_or(path)).into(),
            start: u64::from_str_radix(start, 16).ok()?,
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

    pub(super) fn mapping_count(&self, status: &Status) -> Result<u64> {
        let text = self.read_guarded(status, "maps", PROC_FILE_LIMIT)?;
        Ok(memchr::memchr_iter(b'\n', &text).count() as u64)
    }
}
