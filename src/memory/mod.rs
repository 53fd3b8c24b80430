//! Reading a HotSpot JVM's memory, guided by the tables that libjvm.so exports for debuggers.
//!
//! The memory changes while we read it, and its owner may be hostile. So every pointer is checked, every
//! walk is bounded, arithmetic on what we read wraps, and what cannot be confirmed is left out.

mod classes;
mod code;
mod collections;
mod confirm;
mod cycles;
mod flags;
mod lock_owners;
mod objects;
mod owners;
mod pages;
mod reader;
mod render;
mod sample;
mod stack;
mod stream;
mod symbols;
mod tables;
mod thread_list;
mod thread_object;
mod threads;
mod x86_64;
mod zgc;

use std::cell::Cell;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::fcntl::OFlag;

use crate::detect::Libraries;
use crate::error::{Error, Result};
use crate::process::{Process, Status};
use crate::sys::wait::Deadline;
pub use lock_owners::LockOwner;
use pages::Memory;
pub use render::Dump;
pub use symbols::LoadedLibrary;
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
    /// The longest that we have held any thread still.
    pub longest_stop: Cell<Duration>,
}

/// The libraries that a process has loaded, or none if its memory is closed to us.
pub fn loaded_libraries(process: &Process, status: &Status) -> Vec<LoadedLibrary> {
    match open_memory(process, status) {
        Ok(memory) => list_libraries(process, status, &memory),
        Err(_) => Vec::new(),
    }
}

fn list_libraries(process: &Process, status: &Status, memory: &Memory) -> Vec<LoadedLibrary> {
    let mut vector = [0; 1024];
    let file = process.open_guarded(status, &status.entry("auxv"), OFlag::O_RDONLY);
    if !file.is_ok_and(|file| file.read_at(&mut vector, 0).is_ok()) {
        return Vec::new();
    }
    symbols::loaded_libraries(memory, &vector).unwrap_or_default()
}

fn open_memory(process: &Process, status: &Status) -> Result<Memory> {
    let pid = process.pid();
    match process.open_guarded(status, &status.entry("mem"), OFlag::O_RDONLY) {
        Err(Error::Unreachable { .. } | Error::WrongUser { .. }) => Err(Error::PtraceDenied {
            pid,
            ptrace_scope: ptrace_scope(),
        }),
        file => Ok(Memory::new(file?, pid)),
    }
}

impl<'a> Vm<'a> {
    pub fn open(process: &'a Process, deadline: Deadline) -> Result<Self> {
        let (pid, status) = (process.pid(), process.status()?);
        let memory = open_memory(process, &status)?;
        let unknown = |what: Why| Error::UnknownLayout {
            pid,
            what: what.into(),
        };
        let listed = list_libraries(process, &status, &memory);
        let location = match listed.iter().find(|library| library.name() == "libjvm.so") {
            Some(library) => library.location,
            None => {
                let mapped = Libraries::of(process, &status)?
                    .libjvm
                    .ok_or_else(|| unknown("it has no libjvm.so"))?;
                symbols::Location {
                    base: mapped.start,
                    dynamic: None,
                }
            }
        };
        let library = symbols::Library::read(&memory, location).map_err(unknown)?;
        let tables = Tables::read(&memory, &library, pid).map_err(unknown)?;
        // Before Java 9 this number is HotSpot's own.
        let version = match tables.optional("Abstract_VM_Version::_vm_security_version") {
            Some(_) => memory
                .get(0, tables.field("Abstract_VM_Version::_vm_major_version")?)
                .map_err(unknown)?,
            None => 8,
        };
        // A library that is only loaded has all its tables, and defaults in them.
        if memory
            .get(0, tables.field("Universe::_collectedHeap")?)
            .map_err(unknown)?
            == 0
        {
            return Err(unknown("it has not made its heap yet"));
        }
        Ok(Self {
            process,
            status,
            deadline,
            memory,
            tables,
            machine: library.machine,
            version,
            longest_stop: Cell::default(),
        })
    }

    /// A failed read of something that should always be there.
    fn unreadable(&self, what: Why) -> Error {
        self.process.unless_exited(Error::UnknownLayout {
            pid: self.process.pid(),
            what: what.into(),
        })
    }

    fn ensure_in_time(&self) -> Result<()> {
        if self.deadline.passed() {
            return Err(Error::MemoryTimeout {
                pid: self.process.pid(),
                waited: self.deadline.waited(),
            });
        }
        Ok(())
    }

    /// The value of a static field that is set once, at start-up.
    fn setting(&self, names: &str) -> Result<u64> {
        self.memory
            .get(0, self.tables.field(names)?)
            .map_err(|why| self.unreadable(why))
    }
}

fn ptrace_scope() -> Option<u8> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|&level| level > 0)
}
