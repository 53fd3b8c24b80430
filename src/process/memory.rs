//! How much memory a process may take.

use procfs::{Current, Meminfo};

use super::{Process, TargetFs};

/// The bytes that can be taken without putting another process at risk. A cgroup may be the JVM's
/// own, and the JVM may grow meanwhile, so half of its room is left.
pub fn spare_memory() -> u64 {
    Process::this().map_or(u64::MAX, |this| this.spare_memory())
}

impl Process {
    /// The same for any process.
    pub fn spare_memory(&self) -> u64 {
        let mut spare = u64::MAX;
        if let Ok(machine) = Meminfo::current() {
            spare = machine.mem_available.unwrap_or(machine.mem_free) / 4 * 3;
        }
        if let Ok(file_system) = TargetFs::current(self)
            && let Some(headroom) = file_system.memory_headroom()
        {
            spare = spare.min(headroom / 2);
        }
        spare
    }
}
