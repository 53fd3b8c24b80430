//! Pure parsers for what a JVM writes.

pub mod dump_files;
pub mod flags;
pub mod heap_info;
pub mod histogram;
pub mod hprof;
pub mod jfr;
pub mod launch;
pub mod perfdata;
pub mod properties;
pub mod size;
pub mod stats;
pub mod thread_dump;

use std::borrow::Cow;

/// Text from a JVM, which writes names in modified UTF-8 and paths in plain UTF-8.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => simd_cesu8::mutf8::decode_lossy(bytes),
    }
}

pub fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// Property tests are seeded, so that a failure repeats.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
