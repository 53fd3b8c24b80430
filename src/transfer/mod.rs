//! Files on their way into and out of the JVM.

pub mod agent;
pub mod heap;
pub mod scratch;
