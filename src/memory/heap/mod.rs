//! The Java heap, and the metadata that describes its objects.

mod boot_classes;
mod classes;
pub(super) mod collections;
mod collector;
mod fields;
mod generations;
mod maps;
mod method_body;
mod methods;
mod objects;
mod spaces;
mod usage;
mod zgc;

pub use boot_classes::boot_classes;
pub use collections::{Collections, Period};
pub use maps::{MapEntry, concurrent_map_entries, hashtable_entries};
pub use method_body::MethodBody;
pub use methods::{Method, Methods};
pub use objects::{Compression, FORWARDED, Header, LOCK_MASK, Object, Objects};
pub use spaces::HeapSpaces;
pub use usage::{heap_room, heap_usage};
