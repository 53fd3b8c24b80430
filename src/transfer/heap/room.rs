//! Where a dump fits.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::sys::statvfs::{Statvfs, fstatvfs, statvfs};

use crate::error::{Error, Result};
use crate::process::spare_memory;

/// The application may need its disk meanwhile, so a twentieth of it stays free, or this much if
/// that is less.
const MOST_RESERVE: u64 = 1 << 30;

/// Where a dump may wait for a slow reader. `/var/tmp` is on disk more often than `/tmp`.
pub fn spool_dirs() -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    dirs.extend(std::env::var_os("TMPDIR").map(PathBuf::from));
    dirs.extend(["/var/tmp", "/tmp", "."].map(PathBuf::from));
    dirs.retain(|dir| tempfile::tempfile_in(dir).is_ok());
    dirs
}

/// Where a dump of unknown size may wait, and how much can be spared there. That is `$TMPDIR` if it
/// is set.
pub fn roomiest_spool_dir() -> (PathBuf, u64) {
    let mut best = (PathBuf::from("."), 0);
    for dir in spool_dirs() {
        let bytes = spare_in(&dir);
        if std::env::var_os("TMPDIR").is_some_and(|chosen| chosen == dir) {
            return (dir, bytes);
        }
        // Two directories on one disk differ only by what is written between the looks.
        if bytes / 2 > best.1 {
            best = (dir, bytes);
        }
    }
    best
}

/// What a file that is only needed for a while may take. One in memory counts against the same
/// limit as our own memory does.
pub fn spare_in(dir: &Path) -> u64 {
    let mut bytes = match statvfs(dir) {
        Ok(found) if found.blocks() > 0 => spare(&found),
        _ => u64::MAX,
    };
    if File::open(dir).is_ok_and(is_in_memory) {
        bytes = bytes.min(spare_memory() / 2);
    }
    bytes
}

/// The first of our own directories that has `needed` bytes free.
pub fn first_with(dirs: &[PathBuf], needed: u64) -> Result<PathBuf> {
    let mut most_free = 0;
    for dir in dirs {
        let free = free_in(dir);
        if free >= needed {
            return Ok(dir.clone());
        }
        most_free = most_free.max(free);
    }
    let names: Vec<_> = dirs.iter().map(|dir| dir.to_string_lossy()).collect();
    let place = if names.is_empty() {
        "any temporary directory".into()
    } else {
        names.join(" or ")
    };
    Err(Error::NoRoom {
        place,
        needed,
        free: most_free,
    })
}

/// Runs `write` with about `bytes` set aside for `file`, and gives back what it did not use. A disk
/// takes writes a third faster into space that is set aside, so this is done wherever there is
/// plenty.
pub fn with_reserved<T>(file: &File, bytes: u64, write: impl FnOnce() -> Result<T>) -> Result<T> {
    let has_plenty = fstatvfs(file).is_ok_and(|found| free(&found) / 4 > bytes);
    if has_plenty && !is_in_memory(file) {
        let _ = fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as i64);
    }
    let written = write()?;
    let length = file.metadata().map_err(Error::Output)?.len();
    file.set_len(length).map_err(Error::Output)?;
    Ok(written)
}

pub fn free(file_system: &Statvfs) -> u64 {
    file_system
        .blocks_available()
        .saturating_mul(file_system.fragment_size())
}

/// What may be written without filling a file system.
pub fn spare(file_system: &Statvfs) -> u64 {
    let size = file_system
        .blocks()
        .saturating_mul(file_system.fragment_size());
    free(file_system).saturating_sub((size / 20).min(MOST_RESERVE))
}

pub fn is_in_memory(file: impl AsFd) -> bool {
    fstatfs(file).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC)
}

fn free_in(dir: &Path) -> u64 {
    match statvfs(dir) {
        Ok(found) if found.blocks() > 0 => free(&found),
        // Some file systems do not tell their size.
        _ => u64::MAX,
    }
}
