//! The hsperfdata file, in which a JVM publishes its counters.
//!
//! Its layout is that of `PerfDataPrologue` and `PerfDataEntry` in HotSpot's perfMemory.hpp.

use std::ops::Range;

use crate::error::{Error, Result};

/// The largest `PerfDataMemorySize` that HotSpot accepts.
pub const MOST_BYTES: u64 = 2 << 20;
const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];

// The offsets of the prologue's fields, and its size.
const BYTE_ORDER: usize = 4;
const MAJOR_VERSION: usize = 5;
const ACCESSIBLE: usize = 7;
const ENTRY_OFFSET: usize = 24;
const NUM_ENTRIES: usize = 28;
const PROLOGUE_BYTES: usize = 32;

// The offsets of an entry's fields, and the size of its header.
const ENTRY_LENGTH: usize = 0;
const NAME_OFFSET: usize = 4;
const VECTOR_LENGTH: usize = 8;
const DATA_TYPE: usize = 12;
const DATA_OFFSET: usize = 16;
const ENTRY_HEADER_BYTES: usize = 20;

/// The value of one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Counter<'a> {
    /// A count, size or time.
    Number(i64),
    /// A name or a setting. One that was cut in mid-character ends before that character.
    Text(&'a str),
}

/// A JVM's counters at one moment.
#[derive(Clone, Debug)]
pub struct Counters {
    /// Whether the JVM has finished starting.
    pub started: bool,
    file: Vec<u8>,
    /// Nothing is copied out of the file, because most callers want three counters of two hundred.
    entries: Vec<Entry>,
}

/// One counter. The ranges lie within the file.
#[derive(Clone, Debug)]
struct Entry {
    name: Range<usize>,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Number(i64),
    Text(Range<usize>),
}

impl Counters {
    /// Parses a copy of the file.
    pub fn parse(file: Vec<u8>) -> Result<Self> {
        let malformed = |reason: &str| Error::Malformed {
            what: "the hsperfdata file",
            reason: reason.into(),
        };
        if file.len() < PROLOGUE_BYTES {
            return Err(malformed("it is shorter than its header"));
        }
        if !file.starts_with(&MAGIC) || file[MAJOR_VERSION] != 2 {
            return Err(malformed("its header is not that of version 2"));
        }
        let reader = Cursor {
            file: &file,
            is_little_endian: file[BYTE_ORDER] == 1,
        };
        let Some(entries) = reader.entries() else {
            return Err(malformed("it is cut short or corrupt"));
        };
        Ok(Self {
            started: file[ACCESSIBLE] == 1,
            file,
            entries,
        })
    }

    /// Every counter with its name, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Counter<'_>)> {
        let named = |entry: &Entry| (self.text_at(&entry.name), self.counter(&entry.value));
        self.entries.iter().map(named)
    }

    /// A numeric counter.
    pub fn number(&self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Counter::Number(number) => Some(number),
            Counter::Text(_) => None,
        }
    }

    /// A text counter.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Counter::Text(text) => Some(text),
            Counter::Number(_) => None,
        }
    }

    fn get(&self, name: &str) -> Option<Counter<'_>> {
        let has_name = |entry: &&Entry| self.file[entry.name.clone()] == *name.as_bytes();
        let entry = self.entries.iter().find(has_name)?;
        Some(self.counter(&entry.value))
    }

    fn counter(&self, value: &Value) -> Counter<'_> {
        match value {
            Value::Number(number) => Counter::Number(*number),
            Value::Text(range) => Counter::Text(self.text_at(range)),
        }
    }

    /// The text in a range, as far as it is valid UTF-8.
    fn text_at(&self, range: &Range<usize>) -> &str {
        let first_chunk = self.file[range.clone()].utf8_chunks().next();
        first_chunk.map_or("", |chunk| chunk.valid())
    }
}

/// Reads fields in the file's byte order. Each method gives `None` if the file is corrupt.
struct Cursor<'a> {
    file: &'a [u8],
    is_little_endian: bool,
}

impl Cursor<'_> {
    fn entries(&self) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut start = self.size(ENTRY_OFFSET)?;
        for _ in 0..self.size(NUM_ENTRIES)? {
            let length = self.size(start + ENTRY_LENGTH)?;
            if length < ENTRY_HEADER_BYTES {
                return None;
            }
            let end = start + length;
            let name = self.until_nul(start + self.size(start + NAME_OFFSET)?..end)?;
            let data = start + self.size(start + DATA_OFFSET)?;
            let vector_length = self.size(start + VECTOR_LENGTH)?;
            match self.file[start + DATA_TYPE] {
                b'J' if vector_length == 0 => {
                    let value = Value::Number(self.long(data..end)?);
                    entries.push(Entry { name, value });
                }
                b'B' => {
                    let value = Value::Text(self.until_nul(data..end.min(data + vector_length))?);
                    entries.push(Entry { name, value });
                }
                // The format allows Java's other types, which are passed over.
                b'A'..=b'Z' => {}
                _ => return None,
            }
            start = end;
        }
        Some(entries)
    }

    /// A `jint` that must not be negative.
    fn size(&self, at: usize) -> Option<usize> {
        let bytes = *self.file.get(at..)?.first_chunk()?;
        let number = if self.is_little_endian {
            i32::from_le_bytes(bytes)
        } else {
            i32::from_be_bytes(bytes)
        };
        number.try_into().ok()
    }

    /// The `jlong` at the start of a range.
    fn long(&self, range: Range<usize>) -> Option<i64> {
        let bytes = *self.file.get(range)?.first_chunk()?;
        if self.is_little_endian {
            Some(i64::from_le_bytes(bytes))
        } else {
            Some(i64::from_be_bytes(bytes))
        }
    }

    fn until_nul(&self, range: Range<usize>) -> Option<Range<usize>> {
        let bytes = self.file.get(range.clone())?;
        let length = memchr::memchr(0, bytes).unwrap_or(bytes.len());
        Some(range.start..range.start + length)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;

    fn file(counters: &BTreeMap<String, i64>) -> Vec<u8> {
        let mut file = [
            &MAGIC[..],
            &[1, 2, 0, 1],
            &[0; 16],
            &32u32.to_le_bytes(),
            &(counters.len() as u32).to_le_bytes(),
        ]
        .concat();
        for (name, value) in counters {
            let data = (ENTRY_HEADER_BYTES + name.len() + 1) as u32;
            file.extend(
                [data + 8, 20, 0, u32::from(b'J'), data]
                    .iter()
                    .flat_map(|field| field.to_le_bytes()),
            );
            file.extend([name.as_bytes(), &[0], &value.to_le_bytes()].concat());
        }
        file
    }

    #[test]
    fn reads_back_every_counter_and_rejects_every_cut() {
        let counters = prop::collection::btree_map("[a-z.]{1,20}", any::<i64>(), 1..9);
        let cut = any::<prop::sample::Index>();
        for_any((counters, cut), |(counters, cut)| {
            let file = file(&counters);
            let parsed = Counters::parse(file.clone()).unwrap();
            assert!(
                counters
                    .iter()
                    .all(|(name, &value)| parsed.number(name) == Some(value))
            );
            assert!(Counters::parse(file[..cut.index(file.len())].to_vec()).is_err());
        });
    }

    #[test]
    fn corruption_yields_no_more_counters_than_fit() {
        let place = any::<prop::sample::Index>();
        let byte = any::<u8>();
        for_any((place, byte), |(place, byte)| {
            let mut file = file(&[("a".into(), 1), ("b".into(), 2)].into());
            *place.get_mut(&mut file) = byte;
            assert!(Counters::parse(file).map_or(0, |parsed| parsed.iter().count()) <= 2);
        });
    }
}
