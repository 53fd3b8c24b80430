//! The outer structure of an HPROF heap dump.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::tags::record::{self, HEAP_DUMP, HEAP_DUMP_END, HEAP_DUMP_SEGMENT};
use super::tags::{FILE_HEADER_BYTES, MAGIC, RECORD_HEADER_BYTES};
use super::window::damaged;
use crate::error::{Error, Result, plain};

/// Only the headers are read, so a larger buffer would be filled in vain.
const BUFFER_BYTES: usize = 4096;

/// Checks that the records hold a heap and lead from the header exactly to the end, and gives the
/// file's size.
pub fn check(file: impl Read + Seek) -> Result<u64> {
    whole_size(file).map_err(|cause| Error::Malformed {
        what: "the heap dump",
        reason: plain(&cause),
    })
}

pub(super) fn whole_size(file: impl Read + Seek) -> io::Result<u64> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    let broken = |reason: String| Err(damaged(reason));
    let size = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let mut header = [0; FILE_HEADER_BYTES];
    if file.read_exact(&mut header).is_err() || !header.starts_with(MAGIC) {
        return broken("it has no HPROF header".into());
    }

    let mut position = FILE_HEADER_BYTES as u64;
    let mut last_tag = 0;
    let mut has_heap = false;
    while position + RECORD_HEADER_BYTES as u64 <= size {
        let mut record = [0; RECORD_HEADER_BYTES];
        file.read_exact(&mut record)?;
        let [tag, _, _, _, _, length @ ..] = record;
        if !record::is_known(tag) || last_tag == HEAP_DUMP_END {
            return broken(format!("no record starts at byte {position}"));
        }
        let length = u32::from_be_bytes(length);
        file.seek_relative(length.into())?;
        position += RECORD_HEADER_BYTES as u64 + u64::from(length);
        has_heap |= matches!(tag, HEAP_DUMP | HEAP_DUMP_SEGMENT);
        last_tag = tag;
    }
    if position != size || !has_heap || !matches!(last_tag, HEAP_DUMP | HEAP_DUMP_END) {
        return broken(format!("it stops at byte {size}, before its end record"));
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;
    use crate::formats::hprof::END_RECORD;

    #[test]
    fn only_the_whole_dump_passes() {
        let segments = prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 1..5);
        let cut = any::<prop::sample::Index>();
        for_any((segments, cut), |(segments, cut)| {
            let mut dump = [&b"JAVA PROFILE 1.0.2\0"[..], &[0, 0, 0, 8], &[0; 8]].concat();
            for body in segments {
                dump.extend(
                    [
                        &[HEAP_DUMP_SEGMENT, 0, 0, 0, 0][..],
                        &(body.len() as u32).to_be_bytes(),
                        &body,
                    ]
                    .concat(),
                );
            }
            dump.extend(END_RECORD);
            assert_eq!(check(Cursor::new(&dump)).unwrap(), dump.len() as u64);
            assert!(check(Cursor::new(&dump[..cut.index(dump.len())])).is_err());
            assert!(check(Cursor::new([&dump[..], &END_RECORD].concat())).is_err());
        });
    }
}
