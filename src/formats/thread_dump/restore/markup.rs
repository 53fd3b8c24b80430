//! A dump that has been through HTML, Markdown, a word processor or a terminal with colours.
//!
//! A thread's name may hold any of their signs, so text between quotes is left as it is.

use crate::formats::text;

const ESCAPE: u8 = 0x1b;
/// The first bytes of a no-break space and of a curly quote.
const TYPOGRAPHY: [u8; 2] = [0xc2, 0xe2];
/// The tags that end a line, and those that only dress it. Others, such as `<init>`, are Java's.
const BLOCK_TAGS: [&str; 11] = [
    "br", "p", "div", "pre", "li", "tr", "h1", "h2", "h3", "body", "textarea",
];
const INLINE_TAGS: [&str; 9] = ["a", "b", "i", "em", "strong", "span", "code", "font", "td"];
const LONGEST_TAG: usize = 512;
const ENTITIES: [(&str, char); 6] = [
    ("quot", '"'),
    ("lt", '<'),
    ("gt", '>'),
    ("amp", '&'),
    ("apos", '\''),
    ("nbsp", ' '),
];
const LONGEST_ENTITY: usize = "&#x10ffff;".len();

pub fn from_markup(line: &[u8]) -> Option<String> {
    if !may_have_markup(line) {
        return None;
    }
    let line = text(line);
    let mut plain = without_colours(&line).replace('\u{a0}', " ");
    if !plain.contains('"') && plain.contains('”') {
        plain = plain.replace(['“', '”'], "\"");
    }
    plain = if plain.trim_start().starts_with('"') {
        outside_quotes(&plain, without_tags)
    } else {
        without_tags(&plain)
    };
    plain = outside_quotes(&plain, |text| without_entities(&without_markdown(text)));
    (plain != line).then_some(plain)
}

/// A quick test that nearly every line of a dump fails.
fn may_have_markup(line: &[u8]) -> bool {
    let [latin, punctuation] = TYPOGRAPHY;
    matches!(line, [b'<', ..] | [.., b'>' | b'`'])
        || memchr::memchr3(b'&', ESCAPE, b'\\', line).is_some()
        || memchr::memchr3(latin, punctuation, b'*', line).is_some()
}

fn outside_quotes(line: &str, change: impl Fn(&str) -> String) -> String {
    match (line.find('"'), line.rfind('"')) {
        (Some(first), Some(last)) => {
            change(&line[..first]) + &line[first..=last] + &change(&line[last + 1..])
        }
        _ => change(line),
    }
}

/// Replaces each sequence that begins with `sign`. `read` gives its length and what it stands for.
fn replace_sequences(
    mut text: &str,
    sign: char,
    read: impl Fn(&str) -> Option<(usize, Option<char>)>,
) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some(at) = text.find(sign) {
        plain += &text[..at];
        let (length, meaning) = read(&text[at..]).unwrap_or((1, Some(sign)));
        plain.extend(meaning);
        text = &text[at + length..];
    }
    plain + text
}

/// The length of the text up to and with `last`, if that comes within `limit` bytes.
fn length_through(text: &str, last: u8, limit: usize) -> Option<usize> {
    Some(memchr::memchr(last, &text.as_bytes()[..limit.min(text.len())])? + 1)
}

fn without_colours(text: &str) -> String {
    replace_sequences(text, ESCAPE.into(), |sequence| {
        let parameters = sequence[1..].strip_prefix('[')?;
        let rest = parameters.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        let rest = rest.strip_prefix(['m', 'K'])?;
        Some((sequence.len() - rest.len(), None))
    })
}

fn without_tags(text: &str) -> String {
    replace_sequences(text, '<', |tag| {
        let length = length_through(tag, b'>', LONGEST_TAG)?;
        let inner = tag[1..length].trim_start_matches('/');
        let name = inner.split([' ', '/', '>']).next()?;
        let is_name = |known: &&str| known.eq_ignore_ascii_case(name);
        if BLOCK_TAGS.iter().any(is_name) {
            return Some((length, Some('\n')));
        }
        INLINE_TAGS.iter().any(is_name).then_some((length, None))
    })
}

fn without_entities(text: &str) -> String {
    replace_sequences(text, '&', |entity| {
        let length = length_through(entity, b';', LONGEST_ENTITY)?;
        let name = &entity[1..length - 1];
        let character = if let Some(hex) = name.strip_prefix("#x") {
            char::from_u32(u32::from_str_radix(hex, 16).ok()?)?
        } else if let Some(decimal) = name.strip_prefix('#') {
            char::from_u32(decimal.parse().ok()?)?
        } else {
            ENTITIES.iter().find(|(known, _)| *known == name)?.1
        };
        Some((length, Some(character)))
    })
}

fn without_markdown(text: &str) -> String {
    let text = text.replace("**", "").replace('`', "");
    replace_sequences(&text, '\\', |escape| {
        let sign = escape.chars().nth(1)?;
        "<>#_[]()*-+$=.".contains(sign).then_some((2, Some(sign)))
    })
}
