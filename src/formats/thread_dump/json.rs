//! The JSON of `Thread.dump_to_file`. Each thread is parsed as soon as it closes, so that a huge or cut-off
//! dump needs no more memory than its threads and loses only its last.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::builder::Builder;
use super::header::{Header, Style};
use super::stack_line::{LockLine, Owner};
use crate::formats::text;
use crate::snapshot::{LockRelation, Thread, ThreadKind, ThreadState};

/// Inside `threadDump` come the containers, and inside those the threads.
const THREAD_DEPTH: usize = 3;

#[derive(Default)]
pub struct Scanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    has_seen_container: bool,
    /// The text of the dump's own fields, with a 0 in place of each container.
    own_fields: Vec<u8>,
    /// The text of the open thread.
    thread: Vec<u8>,
}

#[derive(PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
    /// This line is no part of the JSON, so the dump was cut off.
    Broken,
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
    pub fn feed(&mut self, line: &[u8], dump: &mut Builder) -> Progress {
        let line = if self.in_string {
            line
        } else {
            line.trim_ascii_start()
        };
        let first = line.first();
        if !self.in_string && first.is_some_and(|byte| !b"\"{}[],:".contains(byte)) {
            return Progress::Broken;
        }
        let (mut at, mut unsaved) = (usize::from(std::mem::take(&mut self.escaped)), 0);
        while let Some(found) = line.get(at..).and_then(|rest| match self.in_string {
            true => memchr::memchr2(b'"', b'\\', rest),
            false => memchr::memchr3(b'"', b'{', b'}', rest),
        }) {
            at += found + 1;
            match line[at - 1] {
                b'\\' => (self.escaped, at) = (at == line.len(), at + 1),
                b'"' => self.in_string = !self.in_string,
                b'{' => {
                    self.save(&line[std::mem::replace(&mut unsaved, at - 1)..at - 1]);
                    self.depth += 1;
                    if self.depth == THREAD_DEPTH - 1 {
                        self.own_fields.push(b'0');
                        if !std::mem::replace(&mut self.has_seen_container, true) {
                            // The fields so far, in case the dump is cut off.
                            describe(dump, &[&self.own_fields, &b"]}"[..]].concat());
                        }
                    }
                }
                _ => {
                    self.save(&line[std::mem::replace(&mut unsaved, at)..at]);
                    if self.depth == THREAD_DEPTH {
                        self.count_held_text(dump);
                        match serde_json::from_str(&text(&self.thread)) {
                            Ok(entry) => add(entry, dump),
                            Err(_) => {
                                dump.usage.threads += 1;
                                dump.cut = true;
                            }
                        }
                        self.thread.clear();
                    } else if self.depth <= 1 {
                        describe(dump, &self.own_fields);
                        return Progress::Done;
                    }
                    self.depth -= 1;
                }
            }
        }
        self.save(&line[unsaved..]);
        self.count_held_text(dump);
        Progress::More
    }

    fn count_held_text(&self, dump: &mut Builder) {
        dump.usage.thread_bytes = dump
            .usage
            .thread_bytes
            .max(self.thread.len())
            .max(self.own_fields.len());
    }

    fn save(&mut self, bytes: &[u8]) {
        match self.depth {
            1 => self.own_fields.extend_from_slice(bytes),
            THREAD_DEPTH.. => self.thread.extend_from_slice(bytes),
            _ => {}
        }
    }
}

fn describe(dump: &mut Builder, own_fields: &[u8]) {
    if let Ok(fields) = serde_json::from_slice::<OwnFields>(own_fields) {
        (dump.snapshot.time, dump.snapshot.vm) = (fields.time, fields.runtime_version);
    }
}

fn add(entry: Entry, dump: &mut Builder) {
    // JDK 21 does not say which threads are virtual, but their outermost frame does.
    let is_virtual = entry.is_virtual.unwrap_or_else(|| {
        entry
            .stack
            .last()
            .is_some_and(|frame| frame.0.contains("java.lang.VirtualThread.run("))
    });
    let kind = if is_virtual {
        ThreadKind::Virtual
    } else {
        ThreadKind::Platform
    };
    let thread = Thread {
        name: entry.name,
        id: number(entry.tid),
        kind,
        state: entry.state.as_deref().and_then(ThreadState::named),
        ..Thread::default()
    };
    dump.begin_thread(Header {
        style: Style::Json,
        thread,
        ..Header::default()
    });
    entry
        .stack
        .iter()
        .for_each(|frame| dump.add_frame(&frame.0));

    let (parked_on, owner) = entry
        .park_blocker
        .map(|blocker| (blocker.object, number(blocker.owner)))
        .unzip();
    let awaited = [
        (LockRelation::Enters, entry.blocked_on, 0),
        (LockRelation::WaitsOn, entry.waiting_on, 0),
        (LockRelation::ParksOn, parked_on, 0),
    ];
    let held = entry.monitors_owned.into_iter().flat_map(|owned| {
        owned.locks.into_iter().map(move |lock| {
            (
                LockRelation::Holds,
                lock,
                number(owned.depth).unwrap_or(0) as usize,
            )
        })
    });
    for (relation, object, depth) in awaited.into_iter().chain(held) {
        if let Some(lock) = object.and_then(|object| LockLine::parse(relation, &object)) {
            let owner = owner
                .flatten()
                .filter(|_| relation == LockRelation::ParksOn)
                .map(Owner::Id);
            dump.add_lock(LockLine { owner, ..lock }, Some(depth));
        }
    }
}

/// JDKs differ in which numbers they quote, and a tool that saves the JSON again may add a fraction.
fn number(value: Option<&RawValue>) -> Option<u64> {
    value?
        .get()
        .trim_matches('"')
        .trim_end_matches(".0")
        .parse()
        .ok()
}
