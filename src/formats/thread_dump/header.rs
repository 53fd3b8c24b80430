//! The line that begins a thread, in each style.

use super::stack_line::{LockLine, Owner};
use crate::snapshot::{LockRelation, Thread, ThreadKind, ThreadState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// `"main" #1 prio=5 tid=0x7f nid=0x1a runnable [0x7e]`
    HotSpot,
    /// `#1 "main" RUNNABLE 2027-01-02T14:35:30Z`, from `Thread.dump_to_file`
    Plain,
    /// The other format of that command
    Json,
    /// `"main" Id=1 BLOCKED on a.B@1f owned by "other" Id=2`, or VisualVM's `"main" - Thread t@1`
    Management,
    /// `Thread 26: (state = BLOCKED)`, from `jstack -F`
    OldDebugger,
    #[default]
    Other,
}

impl Style {
    pub fn has_end_marker(self) -> bool {
        matches!(self, Self::HotSpot | Self::Json)
    }
}

#[derive(Default)]
pub struct Header {
    pub style: Style,
    pub thread: Thread,
    /// The state that the header suggests, for dumps without a state line.
    pub likely_state: Option<ThreadState>,
    pub awaited: Option<LockLine>,
}

impl Header {
    pub fn parse(line: &str) -> Option<Self> {
        match line.as_bytes().first()? {
            b'"' => hotspot(&line[1..])
                .or_else(|| visualvm(&line[1..]))
                .or_else(|| management(&line[1..])),
            b'#' => plain(&line[1..]),
            b'T' => old_debugger(line),
            _ => None,
        }
    }

    /// A header somewhere in a line, and where it starts.
    pub fn find(line: &str) -> Option<(usize, Self)> {
        let quote = line.find('"')?;
        let id = line[..quote].rfind(" #").map(|space| space + 1);
        id.into_iter()
            .chain([quote])
            .find_map(|at| Some((at, Self::parse(line[at..].trim_end())?)))
    }

    /// Whether this may be the first line of a header whose name has line breaks.
    pub fn may_continue(line: &str) -> bool {
        line.starts_with('"')
            || line
                .strip_prefix('#')
                .and_then(|rest| rest.split_once(" \""))
                .is_some_and(|(id, _)| id.parse::<u64>().is_ok())
    }

    /// A quoted name and anything else. Only the lines that follow show that it is a header.
    pub fn of_unknown_style(line: &str) -> Option<Self> {
        let (name, rest) = line.strip_prefix('"')?.rsplit_once('"')?;
        let mut header = Self::new(Style::Other, name);
        header.thread.state = state_in(rest);
        header.thread.daemon = rest.contains("daemon");
        Some(header)
    }

    fn new(style: Style, name: &str) -> Self {
        Self {
            style,
            thread: Thread {
                name: name.to_owned(),
                ..Thread::default()
            },
            ..Self::default()
        }
    }
}

/// A name is not escaped and may hold anything, so the fields are found from the right.
fn hotspot(line: &str) -> Option<Header> {
    let before_tid = &line[..memchr::memmem::rfind(line.as_bytes(), b" tid=")?];
    // JDK 8 cuts a very long name, closing quote and all.
    let name_end = before_tid
        .rfind('"')
        .or_else(|| before_tid.rfind(" #").filter(|&at| at > 1000))?;
    let fields = line[name_end..]
        .strip_prefix('"')
        .unwrap_or(&line[name_end..]);
    if fields.contains('"') || !fields.contains("prio=") && !fields.contains(" nid=") {
        return None;
    }
    let mut header = Header::new(Style::HotSpot, &line[..name_end]);
    let thread = &mut header.thread;
    thread.kind = ThreadKind::Vm;
    for field in fields.split_ascii_whitespace() {
        match field.split_once('=') {
            Some(("nid", nid)) => {
                thread.nid = nid
                    .strip_prefix("0x")
                    .map_or_else(|| nid.parse(), |hex| u64::from_str_radix(hex, 16))
                    .ok()
                    .or(thread.nid)
            }
            Some(("cpu", time)) => {
                thread.cpu_millis = time
                    .strip_suffix("ms")
                    .and_then(|time| time.replace(',', ".").parse().ok())
            }
            Some(_) => {}
            None if field == "daemon" => thread.daemon = true,
            None if field.starts_with('#') => {
                (thread.id, thread.kind) = (field[1..].parse().ok(), ThreadKind::Platform)
            }
            None if field.starts_with("[0x") => thread.kind = ThreadKind::Platform,
            // A carrier has no nid, only this.
            None => {
                thread.nid = thread
                    .nid
                    .or_else(|| field.strip_prefix('[')?.strip_suffix(']')?.parse().ok())
            }
        }
    }
    let statuses = [
        ("monitor entry", ThreadState::Blocked),
        ("runnable", ThreadState::Runnable),
        ("wait", ThreadState::Waiting),
        ("sleeping", ThreadState::TimedWaiting),
    ];
    header.likely_state = statuses
        .iter()
        .find(|(words, _)| fields.contains(words))
        .map(|(_, state)| *state);
    Some(header)
}

fn visualvm(line: &str) -> Option<Header> {
    let (name, id) = line.rsplit_once("\" - Thread t@")?;
    let mut header = Header::new(Style::Management, name);
    header.thread.id = Some(id.parse().ok()?);
    Some(header)
}

fn management(line: &str) -> Option<Header> {
    let id_in = |fields: &str| {
        fields.split_ascii_whitespace().take(3).find_map(|field| {
            field
                .strip_prefix("Id=")
                .or(field.strip_prefix("id="))?
                .trim_end_matches(',')
                .parse()
                .ok()
        })
    };
    let (own, owner) = line
        .split_once(" owned by ")
        .map_or((line, None), |(own, owner)| (own, Owner::parse(owner)));
    let (name, fields) = own.rsplit_once('"')?;
    let mut header = Header::new(Style::Management, name);
    header.thread.id = Some(id_in(fields)?);
    header.thread.daemon = fields.contains("daemon");
    header.thread.state = Some(state_in(fields)?);
    header.awaited = fields.split_once(" on ").and_then(|(_, lock)| {
        LockLine::parse(LockRelation::WaitsOn, lock.trim_start_matches("lock="))
    });
    if let Some(awaited) = &mut header.awaited {
        awaited.owner = owner;
    }
    Some(header)
}

fn plain(line: &str) -> Option<Header> {
    let (id, rest) = line.split_once(" \"")?;
    let (name, fields) = rest.rsplit_once('"')?;
    let mut header = Header::new(Style::Plain, name);
    header.thread.id = Some(id.parse().ok()?);
    for field in fields.split_ascii_whitespace() {
        match (field, ThreadState::named(field)) {
            ("virtual", _) => header.thread.kind = ThreadKind::Virtual,
            (_, Some(state)) => header.thread.state = Some(state),
            (time, None) => drop(time.strip_suffix('Z')?),
        }
    }
    Some(header)
}

/// Its states are the VM's: BLOCKED there means any kind of waiting.
fn old_debugger(line: &str) -> Option<Header> {
    let (name, state) = line.split_once(": (state = ")?;
    let mut header = Header::new(Style::OldDebugger, name);
    header.thread.nid = name
        .strip_prefix("Thread ")?
        .trim_start_matches("t@")
        .parse()
        .ok();
    header.likely_state = state.starts_with("IN_").then_some(ThreadState::Runnable);
    Some(header)
}

fn state_in(fields: &str) -> Option<ThreadState> {
    fields
        .split(|c: char| !c.is_ascii_uppercase() && c != '_')
        .find_map(ThreadState::named)
}
