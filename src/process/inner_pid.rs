//! A process's pid in its own pid namespace, on a kernel whose `status` does not tell: before Linux 4.1, and gVisor.

use std::path::Path;

use nix::fcntl::readlinkat;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use procfs::FromRead;
use procfs::process::Stat;

use super::{Process, Status, TargetFs};

impl Process {
    /// Gives `None` if the process is in another pid namespace, and has no `/proc` there that shows it.
    pub(super) fn find_inner_pid(&self, status: &Status) -> Option<u32> {
        let target = TargetFs::new(self, status.clone()).ok()?;
        let ours = std::fs::read_link("/proc/self/ns/pid").ok();
        let theirs = target
            .peek(|| Ok(readlinkat(&self.dir, &*status.entry("ns/pid"))?))
            .ok()
            .and_then(Result::ok);
        match (ours, theirs) {
            (Some(ours), Some(theirs)) if ours != theirs => self.pid_in_own_proc(&target),
            // A process that is closed to us is refused for that reason.
            _ => Some(self.pid),
        }
    }

    /// Its own `/proc` must list it once, with the same start and stack.
    fn pid_in_own_proc(&self, target: &TargetFs) -> Option<u32> {
        let proc = target.dir(Path::new("/proc")).ok()?.ok()?;
        if fstatfs(&proc).ok()?.filesystem_type() != PROC_SUPER_MAGIC {
            return None;
        }
        let wanted = self.stat("stat").ok()?;
        let is_same = |pid: &u32| {
            let file = proc
                .subdir(pid.to_string())
                .and_then(|dir| dir.entry("stat")?.open());
            let stat = file
                .ok()
                .and_then(|file| Stat::from_read(std::io::Read::take(file, 4096)).ok());
            stat.is_some_and(|stat| {
                (stat.starttime, stat.startstack, &stat.comm)
                    == (wanted.starttime, wanted.startstack, &wanted.comm)
            })
        };
        let pids = proc
            .names()
            .ok()?
            .filter_map(|name| name.to_str()?.parse().ok());
        match pids.filter(is_same).collect::<Vec<u32>>()[..] {
            // Our own pid for it means that this /proc is of our namespace, not of its own.
            [pid] if pid != self.pid => Some(pid),
            _ => None,
        }
    }
}
