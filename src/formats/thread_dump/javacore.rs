//! The threads in a javacore, which OpenJ9 and IBM's JVMs write. Each line begins with a tag.

use super::builder::Builder;
use super::header::{Header, Style};
use super::lock_line::thread_id;
use super::stack_line::StackLine;
use crate::snapshot::ThreadState;

/// The tag of a thread's first line.
pub const THREAD_TAG: &str = "3XMTHREADINFO ";

/// Reads `"name" J9VMThread:0x1f, omrthread_t:0x2f, java/lang/Thread:0x3f, state:B, prio=5`.
pub fn header(text: &str) -> Option<Header> {
    let (name, fields) = text.trim().strip_prefix('"')?.rsplit_once('"')?;
    let mut header = Header::new(Style::Javacore, name);
    header.key = fields.split([' ', ',']).find_map(thread_id);
    match value_of("state:", fields) {
        Some("R") => header.thread.state = Some(ThreadState::Runnable),
        Some("B" | "MW") => header.thread.state = Some(ThreadState::Blocked),
        Some("Z") => header.thread.state = Some(ThreadState::Terminated),
        // A javacore does not tell timed waits from others.
        Some("CW" | "P") => header.thread.state = Some(ThreadState::Waiting),
        _ => {}
    }
    Some(header)
}

/// Takes any tagged line but one that begins a dump or a thread, and tells whether it did.
pub fn take_line(line: &str, dump: &mut Builder) -> bool {
    let (tag, rest) = line.split_once(' ').unwrap_or((line, ""));
    let rest = rest.trim_start();
    match tag {
        "NULL" => dump.saw_blank_line(),
        "1TIDATETIME" => dump.snapshot.time = time(rest),
        "1CIJAVAVERSION" => dump.snapshot.vm = version(rest),
        // An excerpt lacks the count of threads, and a whole file has more after its threads.
        "1XMPOOLINFO" => dump.expects_end_marker = true,
        "0SECTION" if rest.starts_with("TITLE") => return false,
        "0SECTION" | "1XMTHDSUMMARY" => dump.saw_end_marker(),
        "3XMTHREADINFO" if rest.starts_with('"') => return false,
        // This is an "Anonymous native thread".
        "3XMTHREADINFO" => dump.end_thread(),
        "3XMJAVALTHREAD" | "3XMTHREADINFO1" | "3XMCPUTIME" => take_fields(rest, dump),
        "4XESTACKTRACE" | "5XESTACKTRACE" | "3XMTHREADBLOCK" => take_stack_line(rest, dump),
        _ => return is_tag(tag),
    }
    true
}

fn is_tag(word: &str) -> bool {
    let is_tag_byte = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    word.starts_with(|first: char| first.is_ascii_digit()) && word.bytes().all(is_tag_byte)
}

fn take_fields(fields: &str, dump: &mut Builder) {
    let Some(thread) = dump.current_thread() else {
        return;
    };
    let hex_after = |key| u64::from_str_radix(value_of(key, fields)?, 16).ok();
    thread.id = hex_after("getId:0x").or(thread.id);
    thread.nid = hex_after("thread ID:0x").or(thread.nid);
    thread.daemon |= fields.contains("isDaemon:true");
    if let Some(seconds) = value_of("total: ", fields) {
        thread.cpu_millis = seconds.parse().ok().map(|seconds: f64| seconds * 1e3);
    }
}

fn take_stack_line(text: &str, dump: &mut Builder) {
    if let Some(frame) = text.strip_prefix("at ") {
        if dump.has_open_thread() {
            dump.add_frame(&usual_frame(frame));
        }
    } else if !text.contains("<unknown>") || text.contains('@') {
        dump.take_parsed_line(
            StackLine::parse(text).unwrap_or(StackLine::UnreadLock),
            text,
        );
    }
}

/// Turns `a/B.c(B.java:1(Compiled Code))` into `a.B.c(B.java:1)`.
fn usual_frame(frame: &str) -> String {
    let (method, place) = frame.split_once('(').unwrap_or((frame, ""));
    let place = place.split(['(', ')']).next().unwrap_or_default();
    format!("{}({place})", method.replace('/', "."))
}

/// Reads `Date: 2026/03/01 at 10:00:00:000`.
fn time(text: &str) -> Option<String> {
    let (date, time) = text.strip_prefix("Date:")?.split_once(" at ")?;
    let date = date.trim().replace('/', "-");
    Some(format!("{date} {}", time.get(.."00:00:00".len())?))
}

/// Reads `JRE 17.0.9 Linux amd64-64`.
fn version(text: &str) -> Option<String> {
    Some(format!("J9 VM ({})", value_of("JRE ", text)?))
}

fn value_of<'a>(key: &str, fields: &'a str) -> Option<&'a str> {
    fields.split_once(key)?.1.split([',', ' ', ')']).next()
}
