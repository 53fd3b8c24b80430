//! Which garbage collector a JVM has.

use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collector {
    Serial,
    Parallel,
    G1,
    Epsilon,
    Zgc,
    Shenandoah,
    Cms,
}

impl Collector {
    pub fn of(vm: &Vm) -> Result<Self, Failure> {
        let flags = vm.startup_flags()?;
        for (flag, collector) in [
            ("UseG1GC", Self::G1),
            ("UseParallelGC", Self::Parallel),
            ("UseEpsilonGC", Self::Epsilon),
            ("UseZGC", Self::Zgc),
            ("UseShenandoahGC", Self::Shenandoah),
            ("UseConcMarkSweepGC", Self::Cms),
        ] {
            if flags.is_on(flag) {
                return Ok(collector);
            }
        }
        // On a small machine JDK 8 chooses Serial without setting its flag.
        Ok(Self::Serial)
    }
}
