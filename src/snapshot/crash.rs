//! The fatal error with which a JVM has ended.

use std::fmt;

use serde::Serialize;

use super::Thread;

const ABORTED: &str = " aborted the JVM (SIGABRT)";
const CRASHED: &str = " crashed with ";
const NOT_JAVA: &str = ", which is not a Java thread,";

/// A fatal error. `Display` tells it in one line.
///
/// The fields from `reason` on are known only from an `hs_err` file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Crash {
    /// The name of the thread that crashed. A core names only Java threads.
    pub thread: Option<String>,
    /// Its `Thread.threadId()`.
    pub id: Option<u64>,
    /// Its id in the kernel, or for a virtual thread that of its carrier.
    pub nid: Option<u64>,
    /// The first fatal signal, such as `SIGSEGV`. It is `SIGABRT` if the JVM or a library gave up
    /// by itself, as with `-XX:+CrashOnOutOfMemoryError`. A JVM that has run out of native memory
    /// exits without a signal.
    pub signal: Option<String>,
    /// The address that could not be accessed, in hexadecimal.
    pub address: Option<String>,
    /// The path or name of the library whose code was running. Code that the JVM has generated has
    /// none.
    pub library: Option<String>,
    /// What the JVM says has gone wrong.
    pub reason: Option<String>,
    /// The frames that lie further in than the thread's Java frames, innermost first.
    pub native_frames: Vec<String>,
    /// The bytes in use in the heap, garbage included.
    pub heap_used: Option<u64>,
    /// The most bytes that the heap may have.
    pub heap_max: Option<u64>,
    /// The resident memory of the process.
    pub rss_bytes: Option<u64>,
    /// The container's limit on memory.
    pub memory_limit: Option<u64>,
    /// The free memory of the machine or container.
    pub free_memory: Option<u64>,
}

impl Crash {
    /// Reads back what `Display` has written of a core's crash.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (subject, error) = match line.strip_suffix(ABORTED) {
            Some(subject) => (subject, "SIGABRT"),
            None => line.rsplit_once(CRASHED)?,
        };
        let (error, library) = split_off(error, " in ");
        let (signal, address) = split_off(error, " at address ");
        let mut crash = Self {
            signal: Some(signal.to_owned()),
            address,
            library,
            ..Self::default()
        };
        if let Some(id) = subject.strip_prefix('#') {
            crash.id = Some(id.parse().ok()?);
            crash.thread = Some(String::new());
        } else if let Some(nid) = subject.strip_prefix("thread ") {
            crash.nid = Some(nid.strip_suffix(NOT_JAVA)?.parse().ok()?);
        } else {
            crash.thread = Some(subject.strip_prefix('"')?.strip_suffix('"')?.to_owned());
        }
        signal.starts_with("SIG").then_some(crash)
    }

    /// Takes the ids of the thread that crashed from its dump, if only one thread can be meant.
    pub(crate) fn find_thread(&mut self, threads: &[Thread]) {
        let mut candidates = threads.iter().filter(|thread| {
            self.thread.as_ref() == Some(&thread.name)
                && self.id.is_none_or(|id| thread.id == Some(id))
        });
        if let (Some(thread), None) = (candidates.next(), candidates.next()) {
            (self.id, self.nid) = (thread.id, thread.nid);
        }
    }

    fn write_subject(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.thread.as_deref(), self.id, self.nid) {
            (Some(""), Some(id), _) => write!(f, "#{id}"),
            (Some(name), ..) => write!(f, "\"{name}\""),
            // The first paragraph of an `hs_err` file does not say what kind of thread it is.
            (None, ..) if self.reason.is_some() || !self.native_frames.is_empty() => {
                f.write_str("a thread")
            }
            (None, _, Some(nid)) => write!(f, "thread {nid}{NOT_JAVA}"),
            (None, _, None) => f.write_str("a thread"),
        }
    }
}

fn split_off<'a>(text: &'a str, words: &str) -> (&'a str, Option<String>) {
    match text.split_once(words) {
        Some((before, after)) => (before, Some(after.to_owned())),
        None => (text, None),
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.signal.as_deref() {
            None => f.write_str("the JVM ran out of native memory")?,
            // Every abort is in the C library, so that place says nothing.
            Some("SIGABRT") => {
                self.write_subject(f)?;
                f.write_str(ABORTED)?;
            }
            Some(signal) => {
                self.write_subject(f)?;
                write!(f, "{CRASHED}{signal}")?;
                if let Some(address) = &self.address {
                    write!(f, " at address {address}")?;
                }
                if let Some(path) = &self.library {
                    write!(f, " in {}", path.rsplit('/').next().unwrap_or(path))?;
                }
            }
        }
        match &self.reason {
            Some(reason) => write!(f, ": {reason}"),
            None => Ok(()),
        }
    }
}
