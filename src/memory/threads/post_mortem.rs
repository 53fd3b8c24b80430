//! What only the reader of a core file asks of a dump.

use std::time::SystemTime;

use super::ForcedDump;

impl ForcedDump {
    /// Dates the dump to when its memory was copied.
    pub fn set_time(&mut self, time: SystemTime) {
        self.time = time;
    }

    /// The name, the id and the nid of the thread whose stack has this address. A mounted
    /// virtual thread takes the place of its carrier.
    pub fn thread_with_stack_at(&self, address: u64) -> Option<(&str, Option<u64>, u32)> {
        let mut threads = self.threads.iter();
        let thread = threads.find(|thread| thread.owner_marks.stack.contains(&address))?;
        let object = thread.object.as_ref();
        if let Some(mounted) = object.and_then(|object| object.carrying.as_ref()) {
            return Some((&mounted.name, Some(mounted.id), thread.nid));
        }
        Some((thread.name(), object.map(|object| object.id), thread.nid))
    }

    pub fn is_from_collection(&self) -> bool {
        let mut threads = self.threads.iter();
        threads.any(|thread| !thread.is_virtual && !thread.period.is_calm)
    }
}
