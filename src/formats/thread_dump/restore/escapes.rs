//! A dump inside JSON, or inside any other string with backslash escapes.

use memchr::memmem;
use serde::Deserialize;

use crate::formats::{text, unescape};

/// The keys under which Docker, journald, Google Cloud and logging libraries put a message.
#[derive(Deserialize)]
struct Record {
    log: Option<String>,
    message: Option<String>,
    msg: Option<String>,
    #[serde(rename = "MESSAGE")]
    journal: Option<String>,
    #[serde(rename = "textPayload")]
    payload: Option<String>,
}

/// The message in a line of a JSON log.
pub fn from_record(line: &[u8]) -> Option<String> {
    if !matches!(line, [b'{', .., b'}']) {
        return None;
    }
    let record: Record = serde_json::from_slice(line).ok()?;
    let message = record.log.or(record.message).or(record.msg);
    let mut message = message.or(record.journal).or(record.payload)?;
    message.truncate(message.trim_end_matches(['\r', '\n']).len());
    let is_stack_elsewhere = !message.contains('\n') && has_escaped_stack(line);
    (!is_stack_elsewhere).then_some(message)
}

/// The lines in text such as `"\"main\" #1\n\tat a.B.c(B.java:1)\n"`.
pub fn from_escapes(line: &[u8]) -> Option<String> {
    memchr::memchr(b'\\', line)?;
    if !has_escaped_stack(line) && !line.trim_ascii_start().starts_with(b"\\\"") {
        return None;
    }
    let line = text(line);
    let quotes_end_strings = line.contains("\\\"") || line.ends_with(['"', ',', '}', ']']);
    let mut restored = String::with_capacity(line.len());
    let mut rest = &*line;
    while let Some(at) = rest.find(['\\', '"']) {
        restored += &rest[..at];
        let (character, length) = match &rest[at..] {
            quote if quote.starts_with('"') && quotes_end_strings => ('\n', 1),
            quote if quote.starts_with('"') => ('"', 1),
            escape => escaped_character(escape),
        };
        if character != '\r' {
            restored.push(character);
        }
        rest = &rest[at + length..];
    }
    Some(restored + rest)
}

fn has_escaped_stack(line: &[u8]) -> bool {
    let has_lines = memmem::find_iter(line, b"\\n").nth(1).is_some();
    has_lines && (line.contains(&b'(') || memmem::find(line, b"\\\"").is_some())
}

/// The character for the escape with which `text` begins, and the length of that escape.
fn escaped_character(text: &str) -> (char, usize) {
    if let Some(digits) = text.strip_prefix("\\u").and_then(|rest| rest.get(..4))
        && let Ok(code) = u32::from_str_radix(digits, 16)
    {
        let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        return (character, "\\u0000".len());
    }
    match text.chars().nth(1) {
        Some(next) => (unescape(next), 1 + next.len_utf8()),
        None => ('\\', 1),
    }
}
