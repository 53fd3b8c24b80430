//! Reading a HotSpot JVM's memory, guided by the tables that libjvm.so exports for debuggers.
//!
//! The memory changes while we read it, and its owner may be hostile. So every pointer is checked, every
//! walk is bounded, arithmetic on what we read wraps, and what cannot be confirmed is left out.

mod classes;
mod code;
mod flags;
mod memory;
mod objects;
mod render;
mod sample;
mod stack;
mod stream;
mod symbols;
mod tables;
mod threads;
mod x86_64;
mod zgc;

use nix::fcntl::OFlag;

use crate::error::{Error, Result};
use crate::hotspot::Libraries;
use crate::process::{Process, Status};
use crate::wait::Deadline;
use memory::Memory;
use tables::Tables;

/// Why a read or walk could not go on, in words for the end of a stack.
type Why = &'static str;
type Read<T> = std::result::Result<T, Why>;

pub struct Vm<'a> {
    process: &'a Process,
    status: Status,
    deadline: Deadline,
    memory: Memory,
    tables: Tables,
    /// The ELF machine number.
    machine: u16,
    /// The feature version of Java. It decides only what the tables do not tell.
    version: u64,
}

impl<'a> Vm<'a> {
    pub fn open(process: &'a Process, deadline: Deadline) -> Result<Self> {
        let (pid, status) = (process.pid(), process.status()?);
        let file =
            process.open_guarded(&status, &status.entry("mem"), OFlag::O_RDONLY).map_err(|error| match error {
                Error::Unreachable { .. } | Error::WrongUser { .. } => {
                    Error::PtraceDenied { pid, ptrace_scope: ptrace_scope() }
                }
                error => error,
            })?;
        let memory = Memory::new(file);
        let unknown = |what: Why| Error::UnknownLayout { pid, what: what.into() };
        let libjvm = Libraries::of(process, &status)?.libjvm.ok_or_else(|| unknown("it has no libjvm.so"))?;
        let library = symbols::Library::read(&memory, libjvm.start).map_err(unknown)?;
        let tables = Tables::read(&memory, &library, pid).map_err(unknown)?;
        // Before Java 9 this number is HotSpot's own.
        let version = match tables.optional("Abstract_VM_Version::_vm_security_version") {
            Some(_) => memory.get(0, tables.field("Abstract_VM_Version::_vm_major_version")?).map_err(unknown)?,
            None => 8,
        };
        Ok(Self { process, status, deadline, memory, tables, machine: library.machine, version })
    }

    /// A failed read of something that should always be there.
    fn unreadable(&self, what: Why) -> Error {
        self.process.unless_exited(Error::UnknownLayout { pid: self.process.pid(), what: what.into() })
    }

    /// The value of a static field that is set once, at start-up.
    fn setting(&self, names: &str) -> Result<u64> {
        self.memory.get(0, self.tables.field(names)?).map_err(|why| self.unreadable(why))
    }
}

fn ptrace_scope() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok().filter(|&level| level > 0)
}
