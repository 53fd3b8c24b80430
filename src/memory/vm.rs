//! The JVM as one reading sees it.

use std::cell::OnceCell;

use super::arch::{self, Arch};
use super::fault::Failure;
use super::flags::FlagTable;
use super::layout::{Layout, Tables};
use super::pages::Memory;
use super::source::Source;
use crate::sys::wait::Deadline;

/// Everything that is built on a `Vm` borrows it, so no cache of classes, methods or compiled code
/// outlives the reading. Between readings the JVM may unload or recompile any of them.
pub struct Vm<'a> {
    pub source: &'a dyn Source,
    pub memory: &'a Memory<'a>,
    pub tables: &'a Tables,
    /// The feature version of Java. It decides only what the tables do not tell.
    pub version: u64,
    pub deadline: Deadline,
    machine: u16,
    startup_flags: &'a OnceCell<FlagTable>,
}

impl<'a> Vm<'a> {
    pub fn new(
        source: &'a dyn Source,
        memory: &'a Memory<'a>,
        layout: &'a Layout,
        startup_flags: &'a OnceCell<FlagTable>,
        deadline: Deadline,
    ) -> Self {
        Self {
            source,
            memory,
            tables: &layout.tables,
            version: layout.version,
            deadline,
            machine: layout.machine,
            startup_flags,
        }
    }

    pub fn arch(&self) -> Result<&'static dyn Arch, Failure> {
        match arch::of_machine(self.machine) {
            Some(arch) if self.machine == self.source.machine() => Ok(arch),
            _ => Err(Failure::UnknownArchitecture),
        }
    }

    /// The flags as an earlier reading found them. Only those that are not manageable can be
    /// trusted.
    pub fn startup_flags(&self) -> Result<&'a FlagTable, Failure> {
        if let Some(flags) = self.startup_flags.get() {
            return Ok(flags);
        }
        let flags = FlagTable::read(self)?;
        Ok(self.startup_flags.get_or_init(|| flags))
    }

    /// A field of the struct at `base`, by its `|`-separated names.
    pub fn get(&self, base: u64, names: &str) -> Result<u64, Failure> {
        Ok(self.memory.get(base, self.tables.field(names)?)?)
    }

    /// The same for a field that is static in some releases.
    pub fn get_member(&self, base: u64, names: &str) -> Result<u64, Failure> {
        self.get(
            if self.tables.is_static(names) {
                0
            } else {
                base
            },
            names,
        )
    }

    /// A static field that does not change during a reading.
    pub fn get_static(&self, names: &str) -> Result<u64, Failure> {
        self.get(0, names)
    }
}
