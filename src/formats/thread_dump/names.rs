//! Rewriting the names in a dump as a JVM printed it, and nothing else.

use std::ops::Range;

use super::header::{Header, Style};
use super::stack_line::StackLine;

/// How the JVM's own lines begin that are neither headers nor part of a stack.
const FIXED_LINES: &[&str] = &[
    "JNI global ref",
    "Found ",
    "=====",
    "Java stack information",
    "  waiting to lock ",
    "  waiting for ownable ",
];

/// Passes each thread's name through `replace`, and with it any text that is not known to be the JVM's own: a name
/// is not escaped, and so may seem to end early.
pub fn replace_names(dump: &str, replace: impl Fn(&str) -> String) -> String {
    let mut replaced = String::with_capacity(dump.len());
    let (mut is_preamble, mut is_report) = (true, false);
    let mut rest = dump;
    while let Some(line) = rest.split_inclusive('\n').next() {
        is_preamble &= !line.contains('"');
        is_report |= line.starts_with("Found one Java-level deadlock");
        if is_preamble || is_jvms_own(line) {
            replaced += line;
            rest = &rest[line.len()..];
            continue;
        }
        let name = name_at(rest, line, is_report);
        let fields = rest[name.end..]
            .split_inclusive('\n')
            .next()
            .unwrap_or_default();
        replaced.extend([&rest[..name.start], &replace(&rest[name.clone()]), fields]);
        rest = &rest[name.end + fields.len()..];
    }
    replaced
}

fn is_jvms_own(line: &str) -> bool {
    let is_in_stack =
        || line.starts_with(['\t', ' ']) && StackLine::parse(line.trim(), Style::Plain).is_some();
    line.trim().is_empty()
        || !line.contains('"')
            && (is_in_stack() || FIXED_LINES.iter().any(|start| line.starts_with(start)))
}

/// Where the name is that begins in the first line of `text`. A line that opens no name counts as one.
fn name_at(text: &str, first_line: &str, is_report: bool) -> Range<usize> {
    let start = match first_line.find('"') {
        Some(quote)
            if Header::may_continue(first_line) || first_line[..quote].ends_with("held by ") =>
        {
            quote + 1
        }
        _ => return 0..first_line.trim_end().len(),
    };
    let mut line_start = start;
    for line in text[start..].split_inclusive('\n') {
        let line_text = line.trim_end();
        let in_report = line_text
            .strip_suffix("\":")
            .or(line_text.strip_suffix('"'))
            .filter(|_| is_report);
        let in_header = || {
            Header::parse(&[&text[..start], line_text].concat())
                .map(|header| header.thread.name.len())
        };
        if let Some(length) = in_report.map(str::len).or_else(in_header) {
            return start..line_start + length;
        }
        line_start += line.len();
    }
    start..text.len()
}
