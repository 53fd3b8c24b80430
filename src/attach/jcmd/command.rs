//! A diagnostic command, taken apart again as the JVM would.

use crate::formats::launch::words;

pub struct Command {
    pub line: String,
    words: Vec<String>,
}

impl Command {
    pub fn parse(line: String) -> Self {
        Self {
            words: words(&line),
            line,
        }
    }

    pub fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// The value of `key=value`.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.words
            .iter()
            .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// The positional arguments, for a command whose options start with a dash.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .skip(1)
            .map(String::as_str)
            .filter(|word| *word == "-" || !word.starts_with('-'))
    }
}
