//! Questions about threads, flags and counters, answered by attach, from memory, or by both.

pub mod core_file;
pub mod cpu;
pub mod fallback;
mod forced;
pub mod listing;
pub mod owners;
mod stats;
pub mod threads;
pub mod virtual_threads;

use std::sync::Mutex;

use crate::attach::Client;
use crate::memory::Reader;

/// The two ways into one JVM.
#[derive(Debug)]
pub struct Inspector {
    pub client: Client,
    /// The reader of the JVM's memory, which the first call that needs it opens. A call takes it
    /// out and puts it back. A second call at the same time opens its own, so that it does not
    /// spend its timeout on waiting.
    idle_reader: Mutex<Option<Reader>>,
}

impl Inspector {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            idle_reader: Mutex::default(),
        }
    }
}
