//! Finding and reading a JVM's hsperfdata file.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{CLOCK_SLACK, Libraries};
use crate::error::{Doing, Error, Result};
use crate::formats::perfdata::{Counters, MOST_BYTES};
use crate::process::{MappedFile, TargetFs};

const DIR_PREFIX: &[u8] = b"hsperfdata_";
/// A temp directory may be huge, and the counters are never essential to a search.
const SEARCH_LIMIT: usize = 20_000;

/// An open counter file. It is read, not mapped: a mapping would crash us if the file shrank.
#[derive(Debug)]
pub struct CounterFile(File);

impl CounterFile {
    /// The very file that the JVM has mapped.
    pub fn mapped(target: &TargetFs, libraries: &Libraries) -> Result<Self> {
        let missing = || Error::NoCounters {
            pid: target.pid(),
            reason: "it has no hsperfdata file".into(),
        };
        let Some(mapped @ MappedFile { deleted: false, .. }) = &libraries.counters else {
            return Err(missing());
        };
        let opened = target.open(&target.inner_path(&mapped.path))?;
        Ok(Self(opened.map_err(|_| missing())?))
    }

    /// A file with the JVM's pid and uid that is not a leftover. This spares reading a long memory
    /// map, but can be misled by a JVM with the same pid in a shared directory.
    pub fn search(target: &TargetFs, temp_dirs: &[PathBuf]) -> Option<Self> {
        let file_name = target.status.inner_pid.to_string();
        for path in temp_dirs {
            let Ok(Ok(dir)) = target.dir(path) else {
                continue;
            };
            let Ok(names) = dir.names() else { continue };
            for name in names.take(SEARCH_LIMIT) {
                if !name.as_bytes().starts_with(DIR_PREFIX) {
                    continue;
                }
                let Ok(Ok(file)) = target.open(&path.join(name).join(&file_name)) else {
                    continue;
                };
                let file = Self(file);
                if file.belongs_to(target) == Some(true) {
                    return Some(file);
                }
            }
        }
        None
    }

    fn belongs_to(&self, target: &TargetFs) -> Option<bool> {
        if self.0.metadata().ok()?.uid() != target.status.ids.uid {
            return Some(false);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        let forked = now.saturating_sub(target.process.age().ok()? + CLOCK_SLACK);
        // This is 0 until the JVM has started.
        let created = self.read().ok()?.number("sun.rt.createVmBeginTime")?;
        Some(created == 0 || created as u128 >= forked.as_millis())
    }

    pub fn read(&self) -> Result<Counters> {
        let size = self.0.metadata().doing("read the counters")?.len();
        let mut bytes = vec![0; size.min(MOST_BYTES) as usize];
        let length = self.0.read_at(&mut bytes, 0).doing("read the counters")?;
        bytes.truncate(length);
        Counters::parse(bytes)
    }
}

pub fn is_counter_file(path: &Path, inner_pid: u32) -> bool {
    let dir = path.parent().and_then(Path::file_name).unwrap_or_default();
    dir.as_bytes().starts_with(DIR_PREFIX) && path.ends_with(inner_pid.to_string())
}
