//! Rewriting the names in a dump as a JVM printed it, and nothing else.

use std::ops::Range;

use super::deadlock_report::REPORT_START;
use super::header::Header;
use super::reader::END_MARKER;
use super::stack_line::StackLine;
use crate::formats::starts_with_any;

/// How the JVM's own lines begin that are neither headers nor part of a stack.
const FIXED_LINES: &[&str] = &[
    END_MARKER,
    "Found ",
    "=====",
    "Java stack information",
    "  waiting to lock ",
    "  waiting for ownable ",
];

/// Passes each thread's name through `replace`, and with it any text that is not known to be the
/// JVM's own: a name is not escaped, and so may seem to end early.
pub fn replace_names(dump: &str, replace: impl Fn(&str) -> String) -> String {
    let mut replaced = String::with_capacity(dump.len());
    let mut is_preamble = true;
    let mut is_report = false;
    let mut rest = dump;
    while !rest.is_empty() {
        let line = first_line(rest);
        is_preamble &= !line.contains('"');
        is_report |= line.starts_with(REPORT_START);
        if is_preamble || is_jvms_own(line) {
            replaced += line;
            rest = &rest[line.len()..];
            continue;
        }
        let name = name_range(rest, is_report);
        let fields = first_line(&rest[name.end..]);
        replaced += &rest[..name.start];
        replaced += &replace(&rest[name.clone()]);
        replaced += fields;
        rest = &rest[name.end + fields.len()..];
    }
    replaced
}

/// The first line, with its line end.
fn first_line(text: &str) -> &str {
    text.split_inclusive('\n').next().unwrap_or_default()
}

fn is_jvms_own(line: &str) -> bool {
    if line.contains('"') {
        return false;
    }
    let trimmed = line.trim();
    if trimmed.is_empty() || starts_with_any(line, FIXED_LINES) {
        return true;
    }
    line.starts_with(['\t', ' ']) && StackLine::parse(trimmed).is_some()
}

/// Where the name is that begins in the first line of `text`. A line that opens no name counts as
/// a name as a whole, and so does all that follows a name that never closes.
fn name_range(text: &str, is_report: bool) -> Range<usize> {
    let first = first_line(text);
    let Some(start) = name_start(first) else {
        return 0..first.trim_end().len();
    };
    let opening = &text[..start];
    let mut line_start = start;
    for line in text[start..].split_inclusive('\n') {
        if let Some(length) = name_end(opening, line.trim_end(), is_report) {
            return start..line_start + length;
        }
        line_start += line.len();
    }
    start..text.len()
}

fn name_start(line: &str) -> Option<usize> {
    let quote = line.find('"')?;
    let opens_name = Header::may_continue(line) || line[..quote].ends_with("held by ");
    opens_name.then_some(quote + 1)
}

/// Where in `line` the name ends that `opening` has opened, if it ends there.
fn name_end(opening: &str, line: &str, is_report: bool) -> Option<usize> {
    if is_report && let Some(name) = line.strip_suffix("\":").or(line.strip_suffix('"')) {
        return Some(name.len());
    }
    let header = Header::parse(&[opening, line].concat())?;
    Some(header.thread.name.len())
}
