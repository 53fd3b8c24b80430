//! Whose code a frame is, and what it is known to do.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::known::{KNOWN, MECHANISMS, Mechanism, Role};
use crate::snapshot::Frame;

static ROLES: LazyLock<Table<Role>> = LazyLock::new(|| Table::new(KNOWN));
static WAITS: LazyLock<Table<Mechanism>> = LazyLock::new(|| Table::new(MECHANISMS));

/// Tells the application's own frames from those of the JDK and of libraries.
#[derive(Clone, Debug, Default)]
pub struct AppCode {
    /// How the names of its classes begin. If there are none, it is whatever is not known.
    pub prefixes: Vec<String>,
}

impl AppCode {
    pub fn has(&self, frame: &Frame) -> bool {
        if !self.prefixes.is_empty() {
            let method = frame.method();
            return self.prefixes.iter().any(|start| method.starts_with(start));
        }
        !frame.is_jdk() && !roles(frame).any(Role::names_a_library)
    }

    /// The innermost frame of the application, else of a library, else of the JDK.
    pub fn place<'a>(&self, frames: &'a [Frame]) -> Option<&'a Frame> {
        let own = frames.iter().find(|frame| self.has(frame));
        own.or_else(|| frames.iter().find(|frame| !frame.is_jdk()))
            .or(frames.first())
    }

    /// The same, but in a stack that is all JDK, the frame beneath the machinery of waiting.
    #[cfg(feature = "html")]
    pub fn telling_place<'a>(&self, frames: &'a [Frame]) -> Option<&'a Frame> {
        let own = frames.iter().position(|frame| self.has(frame));
        super::outline(frames, own).pop()
    }
}

impl Role {
    /// The entries of the other roles may be parts of names that an application has too.
    fn names_a_library(self) -> bool {
        matches!(self, Self::Library | Self::Database(_) | Self::Client(_))
    }
}

pub fn roles(frame: &Frame) -> impl Iterator<Item = Role> {
    ROLES.matches(frame).map(|index| ROLES.entries[index].0)
}

/// How the JDK's frames on top of a stack hold up its thread.
pub fn mechanism(frames: &[Frame]) -> Option<Mechanism> {
    let first = frames.iter().flat_map(|frame| WAITS.matches(frame)).min()?;
    Some(WAITS.entries[first].0)
}

/// Parts of methods' names, each with a meaning, which are all looked for at once.
struct Table<T> {
    entries: Vec<(T, &'static str)>,
    searcher: AhoCorasick,
}

impl<T: Copy> Table<T> {
    fn new(rows: &[(T, &[&'static str])]) -> Self {
        let mut entries = Vec::new();
        for (meaning, parts) in rows {
            entries.extend(parts.iter().map(|part| (*meaning, *part)));
        }
        let searcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(entries.iter().map(|(_, part)| part))
            .expect("the table is small");
        Self { entries, searcher }
    }

    /// The indexes of the entries that a frame matches.
    fn matches(&self, frame: &Frame) -> impl Iterator<Item = usize> {
        let found = self.searcher.find_overlapping_iter(frame.method());
        found.filter_map(|found| {
            let index = found.pattern().as_usize();
            let is_misplaced = found.start() > 0 && is_top_package(self.entries[index].1);
            (!is_misplaced).then_some(index)
        })
    }
}

fn is_top_package(part: &str) -> bool {
    let is_word = |word: &str| {
        word.bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    part.strip_suffix('.').is_some_and(is_word)
}
