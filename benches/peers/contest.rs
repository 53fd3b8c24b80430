//! Timing rattach and its peers in turns, so that a change in the machine's load hits all alike.

use std::time::Duration;

use crate::harness::{App, Jdk};
use crate::measure::{Line, middle};
use crate::table::{alone, compare, millis};

/// A JDK tool that takes longer than the duration is run only this many times.
const SLOW: [(Duration, usize); 2] = [(Duration::from_millis(90), 11), (Duration::from_secs(3), 1)];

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
        let entrants = self.lines.len();
        let mut times = vec![Vec::new(); entrants];
        for round in 0..rounds {
            for turn in 0..entrants {
                // Each round starts with another entrant.
                let index = (round + turn) % entrants;
                if !has_run_enough(self.lines[index], &times[index]) {
                    times[index].push(time(self.lines[index]));
                }
            }
        }
        let medians: Vec<_> = times.into_iter().map(middle).collect();
        if entrants == 1 {
            alone(work, millis(medians[0]));
        }
        for (index, line) in self.lines.iter().enumerate().skip(1) {
            let label = if index == 1 { work } else { "" };
            let peer = line.split(' ').next().unwrap();
            compare(label, medians[0], peer, medians[index]);
        }
    }
}

fn has_run_enough(line: &str, times: &[Duration]) -> bool {
    let is_jdk_tool = !line.starts_with("rattach ") && !line.starts_with("jattach ");
    is_jdk_tool
        && SLOW
            .iter()
            .any(|&(slow, most)| times.len() >= most && times[0] > slow)
}
