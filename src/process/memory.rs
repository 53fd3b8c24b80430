//! How much memory our own process may take.

use procfs::{Current, Meminfo};

use super::{Process, TargetFs};

/// The bytes that can be taken without putting another process at risk. A cgroup may be the JVM's
/// own, and the JVM may grow meanwhile, so half of its room is left.
pub fn spare_memory() -> u64 {
    let mut spare = u64::MAX;
    if let Ok(machine) = Meminfo::current() {
        spare = machine.mem_available.unwrap_or(machine.mem_free) / 4 * 3;
    }
    if let Ok(this) = Process::this()
        && let Ok(file_system) = TargetFs::current(&this)
        && let Some(headroom) = file_system.memory_headroom()
    {
        spare = spare.min(headroom / 2);
    }
    spare
}
