//! An [`App`] as the kernel shows it: its threads, its signals and its files.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, Stat, all_processes};
use procfs::{Current, Uptime};

use super::{App, until};

/// A thread, as in `/proc/PID/task/TID/stat`.
pub struct Task {
    pub tid: i32,
    /// The kernel keeps its first 15 bytes.
    pub name: String,
    pub state: char,
}

/// The `stat` of every process on the machine.
pub(super) fn all_stats() -> Vec<Stat> {
    let processes = all_processes().unwrap().flatten();
    processes.flat_map(|process| process.stat()).collect()
}

impl App {
    pub fn stat(&self) -> Stat {
        Process::new(self.pid as i32).unwrap().stat().unwrap()
    }

    pub fn is_alive(&self) -> bool {
        let threads = self.threads();
        threads.iter().any(|task| !matches!(task.state, 'Z' | 'X'))
    }

    /// Its threads, of which there are none once it has been reaped.
    pub fn threads(&self) -> Vec<Task> {
        let Ok(tasks) = Process::new(self.pid as i32).and_then(|process| process.tasks()) else {
            return Vec::new();
        };
        let mut threads = Vec::new();
        for stat in tasks.flatten().flat_map(|task| task.stat()) {
            threads.push(Task {
                tid: stat.pid,
                name: stat.comm,
                state: stat.state,
            });
        }
        threads
    }

    /// The id of the first thread with this name, as far as the kernel keeps it.
    pub fn tid_of(&self, name: &str) -> Option<i32> {
        // From JDK 26 on, a long name loses its middle and not its end.
        let is_short_for_it = |kept: &str| match kept.split_once("..") {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => kept == name.get(..15).unwrap_or(name),
        };
        let task = self
            .threads()
            .into_iter()
            .find(|task| is_short_for_it(&task.name))?;
        Some(task.tid)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid as i32), signal).unwrap();
    }

    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        until("it to stop", || {
            self.threads().iter().all(|task| task.state == 'T')
        });
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        until("it to die", || {
            self.threads().len() <= 1 && !self.is_alive()
        });
    }

    /// Waits until it is too old to be taken for a JVM that is about to start.
    pub fn grow_old(self) -> Self {
        let started = self.stat().starttime as f64 / 100.0;
        let uptime = || Uptime::current().unwrap().uptime;
        until("it to age", || uptime() > started + 1.1);
        self
    }

    /// A path in its file system.
    pub fn path(&self, path: &str) -> PathBuf {
        // The main thread may have exited, and then has no root.
        let live = self.threads().into_iter().find(|task| task.state != 'Z');
        let tid = live.map_or(0, |task| task.tid);
        format!("/proc/{tid}/root{path}").into()
    }

    /// Its pid in its own namespace.
    pub(super) fn inner_pid(&self) -> i32 {
        let pid = self.pid as i32;
        let Ok(status) = Process::new(pid).and_then(|process| process.status()) else {
            return pid;
        };
        status.nstgid.unwrap_or_default().pop().unwrap_or(pid)
    }

    pub fn socket(&self) -> PathBuf {
        self.path(&format!("/tmp/.java_pid{}", self.inner_pid()))
    }

    pub fn counter_file(&self) -> PathBuf {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap();
        let mut words = maps.split_whitespace();
        self.path(words.find(|word| word.contains("/hsperfdata_")).unwrap())
    }

    pub fn trigger(&self) -> PathBuf {
        self.path(&format!("/tmp/{}", self.trigger_name()))
    }

    pub fn trigger_name(&self) -> String {
        format!(".attach_pid{}", self.inner_pid())
    }
}
