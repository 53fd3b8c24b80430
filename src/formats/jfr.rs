//! The outer structure of a flight recording: a series of chunks, each with its size in its header.

use std::io::{self, Read, Seek, SeekFrom};

const MAGIC: &[u8] = b"FLR\0";
const CHUNK_HEADER_BYTES: u64 = 68;
/// A chunk holds about 12 MB, so no real recording has this many.
const CHUNK_LIMIT: usize = 1 << 20;

/// Whether there is a chunk, and the chunks lead exactly to the end.
pub fn is_whole(mut file: impl Read + Seek) -> io::Result<bool> {
    let length = file.seek(SeekFrom::End(0))?;
    let mut position = 0;
    for _ in 0..CHUNK_LIMIT {
        let rest = length - position;
        if rest < CHUNK_HEADER_BYTES {
            return Ok(rest == 0 && position > 0);
        }
        let mut magic_and_version = [0; 8];
        let mut size = [0; 8];
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut magic_and_version)?;
        file.read_exact(&mut size)?;
        let size = u64::from_be_bytes(size);
        if !magic_and_version.starts_with(MAGIC) || !(CHUNK_HEADER_BYTES..=rest).contains(&size) {
            return Ok(false);
        }
        position += size;
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;

    #[test]
    fn only_whole_chunks_pass() {
        let sizes = prop::collection::vec(68..90usize, 1..4);
        for_any(sizes, |sizes| {
            let (mut recording, mut ends) = (Vec::new(), Vec::new());
            for size in sizes {
                recording.extend(
                    [
                        MAGIC,
                        &[0, 2, 0, 1],
                        &(size as u64).to_be_bytes(),
                        &vec![0; size - 16],
                    ]
                    .concat(),
                );
                ends.push(recording.len());
            }
            for cut in 0..=recording.len() {
                assert_eq!(
                    is_whole(io::Cursor::new(&recording[..cut])).unwrap(),
                    ends.contains(&cut)
                );
            }
        });
    }
}
