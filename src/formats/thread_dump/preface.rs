//! The lines before a dump that belong to it.

use super::lines;
use crate::snapshot::{Crash, Snapshot};

/// How the lines begin that stand before the dump of a core.
pub const CRASH: &str = "Crash: ";
pub const CUT_CORE: &str = "The core is cut off";
pub const CORE_DURING_GC: &str = "The core was taken during a GC";

#[derive(Default)]
pub struct Preface {
    /// The last line that ended in a time.
    time: Option<String>,
    /// The last word of the line after that, where `Thread.dump_to_file` has its version.
    version: Option<String>,
    crash: Option<Crash>,
    is_cut: bool,
    during_gc: bool,
}

impl Preface {
    /// Looks at a line that is part of no thread.
    pub fn note(&mut self, line: &str) {
        if self.note_time(line) {
            return;
        }
        if self.time.is_some() && self.version.is_none() {
            self.version = line.rsplit(' ').next().map(str::to_owned);
        }
        if line.contains(CRASH)
            && let Some((_, crash)) = line.split_once(CRASH)
        {
            self.crash = Crash::parse(crash);
        }
        self.is_cut |= line.contains(CUT_CORE);
        self.during_gc |= line.contains(CORE_DURING_GC);
    }

    /// Remembers the time with which a line ends, and tells whether there is one.
    pub fn note_time(&mut self, line: &str) -> bool {
        let Some(time) = lines::time_at_end(line) else {
            return false;
        };
        self.time = Some(time.to_owned());
        self.version = None;
        true
    }

    /// Whether a time has come since the last dump began, with no other line after it.
    pub fn ends_in_time(&self) -> bool {
        self.time.is_some() && self.version.is_none()
    }

    /// Hands what has been noted to the dump that begins now.
    pub fn give_to(&mut self, snapshot: &mut Snapshot, has_version_line: bool) {
        let is_dumps_time = has_version_line || self.ends_in_time();
        let preface = std::mem::take(self);
        if is_dumps_time {
            snapshot.time = preface.time;
            snapshot.vm = preface.version;
        }
        snapshot.crash = preface.crash;
        snapshot.incomplete = preface.is_cut;
        snapshot.during_gc = preface.during_gc;
    }
}
