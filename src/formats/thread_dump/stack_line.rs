//! The lines under a thread's header.

use super::header::Style;
use crate::formats::starts_with_any;
use crate::snapshot::{LockRelation, ThreadState};

/// How a stack that was read from memory says that it stops early.
pub const INCOMPLETE: &str = "... stack incomplete: ";

pub enum StackLine<'a> {
    Frame(&'a str),
    /// `java.lang.Object.wait(long) @bci=0, line=7 (Interpreted frame)`
    DebuggerFrame {
        /// The frame in the usual notation: `java.lang.Object.wait(line 7)`.
        text: String,
        is_interpreted: bool,
    },
    State(Option<ThreadState>),
    Lock(LockLine),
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

pub struct LockLine {
    pub relation: LockRelation,
    pub id: Box<str>,
    pub class: String,
    pub owner: Option<Owner>,
}

/// How a waiting thread names the owner of its lock.
#[derive(PartialEq, Eq, Hash)]
pub enum Owner {
    Id(u64),
    Name(String),
}

/// How a lock's line begins after its dash. The first entry that matches counts.
const RELATIONS: &[(&str, LockRelation)] = &[
    ("locked synchronizer ", LockRelation::Holds),
    ("locked ", LockRelation::Holds),
    ("parking to wait for ", LockRelation::ParksOn),
    ("waiting to lock ", LockRelation::Enters),
    // JDK 11 says this of any waiter, so only the state tells whether it has been notified.
    ("waiting to re-lock in wait() ", LockRelation::WaitsOn),
    ("blocked on ", LockRelation::Enters),
    (
        "waiting on the Class initialization monitor for ",
        LockRelation::AwaitsClass,
    ),
    ("waiting on ", LockRelation::WaitsOn),
    // The entries under "Locked ownable synchronizers".
    ("", LockRelation::Holds),
];

const SYNCHRONIZER_HEADINGS: &[&str] = &[
    "Locked ownable synchronizers",
    "Number of locked synchronizers",
    "Locked synchronizers",
];
const DETAILS: &[&str] = &[
    "JavaThread state:",
    "No compile task",
    "Compiling:",
    "owned by ",
];

impl<'a> StackLine<'a> {
    /// Reads a line whose indentation has been removed.
    pub fn parse(line: &'a str, style: Style) -> Option<Self> {
        if let Some(frame) = line.strip_prefix("at ") {
            Self::frame(frame)
        } else if let Some(item) = line.strip_prefix("- ") {
            Some(Self::item(item.trim_start()))
        } else if let Some(state) = line.strip_prefix("java.lang.Thread.State:") {
            let name = state.split_whitespace().next();
            Some(Self::State(name.and_then(ThreadState::named)))
        } else if starts_with_any(line, SYNCHRONIZER_HEADINGS) {
            Some(Self::Synchronizers)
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
        } else if starts_with_any(line, DETAILS) {
            Some(Self::Detail)
        } else if style == Style::Plain && is_bare_frame(line) {
            Some(Self::Frame(line))
        } else {
            None
        }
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
    fn item(item: &str) -> Self {
        if let Some((call, place)) = item.split_once(" @bci=") {
            return Self::debugger_frame(call, place);
        }
        for (words, relation) in RELATIONS {
            if let Some(rest) = item.strip_prefix(words) {
                let lock = LockLine::parse(*relation, rest.trim_start());
                return lock.map_or(Self::Detail, Self::Lock);
            }
        }
        Self::Detail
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

/// Whether a line is a frame without "at", as JDK 21 writes them in `Thread.dump_to_file`.
fn is_bare_frame(line: &str) -> bool {
    let Some((method, _)) = line.split_once('(') else {
        return false;
    };
    line.ends_with(')') && !method.contains(' ')
}

/// The text before the first of `ends`, or all of it.
fn until<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split_once(ends).map_or(text, |(before, _)| before)
}

impl LockLine {
    /// Reads `<0x1f> (a a.B)`, `<a.B@1f>` or `a.B@1f`, and an owner if one follows.
    pub fn parse(relation: LockRelation, text: &str) -> Option<Self> {
        if relation == LockRelation::AwaitsClass {
            return Some(Self {
                relation,
                id: text.into(),
                class: "java.lang.Class".into(),
                owner: None,
            });
        }
        let (object, rest) = match text.strip_prefix('<') {
            Some(bracketed) => bracketed.split_once('>')?,
            None => text.split_once(' ').unwrap_or((text, "")),
        };
        let (class, id) = match object.rsplit_once('@') {
            Some(both) => both,
            None if text.starts_with('<') => (class_in(rest), object),
            None => return None,
        };
        // Text such as `<no object reference available>` names no lock.
        if !is_hex_number(id) {
            return None;
        }
        let owner = rest
            .split_once("owned by ")
            .or_else(|| rest.split_once("owner "));
        Some(Self {
            relation,
            id: id.into(),
            class: dotted(class),
            owner: owner.and_then(|(_, owner)| Owner::parse(owner)),
        })
    }
}

fn is_hex_number(text: &str) -> bool {
    let digits = text.trim_start_matches("0x");
    !text.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The class in `(a a.B)`.
fn class_in(text: &str) -> &str {
    match text.split_once("(a ") {
        Some((_, class)) => until(class, &[')']),
        None => "",
    }
}

/// A class name with dots, where a debugger writes `java/lang/Object`.
pub fn dotted(class: &str) -> String {
    if class.contains('.') {
        class.to_owned()
    } else {
        class.replace('/', ".")
    }
}

impl Owner {
    /// Reads `"name" Id=7`, `"name" t@7`, `#7` or `"name"`.
    pub fn parse(text: &str) -> Option<Self> {
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.rsplit_once('"'));
        let after_name = quoted.map_or(text, |(_, rest)| rest);
        for word in after_name.split_ascii_whitespace() {
            for mark in ["Id=", "t@", "#"] {
                if let Some(digits) = word.strip_prefix(mark)
                    && let Ok(id) = digits.parse()
                {
                    return Some(Self::Id(id));
                }
            }
        }
        let (name, _) = quoted?;
        Some(Self::Name(name.to_owned()))
    }
}
