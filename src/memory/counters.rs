//! The counters, from the memory in which the JVM keeps them whether or not a file shows it.

use super::fault::Failure;
use super::vm::Vm;
use crate::formats::perfdata::{Counters, MOST_BYTES};

/// Gives nothing for a JVM that runs with `-XX:-UsePerfData`.
pub fn read(vm: &Vm) -> Result<Option<Counters>, Failure> {
    let start = vm.get_static("PerfMemory::_start")?;
    if start == 0 {
        return Ok(None);
    }
    let capacity = vm.get_static("PerfMemory::_capacity")?;
    let mut bytes = vec![0; capacity.min(MOST_BYTES) as usize];
    vm.source.read(start, &mut bytes)?;
    Ok(Some(Counters::parse(bytes)?))
}
