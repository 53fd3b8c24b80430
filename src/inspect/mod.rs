//! Questions about threads, flags and counters, answered by attach, from memory, or by both.

pub mod core_file;
pub mod cpu;
pub mod examine;
pub mod fallback;
mod forced;
pub mod holders;
pub mod listing;
pub mod owners;
pub mod profile;
mod stats;
pub mod threads;
pub mod virtual_threads;
pub mod vitals;

use crate::attach::Client;

/// Chooses between the two ways into one JVM: attach, and its memory.
#[derive(Debug)]
pub struct Inspector {
    pub client: Client,
}

impl Inspector {
    pub fn new(client: Client) -> Self {
        Self { client }
    }
}
