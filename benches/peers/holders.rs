//! What is done with a heap of small objects once it is dumped: naming its holders, and gzip.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{App, Jdk, items};
use crate::measure::{Line, megabytes, middle, timed};
use crate::table::{alone, compare};

/// The name of each heap, and the multiple of 200 MB that it has.
const HEAPS: [(&str, usize); 2] = [("200 MB", 1), ("2 GB", 10)];

fn start(jdk: &Jdk, scale: usize) -> App {
    let (events, parcels, links) = (800 * scale, 20 * scale, 2000 * scale);
    let scenes = format!("leak-static:{events} leak-thread-local:{parcels} leak-local:{links} gc");
    jdk.java().with("-Xmx4g -XX:+UseG1GC").start(&scenes)
}

pub fn holders() {
    let ours = std::env::var("RATTACH_STATIC").unwrap();
    let theirs = std::env::var("HPROF_ANALYZER").unwrap();
    for (name, scale) in HEAPS {
        let app = start(&Jdk::of(17), scale);
        app.rattach("dumpheap heap.hprof").ok();
        let sandbox = app.sandbox.clone();
        drop(app);
        nix::unistd::sync();
        let dump = sandbox.path("heap.hprof").display().to_string();
        let (our_time, our_peak, our_report) = measure(&[&ours, "analyze", &dump, "--json"]);
        let (their_time, their_peak, their_report) = measure(&[&theirs, &dump, "--format", "json"]);
        compare(
            &format!("Holders of {name}"),
            our_time,
            "hprof-analyzer",
            their_time,
        );
        alone(
            "Its peak memory",
            format!("{our_peak}; hprof-analyzer {their_peak}"),
        );

        let our_bytes = &our_report["heap"]["holders"][0]["bytes"];
        let path = items(&their_report["leaks"]["suspects"][0]["path"]);
        let is_map =
            |step: &&Value| step["display_class"] == "java.util.concurrent.ConcurrentHashMap";
        let their_bytes = &path.iter().find(is_map).unwrap()["retained"];
        alone(
            "Bytes of the top holder",
            format!("{our_bytes}; hprof-analyzer {their_bytes}"),
        );
    }
}

/// The time, the peak memory and the JSON of a program.
fn measure(line: &[&str]) -> (Duration, String, Value) {
    let mut command = Command::new("/usr/bin/time");
    command.args(["-f", "%M"]).args(line);
    let mut output = None;
    let time = timed(|| output = command.output().ok());
    let output = output.unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    let peak = megabytes(stderr.lines().last().unwrap().parse().unwrap());
    (time, peak, serde_json::from_slice(&output.stdout).unwrap())
}

pub fn gzip() {
    for version in [17, 25] {
        let jdk = Jdk::of(version);
        for (name, scale) in HEAPS {
            let app = start(&jdk, scale);
            let path = app.sandbox.path("heap.gz");
            let commands = ["rattach PID dumpheap --gzip", "jcmd PID GC.heap_dump -gz=1"];
            let mut times = [Vec::new(), Vec::new()];
            let mut sizes = [0; 2];
            for _ in 0..3 {
                for (side, command) in commands.iter().enumerate() {
                    nix::unistd::sync();
                    let line = format!("{command} {}", path.display());
                    times[side].push(Line::new(&line, &jdk, app.pid).time());
                    sizes[side] = path.metadata().unwrap().len();
                    fs::remove_file(&path).unwrap();
                }
            }
            let [ours, theirs] = times.map(middle);
            compare(
                &format!("Gzipped dump of {name}, JDK {version}"),
                ours,
                "jcmd -gz=1",
                theirs,
            );
            let [ours, theirs] = sizes.map(|bytes| megabytes(bytes / 1024));
            alone("Its size", format!("{ours}; jcmd {theirs}"));
        }
    }
}
