//! The table of flags.

use super::pages::Address;
use super::{Read, Vm};
use crate::error::Result;
use crate::formats::flags::{Flag, FlagValue};

const MOST_FLAGS: u64 = 10_000;

// These are not in the tables.
const ORIGIN_MASK: u64 = 0xf;
const MANAGEABLE: u64 = 1 << 5;
const DIAGNOSTIC: u64 = 1 << 6;
const EXPERIMENTAL: u64 = 1 << 7;
const DEBUG_BUILDS_ONLY: u64 = 1 << 8;
/// Until JDK 22.
const ALSO_DEBUG_BUILDS_ONLY: u64 = 1 << 9;
/// Until JDK 11.
const READ_WRITE: u64 = 1 << 11;
/// From JDK 9 on.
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

impl Vm<'_> {
    /// The flags that `VM.flags -all` lists.
    pub fn flags(&self) -> Result<Vec<Flag>> {
        let all = self.all_flags()?;
        // From JDK 26 on the JVM lists locked flags too.
        let locked = |kind, key| {
            if self.version >= 26 || is_on(&all, key) {
                0
            } else {
                kind
            }
        };
        let hidden = locked(DIAGNOSTIC, "UnlockDiagnosticVMOptions")
            | locked(EXPERIMENTAL, "UnlockExperimentalVMOptions");
        let mut flags: Vec<_> = all
            .into_iter()
            .filter(|(_, kind)| kind & hidden == 0)
            .map(|(flag, _)| flag)
            .collect();
        flags.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(flags)
    }

    /// Every flag, locked or not, with the bits that tell its kind.
    pub(super) fn all_flags(&self) -> Result<Vec<(Flag, u64)>> {
        let either = |field: &str| format!("JVMFlag::{field}|Flag::{field}");
        let [kind, name, address, bits] =
            ["_type", "_name", "_addr", "_flags"].map(|field| self.tables.field(&either(field)));
        let (kind, name, address, bits) = (kind?, name?, address?, bits?);
        let (start, count, stride) = (
            self.setting(&either("flags"))?,
            self.setting(&either("numFlags"))?,
            self.tables.size("JVMFlag|Flag")?,
        );
        let read = |entry: u64| {
            let get = |field| self.memory.get(entry, field);
            let (name, bits) = (self.memory.c_string(get(name)?)?, get(bits)?);
            // The table ends with an empty entry.
            if name.is_empty()
                || bits & DEBUG_BUILDS_ONLY != 0
                || self.version <= 22 && bits & ALSO_DEBUG_BUILDS_ONLY != 0
            {
                return Ok(None);
            }
            let type_name = match kind.size {
                8 => self.memory.c_string(get(kind)?)?,
                _ => (*TYPES
                    .get(get(kind)? as usize)
                    .ok_or("a flag has an unknown type")?)
                .to_owned(),
            };
            let writable = bits & MANAGEABLE != 0 || self.version <= 11 && bits & READ_WRITE != 0;
            let value = self.flag_value(&type_name, get(address)?)?;
            Ok(Some((
                Flag {
                    name,
                    value,
                    type_name,
                    origin: self.origin(bits),
                    writable,
                },
                bits,
            )))
        };
        let flags = (0..count.min(MOST_FLAGS))
            .filter_map(|index| read(start.plus(index * stride)).transpose());
        flags
            .collect::<Read<_>>()
            .map_err(|why| self.unreadable(why))
    }

    fn flag_value(&self, type_name: &str, address: u64) -> Read<FlagValue> {
        let number = |size| self.memory.number(address, size);
        Ok(match type_name {
            "bool" => FlagValue::Bool(number(1)? != 0),
            "int" => FlagValue::Integer((number(4)? as i32).into()),
            "uint" => FlagValue::Integer(number(4)?.into()),
            "intx" => FlagValue::Integer((number(8)? as i64).into()),
            // With the six decimals that the JVM prints.
            "double" => FlagValue::Double(
                FlagValue::Double(f64::from_bits(number(8)?))
                    .to_string()
                    .parse()
                    .unwrap_or(f64::NAN),
            ),
            "ccstr" | "ccstrlist" => FlagValue::Text(self.memory.c_string(number(8)?)?),
            _ => FlagValue::Integer(number(8)?.into()),
        })
    }

    fn origin(&self, bits: u64) -> String {
        match *ORIGINS
            .get((bits & ORIGIN_MASK) as usize)
            .unwrap_or(&"unknown")
        {
            origin if self.version == 8 && origin != "default" => "changed".into(),
            "ergonomic" if bits & WAS_ON_COMMAND_LINE != 0 => "command line, ergonomic".into(),
            origin => origin.into(),
        }
    }
}

pub fn value<'a>(flags: &'a [(Flag, u64)], name: &str) -> Option<&'a FlagValue> {
    flags
        .iter()
        .find(|(flag, _)| flag.name == name)
        .map(|(flag, _)| &flag.value)
}

pub fn is_on(flags: &[(Flag, u64)], name: &str) -> bool {
    value(flags, name) == Some(&FlagValue::Bool(true))
}
