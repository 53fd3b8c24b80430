//! Pure parsers for what a JVM writes, and for how it was started.

pub mod dump_files;
pub mod flags;
pub mod gc_reading;
pub mod heap_info;
pub mod heap_room;
pub mod heap_usage;
pub mod histogram;
pub mod hprof;
pub mod hs_err;
pub mod jfr;
pub mod launch;
pub mod perfdata;
pub mod properties;
pub mod size;
pub mod stats;
pub mod thread_dump;
pub mod unread_form;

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

/// What a character stands for after a backslash, in properties and in argument files.
fn unescape(c: char) -> char {
    match c {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'f' => '\x0c',
        other => other,
    }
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

/// Runs a property test. It is seeded, so that a failure repeats.
#[cfg(test)]
pub fn for_any<S: proptest::strategy::Strategy>(values: S, check: impl Fn(S::Value)) {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&values, |value| {
        check(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
