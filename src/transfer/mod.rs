//! Files on their way into and out of the JVM, whose file system need not be ours.

pub mod agent;
mod all_threads;
pub mod heap;
mod places;
mod scratch;

pub use all_threads::dump_all_threads;
