//! The fatal error with which a JVM has ended.

use std::fmt;

use serde::Serialize;

/// A fatal error. `Display` tells it in one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Crash {
    /// The name of the thread that crashed, if that is a Java thread.
    pub thread: Option<String>,
    /// Its `Thread.threadId()`.
    pub id: Option<u64>,
    /// Its id in the kernel, or for a virtual thread that of its carrier.
    pub nid: u64,
    /// The first fatal signal, such as `SIGSEGV`. It is `SIGABRT` if the JVM or a library gave up
    /// by itself, as with `-XX:+CrashOnOutOfMemoryError`.
    pub signal: String,
    /// The address that could not be accessed, in hexadecimal.
    pub address: Option<String>,
    /// The path of the library whose code was running. Code that the JVM has generated has none.
    pub library: Option<String>,
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.thread.as_deref(), self.id) {
            (Some(""), Some(id)) => write!(f, "#{id}")?,
            (Some(name), _) => write!(f, "\"{name}\"")?,
            (None, _) => write!(f, "thread {}, which is not a Java thread,", self.nid)?,
        }
        // Every abort is in the C library, so that place says nothing.
        if self.signal == "SIGABRT" {
            return f.write_str(" aborted the JVM (SIGABRT)");
        }
        write!(f, " crashed with {}", self.signal)?;
        if let Some(address) = &self.address {
            write!(f, " at address {address}")?;
        }
        if let Some(path) = &self.library {
            write!(f, " in {}", path.rsplit('/').next().unwrap_or(path))?;
        }
        Ok(())
    }
}
