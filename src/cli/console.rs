//! Notes and progress on standard error.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::args::Global;
use super::output::one_line;
use crate::Event;

pub struct Console {
    start: Instant,
    verbose: bool,
    quiet: bool,
    bar: OnceLock<ProgressBar>,
    pause: OnceLock<Duration>,
    /// The last few notes of the library, which repeats itself in a series of dumps.
    recent_notes: Mutex<VecDeque<String>>,
}

impl Console {
    pub fn new(global: &Global) -> Self {
        Self {
            start: Instant::now(),
            verbose: global.verbose,
            quiet: global.quiet,
            bar: OnceLock::new(),
            pause: OnceLock::new(),
            recent_notes: Mutex::default(),
        }
    }

    pub fn note(&self, text: impl Display) {
        if !self.quiet {
            self.write_line(text);
        }
    }

    fn note_once(&self, text: String) {
        const REMEMBERED: usize = 8;
        let mut recent = self
            .recent_notes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !recent.contains(&text) {
            self.note(&text);
            recent.push_front(text);
            recent.truncate(REMEMBERED);
        }
    }

    /// A note for a person, which a script has no use for.
    pub fn tell_terminal(&self, text: impl Display) {
        if self.reaches_terminal() {
            self.note(text);
        }
    }

    /// Whether a person would see a note.
    pub fn reaches_terminal(&self) -> bool {
        !self.quiet && io::stderr().is_terminal()
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Step(step) if self.verbose => {
                let millis = self.start.elapsed().as_secs_f64() * 1e3;
                self.write_line(format_args!("{millis:7.3} ms  {step}"));
            }
            Event::Note(what) => self.note_once(what.to_string()),
            Event::Waiting(what) => self.tell_terminal(format_args!("waiting for {what}")),
            Event::PauseAhead(pause) => self.tell_terminal(format_args!(
                "the JVM will pause for {}; `dumpheap --force` avoids nearly all of that",
                roughly(pause)
            )),
            Event::Paused(pause) => drop(self.pause.set(pause)),
            Event::Transfer {
                stage,
                done,
                expected,
            } if !self.quiet && io::stderr().is_terminal() => {
                let bar = self.bar.get_or_init(progress_bar);
                bar.set_message(stage);
                bar.set_length(expected);
                bar.set_position(done);
            }
            _ => {}
        }
    }

    /// Tells of the pause that a forced heap dump has caused, and gives it in milliseconds.
    pub fn report_pause(&self) -> Option<u64> {
        let millis = self.pause.get()?.as_micros().div_ceil(1000) as u64;
        self.note(format_args!("paused the JVM for {millis} ms"));
        Some(millis)
    }

    pub fn clear_progress(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }

    fn write_line(&self, text: impl Display) {
        let line = format!("rattach: {}\n", one_line(&text.to_string()));
        match self.bar.get() {
            Some(bar) => bar.suspend(|| write_stderr(&line)),
            None => write_stderr(&line),
        }
    }
}

/// Writes to standard error. A failure is ignored, since there is nowhere left to report it.
pub fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn roughly(pause: Duration) -> String {
    match pause.as_secs_f64() {
        ..1.0 => format!("roughly {:.1} s", pause.as_secs_f64().max(0.1)),
        seconds => format!("roughly {seconds:.0} s"),
    }
}

fn progress_bar() -> ProgressBar {
    let template = "{msg:11} [{wide_bar}] {bytes} of about {total_bytes}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::no_length().with_style(style.progress_chars("=> "))
}
