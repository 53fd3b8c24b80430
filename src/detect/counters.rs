//! Finding and reading a JVM's hsperfdata file.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Libraries;
use crate::error::{Doing, Error, Result};
use crate::formats::perfdata::Counters;
use crate::process::TargetFs;

/// The largest `PerfDataMemorySize` that HotSpot accepts.
const SIZE_LIMIT: u64 = 2 << 20;
const DIR_PREFIX: &[u8] = b"hsperfdata_";
/// A temp directory may be huge, and the counters are never essential to a search.
const SEARCH_LIMIT: usize = 20_000;

/// An open counter file. It is read, not mapped: a mapping would crash us if the file shrank.
#[derive(Debug)]
pub struct CounterFile(File);

impl CounterFile {
    /// The very file that the JVM has mapped.
    pub fn mapped(target: &TargetFs, libraries: &Libraries) -> Result<Self> {
        let missing = || Error::NoCounters { pid: target.pid() };
        let mapped = libraries
            .counters
            .as_ref()
            .filter(|file| !file.deleted)
            .ok_or_else(missing)?;
        Ok(Self(
            target
                .open(&target.inner_path(&mapped.path))?
                .map_err(|_| missing())?,
        ))
    }

    /// A file with the JVM's pid and uid that is not a leftover. Spares reading a long memory map, but can
    /// be misled by a JVM with the same pid in a shared directory.
    pub fn search(target: &TargetFs, temp_dirs: &[PathBuf]) -> Option<Self> {
        let forked = SystemTime::now() - target.process.age().ok()? - Duration::from_secs(1);
        let is_current = |file: &Self| {
            let created = file.read().ok()?.number("sun.rt.createVmBeginTime")?;
            let is_its_own = file.0.metadata().ok()?.uid() == target.status.ids.uid;
            Some(
                is_its_own
                    && (created == 0
                        || created as u128 >= forked.duration_since(UNIX_EPOCH).ok()?.as_millis()),
            )
        };
        temp_dirs.iter().find_map(|path| {
            let names = target
                .dir(path)
                .ok()?
                .ok()?
                .names()
                .ok()?
                .take(SEARCH_LIMIT);
            names
                .filter(|name| name.as_bytes().starts_with(DIR_PREFIX))
                .find_map(|name| {
                    let file = target
                        .open(&path.join(name).join(target.status.inner_pid.to_string()))
                        .ok()?
                        .ok()?;
                    Some(Self(file)).filter(|file| is_current(file) == Some(true))
                })
        })
    }

    pub fn read(&self) -> Result<Counters> {
        let mut bytes = vec![
            0;
            self.0
                .metadata()
                .doing("read the counters")?
                .len()
                .min(SIZE_LIMIT) as usize
        ];
        let length = self.0.read_at(&mut bytes, 0).doing("read the counters")?;
        bytes.truncate(length);
        Counters::parse(bytes)
    }
}

pub fn is_counter_file(path: &Path, inner_pid: u32) -> bool {
    let dir = path.parent().and_then(Path::file_name).unwrap_or_default();
    dir.as_bytes().starts_with(DIR_PREFIX) && path.ends_with(inner_pid.to_string())
}
