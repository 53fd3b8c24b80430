//! The hsperfdata file, in which a JVM publishes its counters.

use std::collections::BTreeMap;

use crate::error::{Error, Result};

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const PROLOGUE_BYTES: usize = 32;
const ENTRY_HEADER_BYTES: usize = 20;

/// The value of one counter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counter {
    /// A count, size or time.
    Number(i64),
    /// A name or a setting.
    Text(String),
}

/// A JVM's counters at one moment.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Whether the JVM has finished starting.
    pub started: bool,
    /// Every counter by name.
    pub values: BTreeMap<String, Counter>,
}

impl Counters {
    /// Parses a copy of the file.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let malformed = |reason: &str| Error::Malformed { what: "the hsperfdata file", reason: reason.into() };
        match file.get(..PROLOGUE_BYTES) {
            None => Err(malformed("it is shorter than its header")),
            Some(header) if header[..4] != MAGIC || header[5] != 2 => {
                Err(malformed("its header is not that of version 2"))
            }
            Some(header) => {
                let values = entries(file, header[4] == 1).ok_or_else(|| malformed("it is cut short or corrupt"))?;
                Ok(Self { started: header[7] == 1, values })
            }
        }
    }

    /// A numeric counter.
    pub fn number(&self, name: &str) -> Option<i64> {
        match self.values.get(name)? {
            Counter::Number(number) => Some(*number),
            Counter::Text(_) => None,
        }
    }

    /// A text counter.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.values.get(name)? {
            Counter::Text(text) => Some(text),
            Counter::Number(_) => None,
        }
    }
}

fn entries(file: &[u8], little_endian: bool) -> Option<BTreeMap<String, Counter>> {
    let size = |bytes: &[u8], at: usize| {
        let field = *bytes.get(at..)?.first_chunk()?;
        usize::try_from(if little_endian { i32::from_le_bytes(field) } else { i32::from_be_bytes(field) }).ok()
    };
    let until_nul = |bytes: &[u8]| super::text(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned();
    let mut rest = file.get(size(file, 24)?..)?;
    let mut values = Vec::new();
    for _ in 0..size(file, 28)? {
        let entry;
        (entry, rest) = rest.split_at_checked(size(rest, 0).filter(|&length| length >= ENTRY_HEADER_BYTES)?)?;
        let name = until_nul(entry.get(size(entry, 4)?..)?);
        let data = entry.get(size(entry, 16)?..)?;
        match (entry[12], size(entry, 8)?) {
            (b'J', 0) => {
                let field = *data.first_chunk()?;
                let number = if little_endian { i64::from_le_bytes(field) } else { i64::from_be_bytes(field) };
                values.push((name, Counter::Number(number)));
            }
            (b'B', length) => values.push((name, Counter::Text(until_nul(data.get(..length)?)))),
            (kind, _) if kind.is_ascii_uppercase() => {}
            _ => return None,
        }
    }
    Some(values.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(counters: &BTreeMap<String, i64>) -> Vec<u8> {
        let mut file =
            [&MAGIC[..], &[1, 2, 0, 1], &[0; 16], &32u32.to_le_bytes(), &(counters.len() as u32).to_le_bytes()]
                .concat();
        for (name, value) in counters {
            let data = (ENTRY_HEADER_BYTES + name.len() + 1) as u32;
            file.extend([data + 8, 20, 0, u32::from(b'J'), data].iter().flat_map(|field| field.to_le_bytes()));
            file.extend([name.as_bytes(), &[0], &value.to_le_bytes()].concat());
        }
        file
    }

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn reads_back_every_counter_and_rejects_every_cut(counters in prop::collection::btree_map("[a-z.]{1,20}", any::<i64>(), 1..9), cut: prop::sample::Index) {
            let file = file(&counters);
            let parsed = Counters::parse(&file).unwrap();
            prop_assert!(counters.iter().all(|(name, &value)| parsed.number(name) == Some(value)));
            prop_assert!(Counters::parse(&file[..cut.index(file.len())]).is_err());
        }

        #[test]
        fn corruption_yields_no_more_counters_than_fit(place: prop::sample::Index, byte: u8) {
            let mut file = file(&[("a".into(), 1), ("b".into(), 2)].into());
            *place.get_mut(&mut file) = byte;
            prop_assert!(Counters::parse(&file).map_or(0, |parsed| parsed.values.len()) <= 2);
        }
    }
}
