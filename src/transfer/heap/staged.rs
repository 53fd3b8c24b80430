//! A heap dump through a file in the JVM's file system. JDK 8 can write to nothing else, and the pause of any JDK
//! then depends on nothing that happens to us.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use super::{Dump, room};
use crate::attach::verdict;
use crate::attach::{Request, leftovers};
use crate::error::{Doing, Error, Result};
use crate::process::{Dir, TargetFs};
use crate::transfer::scratch::{TICK, volumes};

const NAME: &str = "heap.hprof";
/// The application may need its disk meanwhile, so a twentieth of it stays free, or this much if that is less.
const MOST_RESERVE: u64 = 1 << 30;

impl Dump<'_> {
    /// Gives the dump as an open file that no longer has a name. `why` tells why it is not piped, and
    /// `destination` is our directory that it is bound for.
    pub(super) fn stage(&self, why: &'static str, destination: &Path) -> Result<File> {
        let target = self.jvm.target_fs()?;
        let parent = self.staging_dir(&target, why, destination)?;
        self.jvm.client.options.step(format_args!(
            "the JVM writes a file in {}: {why}",
            parent.path.display()
        ));
        let scratch = self.jvm.scratch_in(&target, &parent)?;
        let path = scratch.path(NAME);
        let request = Request::new("dumpheap", &[&path, self.objects.argument()]);
        let entry = || target.peek(|| scratch.dir.entry(NAME));
        let mut pending = self.call.submit(&request)?;
        pending.wait(TICK, || {
            self.progress(
                "dumping",
                entry()?.map_or(0, |entry| entry.metadata.len()),
                self.heap_used,
            );
            Ok(())
        })?;
        verdict::body(target.pid(), &request, pending.reply()?)?;
        let entry = entry()?;
        let file = target.act(|| entry?.open())?.doing("open the heap dump")?;
        scratch.remove_unused();
        super::checked(&file)?;
        Ok(file)
    }

    /// A directory with room, on disk if possible: a file in memory counts against a container's limit.
    fn staging_dir(&self, target: &TargetFs, why: &'static str, destination: &Path) -> Result<Dir> {
        // References take twice the room in a dump, and class data comes on top.
        let size = (self.heap_used / 2)
            .saturating_mul(3)
            .saturating_add(2 << 20);
        // A JVM that writes parts holds the heap twice while it merges them.
        let needed = if self.has_parts() {
            size.saturating_mul(2)
        } else {
            size
        };
        let headroom = target.memory_headroom().unwrap_or(u64::MAX);
        let mut places = Vec::new();
        for dir in self.spare_dirs(target, destination)? {
            leftovers::clear(target, &dir);
            let Ok(file_system) = dir.file_system() else {
                continue;
            };
            let reserve = (file_system
                .blocks()
                .saturating_mul(file_system.fragment_size())
                / 20)
                .min(MOST_RESERVE);
            let free = room::free(&file_system).saturating_sub(reserve);
            let is_in_memory =
                fstatfs(&dir).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC);
            places.push((
                is_in_memory,
                if is_in_memory {
                    free.min(headroom)
                } else {
                    free
                },
                dir,
            ));
        }
        places.sort_by_key(|(is_in_memory, ..)| *is_in_memory);
        let most_free = places.iter().map(|(_, free, _)| *free).max().unwrap_or(0);
        match places.into_iter().find(|(_, free, _)| *free >= needed) {
            Some((.., dir)) => Ok(dir),
            None => Err(Error::NoStagingRoom {
                pid: target.pid(),
                why,
                needed,
                free: most_free,
            }),
        }
    }

    /// The JVM's directories that are meant for such a file. A volume with anything in it may be a database's.
    fn spare_dirs(&self, target: &TargetFs, destination: &Path) -> Result<Vec<Dir>> {
        let mut paths = Vec::new();
        let configured = PathBuf::from(self.call.brief().flag("HeapDumpPath")?.to_string());
        if !configured.as_os_str().is_empty() {
            // The flag names a directory or a file.
            let configured = target.working_path().unwrap_or_default().join(configured);
            let is_dir = target.dir(&configured).is_ok_and(|dir| dir.is_ok());
            paths.extend(
                configured
                    .ancestors()
                    .nth(usize::from(!is_dir))
                    .map(Path::to_owned),
            );
        }
        paths.extend(self.jvm.temp_paths()?);
        paths.extend(
            destination
                .canonicalize()
                .ok()
                .filter(|path| is_shared(target, path)),
        );
        let mut dirs = target.writable_dirs(&paths)?;
        for volume in target.writable_dirs(&volumes(target))? {
            if target.act(|| volume.is_empty())?.unwrap_or(false) {
                dirs.push(volume);
            }
        }
        Ok(dirs)
    }
}

/// Whether a path is the same directory for the JVM as for us.
fn is_shared(target: &TargetFs, path: &Path) -> bool {
    let (Ok(ours), Ok(Ok(theirs))) = (path.metadata(), target.find(path)) else {
        return false;
    };
    (ours.dev(), ours.ino()) == (theirs.metadata.dev(), theirs.metadata.ino())
}
