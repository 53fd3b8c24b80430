//! Lists of `ThreadInfo` in JSON, as Spring Boot, Spark, Jolokia and Solr give them.
//!
//! They are wrapped in different ways, so any object that has a stack, a name and a state is taken
//! for a thread.

use serde_json::Value;

use super::{Lexer, Progress};
use crate::formats::text;
use crate::formats::thread_dump::builder::Builder;
use crate::formats::thread_dump::header::{Header, Style};
use crate::formats::thread_dump::lock_line::{LockLine, Owner};
use crate::snapshot::{Location, LockRelation, ThreadState};

const STACK_KEY: &[u8] = b"\"stackTrace\"";
const STATE_KEY: &str = "\"threadState\"";
const STATE_KEYS: &[&str] = &["/threadState", "/state"];
const DEPTH_LIMIT: usize = 32;
/// A thread is parsed into a tree, which takes many times the room of its text.
const TEXT_LIMIT: usize = 4 << 20;
/// Only the pieces of an overlong line end within a string, and none of them is as short as this.
const SHORTEST_PIECE: usize = 1 << 20;
/// What Spark adds to a frame that holds a monitor.
const HOLDING: &str = " => holding ";

#[derive(Default)]
pub struct Scanner {
    lexer: Lexer,
    /// The text of the open objects, without the threads that have been read.
    text: Vec<u8>,
    objects: Vec<OpenObject>,
    pub has_found_thread: bool,
}

struct OpenObject {
    start: usize,
    has_stack: bool,
}

/// Where in a line such a list may begin.
pub fn start_in(line: &[u8]) -> Option<usize> {
    let trimmed = line.trim_ascii();
    if matches!(
        trimmed,
        [b'['] | [b'{'] | [b'[' | b'{', b' ' | b'"' | b'{', ..]
    ) {
        return Some(0);
    }
    // A list that is all in one line may follow a log's prefix.
    let is_one_line = matches!(trimmed, [.., b']', b'}'] | [.., b'}', b']']);
    is_one_line.then(|| memchr::memchr(b'{', line))?
}

impl Scanner {
    /// Hands on each thread that the line closes, and says whether it is the first.
    pub fn feed(&mut self, line: &[u8], mut each: impl FnMut(ListedThread, bool)) -> Progress {
        if !self.lexer.accepts(line) || self.text.len() > TEXT_LIMIT {
            return Progress::Broken;
        }
        let mut next = 0;
        while let Some(at) = self.lexer.find(line, next) {
            self.text.extend_from_slice(&line[next..=at]);
            next = at + 1;
            match line[at] {
                b'{' if self.objects.len() == DEPTH_LIMIT => return Progress::Broken,
                b'{' => self.objects.push(OpenObject {
                    start: self.text.len() - 1,
                    has_stack: false,
                }),
                b'}' => self.close_object(&mut each),
                _ => {
                    if let Some(object) = self.objects.last_mut() {
                        object.has_stack |= self.text.ends_with(STACK_KEY);
                    }
                }
            }
        }
        self.text.extend_from_slice(&line[next..]);
        if self.lexer.in_string && line.len() < SHORTEST_PIECE {
            return Progress::Broken;
        }
        if !self.objects.is_empty() {
            return Progress::More;
        }
        // Between the threads of a bare array no object is open.
        let is_array = self.text.trim_ascii_start().starts_with(b"[");
        if is_array && !self.text.trim_ascii_end().ends_with(b"]") {
            return Progress::More;
        }
        Progress::Done
    }

    fn close_object(&mut self, each: &mut impl FnMut(ListedThread, bool)) {
        let Some(object) = self.objects.pop().filter(|object| object.has_stack) else {
            return;
        };
        let json = text(&self.text[object.start..]);
        let thread = ListedThread(serde_json::from_str(&json).unwrap_or_default());
        let is_thread =
            self.has_found_thread || json.contains(STATE_KEY) || thread.has_name_and_state();
        // An object that is no thread goes too, so that no text is parsed twice.
        self.text.truncate(object.start);
        self.text.push(b'0');
        if is_thread {
            each(thread, !self.has_found_thread);
            self.has_found_thread = true;
        }
    }
}

pub struct ListedThread(Value);

impl ListedThread {
    /// The value under the first of `keys` that the thread has.
    fn get(&self, keys: &[&str]) -> &Value {
        let mut values = keys.iter().filter_map(|key| self.0.pointer(key));
        values
            .find(|value| !value.is_null())
            .unwrap_or(&Value::Null)
    }

    fn state(&self) -> Option<ThreadState> {
        ThreadState::named(self.get(STATE_KEYS).as_str()?)
    }

    fn has_name_and_state(&self) -> bool {
        self.header().is_some() && self.state().is_some()
    }

    fn header(&self) -> Option<Header> {
        let name = self.get(&["/threadName", "/name"]).as_str()?;
        let mut header = Header::new(Style::List, name);
        header.thread.state = self.state();
        header.thread.id = number(self.get(&["/threadId", "/id"]));
        header.thread.daemon = self.get(&["/daemon", "/isDaemon"]) == true;
        Some(header)
    }

    pub fn add_to(&self, dump: &mut Builder) {
        let Some(header) = self.header() else {
            dump.usage.threads += 1;
            dump.is_cut = true;
            return;
        };
        dump.begin_thread(header);
        self.add_awaited_lock(dump);
        match self.get(&["/stackTrace/elems", "/stackTrace"]) {
            Value::String(lines) => lines.lines().for_each(|line| add_frame_line(line, dump)),
            frames => items(frames).for_each(|frame| add_frame(frame, dump)),
        }
        for monitor in items(&self.0["lockedMonitors"]) {
            let depth = number(&monitor["lockedStackDepth"]).unwrap_or(0);
            add_held_lock(monitor, Some(depth as usize), dump);
        }
        for synchronizer in items(&self.0["lockedSynchronizers"]) {
            add_held_lock(synchronizer, None, dump);
        }
        dump.end_thread();
    }

    fn add_awaited_lock(&self, dump: &mut Builder) {
        let name = self.get(&["/blockedByLock", "/lockName", "/lock", "/lock-waiting/name"]);
        let Some(name) = name.as_str().filter(|name| !name.is_empty()) else {
            return;
        };
        let Some(mut lock) = LockLine::of(LockRelation::WaitsOn, unwrapped(name)) else {
            return dump.saw_unread_lock(name);
        };
        // Only the state tells a thread that is kept out of a monitor from one that waits on it.
        if self.state().is_none() {
            dump.saw_unread_lock(&format!("{STATE_KEY}: {}", self.get(STATE_KEYS)));
        }
        let id = self.get(&[
            "/lockOwnerId",
            "/blockedByThreadId",
            "/lock-waiting/owner/id",
        ]);
        lock.owner = number(id).map(Owner::with_id);
        dump.add_lock(lock, Some(0));
    }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| super::number(&value.to_string()))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Spark writes an object as `Lock(a.B@31)` or `Monitor(a.B@31)`.
fn unwrapped(object: &str) -> &str {
    object.split_once('(').map_or(object, |(_, inner)| inner)
}

fn add_frame(frame: &Value, dump: &mut Builder) {
    if let Some(line) = frame.as_str() {
        return add_frame_line(line, dump);
    }
    let line = number(&frame["lineNumber"]).map(|line| line as u32);
    let location = match frame["fileName"].as_str() {
        _ if frame["nativeMethod"] == true => Location::Native,
        Some(file) => Location::Source { file, line },
        None => Location::Unknown,
    };
    if let (Some(class), Some(method)) = (frame["className"].as_str(), frame["methodName"].as_str())
    {
        dump.add_frame(&format!("{class}.{method}({location})"));
    }
}

fn add_frame_line(line: &str, dump: &mut Builder) {
    let (frame, monitors) = line.split_once(HOLDING).unwrap_or((line, ""));
    dump.add_frame(frame.trim());
    for monitor in monitors.split(", ") {
        if let Some(lock) = LockLine::of(LockRelation::Holds, unwrapped(monitor)) {
            dump.add_lock_to_frame(lock);
        }
    }
}

fn add_held_lock(lock: &Value, frame: Option<usize>, dump: &mut Builder) {
    let (Some(class), Some(hash)) = (
        lock["className"].as_str(),
        number(&lock["identityHashCode"]),
    ) else {
        return;
    };
    let lock = LockLine {
        relation: LockRelation::Holds,
        id: &format!("{hash:x}"),
        class,
        owner: None,
    };
    dump.add_lock(lock, frame);
}
