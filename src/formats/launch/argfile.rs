//! Splitting an `@argfile` as the launcher does (`nextToken` in libjli's args.c).

use std::iter::Peekable;
use std::str::Chars;

use crate::formats::unescape;

/// What the launcher does with the unquoted text right before a comment, as in `-Da=b#comment`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BeforeComment {
    /// From JDK 26 on, the text ends its word.
    Kept,
    /// Earlier JDKs lose the text.
    Dropped,
}

/// The word that is being read.
#[derive(Default)]
struct Word {
    text: String,
    /// How much of the text lies before its last closing quote.
    quoted_length: usize,
}

pub fn words(text: &str, before_comment: BeforeComment) -> Vec<String> {
    let mut words = Vec::new();
    let mut open: Option<Word> = None;
    let mut follows_comment = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '#' {
            while chars.next_if(|&c| !is_line_end(c)).is_some() {}
            if let Some(mut word) = open.take() {
                if before_comment == BeforeComment::Kept && word.text.len() > word.quoted_length {
                    words.push(word.text);
                } else if word.quoted_length > 0 {
                    // The word up to its last quote remains, and is joined to the next word.
                    word.text.truncate(word.quoted_length);
                    open = Some(word);
                }
            }
        } else if c == '"' || c == '\'' {
            let word = open.get_or_insert_default();
            read_quoted(&mut chars, c, &mut word.text);
            word.quoted_length = word.text.len();
        } else if !c.is_ascii_whitespace() {
            open.get_or_insert_default().text.push(c);
        } else if follows_comment {
            continue;
        } else if let Some(word) = open.take() {
            words.push(word.text);
        }
        follows_comment = c == '#';
    }
    if let Some(word) = open
        && !word.text.is_empty()
        && !follows_comment
    {
        words.push(word.text);
    }
    words
}

/// Reads up to the closing quote or the end of the line. A backslash escapes a character or
/// continues the line.
fn read_quoted(chars: &mut Peekable<Chars>, quote: char, word: &mut String) {
    while let Some(c) = chars.next_if(|&c| !is_line_end(c)) {
        if c == quote {
            return;
        }
        if c != '\\' {
            word.push(c);
            continue;
        }
        match chars.next() {
            Some('\n' | '\r') => while chars.next_if(char::is_ascii_whitespace).is_some() {},
            Some(escaped) => word.push(unescape(escaped)),
            None => return,
        }
    }
}

fn is_line_end(c: char) -> bool {
    c == '\n' || c == '\r'
}
