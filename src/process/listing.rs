//! The processes that we can see, and why we may see too few.

use std::fs::File;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::signal::kill;
use nix::sys::stat::fstatat;
use nix::unistd::Pid;

use super::dir::numbers_in;
use super::{Process, mounts};
use crate::error::{Doing, Result};

/// Every process that has at least this many threads.
///
/// The link count of its `task` directory tells, at a fraction of the cost of its status.
pub fn with_threads(least: u64) -> Result<impl Iterator<Item = Process>> {
    let proc = File::open("/proc").doing("list /proc")?;
    let pids = numbers_in(proc.try_clone().doing("list /proc")?);
    let has_enough = move |pid: &u32| {
        let tasks = fstatat(&proc, &*format!("{pid}/task"), AtFlags::empty());
        // Two of the links are "." and "..". The type of the count depends on the architecture.
        tasks.is_ok_and(|tasks| u128::from(tasks.st_nlink) >= u128::from(least + 2))
    };
    Ok(pids
        .filter(has_enough)
        .filter_map(|pid| Process::open_listed(pid).ok()))
}

/// Whether `/proc` is mounted with `hidepid`, and so keeps other users' processes from the caller.
pub fn are_others_hidden() -> bool {
    if File::open("/proc/1/status").is_ok() {
        return false;
    }
    let mut own = mounts::own().into_iter();
    own.any(|mount| mount.mount_point == *"/proc" && mount.super_options.contains_key("hidepid"))
}

/// Whether `hidepid` keeps this process from us. `kill` still tells one that we may not signal from
/// one that does not exist.
pub(super) fn is_hidden(pid: u32) -> bool {
    let Ok(pid @ 1..) = i32::try_from(pid) else {
        return false;
    };
    kill(Pid::from_raw(pid), None) == Err(Errno::EPERM) && are_others_hidden()
}
