//! The lines under a thread's header that the families of dumps have in common.

use super::lock_line::{LockLine, Owner, speaks_of_locks};
use crate::formats::starts_with_any;
use crate::snapshot::{LockRelation, ThreadState};

/// How a stack that was read from memory says that it stops early.
pub const INCOMPLETE: &str = "... stack incomplete: ";
pub const STATE_LABEL: &str = "java.lang.Thread.State:";

pub enum StackLine<'a> {
    Frame(&'a str),
    /// `java.lang.Object.wait(long) @bci=0, line=7 (Interpreted frame)`
    DebuggerFrame {
        /// The frame in the usual notation: `java.lang.Object.wait(line 7)`.
        text: String,
        is_interpreted: bool,
    },
    /// The state, and the lock that the same line says the thread waits for.
    State(Option<ThreadState>, Option<LockLine<'a>>),
    Lock(LockLine<'a>),
    /// The owner of the lock that the thread waits for.
    Owner(Owner),
    /// A line that is about a lock, and is not understood.
    UnreadLock,
    /// The owned `java.util.concurrent` locks follow.
    Synchronizers,
    /// The id of the virtual thread that is mounted on this one.
    Carrying(Option<u64>),
    /// The frames of the carried virtual thread follow.
    Mounted,
    Truncated(&'a str),
    /// Part of the thread, but of no use to the analysis.
    Detail,
}

const SYNCHRONIZER_HEADINGS: &[&str] = &[
    "Locked ownable synchronizers",
    "Number of locked synchronizers",
    "Locked synchronizers",
];
const DETAILS: &[&str] = &[
    "JavaThread state:",
    "No compile task",
    "Compiling:",
    "Locked monitors",
    // IntelliJ's debugger names the waiters, and each of them names its lock itself.
    "blocks ",
];
/// What HotSpot says of a lock that it has optimised away, or has no reference to.
const NO_LOCK: [&str; 3] = ["eliminated", "<no object reference", "scalar replaced"];
/// What a word processor or Markdown makes of the dash before a lock.
const BULLETS: [&str; 3] = ["* ", "• ", "– "];

impl<'a> StackLine<'a> {
    /// Reads a line whose indentation has been removed.
    pub fn parse(line: &'a str) -> Option<Self> {
        // The most common lines come first.
        match line.as_bytes() {
            [b'a', b't', b' ', ..] => Self::frame(&line["at ".len()..]),
            [b'-', b' ', ..] => Some(Self::item(line["- ".len()..].trim_start())),
            [b'"' | b'#' | b'0'..=b'9' | b'[', ..] => None,
            _ => Self::parse_rare(line),
        }
    }

    fn parse_rare(line: &'a str) -> Option<Self> {
        if let Some(state) = line.strip_prefix(STATE_LABEL) {
            Some(Self::state(state))
        } else if starts_with_any(line, SYNCHRONIZER_HEADINGS) {
            Some(Self::Synchronizers)
        } else if is_bare_frame(line) {
            Some(Self::Frame(line))
        } else if let Some(item) = BULLETS.iter().find_map(|bullet| line.strip_prefix(bullet)) {
            Some(Self::item(item.trim_start()))
        } else if let Some(id) = line.strip_prefix("Carrying virtual thread #") {
            Some(Self::Carrying(id.parse().ok()))
        } else if line.starts_with("Mounted virtual thread") {
            Some(Self::Mounted)
        } else if line == "..." {
            Some(Self::Truncated(
                "the tool that took the dump left frames out",
            ))
        } else if let Some(reason) = line.strip_prefix(INCOMPLETE) {
            Some(Self::Truncated(reason))
        } else if line == "at" || starts_with_any(line, DETAILS) {
            // A mail program may have wrapped a frame after its "at".
            Some(Self::Detail)
        } else if line.starts_with("owned by ") {
            Owner::named_in(line).map(Self::Owner)
        } else {
            LockLine::parse(line).map(Self::Lock)
        }
    }

    /// Reads `BLOCKED`, and any lock that follows it.
    pub fn state(text: &'a str) -> Self {
        let name = text.trim_start().split([' ', ',']).next();
        Self::State(
            name.and_then(ThreadState::named),
            LockLine::after_state(text),
        )
    }

    fn frame(text: &'a str) -> Option<Self> {
        if !text.contains('(') {
            return None;
        }
        // A logger may add the jar after the frame, and a narrow window may have cut its end.
        let end = text.rfind(')').map_or(text.len(), |last| last + 1);
        Some(Self::Frame(text[..end].trim_start()))
    }

    /// Reads what follows a dash: a lock, or a frame from a debugger.
    fn item(item: &'a str) -> Self {
        if item == "None" {
            Self::Detail
        } else if let Some(lock) = LockLine::parse(item) {
            Self::Lock(lock)
        } else if let Some((call, place)) = item.split_once(" @bci=") {
            Self::debugger_frame(call, place)
        } else if let Some(lock) = LockLine::of(LockRelation::Holds, item) {
            // The entries under "Locked ownable synchronizers" have no words.
            Self::Lock(lock)
        } else if speaks_of_locks(item) && !NO_LOCK.iter().any(|words| item.contains(words)) {
            Self::UnreadLock
        } else {
            Self::Detail
        }
    }

    fn debugger_frame(call: &str, place: &str) -> Self {
        let method = until(call, &['(']);
        let text = match place.split_once("line=") {
            Some((_, rest)) => format!("{method}(line {})", until(rest, &[' ', ','])),
            None => format!("{method}(Native Method)"),
        };
        Self::DebuggerFrame {
            text,
            is_interpreted: place.contains("Interpreted"),
        }
    }
}

/// Whether a line is a frame without "at", as `StackTraceElement` writes it.
pub fn is_bare_frame(line: &str) -> bool {
    let Some((method, place)) = line.strip_suffix(')').and_then(|line| line.split_once('(')) else {
        return false;
    };
    let is_place = place.contains(['.', ':'])
        || place.ends_with("Native Method")
        || place.ends_with("Source")
        || place.ends_with("SourceFile");
    is_place && method.contains('.') && !method.contains(' ')
}

/// The text before the first of `ends`, or all of it.
fn until<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split_once(ends).map_or(text, |(before, _)| before)
}
