//! The Java heap, and the metadata that describes its objects.

mod classes;
mod collections;
mod maps;
mod methods;
mod objects;
mod usage;
mod zgc;

pub use collections::{Collections, Period};
pub use maps::{MapEntry, concurrent_map_entries, hashtable_entries};
pub use methods::{Method, Methods};
pub use objects::{Object, Objects};
pub use usage::heap_usage;
