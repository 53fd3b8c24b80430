//! A process's threads.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use nix::fcntl::OFlag;
use procfs::process::Stat;

use super::dir::numbers_in;
use super::{Process, Status, cpu_time_in};
use crate::error::Result;

impl Process {
    /// The thread ids, oldest first, fetched as they are needed.
    pub fn task_ids(&self) -> impl Iterator<Item = u32> + use<> {
        let tasks = self.open_entry("task", OFlag::O_DIRECTORY);
        tasks.into_iter().flat_map(numbers_in)
    }

    /// The directory that lists the threads.
    pub fn task_dir(&self) -> Result<File> {
        let opened = self.open_entry("task", OFlag::O_DIRECTORY);
        opened.map_err(|cause| self.failure("task", cause))
    }

    /// A thread's name as the kernel keeps it, cut at 15 bytes.
    pub fn task_name(&self, tid: u32) -> Option<String> {
        let path = format!("task/{tid}/comm");
        let mut file = self.open_entry(&path, OFlag::O_RDONLY).ok()?;
        let mut buffer = [0; 64];
        let length = file.read(&mut buffer).ok()?;
        let name = buffer[..length].strip_suffix(b"\n")?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    /// Whether a thread has this name, or a shortened form of it.
    pub fn task_is_named(&self, tid: u32, name: &str) -> bool {
        self.task_name(tid)
            .is_some_and(|kept| stands_for(&kept, name))
    }

    /// The oldest thread with this name.
    pub fn task_named(&self, name: &str) -> Option<u32> {
        self.task_ids().find(|&tid| self.task_is_named(tid, name))
    }

    pub fn task_status(&self, tid: u32) -> Result<Status> {
        let task = format!("task/{tid}/");
        Ok(Status::parse(&self.read(&format!("{task}status"))?, task))
    }

    pub fn task_stat(&self, tid: u32) -> Result<Stat> {
        self.stat(&format!("task/{tid}/stat"))
    }

    pub fn task_cpu_time(&self, tid: u32) -> Result<Duration> {
        Ok(cpu_time_in(&self.task_stat(tid)?))
    }
}

/// The kernel keeps 15 bytes of a name. Most programs drop the end, and HotSpot drops the middle
/// since JDK-8368124.
fn stands_for(kept: &str, name: &str) -> bool {
    const KEPT_BYTES: usize = 15;
    if kept.len() < KEPT_BYTES {
        return kept == name;
    }
    match kept.split_once("..") {
        Some((start, end)) => {
            name.starts_with(start) && name.ends_with(end.trim_start_matches('.'))
        }
        None => name.starts_with(kept),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_known_however_it_was_shortened() {
        for kept in ["Signal Dispatch", "Signal ..atcher", "Signal...atcher"] {
            assert!(super::stands_for(kept, "Signal Dispatcher"), "{kept}");
        }
        for kept in ["Signal", "Signal ..andler", ".."] {
            assert!(!super::stands_for(kept, "Signal Dispatcher"), "{kept}");
        }
    }
}
