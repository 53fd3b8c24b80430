//! Finding masked values, and parts of them, where they recur.

use std::ops::Range;

use aho_corasick::AhoCorasick;
use foldhash::HashSet;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::settings::{Masked, is_harmless_anywhere};
use super::{Evidence, shapes};
use crate::formats::thread_dump::parse_one;

/// A credential is found by any this many of its characters in a row.
const PIECE_CHARS: usize = 8;
/// Shorter texts count only as whole words, since they are part of many harmless words.
const SHORTEST_WITHIN_A_WORD: usize = 6;
/// A shorter part of a value is not sought, because it would be found everywhere.
const SHORTEST_PART: usize = 4;
/// A longer value is sought by its parts only.
const LONGEST_SOUGHT: usize = 4096;
/// Words in the names of the JDK's threads that need not be in any frame.
const JDK_WORDS: &str = "main pool thread worker common service timer signal attach listener";
/// Words in the names of the threads of common servers, which are also common values of settings.
const SERVER_WORDS: &str = "http https exec async client server default event loop task scheduler";

/// Searches for the masked values.
pub struct Echoes {
    credentials: Search,
    other_values: Search,
}

impl Echoes {
    /// `evidence` is what remains after masking.
    pub fn of(masked: &[Masked], evidence: &Evidence) -> Self {
        let mut credentials = HashSet::default();
        let mut other_values = HashSet::default();
        for masked in masked {
            let value = &masked.value;
            if masked.is_credential {
                add_credential(&mut credentials, value);
            }
            for range in shapes::credentials_in(value) {
                add_credential(&mut credentials, &value[range]);
            }
            other_values.extend(parts_of_value(value));
        }
        // Masking `kafka` in the names of Kafka's threads would hide nothing, because their frames
        // show the word too.
        let shown = shown_words(evidence);
        other_values.retain(|part| {
            !is_harmless_anywhere(part) && !shown.contains(&part.to_ascii_lowercase())
        });
        Self {
            credentials: Search::new(credentials),
            other_values: Search::new(other_values),
        }
    }

    pub fn of_credentials(&self, text: &str) -> Vec<Range<usize>> {
        self.credentials.find(text)
    }

    pub fn of_any_value(&self, text: &str) -> Vec<Range<usize>> {
        [self.credentials.find(text), self.other_values.find(text)].concat()
    }
}

/// Adds the pieces by which a credential is recognised, as it is and as a URL would have it.
fn add_credential(sought: &mut HashSet<String>, credential: &str) {
    // `TOKEN_TTL=60` and `AUTH=true` are settings.
    let is_small_number = credential.len() < 4 && credential.parse::<u32>().is_ok();
    if credential.len() < 3 || is_small_number || is_harmless_anywhere(credential) {
        return;
    }
    let decoded = percent_decode_str(credential).decode_utf8_lossy();
    let encoded = utf8_percent_encode(credential, NON_ALPHANUMERIC).to_string();
    for spelling in [credential, &decoded, &encoded] {
        let chars: Vec<_> = spelling.chars().take(LONGEST_SOUGHT).collect();
        for piece in chars.windows(PIECE_CHARS.min(chars.len())) {
            sought.insert(piece.iter().collect());
        }
    }
    // A passphrase may be echoed word by word.
    for word in credential.split_whitespace() {
        if (SHORTEST_PART..PIECE_CHARS).contains(&word.len()) {
            sought.insert(word.to_owned());
        }
    }
}

/// Each line of a value, what follows its `=`, and those of its fields that are no plain words.
fn parts_of_value(value: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for line in value.lines() {
        parts.push(line);
        if let Some((_, assigned)) = line.split_once('=') {
            parts.push(assigned);
        }
        for field in line.split(|c: char| c.is_whitespace() || "=,;:@/&?\"'".contains(c)) {
            let is_plain_word = field.bytes().all(|byte| byte.is_ascii_lowercase());
            if field.len() >= SHORTEST_WITHIN_A_WORD && !is_plain_word {
                parts.push(field);
            }
        }
    }
    // A number of up to five digits is a port or a size.
    let is_small_number = |part: &str| part.len() < 6 && part.parse::<u32>().is_ok();
    parts.retain(|part| {
        (SHORTEST_PART..=LONGEST_SOUGHT).contains(&part.len()) && !is_small_number(part)
    });
    parts
}

/// What the bundle shows anyway, in lowercase: the words of the frames, and the properties' values.
fn shown_words(evidence: &Evidence) -> HashSet<String> {
    let mut frames = HashSet::default();
    for dump in &evidence.dumps {
        for thread in parse_one(dump.as_bytes()).threads {
            frames.extend(thread.frames.iter().cloned());
        }
    }
    let mut words = HashSet::default();
    words.extend(shapes::words_of_identifier(JDK_WORDS));
    words.extend(shapes::words_of_identifier(SERVER_WORDS));
    words.extend(shapes::words_of_identifier(&evidence.main));
    // The manifest has the version, and a JDK's own properties repeat it.
    if let Some(version) = &evidence.version {
        words.insert(version.to_ascii_lowercase());
        words.extend(version.split(['-', '+']).map(str::to_ascii_lowercase));
    }
    for frame in &frames {
        words.extend(shapes::words_of_identifier(frame.method()));
    }
    for (_, value) in evidence.properties.iter().flatten() {
        words.insert(value.to_ascii_lowercase());
    }
    words
}

enum Search {
    Texts(AhoCorasick),
    /// There is too much to seek, so all of every text counts as found.
    Everything,
}

impl Search {
    fn new(sought: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        AhoCorasick::new(sought).map_or(Self::Everything, Self::Texts)
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let Self::Texts(search) = self else {
            found.push(0..text.len());
            return found;
        };
        for hit in search.find_overlapping_iter(text) {
            if hit.len() >= SHORTEST_WITHIN_A_WORD || is_whole_word(text, hit.range()) {
                found.push(hit.range());
            }
        }
        found
    }
}

fn is_whole_word(text: &str, range: Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphabetic)
        && !text[range.end..].starts_with(char::is_alphabetic)
}
