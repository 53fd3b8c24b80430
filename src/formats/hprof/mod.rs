//! HPROF, the format of heap dumps.

mod check;
mod classes;
mod reader;
mod redact;
pub mod tags;
mod window;
pub mod writer;

pub use check::check;
pub use classes::{ClassDump, Classes, Field, misfit};
pub use reader::{Item, Place, Reader, Root, id_at, millis, number};
pub use redact::{CopyError, Redacted};
pub use tags::END_RECORD;
pub use window::{Source, damaged};
