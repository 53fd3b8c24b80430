//! The files that a process has mapped.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::fcntl::OFlag;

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
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut fields = std::str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let start = u64::from_str_radix(fields.next()?.split('-').next()?, 16).ok()?;
        let offset = u64::from_str_radix(fields.nth(1)?, 16).ok()?;
        let deleted = path.strip_suffix(b" (deleted)");
        let path = OsStr::from_bytes(deleted.unwrap_or(path)).into();
        (offset == 0).then_some(Self {
            path,
            start,
            deleted: deleted.is_some(),
        })
    }
}

impl Process {
    /// Takes about a microsecond for each mapping, and some servers have 60,000.
    pub fn mapped_files(&self, status: &Status) -> Result<Vec<MappedFile>> {
        Ok(self
            .mapped_files_within(status, PROC_FILE_LIMIT)?
            .unwrap_or_default())
    }

    pub(super) fn mapping_count(&self, status: &Status) -> Result<u64> {
        let name = status.entry("maps");
        let text = self.read_up_to(
            self.open_guarded(status, &name, OFlag::O_RDONLY)?,
            &name,
            PROC_FILE_LIMIT,
        )?;
        Ok(memchr::memchr_iter(b'\n', &text).count() as u64)
    }

    /// The mapped files, unless the text that lists them is longer than `bytes`.
    pub fn mapped_files_within(
        &self,
        status: &Status,
        bytes: u64,
    ) -> Result<Option<Vec<MappedFile>>> {
        let name = status.entry("maps");
        let text = self.read_up_to(
            self.open_guarded(status, &name, OFlag::O_RDONLY)?,
            &name,
            bytes,
        )?;
        Ok(((text.len() as u64) < bytes).then(|| {
            text.split(|&byte| byte == b'\n')
                .filter_map(MappedFile::parse)
                .collect()
        }))
    }
}
