//! The family of dumps that put a label before a thread's name and no quotes around it: those of
//! Hadoop, JConsole, Paper's watchdog and Elasticsearch, and `Thread.toString` over a stack.

use super::builder::Builder;
use super::header::{Header, Style};
use super::lock_line::Owner;
use super::stack_line::StackLine;
use crate::formats::starts_with_any;
use crate::snapshot::ThreadState;

const HOT_THREAD: &str = " usage by thread '";
const DETAILS: &[&str] = &[
    "Blocked count:",
    "Blocked time:",
    "Waited count:",
    "Waited time:",
    "Total blocked:",
    "Stack:",
    "Stack trace:",
    // Paper lists the frames that hold a monitor under this heading, but not the monitors.
    "Thread is waiting on monitor(s):",
    "Locked on:",
];

/// A header somewhere in a line, and where it starts.
pub fn find_header(line: &str) -> Option<(usize, Header)> {
    // `contains` is much quicker than the searches that give a position.
    if line.contains("Name: ")
        && let Some(start) = line.find("Name: ")
        && (start == 0 || line[..start].ends_with(' '))
    {
        let name = &line[start + "Name: ".len()..];
        return Some((start, Header::new(Style::Console, name)));
    }
    if line.contains("Current Thread: ")
        && let Some((before, name)) = line.split_once("Current Thread: ")
    {
        return Some((before.len(), Header::new(Style::Watchdog, name)));
    }
    if let Some(name) = line.strip_suffix('\'') {
        return hot_thread(name);
    }
    if let Some(name) = line.strip_suffix("):") {
        return hadoop(name);
    }
    to_string(line.trim_end_matches(':').strip_suffix(']')?)
}

/// Reads `Thread 11 (name`.
fn hadoop(line: &str) -> Option<(usize, Header)> {
    let (before, rest) = line.split_once("Thread ")?;
    let (id, name) = rest.split_once(" (")?;
    let mut header = Header::new(Style::Hadoop, name);
    header.thread.id = Some(id.parse().ok()?);
    Some((before.len(), header))
}

/// Reads `Thread[name,5,group`, which since Java 19 has `#1,` before the name.
fn to_string(line: &str) -> Option<(usize, Header)> {
    let (before, fields) = line.split_once("Thread[")?;
    let mut from_right = fields.rsplitn(3, ',').skip(1);
    from_right.next()?.parse::<u8>().ok()?;
    let mut name = from_right.next()?;
    let mut id = None;
    if let Some((digits, rest)) = name.strip_prefix('#').and_then(|rest| rest.split_once(',')) {
        id = digits.parse().ok();
        name = rest;
    }
    let mut header = Header::new(Style::Traces, name);
    header.thread.id = id;
    Some((before.len(), header))
}

/// Reads `99.0% [cpu=98.0%, other=1.0%] (495ms out of 500ms) cpu usage by thread 'name`, where
/// older versions lack the square brackets.
fn hot_thread(line: &str) -> Option<(usize, Header)> {
    let (figures, name) = line.split_once(HOT_THREAD)?;
    let (before_percent, _) = figures.split_once('%')?;
    let start = before_percent.rfind(' ').map_or(0, |space| space + 1);
    let mut header = Header::new(Style::HotThreads, name);
    // The same form also ranks threads by their waits, or by what they allocate.
    if figures.ends_with(" cpu") {
        let percent = match figures.split_once("[cpu=") {
            Some((_, rest)) => rest.split_once('%')?.0,
            None => &before_percent[start..],
        };
        let (_, interval) = figures.split_once(" out of ")?;
        let interval = millis(interval.split_once(')')?.0)?;
        header.thread.cpu_millis = Some(percent.parse::<f64>().ok()? * interval / 100.0);
        header.thread.elapsed_millis = Some(interval);
        header.likely_state = Some(ThreadState::Runnable);
    }
    Some((start, header))
}

fn millis(duration: &str) -> Option<f64> {
    for (unit, factor) in [("ms", 1.0), ("s", 1e3), ("m", 60e3)] {
        if let Some(number) = duration.strip_suffix(unit) {
            return Some(number.parse::<f64>().ok()? * factor);
        }
    }
    None
}

/// Takes a line that only this family has, and tells whether it did.
pub fn take_line(line: &str, dump: &mut Builder) -> bool {
    if let Some(count) = line.strip_suffix(" active threads") {
        dump.announced_threads = count.parse().ok();
    } else if line == "Inactive" {
        // Hadoop has counted a thread that has ended since.
        dump.announced_threads = dump.announced_threads.map(|count| count.saturating_sub(1));
    } else if let Some(state) = line.strip_prefix("State: ") {
        return dump.take_parsed_line(StackLine::state(state), line);
    } else if let Some(owner) = line.strip_prefix("Blocked by ") {
        let Some(Ok(id)) = owner.split(' ').next().map(str::parse) else {
            return false;
        };
        let owner = Owner::with_id(id);
        return dump.take_parsed_line(StackLine::Owner(owner), line);
    } else if let Some(fields) = line.strip_prefix("PID: ") {
        return take_watchdog_fields(fields, dump);
    } else if line.contains(" snapshots sharing following ") || line == "unique snapshot" {
        // Elasticsearch goes on with other stacks of the same thread. The first one stands for it.
        dump.ignore_further_frames();
    } else {
        return starts_with_any(line, DETAILS);
    }
    true
}

/// Reads `21 | Suspended: false | Native: false | State: RUNNABLE`.
fn take_watchdog_fields(fields: &str, dump: &mut Builder) -> bool {
    let Some(thread) = dump.current_thread() else {
        return false;
    };
    thread.id = fields.split(' ').next().and_then(|id| id.parse().ok());
    let mut states = fields
        .split(" | ")
        .filter_map(|field| field.strip_prefix("State: "));
    thread.state = states.next().and_then(ThreadState::named);
    true
}
