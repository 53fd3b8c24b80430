//! The JSON of `Thread.dump_to_file`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Lexer, Progress};
use crate::formats::text;
use crate::formats::thread_dump::builder::Builder;
use crate::formats::thread_dump::header::{Header, Style};
use crate::formats::thread_dump::lock_line::{LockLine, Owner};
use crate::snapshot::{LockRelation, Thread, ThreadKind, ThreadState};

// Inside the object `threadDump` come the containers, and inside those the threads.
const DUMP_DEPTH: usize = 1;
const CONTAINER_DEPTH: usize = 2;
const THREAD_DEPTH: usize = 3;

#[derive(Default)]
pub struct Scanner {
    depth: usize,
    lexer: Lexer,
    has_seen_container: bool,
    /// The text of the dump's own fields, with a 0 in place of each container.
    own_fields: Vec<u8>,
    /// The text of the open thread.
    thread: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnFields {
    time: Option<String>,
    runtime_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    #[serde(borrow)]
    tid: Option<&'a RawValue>,
    #[serde(default)]
    name: String,
    state: Option<String>,
    #[serde(rename = "virtual")]
    is_virtual: Option<bool>,
    #[serde(default, borrow)]
    stack: Vec<Text<'a>>,
    blocked_on: Option<String>,
    waiting_on: Option<String>,
    #[serde(borrow)]
    park_blocker: Option<ParkBlocker<'a>>,
    #[serde(default, borrow)]
    monitors_owned: Vec<Owned<'a>>,
}

/// A string that is borrowed unless it has escapes. Serde would copy each `Cow` in a `Vec`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct ParkBlocker<'a> {
    object: String,
    #[serde(borrow)]
    owner: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Owned<'a> {
    #[serde(borrow)]
    depth: Option<&'a RawValue>,
    locks: Vec<Option<String>>,
}

impl Scanner {
    pub fn feed(&mut self, mut line: &[u8], dump: &mut Builder) -> Progress {
        if !self.lexer.accepts(line) {
            return Progress::Broken;
        }
        if !self.lexer.in_string {
            line = line.trim_ascii_start();
        }
        let mut next = 0;
        let mut saved = 0;
        while let Some(at) = self.lexer.find(line, next) {
            next = at + 1;
            match line[at] {
                b'"' => {}
                b'{' => {
                    self.save(&line[saved..at]);
                    saved = at;
                    self.open_object(dump);
                }
                _ => {
                    self.save(&line[saved..next]);
                    saved = next;
                    if self.depth <= DUMP_DEPTH {
                        describe(dump, &self.own_fields);
                        return Progress::Done;
                    }
                    self.close_object(dump);
                }
            }
        }
        self.save(&line[saved..]);
        self.count_held_text(dump);
        Progress::More
    }

    fn open_object(&mut self, dump: &mut Builder) {
        self.depth += 1;
        if self.depth != CONTAINER_DEPTH {
            return;
        }
        self.own_fields.push(b'0');
        if !self.has_seen_container {
            self.has_seen_container = true;
            // The fields so far are read now, in case the dump is cut off.
            describe(dump, &[&self.own_fields, &b"]}"[..]].concat());
        }
    }

    fn close_object(&mut self, dump: &mut Builder) {
        if self.depth == THREAD_DEPTH {
            self.count_held_text(dump);
            match serde_json::from_str(&text(&self.thread)) {
                Ok(entry) => add_thread(entry, dump),
                Err(_) => {
                    dump.usage.threads += 1;
                    dump.is_cut = true;
                }
            }
            self.thread.clear();
        }
        self.depth -= 1;
    }

    fn count_held_text(&self, dump: &mut Builder) {
        let longest = self.thread.len().max(self.own_fields.len());
        dump.usage.saw_thread_text(longest);
    }

    /// Keeps text that lies at the current depth, unless it is a container's own.
    fn save(&mut self, bytes: &[u8]) {
        match self.depth {
            DUMP_DEPTH => self.own_fields.extend_from_slice(bytes),
            THREAD_DEPTH.. => self.thread.extend_from_slice(bytes),
            _ => {}
        }
    }
}

fn describe(dump: &mut Builder, own_fields: &[u8]) {
    if let Ok(fields) = serde_json::from_slice::<OwnFields>(own_fields) {
        dump.snapshot.time = fields.time;
        dump.snapshot.vm = fields.runtime_version;
    }
}

impl Entry<'_> {
    fn kind(&self) -> ThreadKind {
        // JDK 21 does not say which threads are virtual, but their outermost frame does.
        let is_virtual = self.is_virtual.unwrap_or_else(|| {
            let outermost = self.stack.last();
            outermost.is_some_and(|frame| frame.0.contains("java.lang.VirtualThread.run("))
        });
        if is_virtual {
            ThreadKind::Virtual
        } else {
            ThreadKind::Platform
        }
    }
}

fn add_thread(entry: Entry, dump: &mut Builder) {
    let thread = Thread {
        kind: entry.kind(),
        name: entry.name,
        id: number(entry.tid),
        state: entry.state.as_deref().and_then(ThreadState::named),
        ..Thread::default()
    };
    dump.begin_thread(Header {
        style: Style::Json,
        thread,
        ..Header::default()
    });
    for frame in &entry.stack {
        dump.add_frame(&frame.0);
    }

    let mut add_lock = |relation, object: &str, owner, depth| match LockLine::of(relation, object) {
        Some(lock) => dump.add_lock(LockLine { owner, ..lock }, Some(depth)),
        None => dump.saw_unread_lock(object),
    };
    if let Some(object) = &entry.blocked_on {
        add_lock(LockRelation::Enters, object, None, 0);
    }
    if let Some(object) = &entry.waiting_on {
        add_lock(LockRelation::WaitsOn, object, None, 0);
    }
    if let Some(blocker) = &entry.park_blocker {
        let owner = number(blocker.owner).map(Owner::with_id);
        add_lock(LockRelation::ParksOn, &blocker.object, owner, 0);
    }
    for owned in &entry.monitors_owned {
        let depth = number(owned.depth).unwrap_or(0) as usize;
        for object in owned.locks.iter().flatten() {
            add_lock(LockRelation::Holds, object, None, depth);
        }
    }
}

fn number(value: Option<&RawValue>) -> Option<u64> {
    super::number(value?.get())
}
