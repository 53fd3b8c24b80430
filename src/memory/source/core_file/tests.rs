//! A small core that is made here, and then cut and corrupted.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use object::elf;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::CoreSource;
use crate::memory::Reader;
use crate::memory::source::Source;
use crate::sys::wait::Deadline;

const MEMORY: u64 = 0x10_0000;
const LIBRARY: u64 = 0x7000_0000;

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn note(kind: elf::NoteType, mut content: Vec<u8>) -> Vec<u8> {
    content.resize(content.len().next_multiple_of(4), 0);
    let header = [5, content.len() as u32, kind.0].map(u32::to_le_bytes);
    [header.as_flattened(), b"CORE\0\0\0\0", &content].concat()
}

/// A core of one thread that has had a SIGSEGV. Each segment has one word, which is its own index.
fn core(segments: u64) -> Vec<u8> {
    let mut files = bytes_of(&[1, 4096, LIBRARY, LIBRARY + 8192, 0]);
    files.extend(b"/nowhere/libjvm.so\0");
    let notes = [
        note(elf::NT_PRSTATUS, bytes_of(&[MEMORY; 42])),
        note(elf::NT_PRPSINFO, vec![b'x'; 136]),
        note(elf::NT_SIGINFO, bytes_of(&[11, 1, 16])),
        note(elf::NT_AUXV, bytes_of(&[libc::AT_PHDR, MEMORY, 0, 0])),
        note(elf::NT_FILE, files),
    ]
    .concat();
    let count = segments + 1;
    let notes_offset = 64 + 56 * count;
    let data = notes_offset + notes.len() as u64;
    let section = data + 8 * segments;

    let mut core = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x04\0\x3e\0\x01\0\0\0".to_vec();
    core.extend(bytes_of(&[0, 64, section]));
    for half in [0, 0, 64, 56, count.min(0xffff) as u16, 64, 1, 0] {
        core.extend(half.to_le_bytes());
    }
    core.extend(bytes_of(&[4, notes_offset, 0, 0, notes.len() as u64, 0, 4]));
    for index in 0..segments {
        let (offset, address) = (data + 8 * index, MEMORY + 8 * index);
        core.extend(bytes_of(&[1 | 6 << 32, offset, address, 0, 8, 8, 1]));
    }
    core.extend(notes);
    core.extend((0..segments).flat_map(u64::to_le_bytes));
    core.extend(bytes_of(&[0, 0, 0, 0, 0, count << 32, 0, 0]));
    core
}

fn open(bytes: &[u8]) -> crate::Result<Arc<CoreSource>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    CoreSource::open(file.path(), root).map(Arc::new)
}

#[test]
fn more_segments_than_the_header_can_count_are_read() {
    let source = open(&core(70_000)).unwrap();
    let mut bytes = [0; 16];
    source.read(MEMORY + 8 * 69_998, &mut bytes).unwrap();
    assert_eq!(bytes[..], bytes_of(&[69_998, 69_999]));
    assert!(source.read(MEMORY + 8 * 69_999, &mut bytes).is_err());
    assert_eq!(source.crash.unwrap().1.address, Some(16));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_cut_or_corrupt_core_is_refused_without_a_panic(
        changes in prop::collection::vec((any::<usize>(), any::<u8>(), 1..9usize), 0..5),
        length in 0..4000usize,
    ) {
        read_damaged(&changes, length);
    }
}

/// Each change is a place, a byte, and how often that byte is repeated.
fn read_damaged(changes: &[(usize, u8, usize)], length: usize) {
    let mut bytes = core(3);
    for &(place, byte, count) in changes {
        let place = place % (bytes.len() - count);
        let extreme = [0, 0xff, byte][usize::from(byte) % 3];
        bytes[place..place + count].fill(extreme);
    }
    bytes.truncate(length);
    let Ok(source) = open(&bytes) else { return };
    for address in [0, MEMORY, LIBRARY, u64::MAX - 8] {
        let _ = source.read(address, &mut [0; 24]);
    }
    let reader = Reader::open(source.clone(), Deadline::after(None));
    assert!(source.explain(reader).is_err());
}
