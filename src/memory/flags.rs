//! The JVM's table of flags.

use super::address::Address;
use super::fault::{Failure, Fault};
use super::layout::Field;
use super::vm::Vm;
use crate::formats::flags::{Flag, FlagValue};

const MOST_FLAGS: u64 = 10_000;
/// The most that all names and values may take. One value takes 64 kB at most.
const MOST_TEXT_BYTES: usize = 16 << 20;

// The tables do not have these constants of jvmFlag.hpp.
const ORIGIN_MASK: u64 = 0xf;
const MANAGEABLE: u64 = 1 << 5;
const DIAGNOSTIC: u64 = 1 << 6;
const EXPERIMENTAL: u64 = 1 << 7;
const DEBUG_BUILDS_ONLY: u64 = 1 << 8;
/// This bit has that meaning until JDK 22.
const ALSO_DEBUG_BUILDS_ONLY: u64 = 1 << 9;
/// This bit has that meaning until JDK 11.
const READ_WRITE: u64 = 1 << 11;
/// This bit exists from JDK 9 on.
const WAS_ON_COMMAND_LINE: u64 = 1 << 17;
const ORIGINS: [&str; 9] = [
    "default",
    "command line",
    "environment",
    "config file",
    "management",
    "ergonomic",
    "attach",
    "internal",
    "jimage",
];
/// From JDK 16 on the type is an index into these.
const TYPES: [&str; 10] = [
    "bool",
    "int",
    "uint",
    "intx",
    "uintx",
    "uint64_t",
    "size_t",
    "double",
    "ccstr",
    "ccstrlist",
];

/// Every flag of a product build, locked or not.
pub struct FlagTable(Vec<Entry>);

struct Entry {
    flag: Flag,
    /// The bits that tell the flag's kind and origin.
    bits: u64,
}

/// The fields of a `JVMFlag`, which is called `Flag` before JDK 11.
struct EntryLayout {
    kind: Field,
    name: Field,
    address: Field,
    bits: Field,
}

impl FlagTable {
    pub fn read(vm: &Vm) -> Result<Self, Failure> {
        let names = |field: &str| format!("JVMFlag::{field}|Flag::{field}");
        let layout = EntryLayout {
            kind: vm.tables.field(&names("_type"))?,
            name: vm.tables.field(&names("_name"))?,
            address: vm.tables.field(&names("_addr"))?,
            bits: vm.tables.field(&names("_flags"))?,
        };
        let start = vm.get_static(&names("flags"))?;
        let count = vm.get_static(&names("numFlags"))?;
        let stride = vm.tables.size("JVMFlag|Flag")?;

        let mut entries = Vec::new();
        let mut text_bytes = 0;
        for index in 0..count.min(MOST_FLAGS) {
            let Some(entry) = layout.read(vm, start.plus(index * stride))? else {
                continue;
            };
            text_bytes += entry.text_bytes();
            if text_bytes > MOST_TEXT_BYTES {
                return Err(Failure::DamagedTables);
            }
            entries.push(entry);
        }
        Ok(Self(entries))
    }

    pub fn value(&self, name: &str) -> Option<&FlagValue> {
        let entry = self.0.iter().find(|entry| entry.flag.name == name)?;
        Some(&entry.flag.value)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name) == Some(&FlagValue::Bool(true))
    }

    /// The flags that `VM.flags -all` lists, sorted by name.
    pub fn into_listed(self, version: u64) -> Vec<Flag> {
        // From JDK 26 on the JVM lists locked flags too.
        let mut hidden = 0;
        if version < 26 && !self.is_on("UnlockDiagnosticVMOptions") {
            hidden |= DIAGNOSTIC;
        }
        if version < 26 && !self.is_on("UnlockExperimentalVMOptions") {
            hidden |= EXPERIMENTAL;
        }
        let listed = self.0.into_iter().filter(|entry| entry.bits & hidden == 0);
        let mut flags: Vec<_> = listed.map(|entry| entry.flag).collect();
        flags.sort_by(|a, b| a.name.cmp(&b.name));
        flags
    }
}

impl Entry {
    fn text_bytes(&self) -> usize {
        let value = match &self.flag.value {
            FlagValue::Text(text) => text.len(),
            _ => 0,
        };
        self.flag.name.len() + self.flag.type_name.len() + value
    }
}

impl EntryLayout {
    /// Gives nothing for a flag of debug builds, and for the empty entry that ends the table.
    fn read(&self, vm: &Vm, entry: u64) -> Result<Option<Entry>, Failure> {
        let memory = vm.memory;
        let name = memory.c_string(memory.get(entry, self.name)?)?;
        let bits = memory.get(entry, self.bits)?;
        let is_debug_only =
            bits & DEBUG_BUILDS_ONLY != 0 || vm.version <= 22 && bits & ALSO_DEBUG_BUILDS_ONLY != 0;
        if name.is_empty() || is_debug_only {
            return Ok(None);
        }
        let kind = memory.get(entry, self.kind)?;
        let type_name = if self.kind.size == 8 {
            memory.c_string(kind)?
        } else {
            let type_name = TYPES.get(kind as usize).ok_or(Failure::UnknownFlagType)?;
            type_name.to_string()
        };
        let flag = Flag {
            name,
            value: read_value(vm, &type_name, memory.get(entry, self.address)?)?,
            type_name,
            origin: origin(bits, vm.version).to_owned(),
            writable: bits & MANAGEABLE != 0 || vm.version <= 11 && bits & READ_WRITE != 0,
        };
        Ok(Some(Entry { flag, bits }))
    }
}

fn read_value(vm: &Vm, type_name: &str, address: u64) -> Result<FlagValue, Fault> {
    let number = |size| vm.memory.number(address, size);
    Ok(match type_name {
        "bool" => FlagValue::Bool(number(1)? != 0),
        "int" => FlagValue::Integer((number(4)? as i32).into()),
        "uint" => FlagValue::Integer(number(4)?.into()),
        "intx" => FlagValue::Integer((number(8)? as i64).into()),
        "double" => {
            // The value is rounded to the six decimals that the JVM prints.
            let printed = FlagValue::Double(f64::from_bits(number(8)?)).to_string();
            FlagValue::Double(printed.parse().unwrap_or(f64::NAN))
        }
        "ccstr" | "ccstrlist" => FlagValue::Text(vm.memory.c_string(number(8)?)?),
        _ => FlagValue::Integer(number(8)?.into()),
    })
}

fn origin(bits: u64, version: u64) -> &'static str {
    let origin = ORIGINS.get((bits & ORIGIN_MASK) as usize);
    let origin = origin.copied().unwrap_or("unknown");
    if version == 8 && origin != "default" {
        return "changed";
    }
    if origin == "ergonomic" && bits & WAS_ON_COMMAND_LINE != 0 {
        return "command line, ergonomic";
    }
    origin
}
