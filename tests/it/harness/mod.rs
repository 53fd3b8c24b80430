//! Starting JVMs, running rattach, and checking what both left behind.

mod app;
mod cgroup;
mod checks;
pub mod hprof;
mod jdk;
mod json;
mod launch;
#[macro_use]
mod matrix;
mod process;
mod run;
mod sandbox;
mod wrappers;

use std::time::{Duration, Instant};

pub use app::App;
pub use cgroup::Cgroup;
pub use jdk::{Jdk, matrix_dir};
pub use json::{assert_no_problem, deadlocked, first_finding, items, problems, thread_named};
pub use launch::Launch;
pub use run::{Run, Running, rattach};
pub use sandbox::Sandbox;
pub use wrappers::{TMP, container, docker_root, user};

/// Polls until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            start.elapsed() < Duration::from_secs(90),
            "gave up waiting for {what}"
        );
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Splits a command line at spaces, except inside single quotes.
pub fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    for (index, part) in line.split('\'').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            words.push(part.to_owned());
        } else {
            words.extend(part.split_whitespace().map(str::to_owned));
        }
    }
    words
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text:.6000}");
}
