//! Reading a HotSpot JVM's memory, guided by the tables that libjvm.so exports for debuggers.
//!
//! A [`Reader`] owns a [`source::Source`] of memory and lasts over many readings. Each reading
//! gets a fresh [`vm::Vm`], on which the other modules build.
//!
//! The memory may change while we read it, and its owner may be hostile. So every pointer is
//! checked, every walk is bounded, arithmetic on what we read wraps, and what cannot be confirmed
//! is left out.

mod address;
mod arch;
mod counters;
mod fault;
mod flags;
mod footprint;
mod heap;
mod heap_dump;
mod instant;
mod layout;
mod live_reader;
mod pages;
mod properties;
mod reader;
mod source;
mod stack;
#[cfg(test)]
mod tests;
mod threads;
mod vm;

pub use instant::{Copied, Sizes, copy_instant};
pub use layout::LoadedLibrary;
pub use live_reader::LiveReader;
pub use reader::Reader;
pub use source::core_file::CoreSource;
pub use source::live::{LiveSource, loaded_libraries};
pub use threads::{ForcedDump, LockOwner, ProfileReader, ThreadPlace};
