//! The outer structure of an HPROF heap dump.

use std::io::{BufReader, Read, Seek, SeekFrom};

use crate::error::{Error, Result, plain};

/// The record that ends a segmented dump.
pub const END_RECORD: [u8; 9] = [HEAP_DUMP_END, 0, 0, 0, 0, 0, 0, 0, 0];

/// Old JDK 8 builds write a small heap as this one record, with no end record.
const HEAP_DUMP: u8 = 0x0c;
const HEAP_DUMP_SEGMENT: u8 = 0x1c;
const HEAP_DUMP_END: u8 = 0x2c;

/// Checks that the records hold a heap and lead from the header exactly to the end, and gives the size.
pub fn check(file: impl Read + Seek) -> Result<u64> {
    walk(&mut BufReader::with_capacity(4096, file)).map_err(|cause| Error::Malformed {
        what: "the heap dump",
        reason: plain(&cause),
    })
}

fn walk(file: &mut BufReader<impl Read + Seek>) -> std::io::Result<u64> {
    let broken = |reason: String| Err(std::io::Error::other(reason));
    let size = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let mut header = [0; 31];
    if file.read_exact(&mut header).is_err() || !header.starts_with(b"JAVA PROFILE 1.0.") {
        return broken("it has no HPROF header".into());
    }
    let (mut position, mut last, mut has_heap) = (header.len() as u64, 0, false);
    while position + 9 <= size {
        let mut record = [0; 9];
        file.read_exact(&mut record)?;
        let [tag, _, _, _, _, length @ ..] = record;
        if !matches!(tag, 1..=0x0e | HEAP_DUMP_SEGMENT | HEAP_DUMP_END) || last == HEAP_DUMP_END {
            return broken(format!("no record starts at byte {position}"));
        }
        let length = u32::from_be_bytes(length);
        file.seek_relative(length.into())?;
        position += 9 + u64::from(length);
        has_heap |= matches!(tag, HEAP_DUMP | HEAP_DUMP_SEGMENT);
        last = tag;
    }
    match position == size && has_heap && matches!(last, HEAP_DUMP | HEAP_DUMP_END) {
        true => Ok(size),
        false => broken(format!("it stops at byte {size}, before its end record")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn only_the_whole_dump_passes(segments in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 1..5), cut: prop::sample::Index) {
            let mut dump = [&b"JAVA PROFILE 1.0.2\0"[..], &[0, 0, 0, 8], &[0; 8]].concat();
            for body in segments {
                dump.extend([&[HEAP_DUMP_SEGMENT, 0, 0, 0, 0][..], &(body.len() as u32).to_be_bytes(), &body].concat());
            }
            dump.extend(END_RECORD);
            prop_assert_eq!(check(Cursor::new(&dump)).unwrap(), dump.len() as u64);
            prop_assert!(check(Cursor::new(&dump[..cut.index(dump.len())])).is_err());
            prop_assert!(check(Cursor::new([&dump[..], &END_RECORD].concat())).is_err());
        }
    }
}
