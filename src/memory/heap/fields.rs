//! The table in which a class lists its fields (fieldInfo.hpp).

use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::{Field, Stream, Tables};
use crate::memory::vm::Vm;

/// An `Array<u1>` or `Array<u2>` of the metaspace begins with an int for its length.
const ARRAY_HEADER: u64 = 4;
const SHORTS_IN_ENTRY: u64 = 6;
const MOST_INJECTED_FIELDS: u64 = 0xff;
const ACC_STATIC: u32 = 0x8;
const HAS_GENERIC_SIGNATURE: u32 = 0x800;

pub enum FieldTable {
    /// Until JDK 20 each field has six shorts.
    Array { array: Field, count: Field },
    Stream {
        stream: Field,
        /// The flags of a field that each add a number to its entry.
        optional_items: u32,
    },
}

/// A field that a class declares.
pub struct FieldInfo {
    pub name_index: u32,
    pub signature_index: u32,
    pub offset: u32,
    pub is_static: bool,
    /// Whether the VM has added it. Its indices are then those of the VM's own symbols.
    pub is_injected: bool,
}

impl FieldTable {
    pub fn of(tables: &Tables) -> Result<Self, Failure> {
        let Some(stream) = tables.optional("InstanceKlass::_fieldinfo_stream") else {
            return Ok(Self::Array {
                array: tables.field("InstanceKlass::_fields")?,
                count: tables.field("InstanceKlass::_java_fields_count")?,
            });
        };
        let bit = |name| -> Result<u32, Failure> {
            let position = tables.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))?;
            Ok(1u32.wrapping_shl(position as u32))
        };
        // JDK 28 adds two flags for value classes, and moves the others.
        let of_value_classes = bit("flat").unwrap_or(0) | bit("null_marker").unwrap_or(0);
        let optional_items =
            bit("initialized")? | bit("generic")? | bit("contended")? | of_value_classes;
        Ok(Self::Stream {
            stream,
            optional_items,
        })
    }

    pub fn read(&self, vm: &Vm, klass: u64) -> Result<Vec<FieldInfo>, Fault> {
        let memory = vm.memory;
        match *self {
            Self::Array { array, count } => {
                let count = memory.get(klass, count)? & 0xffff;
                read_array(vm, memory.get(klass, array)?, count)
            }
            Self::Stream {
                stream,
                optional_items,
            } => {
                let start = memory.get(klass, stream)?.plus(ARRAY_HEADER);
                read_stream(Stream::new(vm, start), optional_items)
            }
        }
    }
}

fn read_array(vm: &Vm, array: u64, declared_count: u64) -> Result<Vec<FieldInfo>, Fault> {
    let mut shorts = vm.memory.number(array, 4)?;
    let mut fields = Vec::new();
    for index in 0..declared_count + MOST_INJECTED_FIELDS {
        if (index + 1) * SHORTS_IN_ENTRY > shorts {
            break;
        }
        let entry = array.plus(ARRAY_HEADER + 2 * SHORTS_IN_ENTRY * index);
        let item = |offset, size| Ok(vm.memory.number(entry.plus(offset), size)? as u32);
        let flags = item(0, 2)?;
        // Each generic signature takes a short at the end of the array.
        if flags & HAS_GENERIC_SIGNATURE != 0 {
            shorts -= 1;
        }
        fields.push(FieldInfo {
            name_index: item(2, 2)?,
            signature_index: item(4, 2)?,
            // The two low bits are a tag.
            offset: item(8, 4)? >> 2,
            is_static: flags & ACC_STATIC != 0,
            is_injected: index >= declared_count,
        });
    }
    Ok(fields)
}

fn read_stream(mut stream: Stream, optional_items: u32) -> Result<Vec<FieldInfo>, Fault> {
    let declared_count = u64::from(stream.unsigned()?) & 0xffff;
    let injected_count = u64::from(stream.unsigned()?) & MOST_INJECTED_FIELDS;
    let mut fields = Vec::new();
    for index in 0..declared_count + injected_count {
        fields.push(FieldInfo {
            name_index: stream.unsigned()?,
            signature_index: stream.unsigned()?,
            offset: stream.unsigned()?,
            is_static: stream.unsigned()? & ACC_STATIC != 0,
            is_injected: index >= declared_count,
        });
        let field_flags = stream.unsigned()?;
        for _ in 0..(field_flags & optional_items).count_ones() {
            stream.unsigned()?;
        }
    }
    Ok(fields)
}
