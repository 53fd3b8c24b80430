//! A dump whose lines have run together, as they do in a paragraph of Markdown or HTML.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::formats::text;

/// No shorter line holds a header and a frame.
const SHORTEST_PARAGRAPH: usize = 80;
/// The two words with which HotSpot begins a line. An empty word stands for any.
const LINE_STARTS: [(&str, &str); 16] = [
    ("-", "locked"),
    ("-", "waiting"),
    ("-", "parking"),
    ("-", "blocked"),
    ("-", "eliminated"),
    ("-", "None"),
    ("java.lang.Thread.State:", ""),
    ("Locked", "ownable"),
    ("Number", "of"),
    ("Full", "thread"),
    ("JNI", "global"),
    ("Found", ""),
    ("which", "is"),
    ("Java", "stack"),
    ("Carrying", "virtual"),
    ("Mounted", "virtual"),
];

/// Begins a new line wherever a dump would, if a frame or an owner stands in the middle of a line
/// that has a quoted name.
pub fn from_paragraph(line: &[u8]) -> Option<String> {
    if line.len() < SHORTEST_PARAGRAPH {
        return None;
    }
    let after_name = &line[memchr::memchr(b'"', line)?..];
    static FINDERS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| [" at ", "\tat ", "which is held"].map(Finder::new));
    FINDERS.iter().find_map(|finder| finder.find(after_name))?;

    let line = text(line);
    let mut lines = String::with_capacity(line.len());
    let mut words = line.split_whitespace().peekable();
    let mut previous = "";
    let mut is_in_name = false;
    let mut has_name = false;
    let mut is_paragraph = false;
    while let Some(word) = words.next() {
        let next = words.peek().copied().unwrap_or_default();
        let is_frame = word == "at" && next.contains('(');
        if !is_in_name && (is_frame || begins_line(previous, word, next)) {
            is_paragraph |= has_name && (is_frame || word == "which");
            lines.push('\n');
        } else {
            lines.push(' ');
        }
        lines += word;
        is_in_name ^= word.matches('"').count() % 2 == 1;
        has_name |= word.starts_with('"');
        previous = word;
    }
    is_paragraph.then_some(lines)
}

fn begins_line(previous: &str, word: &str, next: &str) -> bool {
    let matches =
        |(first, second): &(&str, &str)| word == *first && (second.is_empty() || next == *second);
    LINE_STARTS.iter().any(matches)
        || word == "-" && (next.starts_with('<') || next.contains('@'))
        || word.starts_with('"') && previous != "by"
        || word == "waiting" && previous.ends_with("\":")
}
