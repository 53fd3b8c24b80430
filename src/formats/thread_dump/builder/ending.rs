//! Whether a dump is whole. Where its form has no end marker, its last thread has to tell.

use super::Builder;
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::writer_last::WRITER_CLASS;
use crate::snapshot::{Frame, Thread, ThreadKind, ThreadState};

/// The methods with which a Java thread's stack begins.
const OUTERMOST_METHODS: [&str; 4] = ["run", "main", "<clinit>", "enter"];
/// How the lines under a header begin.
const LINE_STARTS: [&str; 4] = ["at ", "- ", "java.lang.Thread.State: ", "Locked ownable "];

impl Builder {
    pub(super) fn lacks_its_end(&self) -> bool {
        if self.is_report_alone {
            let stops_early = !self.report.ends_in_cycle() || self.stops_in_a_thread();
            return self.report.is_open() && stops_early;
        }
        if self.report.is_open() {
            return true;
        }
        if self.style == Style::Plain {
            return !self.has_closed_thread || self.lacks_its_writer();
        }
        if let Some(count) = self.announced_threads {
            // Hadoop cuts each stack short, so its outermost frame tells nothing.
            return self.snapshot.threads.len() < count;
        }
        if self.has_ended {
            return false;
        }
        let version = self.snapshot.java_version();
        let is_marked = self.style.has_end_marker()
            && self.has_banner
            && !self.is_from_debugger
            && version.is_none_or(|version| version > 5);
        if is_marked || self.expects_end_marker {
            // The report of deadlocks follows the last thread too.
            return !self.report.has_ended();
        }
        self.stops_in_a_thread()
    }

    fn stops_in_a_thread(&self) -> bool {
        let last = self.snapshot.threads.last();
        !self.has_closed_thread && last.is_some_and(|thread| !self.looks_whole(thread))
    }

    fn looks_whole(&self, thread: &Thread) -> bool {
        if let Some(outermost) = thread.frames.last() {
            return OUTERMOST_METHODS.contains(&outermost.method_name())
                || thread.truncated.is_some();
        }
        // The JVM's own threads have no frames, and are never said to wait.
        thread.kind == ThreadKind::Vm
            || thread.state == Some(ThreadState::Runnable)
            || self.style == Style::OldDebugger
    }

    /// `Thread.dump_to_file` lists the thread that runs it too, and rattach puts that one last.
    fn lacks_its_writer(&self) -> bool {
        let has_preamble = self.snapshot.time.is_some() && self.snapshot.vm.is_some();
        let is_writers = |frame: &Frame| frame.is_jdk() && frame.method().starts_with(WRITER_CLASS);
        let is_writer = |thread: &Thread| thread.frames.iter().any(is_writers);
        has_preamble && !self.snapshot.threads.iter().rev().any(is_writer)
    }

    /// Whether text at the very end may be the remains of a line of this dump.
    pub fn may_go_on_with(&self, text: &str) -> bool {
        let text = text.trim_start();
        let is_start = |start: &&str| start.starts_with(text) || text.starts_with(start);
        self.style == Style::Plain || text.starts_with('"') || LINE_STARTS.iter().any(is_start)
    }
}
