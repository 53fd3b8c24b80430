//! The recipes of docs/containers.md, in real containers and under a kernel of the test's own.

mod guest;
mod image;
mod in_podman;
mod in_qemu;
mod machine;
mod on_aarch64;
mod pod;

use std::time::Duration;

/// How much longer than the JVM's own dump a pause may last, whatever happens to rattach.
const GRACE: Duration = Duration::from_secs(5);

/// The answer to the `longest-pause` scene.
fn pause(micros: &str) -> Duration {
    Duration::from_micros(micros.parse().unwrap())
}

/// Asserts that the records of a heap dump fill it exactly, and that the last one ends the heap.
#[track_caller]
fn assert_whole_hprof(dump: &[u8], at_least: usize) {
    // Early updates of JDK 8 write a small heap as one record, with no end record after it.
    let last_tag = match &dump[..19] {
        b"JAVA PROFILE 1.0.1\0" => 0x0c,
        b"JAVA PROFILE 1.0.2\0" => 0x2c,
        header => panic!("no header: {header:?}"),
    };
    let mut offset = 31;
    let mut tag = 0;
    while let Some(record) = dump.get(offset..offset + 9) {
        tag = record[0];
        offset += 9 + u32::from_be_bytes(record[5..].try_into().unwrap()) as usize;
    }
    assert_eq!(offset, dump.len());
    assert_eq!(tag, last_tag);
    assert!(dump.len() > at_least, "only {} bytes", dump.len());
}
