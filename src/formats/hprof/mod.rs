//! HPROF, the format of heap dumps.

mod check;
#[allow(dead_code)]
mod classes;
#[allow(dead_code)]
mod reader;
mod redact;
pub mod tags;
mod window;
pub mod writer;

pub use check::check;
pub use redact::{CopyError, Redacted};
pub use tags::END_RECORD;
