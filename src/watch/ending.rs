//! Telling a crash and an OOM kill from an exit.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use super::{Change, Health};
use crate::analysis::vitals::{percent, size};
use crate::attach::Client;
use crate::detect::read_launch;
use crate::formats::{self, hs_err};
use crate::process::{Dir, Ending, EndingWitness, Entry, Process, TargetFs};
use crate::snapshot::Vitals;

/// A report on tens of thousands of threads is smaller than this.
const REPORT_LIMIT: u64 = 64 << 20;
const FATAL_SIGNALS: [Signal; 6] = [
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
    Signal::SIGFPE,
    Signal::SIGABRT,
    Signal::SIGSYS,
];

pub struct EndingGauge {
    witness: EndingWitness,
    places: Vec<ReportPlace>,
    uid: u32,
}

/// Where the JVM may write its report. The directory is held, because a container's file system
/// cannot be reached by a path once its process has gone.
struct ReportPlace {
    dir: Dir,
    name: OsString,
    /// What an earlier JVM with the same pid has left there.
    leftover: Option<Version>,
}

/// A file's inode and time.
type Version = (u64, i64, i64);

impl EndingGauge {
    pub fn new(target: &TargetFs) -> Self {
        let mut places = Vec::new();
        for path in report_paths(target) {
            let parent = path.parent().filter(|parent| *parent != Path::new(""));
            let dir = match parent {
                Some(parent) => target.dir(parent).ok().and_then(Result::ok),
                None => target.working_dir().ok(),
            };
            if let (Some(dir), Some(name)) = (dir, path.file_name()) {
                let leftover = dir.entry(name).ok().map(|entry| version(&entry));
                places.push(ReportPlace {
                    dir,
                    name: name.to_owned(),
                    leftover,
                });
            }
        }
        Self {
            witness: EndingWitness::new(target),
            places,
            uid: target.status.ids.uid,
        }
    }

    pub fn note_survival(&mut self, process: &Process) {
        self.witness.note_kills(process);
    }

    /// How the JVM has ended, and its report if it has crashed. `last` is the latest observation.
    pub fn examine(&self, client: &Client, last: Option<&Vitals>) -> (Change, Option<String>) {
        for place in &self.places {
            if let Some(report) = place.read(self.uid)
                && let Some(crash) = hs_err::parse(&report).and_then(|dump| dump.crash)
            {
                let change = Change {
                    state: Health::Crashed,
                    message: crash.to_string(),
                };
                return (change, Some(report));
            }
        }
        (
            judge(
                &self.witness.ending(&client.process, &client.options.cancel),
                last,
            ),
            None,
        )
    }
}

fn judge(ending: &Ending, last: Option<&Vitals>) -> Change {
    let signal = ending
        .status
        .and_then(|status| Signal::try_from(status.signal()?).ok());
    let memory = last.and_then(|last| last.memory_charged.zip(last.memory_limit));
    let was_nearly_full = memory.is_some_and(|(used, limit)| percent(used, limit) >= 80.0);
    let is_oom_kill = match (ending.status, ending.oom_kill_in_group) {
        (Some(_), _) if signal != Some(Signal::SIGKILL) => false,
        (_, Some(in_group)) => in_group,
        (Some(_), None) => ending.oom_kill_on_machine,
        (None, None) => ending.oom_kill_on_machine && was_nearly_full,
    };
    let (state, message) = match (signal, ending.status.and_then(|status| status.code())) {
        _ if is_oom_kill => {
            let mut message = "the kernel's OOM killer has ended the JVM".to_owned();
            if let Some((used, limit)) = memory {
                message += &format!("; its container last had {} of {}", size(used), size(limit));
            }
            (Health::Killed, message)
        }
        (Some(signal), _) if FATAL_SIGNALS.contains(&signal) => (
            Health::Crashed,
            format!("the JVM has crashed with {signal}, and no report of it was found"),
        ),
        (Some(signal), _) => (Health::Exited, format!("the JVM has exited on {signal}")),
        (None, Some(code @ 1..)) => (
            Health::Exited,
            format!("the JVM has exited with code {code}"),
        ),
        _ => (Health::Exited, "the JVM has exited".into()),
    };
    Change { state, message }
}

/// The JVM tries `-XX:ErrorFile`, its working directory, and then `/tmp` (vmError.cpp).
fn report_paths(target: &TargetFs) -> Vec<PathBuf> {
    let pid = target.status.inner_pid.to_string();
    let launch = read_launch(target.process, &target.status, Some(target));
    let usual = format!("hs_err_pid{pid}.log");
    let mut paths = vec![PathBuf::from(&usual), Path::new("/tmp").join(&usual)];
    if let Some(pattern) = launch.value("-XX:ErrorFile=") {
        let parts: Vec<_> = pattern
            .split("%%")
            .map(|part| part.replace("%p", &pid))
            .collect();
        paths.insert(0, parts.join("%").into());
    }
    paths
}

impl ReportPlace {
    /// Reads a new regular file of the JVM's user. No link is followed.
    fn read(&self, uid: u32) -> Option<String> {
        let entry = self.dir.entry(&self.name).ok()?;
        if entry.metadata.uid() != uid || self.leftover == Some(version(&entry)) {
            return None;
        }
        // Files in /proc and /sys have no size, and reading some of them has an effect.
        let mut file = entry
            .open()
            .ok()?
            .take(entry.metadata.len().min(REPORT_LIMIT));
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        Some(formats::text(&bytes).into_owned())
    }
}

fn version(entry: &Entry) -> Version {
    let file = &entry.metadata;
    (file.ino(), file.mtime(), file.mtime_nsec())
}
