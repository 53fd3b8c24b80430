//! The line that begins a thread, in the family of dumps that put its name in quotes.

mod hotspot;

use super::lock_line::thread_id;
use crate::snapshot::{Thread, ThreadKind, ThreadState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// `"main" #1 prio=5 tid=0x7f nid=0x1a runnable [0x7e]`
    HotSpot,
    /// `#1 "main" RUNNABLE 2027-01-02T14:35:30Z`, from `Thread.dump_to_file`
    Plain,
    /// The other format of that command
    Json,
    /// `"main" Id=1 BLOCKED on a.B@1f owned by "other" Id=2`, or any other header
    /// that a Java program makes of a `ThreadInfo`
    Management,
    /// `Thread 26: (state = BLOCKED)`, from `jstack -F`
    OldDebugger,
    /// `Thread 1 (main):`
    Hadoop,
    /// `Name: main`, from JConsole
    Console,
    /// `Current Thread: main`, from a Minecraft server
    Watchdog,
    /// `99.0% (495ms out of 500ms) cpu usage by thread 'main'`
    HotThreads,
    /// `Thread[main,5,main]`
    Traces,
    /// `3XMTHREADINFO "main"`
    Javacore,
    /// A list of `ThreadInfo` in JSON
    List,
    /// `"main" id=1 idx=0x4 tid=7 prio=5 alive`, which is refused
    JRockit,
    /// Not known, or not known yet
    #[default]
    Other,
}

impl Style {
    pub fn has_end_marker(self) -> bool {
        matches!(self, Self::HotSpot | Self::Json | Self::List)
    }

    /// Whether threads come and go while the dump is written.
    pub fn is_taken_on_the_run(self) -> bool {
        matches!(self, Self::Plain | Self::Json)
    }

    pub fn is_labelled(self) -> bool {
        use Style::*;
        matches!(self, Hadoop | Console | Watchdog | HotThreads | Traces)
    }

    /// Whether a waiting thread names the owner of its lock, of either kind.
    pub fn names_owners(self) -> bool {
        use Style::*;
        matches!(self, Management | Console | Javacore | List)
    }
}

#[derive(Default)]
pub struct Header {
    pub style: Style,
    pub thread: Thread,
    /// The state that the header suggests, for dumps without a state line.
    pub likely_state: Option<ThreadState>,
    /// What follows the name, if that may tell which lock the thread waits for.
    pub wait: Option<String>,
    /// The number by which other lines refer to the thread, if that is not its id.
    pub key: Option<u64>,
}

impl Header {
    pub fn parse(line: &str) -> Option<Self> {
        if let Some(rest) = line.strip_prefix('"') {
            hotspot::parse(rest)
                .or_else(|| visualvm(rest))
                .or_else(|| management(rest))
        } else if let Some(rest) = line.strip_prefix('#') {
            plain(rest)
        } else if line.starts_with('T') {
            old_debugger(line)
        } else {
            None
        }
    }

    /// A header somewhere in a line, and where it starts.
    pub fn find(line: &str) -> Option<(usize, Self)> {
        let parse_at = |start: usize| Some((start, Self::parse(line[start..].trim_end())?));
        let quote = line.find('"')?;
        // Every such header has an id, and most lines of a log end here.
        if !(line.contains("d=") || line.contains(" t@") || line.contains(" #")) {
            return None;
        }
        // The plain style has the thread's id before its name.
        if let Some(space) = line[..quote].rfind(" #")
            && let Some(found) = parse_at(space + 1)
        {
            return Some(found);
        }
        parse_at(quote)
    }

    /// Whether this may be the first line of a header whose name has line breaks.
    pub fn may_continue(line: &str) -> bool {
        let Some(rest) = line.strip_prefix('#') else {
            return line.starts_with('"');
        };
        rest.split_once(" \"")
            .is_some_and(|(id, _)| id.parse::<u64>().is_ok())
    }

    /// A quoted name and anything else. Only the lines that follow show that it is a header.
    pub fn of_unknown_style(line: &str) -> Option<Self> {
        let (name, rest) = name_and_fields(line.strip_prefix('"')?)?;
        // A key in JSON has its value after the colon.
        if rest.trim_start().starts_with(": ") && state_in(rest).is_none() {
            return None;
        }
        let mut header = Self::new(Style::Other, name);
        header.thread.state = state_in(rest);
        header.thread.daemon = rest.contains("daemon");
        header.wait = Some(rest.to_owned());
        Some(header)
    }

    pub fn new(style: Style, name: &str) -> Self {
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

fn visualvm(line: &str) -> Option<Header> {
    let (name, id) = line.rsplit_once("\" - Thread t@")?;
    let mut header = Header::new(Style::Management, name);
    header.thread.id = Some(id.parse().ok()?);
    Some(header)
}

fn management(line: &str) -> Option<Header> {
    let (name, fields) = name_and_fields(line)?;
    let own = fields.split(" owned by ").next()?;
    let mut first_fields = own
        .split([' ', ','])
        .filter(|field| !field.is_empty())
        .take(4);
    let mut header = Header::new(Style::Management, name);
    header.thread.id = Some(first_fields.find_map(thread_id)?);
    header.thread.daemon = own.contains("daemon");
    header.thread.state = state_in(own);
    // Tomcat's manager gives the state in the next line.
    if let Some((_, rest)) = own.split_once(" cpu=")
        && let Some((nanos, _)) = rest.split_once(" ns ")
    {
        header.thread.cpu_millis = nanos.parse::<u64>().ok().map(|nanos| nanos as f64 / 1e6);
    } else if header.thread.state.is_none() {
        return None;
    }
    header.wait = Some(fields.to_owned());
    Some(header)
}

/// Splits a line after the thread's own name. The name of a lock's owner may follow.
fn name_and_fields(line: &str) -> Option<(&str, &str)> {
    let own = line
        .rfind(" owned by ")
        .and_then(|end| line[..end].rfind('"'));
    let quote = own.or(line.rfind('"'))?;
    Some((&line[..quote], &line[quote + 1..]))
}

fn plain(line: &str) -> Option<Header> {
    let (id, rest) = line.split_once(" \"")?;
    let (name, fields) = rest.rsplit_once('"')?;
    let mut header = Header::new(Style::Plain, name);
    header.thread.id = Some(id.parse().ok()?);
    for field in fields.split_ascii_whitespace() {
        if field == "virtual" {
            header.thread.kind = ThreadKind::Virtual;
        } else if let Some(state) = ThreadState::named(field) {
            header.thread.state = Some(state);
        } else if !field.ends_with('Z') {
            // The only other field of this style is a time in UTC.
            return None;
        }
    }
    Some(header)
}

/// The states in this style are the VM's, where `BLOCKED` means any kind of waiting.
fn old_debugger(line: &str) -> Option<Header> {
    let (name, state) = line.split_once(": (state = ")?;
    let nid = name.strip_prefix("Thread ")?.trim_start_matches("t@");
    let mut header = Header::new(Style::OldDebugger, name);
    header.thread.nid = nid.parse().ok();
    if state.starts_with("IN_") {
        header.likely_state = Some(ThreadState::Runnable);
    }
    Some(header)
}

fn state_in(fields: &str) -> Option<ThreadState> {
    let mut words = fields.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    words.find_map(ThreadState::named)
}
