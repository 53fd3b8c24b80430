//! A process's pid in its own pid namespace, on a kernel whose `status` does not tell: before Linux
//! 4.1, and gVisor.

use std::io::Read;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use procfs::FromRead;
use procfs::process::Stat;

use super::{Dir, Process, Status, TargetFs};

impl Process {
    /// Gives `None` if the process is in another pid namespace, and has no `/proc` there that shows
    /// it.
    pub(super) fn find_inner_pid(&self, status: &Status) -> Option<u32> {
        let target = TargetFs::new(self, status.clone()).ok()?;
        let ours = own_pid_namespace();
        let theirs = target.link("ns/pid").ok();
        match (ours, theirs) {
            (Some(ours), Some(theirs)) if ours != theirs => self.pid_in_own_proc(&target),
            // A process that is closed to us is refused later, for that reason.
            _ => Some(self.pid),
        }
    }

    /// Looks in the process's own `/proc` for the one entry with its start time, stack and name.
    fn pid_in_own_proc(&self, target: &TargetFs) -> Option<u32> {
        let proc = target.dir(Path::new("/proc")).ok()?.ok()?;
        if fstatfs(&proc).ok()?.filesystem_type() != PROC_SUPER_MAGIC {
            return None;
        }
        let identity = |stat: Stat| (stat.starttime, stat.startstack, stat.comm);
        let wanted = identity(self.stat("stat").ok()?);
        let mut matches = Vec::new();
        for name in proc.names().ok()? {
            if let Some(pid) = name.to_str().and_then(|name| name.parse::<u32>().ok())
                && stat_in(&proc, pid).is_some_and(|stat| identity(stat) == wanted)
            {
                matches.push(pid);
            }
        }
        match matches[..] {
            // Our own pid for it means that this /proc is of our namespace, not of its own.
            [pid] if pid != self.pid => Some(pid),
            _ => None,
        }
    }
}

/// Gives `None` on gVisor, which makes up a new name for the same namespace in each place.
fn own_pid_namespace() -> Option<PathBuf> {
    let of_process = std::fs::read_link("/proc/self/ns/pid").ok()?;
    let of_thread = std::fs::read_link(format!("/proc/self/task/{}/ns/pid", nix::unistd::gettid()));
    match of_thread {
        Ok(of_thread) if of_thread != of_process => None,
        _ => Some(of_process),
    }
}

fn stat_in(proc: &Dir, pid: u32) -> Option<Stat> {
    let entry = proc.subdir(pid.to_string()).ok()?.entry("stat").ok()?;
    Stat::from_read(entry.open().ok()?.take(4096)).ok()
}
