//! The lines under a thread's header.

use super::header::Style;
use crate::snapshot::{LockRelation, ThreadState};

/// How a stack that was read from memory says that it stops early.
pub const INCOMPLETE: &str = "... stack incomplete: ";

pub enum StackLine<'a> {
    Frame(&'a str),
    /// `java.lang.Object.wait(long) @bci=0, line=7 (Interpreted frame)`
    DebuggerFrame {
        method: &'a str,
        line: Option<&'a str>,
        is_interpreted: bool,
    },
    State(Option<ThreadState>),
    Lock(LockLine),
    /// The owned `java.util.concurrent` locks follow.
    Synchronizers,
    Carrying(Option<u64>),
    /// The frames of the carried virtual thread follow.
    Mounted,
    Truncated(&'a str),
    /// Part of the thread, but of no use to us.
    Detail,
}

pub struct LockLine {
    pub relation: LockRelation,
    pub id: Box<str>,
    pub class: String,
    pub owner: Option<Owner>,
}

pub enum Owner {
    Id(u64),
    Name(String),
}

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

impl<'a> StackLine<'a> {
    pub fn parse(line: &'a str, style: Style) -> Option<Self> {
        let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        Some(if let Some(frame) = line.strip_prefix("at ") {
            // A logger may add the jar after the frame, and a narrow window may have cut its end.
            frame.find('(')?;
            Self::Frame(
                frame
                    .rfind(')')
                    .map_or(frame, |end| &frame[..=end])
                    .trim_start(),
            )
        } else if let Some(item) = line.strip_prefix("- ") {
            Self::item(item.trim_start())
        } else if let Some(state) = line.strip_prefix("java.lang.Thread.State:") {
            Self::State(state.split_whitespace().next().and_then(ThreadState::named))
        } else if starts(&[
            "Locked ownable synchronizers",
            "Number of locked synchronizers",
            "Locked synchronizers",
        ]) {
            Self::Synchronizers
        } else if let Some(id) = line.strip_prefix("Carrying virtual thread #") {
            Self::Carrying(id.parse().ok())
        } else if starts(&["Mounted virtual thread"]) {
            Self::Mounted
        } else if line == "..." {
            Self::Truncated("the tool that took the dump left frames out")
        } else if let Some(reason) = line.strip_prefix(INCOMPLETE) {
            Self::Truncated(reason)
        } else if starts(&[
            "JavaThread state:",
            "No compile task",
            "Compiling:",
            "owned by ",
        ]) {
            Self::Detail
        } else if style == Style::Plain
            && line.ends_with(')')
            && !line.split_once('(')?.0.contains(' ')
        {
            Self::Frame(line)
        } else {
            return None;
        })
    }

    fn item(item: &'a str) -> Self {
        if let Some((call, place)) = item.split_once(" @bci=") {
            let line = place
                .split_once("line=")
                .and_then(|(_, rest)| rest.split([' ', ',']).next());
            return Self::DebuggerFrame {
                method: call.split('(').next().unwrap_or(call),
                line,
                is_interpreted: place.contains("Interpreted"),
            };
        }
        let lock = RELATIONS
            .iter()
            .find_map(|(words, relation)| Some((*relation, item.strip_prefix(words)?)));
        lock.and_then(|(relation, rest)| LockLine::parse(relation, rest.trim_start()))
            .map_or(Self::Detail, Self::Lock)
    }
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
        let owner = rest
            .split_once("owned by ")
            .or_else(|| rest.split_once("owner "))
            .and_then(|(_, owner)| Owner::parse(owner));
        let is_number = !id.is_empty()
            && id
                .trim_start_matches("0x")
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit());
        is_number.then(|| Self {
            relation,
            id: id.into(),
            class: dotted(class),
            owner,
        })
    }
}

fn class_in(text: &str) -> &str {
    text.split_once("(a ")
        .and_then(|(_, class)| class.split(')').next())
        .unwrap_or_default()
}

/// The debugger writes `java/lang/Object`.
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
        let (name, rest) = text
            .strip_prefix('"')
            .and_then(|quoted| quoted.rsplit_once('"'))
            .map_or((None, text), |(name, rest)| (Some(name), rest));
        let id = rest.split_ascii_whitespace().find_map(|word| {
            ["Id=", "t@", "#"]
                .iter()
                .find_map(|mark| word.strip_prefix(mark)?.parse().ok())
        });
        id.map(Self::Id)
            .or(name.map(|name| Self::Name(name.to_owned())))
    }
}
