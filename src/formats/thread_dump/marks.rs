//! The words with which the forms of dumps begin. What stands before them is a log's prefix.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::deadlock_report::REPORT_START;
use super::header::Style;
use super::{BANNER, javacore};

/// The key with which the JSON of `Thread.dump_to_file` begins.
pub const JSON_KEY: &str = "\"threadDump\"";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    /// HotSpot's banner, which other tools imitate.
    Banner,
    /// The banner of `jhsdb` and `jstack -F`.
    Debugger,
    Json,
    /// The JVM's report of deadlocks.
    Report,
    /// The first line of a dump in this style.
    Title(Style),
    /// Paper's watchdog has printed one thread, and now prints all of them.
    AllThreads,
    HotThreads,
    JavacoreThread,
    JRockit,
}

const MARKS: [(&str, Mark); 11] = [
    (BANNER, Mark::Banner),
    ("JVM version is ", Mark::Debugger),
    (JSON_KEY, Mark::Json),
    (REPORT_START, Mark::Report),
    ("Process Thread Dump:", Mark::Title(Style::Hadoop)),
    ("Server thread dump (", Mark::Title(Style::Watchdog)),
    ("0SECTION ", Mark::Title(Style::Javacore)),
    ("Entire Thread Dump:", Mark::AllThreads),
    ("Hot threads at ", Mark::HotThreads),
    (javacore::THREAD_TAG, Mark::JavacoreThread),
    ("== FULL THREAD DUMP ==", Mark::JRockit),
];

static FINDERS: LazyLock<[Finder; MARKS.len()]> =
    LazyLock::new(|| MARKS.map(|(words, _)| Finder::new(words)));

/// The mark in a line, with what stands before and after it.
pub fn find(line: &[u8]) -> Option<(&[u8], Mark, &[u8])> {
    for (finder, (words, mark)) in FINDERS.iter().zip(MARKS) {
        if let Some(start) = finder.find(line) {
            return Some((&line[..start], mark, &line[start + words.len()..]));
        }
    }
    None
}
