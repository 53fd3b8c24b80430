//! How this JVM lays its data out: the symbols of libjvm.so, and the tables that they lead to.

mod elf;
mod loader;
mod stream;
mod symbols;
mod tables;

pub use loader::{LoadedLibrary, loaded_libraries};
pub use stream::Stream;
pub use tables::{Field, Tables};

use super::fault::Failure;
use super::pages::Memory;
use super::source::Source;
use symbols::Symbols;

pub const LIBJVM: &str = "libjvm.so";

/// What stays the same for as long as the JVM lives.
pub struct Layout {
    pub tables: Tables,
    /// The ELF machine of libjvm.so.
    pub machine: u16,
    /// The feature version of Java.
    pub version: u64,
}

impl Layout {
    pub fn read(source: &dyn Source, memory: &Memory) -> Result<Self, Failure> {
        let symbols = libjvm_symbols(source, memory)?;
        let tables = Tables::read(memory, &symbols)?;
        // The security version came with Java 9. Before that, the major version is HotSpot's own.
        let version = if tables.has("Abstract_VM_Version::_vm_security_version") {
            memory.get(0, tables.field("Abstract_VM_Version::_vm_major_version")?)?
        } else {
            8
        };
        // A libjvm.so that is loaded but not started has all its tables, and only defaults in them.
        if memory.get(0, tables.field("Universe::_collectedHeap")?)? == 0 {
            return Err(Failure::NoHeap);
        }
        Ok(Self {
            tables,
            machine: symbols.machine,
            version,
        })
    }
}

fn libjvm_symbols(source: &dyn Source, memory: &Memory) -> Result<Symbols, Failure> {
    // The loader's list comes first, because the kernel takes a microsecond to list each mapping.
    let libraries = loaded_libraries(memory, &source.auxv());
    if let Some(libjvm) = libraries.iter().find(|library| library.name() == LIBJVM) {
        return Symbols::read(memory, libjvm.base, Some(libjvm.dynamic));
    }
    let files = source.mapped_files()?;
    match files.iter().find(|file| file.name() == LIBJVM) {
        Some(libjvm) => Symbols::read(memory, libjvm.start, None),
        None => Err(Failure::NoLibjvm),
    }
}
