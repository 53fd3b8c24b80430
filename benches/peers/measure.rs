//! Running one command line, and measuring its time and memory.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::harness::{Jdk, words};

/// A command line, in which `PID` stands for the target and a JDK's tool for that of the target's
/// JDK.
pub struct Line(Vec<String>);

impl Line {
    pub fn new(line: &str, jdk: &Jdk, pid: u32) -> Self {
        let mut words = words(&line.replace("PID", &pid.to_string()));
        // Full paths, so that nobody pays for a search.
        words[0] = match &*words[0] {
            "rattach" => std::env::var("RATTACH_STATIC").unwrap(),
            tool if Path::new(&jdk.tool(tool)).exists() => jdk.tool(tool),
            other => format!("/usr/bin/{other}"),
        };
        Self(words)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        // Cargo's library path would slow down every dynamic program.
        command
            .args(&self.0[1..])
            .env_remove("LD_LIBRARY_PATH")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    pub fn run(&self) -> bool {
        self.command().status().unwrap().success()
    }

    pub fn time(&self) -> Duration {
        let mut command = self.command();
        timed(|| assert!(command.status().unwrap().success(), "{:?}", self.0))
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(rounds: usize, mut time: impl FnMut() -> Duration) -> Duration {
    middle((0..rounds).map(|_| time()))
}

pub fn middle(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

pub fn cpu_time_of_children(work: impl FnOnce()) -> Duration {
    let ticks = || {
        let stat = Process::myself().unwrap().stat().unwrap();
        (stat.cutime + stat.cstime) as u64
    };
    let before = ticks();
    work();
    Duration::from_millis((ticks() - before) * 1000 / procfs::ticks_per_second())
}

/// The peak resident memory of rattach, while the shell command `reader` takes its output.
pub fn peak_megabytes(arguments: &str, reader: &str) -> String {
    let script =
        format!("/usr/bin/time -f %M \"$RATTACH_STATIC\" {arguments} | ({reader}) >/dev/null");
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    megabytes(report.trim().parse().unwrap())
}

pub fn megabytes(kibibytes: u64) -> String {
    format!("{:.1} MB", kibibytes as f64 * 1024e-6)
}
