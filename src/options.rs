//! How calls behave, and what they report along the way.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::sys::cancel::Cancel;

/// Settings for every call on a [`Jvm`](crate::Jvm).
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Bounds each call, apart from the time that your writer takes. Without it the handshake may
    /// take 10 s and a reply 30 s, except that heap dumps, histograms, agents and the caller's own
    /// diagnostic commands take as long as they need.
    pub timeout: Option<Duration>,
    /// Use an existing socket or fail: never send SIGQUIT.
    pub no_signal: bool,
    /// Send SIGQUIT without checking that it would reach HotSpot's handler, and take a heap that
    /// cannot be seen to have room. The JVM may exit if either is not so.
    pub signal_unchecked: bool,
    /// A directory, as the JVM sees it, to search for the socket first.
    pub socket_dir: Option<PathBuf>,
    /// Ends the calls early.
    pub cancel: Cancel,
    /// Hears of progress, on the calling thread.
    pub observer: Option<Observer>,
}

/// A function that hears of progress.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// Progress within a call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A step of the handshake is done.
    Step(fmt::Arguments<'a>),
    /// A wait for this has lasted over a second. Comes once for each wait.
    Waiting(fmt::Arguments<'a>),
    /// The call has taken another way than the usual one, or has left something out.
    Note(fmt::Arguments<'a>),
    /// The JVM is about to write a heap dump, which pauses it for roughly this long.
    PauseAhead(Duration),
    /// A [forced](crate::HeapDumpOptions::force) heap dump has paused the JVM for this long in all.
    Paused(Duration),
    /// A heap dump has come this far.
    #[non_exhaustive]
    Transfer {
        /// What is being done with the bytes.
        stage: &'static str,
        /// The bytes so far.
        done: u64,
        /// The bytes in all, which may be an estimate.
        expected: u64,
    },
}

impl Options {
    pub(crate) fn tell(&self, event: Event) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }

    pub(crate) fn note(&self, what: fmt::Arguments) {
        self.tell(Event::Note(what));
    }

    pub(crate) fn step(&self, what: fmt::Arguments) {
        self.tell(Event::Step(what));
    }
}

/// Tells the observer, once, of a wait that has become long.
#[derive(Debug, Default)]
pub(crate) struct LongWait {
    was_told: bool,
}

impl LongWait {
    pub const AFTER: Duration = Duration::from_secs(1);

    pub fn mention(&mut self, options: &Options, waited: Duration, what: fmt::Arguments) {
        if waited >= Self::AFTER && !self.was_told {
            self.was_told = true;
            options.tell(Event::Waiting(what));
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Options")
            .field("timeout", &self.timeout)
            .field("no_signal", &self.no_signal)
            .field("signal_unchecked", &self.signal_unchecked)
            .field("socket_dir", &self.socket_dir)
            .finish_non_exhaustive()
    }
}
