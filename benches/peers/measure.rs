//! Timing whole processes, in turns, so that a change in the machine's mood hits all alike.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::harness::{App, Jdk, words};

/// A peer that takes this long is run only this often.
const SLOW: [(Duration, usize); 2] = [(Duration::from_millis(90), 11), (Duration::from_secs(3), 1)];

/// A command line, in which `PID` stands for the target and a JDK's tool for that of the target's JDK.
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

/// Our command line, and then those of the peers.
pub struct Contest<'a> {
    jdk: &'a Jdk,
    lines: &'a [&'a str],
}

impl<'a> Contest<'a> {
    pub fn new(jdk: &'a Jdk, lines: &'a [&'a str]) -> Self {
        Self { jdk, lines }
    }

    /// Against one JVM that is already listening.
    pub fn on(&self, work: &str, rounds: usize, app: &App) {
        app.rattach("threaddump").ok();
        self.run(work, rounds, |line| {
            Line::new(line, self.jdk, app.pid).time()
        });
    }

    /// Against a new JVM each time, once its compilers have settled.
    pub fn on_fresh(&self, work: &str, rounds: usize, scenes: &str) {
        let java = self.jdk.java();
        self.run(work, rounds, |line| {
            let app = java.start(scenes);
            std::thread::sleep(Duration::from_millis(200));
            Line::new(line, self.jdk, app.pid).time()
        });
    }

    fn run(&self, work: &str, rounds: usize, time: impl Fn(&str) -> Duration) {
        let mut times: Vec<Vec<Duration>> = vec![Vec::new(); self.lines.len()];
        for round in 0..rounds {
            for index in (0..times.len()).map(|turn| (turn + round) % self.lines.len()) {
                let is_jdk_tool = !self.lines[index].contains("attach ");
                if !(is_jdk_tool
                    && SLOW
                        .iter()
                        .any(|&(slow, most)| times[index].len() >= most && times[index][0] > slow))
                {
                    times[index].push(time(self.lines[index]));
                }
            }
        }
        let medians: Vec<_> = times.into_iter().map(middle).collect();
        if let [alone] = medians[..] {
            row(work, &millis(alone), "", "");
        }
        for (index, line) in self.lines.iter().enumerate().skip(1) {
            compare(
                if index == 1 { work } else { "" },
                medians[0],
                line.split(' ').next().unwrap(),
                medians[index],
            );
        }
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
        Process::myself()
            .unwrap()
            .stat()
            .map(|stat| (stat.cutime + stat.cstime) as u64)
            .unwrap()
    };
    let before = ticks();
    work();
    Duration::from_millis((ticks() - before) * 1000 / procfs::ticks_per_second())
}

/// The peak resident memory of rattach, while the shell command `reader` takes its output.
pub fn peak_megabytes(arguments: &str, reader: &str) -> String {
    let script =
        format!("/usr/bin/time -f %M \"$RATTACH_STATIC\" {arguments} | ({reader}) >/dev/null");
    let report = Command::new("sh")
        .args(["-c", &script])
        .output()
        .unwrap()
        .stderr;
    format!(
        "{:.1} MB",
        String::from_utf8(report)
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            * 1024e-6
    )
}

pub fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1e3;
    format!(
        "{millis:.*} ms",
        if millis < 10.0 {
            2
        } else {
            usize::from(millis < 100.0)
        }
    )
}

pub fn compare(work: &str, ours: Duration, peer: &str, theirs: Duration) {
    let ratio = match theirs.div_duration_f64(ours) {
        ratio @ 10.0.. => format!("{ratio:.0}x faster"),
        ratio @ 1.5.. => format!("{ratio:.1}x faster"),
        ratio => format!("{:.2}x its time", 1.0 / ratio),
    };
    row(
        work,
        &if work.is_empty() {
            String::new()
        } else {
            millis(ours)
        },
        &format!("{peer} {}", millis(theirs)),
        &ratio,
    );
}

pub fn row(work: &str, ours: &str, peer: &str, ratio: &str) {
    println!("| {work} | {ours} | {peer} | {ratio} |");
}
