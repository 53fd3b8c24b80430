//! A heap dump through a file in the JVM's file system, for JDK 8, which can write to nothing else.

use std::fs::File;

use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use super::{Dump, room};
use crate::attach::Request;
use crate::error::{Doing, Error, Result};
use crate::jvm::scratch::{Scratch, TICK};
use crate::jvm::verdict;
use crate::process::{Dir, View};

const NAME: &str = "heap.hprof";

impl Dump<'_> {
    /// Gives the dump as an open file that no longer has a name.
    pub(super) fn stage(&self) -> Result<File> {
        let view = self.jvm.view()?;
        let scratch = Scratch::create(&view, &self.staging_dir(&view)?, &[NAME.into()], &[])?;
        let path = scratch.path(NAME);
        let request = Request::new("dumpheap", &[&path, self.objects.argument()]);
        let entry = || view.peek(|| scratch.dir.entry(NAME));
        let mut pending = self.call.submit(&request)?;
        pending.wait(TICK, || {
            entry().map(|entry| self.progress("dumping", entry.map_or(0, |entry| entry.metadata.len()), self.heap_used))
        })?;
        verdict::body(view.pid(), &request, pending.reply()?)?;
        let entry = entry()?;
        view.act(|| entry?.open())?.doing("open the heap dump")
    }

    /// A directory with room, on disk if possible: a file in memory counts against a container's limit.
    fn staging_dir(&self, view: &View) -> Result<Dir> {
        // References take twice the room in a dump, and class data comes on top.
        let needed = (self.heap_used / 2).saturating_mul(3).saturating_add(2 << 20);
        let headroom = view.memory_headroom().unwrap_or(u64::MAX);
        let mut dirs: Vec<_> = (self.jvm.writable_dirs(view)?.into_iter())
            .map(|dir| {
                let in_memory = fstatfs(&dir).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC);
                let free = dir.file_system().map_or(0, |found| room::free(&found));
                (in_memory, if in_memory { free.min(headroom) } else { free }, dir)
            })
            .collect();
        dirs.sort_by_key(|(in_memory, ..)| *in_memory);
        let most = dirs.iter().map(|(_, free, _)| *free).max().unwrap_or(0);
        let place = || format!("any directory of JVM {}, where this JDK must write it first", view.pid());
        let found = dirs.into_iter().find(|(_, free, _)| *free >= needed);
        found.map(|(.., dir)| dir).ok_or_else(|| Error::NoRoom { place: place(), needed, free: most })
    }
}
