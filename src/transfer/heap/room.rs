//! How large a dump will be, and where it fits.

use std::fs::File;
use std::path::PathBuf;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::sys::statvfs::{Statvfs, fstatvfs, statvfs};

use crate::error::{Error, Result};

/// Where a dump may wait for a slow reader. `/var/tmp` is on disk more often than `/tmp`.
pub fn spool_dirs() -> Vec<PathBuf> {
    let mut dirs: Vec<_> = std::env::var_os("TMPDIR")
        .into_iter()
        .map(PathBuf::from)
        .collect();
    dirs.extend(["/var/tmp", "/tmp", "."].map(PathBuf::from));
    dirs.retain(|dir| tempfile::tempfile_in(dir).is_ok());
    dirs
}

/// The first of our own directories that has `needed` bytes free.
pub fn first_with(dirs: &[PathBuf], needed: u64) -> Result<PathBuf> {
    // Some file systems do not tell their size.
    let free_in = |dir: &PathBuf| {
        statvfs(dir)
            .ok()
            .filter(|found| found.blocks() > 0)
            .map_or(u64::MAX, |found| free(&found))
    };
    dirs.iter()
        .find(|dir| free_in(dir) >= needed)
        .cloned()
        .ok_or_else(|| {
            let names: Vec<_> = dirs.iter().map(|dir| dir.display().to_string()).collect();
            let place = if names.is_empty() {
                "any temporary directory".into()
            } else {
                names.join(" or ")
            };
            Error::NoRoom {
                place,
                needed,
                free: dirs.iter().map(free_in).max().unwrap_or(0),
            }
        })
}

/// Runs `write` with about `bytes` set aside for `file`, and gives back what it did not use. A disk takes writes a
/// third faster into space that is set aside, so this is done wherever there is plenty.
pub fn with_reserved<T>(file: &File, bytes: u64, write: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_disk = fstatfs(file).is_ok_and(|found| found.filesystem_type() != TMPFS_MAGIC);
    if is_disk && fstatvfs(file).is_ok_and(|found| free(&found) / 4 > bytes) {
        let _ = fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as i64);
    }
    let written = write()?;
    file.metadata()
        .and_then(|metadata| file.set_len(metadata.len()))
        .map(|()| written)
        .map_err(Error::Output)
}

pub fn free(file_system: &Statvfs) -> u64 {
    file_system
        .blocks_available()
        .saturating_mul(file_system.fragment_size())
}
