//! Notes and progress on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Instant;

use crate::Event;
use indicatif::{ProgressBar, ProgressStyle};

use super::args::Global;
use super::output::one_line;

pub struct Console {
    start: Instant,
    verbose: bool,
    quiet: bool,
    bar: OnceLock<ProgressBar>,
}

impl Console {
    pub fn new(global: &Global) -> Self {
        Self {
            start: Instant::now(),
            verbose: global.verbose,
            quiet: global.quiet,
            bar: OnceLock::new(),
        }
    }

    pub fn note(&self, text: impl Display) {
        if !self.quiet {
            self.line(text);
        }
    }

    /// A note for a person, which a script has no use for.
    pub fn tell_terminal(&self, text: impl Display) {
        if io::stderr().is_terminal() {
            self.note(text);
        }
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Step(step) if self.verbose => self.line(format_args!(
                "{:7.3} ms  {step}",
                self.start.elapsed().as_secs_f64() * 1e3
            )),
            Event::Note(what) => self.note(what),
            Event::Waiting(what) => self.tell_terminal(format_args!("waiting for {what}")),
            Event::Transfer {
                stage,
                done,
                expected,
            } if !self.quiet && io::stderr().is_terminal() => {
                let bar = self.bar.get_or_init(|| {
                    let style = ProgressStyle::with_template(
                        "{msg:11} [{wide_bar}] {bytes} of about {total_bytes}",
                    );
                    ProgressBar::no_length()
                        .with_style(style.expect("the template is valid").progress_chars("=> "))
                });
                bar.set_message(stage);
                bar.set_length(expected);
                bar.set_position(done);
            }
            _ => {}
        }
    }

    pub fn clear_progress(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }

    fn line(&self, text: impl Display) {
        let line = format!("rattach: {}\n", one_line(&text.to_string()));
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        self.bar.get().map_or_else(write, |bar| bar.suspend(write));
    }
}
