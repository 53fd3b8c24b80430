//! The hsperfdata file, in which a JVM publishes its counters.

use std::ops::Range;

use crate::error::{Error, Result};

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const PROLOGUE_BYTES: usize = 32;
const ENTRY_HEADER_BYTES: usize = 20;

/// The value of one counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// Where each counter's name and value are. Most callers want three of the two hundred.
    entries: Vec<(Range<usize>, Value)>,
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
        match file.get(..PROLOGUE_BYTES) {
            None => Err(malformed("it is shorter than its header")),
            Some(header) if header[..4] != MAGIC || header[5] != 2 => {
                Err(malformed("its header is not that of version 2"))
            }
            Some(header) => {
                let entries = entries(&file, header[4] == 1)
                    .ok_or_else(|| malformed("it is cut short or corrupt"))?;
                Ok(Self {
                    started: header[7] == 1,
                    file,
                    entries,
                })
            }
        }
    }

    /// Every counter with its name, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Counter<'_>)> {
        self.entries
            .iter()
            .map(|(name, value)| (self.text_at(name), self.counter(value)))
    }

    /// A numeric counter.
    pub fn number(&self, name: &str) -> Option<i64> {
        if let Counter::Number(number) = self.get(name)? {
            Some(number)
        } else {
            None
        }
    }

    /// A text counter.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Counter::Text(text) = self.get(name)? {
            Some(text)
        } else {
            None
        }
    }

    fn get(&self, wanted: &str) -> Option<Counter<'_>> {
        self.entries
            .iter()
            .find(|(name, _)| self.file[name.clone()] == *wanted.as_bytes())
            .map(|(_, value)| self.counter(value))
    }

    fn counter(&self, value: &Value) -> Counter<'_> {
        match value {
            Value::Number(number) => Counter::Number(*number),
            Value::Text(range) => Counter::Text(self.text_at(range)),
        }
    }

    fn text_at(&self, range: &Range<usize>) -> &str {
        self.file[range.clone()]
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid())
    }
}

fn entries(file: &[u8], little_endian: bool) -> Option<Vec<(Range<usize>, Value)>> {
    let size = |at: usize| {
        let field = *file.get(at..)?.first_chunk()?;
        usize::try_from(if little_endian {
            i32::from_le_bytes(field)
        } else {
            i32::from_be_bytes(field)
        })
        .ok()
    };
    let until_nul = |range: Range<usize>| {
        Some(
            range.start
                ..range.start
                    + file
                        .get(range)?
                        .iter()
                        .take_while(|&&byte| byte != 0)
                        .count(),
        )
    };
    let (mut start, mut entries) = (size(24)?, Vec::new());
    for _ in 0..size(28)? {
        let end = start + size(start).filter(|&length| length >= ENTRY_HEADER_BYTES)?;
        let (name, data) = (
            until_nul(start + size(start + 4)?..end)?,
            start + size(start + 16)?,
        );
        match (file[start + 12], size(start + 8)?) {
            (b'J', 0) => {
                let field = *file.get(data..end)?.first_chunk()?;
                entries.push((
                    name,
                    Value::Number(if little_endian {
                        i64::from_le_bytes(field)
                    } else {
                        i64::from_be_bytes(field)
                    }),
                ));
            }
            (b'B', length) => {
                entries.push((name, Value::Text(until_nul(data..end.min(data + length))?)))
            }
            (kind, _) if kind.is_ascii_uppercase() => {}
            _ => return None,
        }
        start = end;
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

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

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn reads_back_every_counter_and_rejects_every_cut(counters in prop::collection::btree_map("[a-z.]{1,20}", any::<i64>(), 1..9), cut: prop::sample::Index) {
            let file = file(&counters);
            let parsed = Counters::parse(file.clone()).unwrap();
            prop_assert!(counters.iter().all(|(name, &value)| parsed.number(name) == Some(value)));
            prop_assert!(Counters::parse(file[..cut.index(file.len())].to_vec()).is_err());
        }

        #[test]
        fn corruption_yields_no_more_counters_than_fit(place: prop::sample::Index, byte: u8) {
            let mut file = file(&[("a".into(), 1), ("b".into(), 2)].into());
            *place.get_mut(&mut file) = byte;
            prop_assert!(Counters::parse(file).map_or(0, |parsed| parsed.iter().count()) <= 2);
        }
    }
}
