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

/// Sums what `GC.heap_info` says is used. Shenandoah writes `4096K used`, and the others `used 4096K`.
pub fn heap_used(info: &str) -> Option<u64> {
    let size = |word: &str| {
        let (digits, unit) = word.split_at_checked(word.len().checked_sub(1)?)?;
        digits
            .parse::<u64>()
            .ok()?
            .checked_mul(1 << (10 * "BKMG".find(unit)?))
    };
    let heap = info
        .lines()
        .take_while(|line| !line.trim_start().starts_with("Metaspace"));
    let phrases = heap
        .flat_map(|line| line.split(','))
        .map(|phrase| phrase.split_whitespace().collect::<Vec<_>>());
    let used = |words: Vec<&str>| {
        words.windows(2).find_map(|pair| match pair {
            ["used", amount] | [amount, "used"] => size(amount),
            _ => None,
        })
    };
    phrases.filter_map(used).reduce(u64::saturating_add)
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_the_used_heap_of_each_collector() {
        for (info, kilobytes) in [
            (
                " garbage-first heap   total 387072K, used 1024K [0x06, 0x08)\n Metaspace  used 3451K, capacity 4486K\n",
                1024,
            ),
            (
                " PSYoungGen  total 113152K, used 7K [0x07)\n  eden space 97280K, 8% used [0x07)\n ParOldGen  total 9K, used 5K [0x06)\n",
                12,
            ),
            (
                " ZHeap           used 10M, capacity 378M, max capacity 6028M\n",
                10 << 10,
            ),
            (
                "Shenandoah Heap\n 6028M max, 6028M soft max, 378M committed, 4096K used\n",
                4096,
            ),
        ] {
            assert_eq!(super::heap_used(info), Some(kilobytes << 10), "{info}");
        }
    }
}
