//! A heap dump through a file in the JVM's file system. JDK 8 can write to nothing else, and the
//! pause of any JDK then depends on nothing that happens to us.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Dump, TICK, check_and_rewind, room};
use crate::attach::{Preflight, Request, leftovers, verdict};
use crate::error::{Doing, Error, Result};
use crate::process::{Dir, TargetFs};
use crate::transfer::places;
use crate::transfer::scratch::Scratch;

const NAME: &str = "heap.hprof";

impl Dump<'_> {
    /// Gives the dump as an open file that no longer has a name. `why` tells why it is not piped,
    /// and `destination` is our directory that it is bound for.
    pub(super) fn stage(&self, why: &'static str, destination: &Path) -> Result<File> {
        let preflight = self.call.client.preflight()?;
        let target = preflight.target_fs()?;
        let parent = self.staging_dir(&preflight, why, destination)?;
        preflight.options.step(format_args!(
            "the JVM writes a file in {}: {why}",
            parent.path.display()
        ));
        let scratch = Scratch::create(&preflight, &parent)?;
        let path = scratch.path(NAME);
        let request = Request::new("dumpheap", &[&path, self.objects.argument()]);
        // The JVM writes on through its descriptor. Without a name the dump is gone even if our
        // cleaner is killed along with us.
        let take_file = || scratch.take(NAME);
        let mut taken: Option<File> = None;
        let mut pending = self.call.submit(&request)?;
        pending.wait(TICK, || {
            if taken.is_none() {
                taken = target.act(take_file)?.ok();
            }
            let metadata = taken.as_ref().and_then(|file| file.metadata().ok());
            let written = metadata.map_or(0, |metadata| metadata.len());
            self.progress("dumping", written, self.heap_used);
            Ok(())
        })?;
        verdict::body(&request, pending.reply()?)?;
        let file = match taken {
            Some(file) => file,
            None => target.act(take_file)?.doing("open the heap dump")?,
        };
        scratch.remove_unused();
        check_and_rewind(&file)?;
        Ok(file)
    }

    /// A directory with room, on disk if possible, because a file in memory counts against a
    /// container's limit.
    fn staging_dir(
        &self,
        preflight: &Preflight,
        why: &'static str,
        destination: &Path,
    ) -> Result<Dir> {
        let target = preflight.target_fs()?;
        // References take twice the room in a dump, and class data comes on top.
        let mut needed = (self.heap_used / 2)
            .saturating_mul(3)
            .saturating_add(2 << 20);
        if self.support.in_parts {
            // The JVM holds the heap twice while it merges the parts.
            needed = needed.saturating_mul(2);
        }
        let mut dirs = self.spare_dirs(preflight, destination)?;
        dirs.sort_by_key(|dir| room::is_in_memory(dir));
        let mut most_free = 0;
        for dir in dirs {
            leftovers::clear(target, &dir);
            let free = spare_bytes(target, &dir);
            if free >= needed {
                return Ok(dir);
            }
            most_free = most_free.max(free);
        }
        Err(Error::NoStagingRoom {
            pid: target.pid(),
            why,
            needed,
            free: most_free,
        })
    }

    /// The JVM's directories that are meant for such a file. A volume with anything in it may be a
    /// database's.
    fn spare_dirs(&self, preflight: &Preflight, destination: &Path) -> Result<Vec<Dir>> {
        let target = preflight.target_fs()?;
        let mut paths = Vec::new();
        paths.extend(self.configured_dir(target)?);
        paths.extend(places::temp_paths(preflight));
        if let Ok(destination) = destination.canonicalize()
            && is_shared(target, &destination)
        {
            paths.push(destination);
        }
        let mut dirs = target.writable_dirs(&paths)?;
        for volume in target.writable_dirs(&places::volumes(target))? {
            if target.act(|| volume.is_empty())?.unwrap_or(false) {
                dirs.push(volume);
            }
        }
        Ok(dirs)
    }

    /// The directory of `HeapDumpPath`, which may name a directory or a file.
    fn configured_dir(&self, target: &TargetFs) -> Result<Option<PathBuf>> {
        let configured = self.call.brief().flag("HeapDumpPath")?.to_string();
        if configured.is_empty() {
            return Ok(None);
        }
        let mut path = target.working_path().unwrap_or_default().join(configured);
        if !matches!(target.dir(&path), Ok(Ok(_))) {
            path.pop();
        }
        Ok(Some(path))
    }
}

/// How much may be written to a directory without putting the application at risk.
fn spare_bytes(target: &TargetFs, dir: &Dir) -> u64 {
    let Ok(file_system) = dir.file_system() else {
        return 0;
    };
    let spare = room::spare(&file_system);
    if room::is_in_memory(dir) {
        return spare.min(target.memory_headroom().unwrap_or(u64::MAX));
    }
    spare
}

/// Whether a path is the same directory for the JVM as for us.
fn is_shared(target: &TargetFs, path: &Path) -> bool {
    let (Ok(ours), Ok(Ok(theirs))) = (path.metadata(), target.find(path)) else {
        return false;
    };
    (ours.dev(), ours.ino()) == (theirs.metadata.dev(), theirs.metadata.ino())
}
