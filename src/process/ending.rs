//! How a process that is not our child has ended.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;
use rustix::process::{PidfdFlags, pidfd_open};

use super::cgroup::Cgroup;
use super::{Process, TargetFs};
use crate::sys::cancel::Cancel;
use crate::sys::pidfd;

/// How long a process that has begun to exit gets to finish.
const LONGEST_EXIT: Duration = Duration::from_secs(2);

/// Holds, while a process lives, what will tell how it ended.
pub struct EndingWitness {
    pidfd: Option<OwnedFd>,
    group: Option<Cgroup>,
    /// The OOM killer's victims so far, in that group and on the machine.
    group_kills: Option<u64>,
    machine_kills: Option<u64>,
}

pub struct Ending {
    /// It is missing where the kernel does not keep it, and the parent was quicker than we.
    pub status: Option<ExitStatus>,
    /// Whether the OOM killer has lately struck in the process's group. That is not known once the
    /// group has been removed.
    pub oom_kill_in_group: Option<bool>,
    pub oom_kill_on_machine: bool,
}

impl EndingWitness {
    pub fn new(target: &TargetFs) -> Self {
        let process = target.process;
        let pidfd = process
            .typed_pid()
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()));
        let mut witness = Self {
            // The check comes second, to prove that the pidfd is of this process.
            pidfd: pidfd.ok().filter(|_| !process.has_exited()),
            group: target.cgroups("memory").into_iter().next(),
            group_kills: None,
            machine_kills: None,
        };
        witness.note_kills(process);
        witness
    }

    /// Takes note of the kills that the process has survived.
    pub fn note_kills(&mut self, process: &Process) {
        let kills = self.kills();
        // A victim is counted before it dies.
        if !process.is_doomed() {
            (self.group_kills, self.machine_kills) = kills;
        }
    }

    pub fn ending(&self, process: &Process, cancel: &Cancel) -> Ending {
        // Its last threads may still be on their way out. The status is optional, and so is the wait.
        if let Some(pidfd) = &self.pidfd {
            let _ = cancel.await_readable(&[pidfd.as_fd()], LONGEST_EXIT);
        }
        // A zombie shows its status. It shows 0 to those who may not trace it, which proves nothing.
        let of_zombie = process.stat("stat").ok().and_then(|stat| stat.exit_code);
        let of_reaped = || pidfd::wait_status(self.pidfd.as_ref()?.as_fd());
        let status = of_zombie.filter(|&status| status != 0).or_else(of_reaped);
        let (group_kills, machine_kills) = self.kills();
        Ending {
            status: status.map(ExitStatus::from_raw),
            oom_kill_in_group: group_kills
                .zip(self.group_kills)
                .map(|(now, before)| now > before),
            oom_kill_on_machine: self.machine_kills.is_some() && machine_kills > self.machine_kills,
        }
    }

    fn kills(&self) -> (Option<u64>, Option<u64>) {
        let in_group = self.group.as_ref().and_then(|group| {
            oom_kills(
                &group
                    .text("memory.events")
                    .or_else(|| group.text("memory.oom_control"))?,
            )
        });
        let machine = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
        (in_group, oom_kills(&machine))
    }
}

impl Process {
    /// Whether it has ended, or has been sent SIGKILL.
    pub fn is_doomed(&self) -> bool {
        self.status()
            .map_or(true, |status| status.has_pending(Signal::SIGKILL))
    }
}

fn oom_kills(figures: &str) -> Option<u64> {
    figures
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill "))?
        .parse()
        .ok()
}
