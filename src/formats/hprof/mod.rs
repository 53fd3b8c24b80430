//! HPROF, the format of heap dumps.

mod check;
pub mod tags;

pub use check::check;
pub use tags::END_RECORD;
