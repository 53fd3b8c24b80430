//! The report that HotSpot writes on a fatal error (`VMError::report` in vmError.cpp).
//!
//! The JVM's standard output gets only the report's first paragraph, which is read too.

mod frames;
mod process;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::snapshot::{Crash, Frame, Snapshot, Thread};

const NATIVE_MEMORY: &str = "There is insufficient memory for the Java Runtime Environment";
const FIRST_LINES: [&str; 2] = [
    // Since Java 6 this is "A fatal error", and before that "An unexpected error".
    " error has been detected by ",
    NATIVE_MEMORY,
];
/// The JVM prints 100 frames by default. These limits are for a file that is no report.
const FRAME_LIMIT: usize = 10_000;
const THREAD_LIMIT: usize = 1_000_000;
const LINE_LIMIT: usize = 4096;
const TEXT_LIMIT: usize = 256 << 20;

/// Where in a line a report begins.
pub fn start_in(line: &[u8]) -> Option<usize> {
    static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| FIRST_LINES.map(Finder::new));
    let words = FINDERS.iter().find_map(|finder| finder.find(line))?;
    Some(memchr::memrchr(b'#', &line[..words]).unwrap_or(0))
}

/// Reads a whole report. The snapshot has the [`Crash`] and the list of threads, of which only the
/// one that crashed has a stack.
pub fn parse(report: &str) -> Option<Snapshot> {
    let mut reader = Reader::default();
    for line in report.lines() {
        reader.take_line(line.trim());
    }
    reader.finish()
}

/// Reads a report line by line.
#[derive(Default)]
pub struct Reader {
    part: Part,
    crash: Crash,
    snapshot: Snapshot,
    is_out_of_memory: bool,
    current: Option<Thread>,
    java_frames: Vec<Frame>,
    /// Whether a Java frame has come among the native ones.
    has_left_native_code: bool,
    heap_lines: String,
    /// Whether the headed sections have begun.
    has_sections: bool,
    has_last_section: bool,
    kept_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Opening,
    /// The lines that follow the kind of error, and say more of it.
    Message,
    ProblematicFrame,
    NativeFrames,
    JavaFrames,
    Heap,
    Other,
    Ended,
}

impl Reader {
    /// Whether the lines to come are the report's own.
    pub fn is_open(&self) -> bool {
        self.has_sections && self.part != Part::Ended
    }

    /// Takes a line without its indentation, and tells whether it is known to be the report's. The
    /// first line of another report or of a thread dump is not.
    pub fn take_line(&mut self, line: &str) -> bool {
        let is_first = self.kept_bytes == 0;
        let begins_other = line.contains("Full thread dump") || start_in(line.as_bytes()).is_some();
        if self.part == Part::Ended || begins_other && !is_first && self.has_error() {
            return false;
        }
        if line.len() <= LINE_LIMIT && self.kept_bytes < TEXT_LIMIT {
            self.kept_bytes += line.len();
            self.read(line.trim_start_matches('#').trim_start());
        }
        self.has_sections || line.starts_with('#')
    }

    fn has_error(&self) -> bool {
        self.crash.signal.is_some() || self.is_out_of_memory
    }

    fn read(&mut self, line: &str) {
        if line.is_empty() || self.read_heading(line) || self.read_fact(line) {
            return;
        }
        match self.part {
            Part::Opening => self.read_opening(line),
            Part::Message => self.add_to_reason(line),
            Part::ProblematicFrame => {
                self.crash.library = frames::library(line).map(str::to_owned);
                self.crash.native_frames.extend(frames::native(line));
                self.java_frames.extend(frames::java(line));
                self.part = Part::Other;
            }
            Part::NativeFrames | Part::JavaFrames => self.read_frame(line),
            Part::Heap if is_after_heap(line) => self.part = Part::Other,
            Part::Heap => self.heap_lines += &format!("{line}\n"),
            Part::Other | Part::Ended => self.read_process(line),
        }
    }

    fn read_heading(&mut self, line: &str) -> bool {
        self.part = if line.starts_with("Problematic frame") {
            Part::ProblematicFrame
        } else if line.starts_with("Native frames:") {
            self.crash.native_frames.clear();
            self.java_frames.clear();
            Part::NativeFrames
        } else if line.starts_with("Java frames:") {
            // Only this list has the native method itself.
            self.java_frames.clear();
            Part::JavaFrames
        } else if matches!(line, "Heap:" | "Heap") && self.heap_lines.is_empty() {
            Part::Heap
        } else if ["T H R E A D", "P R O C E S S", "S U M M A R Y"]
            .iter()
            .any(|title| line.contains(title))
        {
            self.has_sections = true;
            Part::Other
        } else if self.has_last_section && (line == "END." || line.starts_with("elapsed time:")) {
            Part::Ended
        } else {
            return false;
        };
        true
    }

    fn read_fact(&mut self, line: &str) -> bool {
        if let Some(vm) = line.strip_prefix("Java VM: ") {
            self.snapshot.vm = Some(vm.replacen(", ", " ", 1));
        } else if let Some(fields) = line.strip_prefix("siginfo:") {
            self.crash.address = process::fault_address(fields);
        } else if let Some(thread) = line.strip_prefix("Current thread (") {
            self.current = process::thread(thread);
        } else if line.starts_with("vm_info:") {
            self.has_last_section = true;
        } else if line.starts_with("JRE version:") {
            // This line ends the message.
        } else {
            return false;
        }
        self.part = Part::Other;
        true
    }

    /// Reads the lines up to `SIGSEGV (0xb) at pc=0x1f, pid=7, tid=8`.
    fn read_opening(&mut self, line: &str) {
        if line.contains(NATIVE_MEMORY) {
            self.is_out_of_memory = true;
        } else if let Some((error, ids)) = line.split_once(", pid=") {
            let tid = ids.split_once("tid=").map(|(_, tid)| tid);
            // JDK 8 has the address of the pthread here.
            self.crash.nid = tid.and_then(|tid| tid.parse().ok());
            self.part = Part::Message;
            if self.is_out_of_memory {
                self.part = Part::Other;
            } else if error.starts_with("SIG") || error.starts_with("EXCEPTION_") {
                self.crash.signal = error.split(' ').next().map(str::to_owned);
            } else {
                self.crash.signal = Some("SIGABRT".into());
                if error.starts_with("Internal Error") {
                    self.crash.reason = Some(error.to_owned());
                }
            }
        } else if self.is_out_of_memory && self.crash.reason.is_none() {
            self.crash.reason = Some(line.trim_end_matches('.').to_owned());
        }
    }

    /// The first line of the message says what the JVM has found wrong.
    fn add_to_reason(&mut self, line: &str) {
        self.crash.reason = Some(
            match (line.strip_prefix("fatal error: "), &self.crash.reason) {
                (Some(message), _) if message.starts_with("OutOfMemory") => message.to_owned(),
                (_, Some(place)) => format!("{place}: {line}"),
                (_, None) => line.to_owned(),
            },
        );
        self.part = Part::Other;
    }

    fn read_frame(&mut self, line: &str) {
        if self.java_frames.len() + self.crash.native_frames.len() >= FRAME_LIMIT {
            return;
        }
        if let Some(frame) = frames::java(line) {
            self.java_frames.push(frame);
            self.has_left_native_code = true;
        } else if let Some(frame) = frames::native(line) {
            if self.part == Part::NativeFrames && !self.has_left_native_code {
                self.crash.native_frames.push(frame);
            }
        } else {
            self.part = Part::Other;
        }
    }

    fn read_process(&mut self, line: &str) {
        if let Some(thread) = process::listed_thread(line) {
            if self.snapshot.threads.len() < THREAD_LIMIT {
                self.snapshot.threads.push(thread);
            }
        } else if let Some(time) = process::time(line) {
            self.snapshot.time = Some(time);
        } else {
            process::read_memory(line, &mut self.crash);
        }
    }

    /// Gives the report, unless it stopped before it said what went wrong.
    pub fn finish(self) -> Option<Snapshot> {
        if !self.has_error() {
            return None;
        }
        let (mut snapshot, mut crash) = (self.snapshot, self.crash);
        crash.heap_used = super::heap_info::heap_used(&self.heap_lines);
        if let Some(mut current) = self.current {
            crash.nid = current.nid.or(crash.nid);
            crash.thread = Some(current.name.clone());
            current.frames = self.java_frames.into();
            match snapshot
                .threads
                .iter_mut()
                .find(|thread| thread.nid == current.nid)
            {
                Some(listed) => *listed = current,
                None => snapshot.threads.push(current),
            }
        } else if let Some(frame) = self.java_frames.first() {
            crash.native_frames.push(frame.method().to_owned());
        }
        snapshot.incomplete = !self.has_last_section;
        snapshot.is_crash_report = true;
        snapshot.crash = Some(crash);
        Some(snapshot)
    }
}

/// Up to Java 7 the permanent generation is listed with the heap, of which it is no part.
fn is_after_heap(line: &str) -> bool {
    line.contains(':') || line.contains("PermGen") || line.contains("perm gen")
}
