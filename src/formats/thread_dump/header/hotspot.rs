//! HotSpot's own header, and its imitations.

use super::{Header, Style};
use crate::formats::thread_dump::lock_line::without_object_number;
use crate::snapshot::{Thread, ThreadKind, ThreadState};

/// Only a name that is longer than this is believed to have lost its closing quote.
const SHORTEST_CUT_NAME: usize = 1000;
/// The words with which HotSpot's header describes a thread. The first entry that matches counts.
const STATUSES: [(&str, ThreadState); 4] = [
    ("monitor entry", ThreadState::Blocked),
    ("runnable", ThreadState::Runnable),
    ("wait", ThreadState::Waiting),
    ("sleeping", ThreadState::TimedWaiting),
];

/// A name is not escaped and may hold anything, so the fields are found from the right.
pub fn parse(line: &str) -> Option<Header> {
    let before_tid = &line[..memchr::memmem::rfind(line.as_bytes(), b" tid=")?];
    let (name, fields) = match before_tid.rfind('"') {
        Some(quote) => (&line[..quote], &line[quote + 1..]),
        // JDK 8 cuts a very long name, closing quote and all.
        None => line.split_at(
            before_tid
                .rfind(" #")
                .filter(|&end| end > SHORTEST_CUT_NAME)?,
        ),
    };
    if fields.contains('"') || !(fields.contains("prio=") || fields.contains(" nid=")) {
        return None;
    }
    if fields.contains(" idx=0x") {
        return Some(Header::new(Style::JRockit, name));
    }
    if fields.contains(" tid=0x0 nid=0x0") || fields.contains(" nid=NA") {
        return Some(intellij(name, fields));
    }
    let mut header = Header::new(Style::HotSpot, name);
    // A thread is the JVM's own until a field shows that it runs Java.
    header.thread.kind = ThreadKind::Vm;
    for field in fields.split_ascii_whitespace() {
        read_hotspot_field(field, &mut header.thread);
    }
    header.thread.waits_in_vm = fields.contains("in Object.wait()");
    let status = STATUSES.iter().find(|(words, _)| fields.contains(words));
    header.likely_state = status.map(|(_, state)| *state);
    Some(header)
}

/// IntelliJ imitates HotSpot's header. Its debugger has Java's id in place of the tid, and its
/// reports of freezes have no ids at all.
fn intellij(name: &str, fields: &str) -> Header {
    let mut header = Header::new(Style::Management, name);
    header.thread.daemon = fields.contains("daemon");
    if let Some((before, _)) = fields.split_once(" nid=NA") {
        header.thread.name = without_object_number(name).to_owned();
        header.thread.id = before.rsplit("tid=").next().and_then(parse_nid);
    }
    header
}

fn read_hotspot_field(field: &str, thread: &mut Thread) {
    if let Some((key, value)) = field.split_once('=') {
        match key {
            "nid" => thread.nid = parse_nid(value).or(thread.nid),
            "cpu" => thread.cpu_millis = parse_millis(value),
            "elapsed" => thread.elapsed_millis = parse_seconds(value).map(|time| time * 1000.0),
            _ => {}
        }
    } else if field == "virtual" {
        // Only a dump from memory has this word, which follows the id.
        thread.kind = ThreadKind::Virtual;
    } else if field == "daemon" {
        thread.daemon = true;
    } else if let Some(id) = field.strip_prefix('#') {
        thread.id = id.parse().ok();
        thread.kind = ThreadKind::Platform;
    } else if field.starts_with("[0x") {
        // This is the last Java stack pointer, which only a Java thread has.
        thread.kind = ThreadKind::Platform;
    } else if thread.nid.is_none()
        && let Some(rest) = field.strip_prefix('[')
    {
        // A carrier has no `nid=`, but it has the same number in brackets.
        thread.nid = rest.strip_suffix(']').and_then(|nid| nid.parse().ok());
    }
}

/// Older JDKs write the nid in hexadecimal, and newer ones in decimal.
fn parse_nid(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Reads `1.25ms`, which has a comma in some locales.
fn parse_millis(text: &str) -> Option<f64> {
    text.strip_suffix("ms")?.replace(',', ".").parse().ok()
}

fn parse_seconds(text: &str) -> Option<f64> {
    text.strip_suffix('s')?.replace(',', ".").parse().ok()
}
