//! Questions about threads and flags, answered by attach, from memory, or by both.

pub mod cpu;
pub mod fallback;
pub mod forced;
pub mod owners;
pub mod threads;
pub mod virtual_threads;
