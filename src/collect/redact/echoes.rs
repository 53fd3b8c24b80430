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
/// Shorter texts count only as whole words, since they are part of many an innocent one.
const SHORTEST_WITHIN_A_WORD: usize = 6;
/// A longer value is sought by its parts only.
const LONGEST_SOUGHT: usize = 4096;
/// Words in the names of the JDK's threads that need not be in any frame.
const JDK_WORDS: &str = "main pool thread worker common service timer signal attach listener";

pub struct Echoes {
    credentials: Search,
    other_values: Search,
}

impl Echoes {
    /// `evidence` is what remains after masking.
    pub fn of(masked: &[Masked], evidence: &Evidence) -> Self {
        let (mut credentials, mut other_values) = (HashSet::default(), HashSet::default());
        for Masked {
            value,
            is_credential,
        } in masked
        {
            if *is_credential {
                add_credential(&mut credentials, value);
            }
            for range in shapes::credentials_in(value) {
                add_credential(&mut credentials, &value[range]);
            }
            other_values.extend(parts_of_value(value));
        }
        // Masking `kafka` in the names of Kafka's threads would hide nothing that their frames do not show.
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
        sought.extend(
            chars
                .windows(PIECE_CHARS.min(chars.len()))
                .map(String::from_iter),
        );
    }
    // A passphrase may be echoed word by word.
    sought.extend(
        credential
            .split_whitespace()
            .filter(|word| (4..PIECE_CHARS).contains(&word.len()))
            .map(String::from),
    );
}

/// Each line of a value, what follows its `=`, and those of its fields that are no plain words.
fn parts_of_value(value: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for line in value.lines() {
        parts.push(line);
        parts.extend(line.split_once('=').map(|(_, value)| value));
        let fields = line.split(|c: char| c.is_whitespace() || "=,;:@/&?\"'".contains(c));
        parts.extend(fields.filter(|field| {
            field.len() >= 6 && !field.bytes().all(|byte| byte.is_ascii_lowercase())
        }));
    }
    // A number of up to five digits is a port or a size.
    let is_small_number = |part: &str| part.len() < 6 && part.parse::<u32>().is_ok();
    parts.retain(|part| (4..=LONGEST_SOUGHT).contains(&part.len()) && !is_small_number(part));
    parts
}

/// In lowercase, the words of the frames and the values of the properties that the bundle shows anyway.
fn shown_words(evidence: &Evidence) -> HashSet<String> {
    let mut texts: HashSet<&str> = [JDK_WORDS, &evidence.main].into_iter().collect();
    let snapshots: Vec<_> = evidence
        .dumps
        .iter()
        .map(|dump| parse_one(dump.as_bytes()))
        .collect();
    for thread in snapshots.iter().flat_map(|snapshot| &snapshot.threads) {
        texts.extend(thread.frames.iter().map(|frame| frame.method()));
    }
    let mut words: HashSet<_> = texts
        .into_iter()
        .flat_map(shapes::words_of_identifier)
        .collect();
    words.extend(
        evidence
            .properties
            .iter()
            .flatten()
            .map(|(_, value)| value.to_ascii_lowercase()),
    );
    words
}

/// Holds nothing if there is too much to seek. Then all of a text counts as found.
struct Search(Option<AhoCorasick>);

impl Search {
    fn new(sought: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self(AhoCorasick::new(sought).ok())
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let Some(search) = &self.0 else {
            return std::iter::once(0..text.len()).collect();
        };
        let is_whole_word = |range: &Range<usize>| {
            !text[..range.start].ends_with(char::is_alphabetic)
                && !text[range.end..].starts_with(char::is_alphabetic)
        };
        let found = search
            .find_overlapping_iter(text)
            .map(|found| found.range());
        found
            .filter(|range| range.len() >= SHORTEST_WITHIN_A_WORD || is_whole_word(range))
            .collect()
    }
}
