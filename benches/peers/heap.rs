//! How long the application stands still for a heap dump, and for the commands that diagnose.

use std::fs;
use std::time::Duration;

use crate::harness::{App, Jdk};
use crate::measure::{Line, median, middle, peak_megabytes};
use crate::table::{alone, compare};

/// The times of several heap dumps by one tool.
#[derive(Default)]
pub struct Dumps {
    pub pauses: Vec<Duration>,
    pub wholes: Vec<Duration>,
}

impl Dumps {
    pub fn take(&mut self, jdk: &Jdk, app: &App, lines: &[String]) {
        for name in ["dump", "copy"] {
            let _ = fs::remove_file(app.sandbox.path(name));
        }
        nix::unistd::sync();
        // A virtual machine hands free memory back to its host, and takes far longer to touch it
        // again than either side takes to dump.
        drop(std::hint::black_box(vec![1u8; 7 << 30]));
        take_longest_pause(app);
        let mut whole = Duration::ZERO;
        for line in lines {
            whole += Line::new(line, jdk, app.pid).time();
        }
        self.pauses.push(take_longest_pause(app));
        self.wholes.push(whole);
    }
}

pub fn dumps() {
    for version in [8, 17, 25] {
        let jdk = Jdk::of(version);
        let java = jdk.java().with("-Xmx4g -XX:+UseG1GC");
        let app = java.start("heap:2048 gc ticker");
        let dump = app.sandbox.path("dump").display().to_string();
        let copy = app.sandbox.path("copy").display().to_string();
        let our_lines = [format!("rattach PID dumpheap {dump}")];
        let their_lines = [
            format!("jcmd PID GC.heap_dump {dump}"),
            format!("cp {dump} {copy}"),
        ];
        let mut ours = Dumps::default();
        let mut theirs = Dumps::default();
        for _ in 0..5 {
            ours.take(&jdk, &app, &our_lines);
            theirs.take(&jdk, &app, &their_lines);
        }
        let work = format!("Pause for a 2 GB heap, JDK {version}");
        compare(&work, middle(ours.pauses), "jcmd", middle(theirs.pauses));
        let work = format!("The whole, JDK {version}");
        compare(
            &work,
            middle(ours.wholes),
            "jcmd and cp",
            middle(theirs.wholes),
        );
        let memory = peak_megabytes(&format!("{} dumpheap -", app.pid), "cat");
        alone(format!("Peak memory, JDK {version}"), memory);
    }
}

pub fn pauses() {
    for version in [8, 17, 27] {
        let jdk = Jdk::of(version);
        let java = jdk.java().with("-Xmx2g -XX:+UseG1GC");
        let app = java.start("small-objects:1024 lock-deadlock gc ticker");
        let dir = app.sandbox.path("").display().to_string();
        let theirs = median_pause(&jdk, &app, "jstack -l PID");
        for (name, options) in [
            ("analyze", ""),
            ("top", "--interval 100ms"),
            ("collect", &format!("-o {dir}/b.tar.gz")),
            (
                "watch",
                &format!("--deadlock --interval 100ms --max 1 -o {dir}"),
            ),
        ] {
            let ours = median_pause(&jdk, &app, &format!("rattach PID {name} {options}"));
            let work = format!("Pause for `{name}`, JDK {version}");
            compare(&work, ours, "jstack -l", theirs);
        }
    }
}

fn median_pause(jdk: &Jdk, app: &App, line: &str) -> Duration {
    median(5, || {
        let _ = fs::remove_file(app.sandbox.path("b.tar.gz"));
        take_longest_pause(app);
        Line::new(line, jdk, app.pid).time();
        take_longest_pause(app)
    })
}

/// The longest pause since the last call.
fn take_longest_pause(app: &App) -> Duration {
    Duration::from_micros(app.play("longest-pause").parse().unwrap())
}
