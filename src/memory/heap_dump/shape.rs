//! How the objects of a class are laid out.

use crate::formats::hprof::tags::BasicType;
use crate::formats::hprof::writer::ID_BYTES;
use crate::memory::fault::Fault;

/// The top byte of the layout helper of an array of objects (klass.hpp).
const OBJECT_ARRAY_TAG: u8 = 0x80;
/// No object is smaller than a mark word.
const SMALLEST_OBJECT: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Instance,
    VirtualThread,
    /// A `java.lang.Class`, which is followed by the statics of its class.
    Mirror,
    /// A `StackChunk`, which is followed by frames.
    StackChunk,
    Array(BasicType),
}

/// A field that a class declares.
#[derive(Clone, Copy)]
pub struct DeclaredField {
    /// The id of its name.
    pub name: u32,
    pub kind: BasicType,
    pub offset: u32,
    /// Whether the VM has added it. It is followed, but not written.
    pub is_injected: bool,
}

pub struct Shape {
    pub kind: Kind,
    /// The size of an instance, or of an array's header.
    pub size: u32,
    /// The logarithm of the size of an array's elements on the heap.
    pub element_shift: u32,
    /// The offsets of the references that keep their objects alive.
    pub strong: Vec<u32>,
    /// The offset and type of each field in the order of a dump, which begins with the subclass.
    pub values: Vec<(u32, BasicType)>,
    /// What those fields take in a dump.
    pub value_bytes: u32,
}

impl Shape {
    /// The shape of an array, or that of an instance without its fields.
    pub fn of(layout_helper: i32, oop_bytes: usize) -> Result<Self, Fault> {
        let mut shape = Self {
            kind: Kind::Instance,
            // The low bits are flags.
            size: layout_helper as u32 & !7,
            element_shift: 0,
            strong: Vec::new(),
            values: Vec::new(),
            value_bytes: 0,
        };
        if layout_helper < 0 {
            // HotSpot's own numbers for the primitive types are those of HPROF.
            let [_, element_type, header_size, tag] = layout_helper.to_le_bytes();
            let element = match tag {
                OBJECT_ARRAY_TAG => BasicType::Object,
                _ => BasicType::from_tag(element_type).ok_or(Fault::DamagedKlass)?,
            };
            shape.kind = Kind::Array(element);
            shape.size = header_size.into();
            shape.element_shift = element.bytes(oop_bytes).trailing_zeros();
        }
        if shape.size < SMALLEST_OBJECT {
            return Err(Fault::DamagedKlass);
        }
        Ok(shape)
    }

    pub fn add(
        &mut self,
        field: DeclaredField,
        is_weak: bool,
        oop_bytes: usize,
    ) -> Result<(), Fault> {
        if u64::from(field.offset) + field.kind.bytes(oop_bytes) as u64 > self.size.into() {
            return Err(Fault::DamagedKlass);
        }
        if field.kind == BasicType::Object && !is_weak {
            self.strong.push(field.offset);
        }
        if !field.is_injected {
            self.values.push((field.offset, field.kind));
            self.value_bytes += field.kind.bytes(ID_BYTES) as u32;
        }
        Ok(())
    }
}

pub fn type_of(signature: &str) -> Result<BasicType, Fault> {
    Ok(match signature.bytes().next() {
        Some(b'L' | b'[') => BasicType::Object,
        Some(b'Z') => BasicType::Boolean,
        Some(b'C') => BasicType::Char,
        Some(b'F') => BasicType::Float,
        Some(b'D') => BasicType::Double,
        Some(b'B') => BasicType::Byte,
        Some(b'S') => BasicType::Short,
        Some(b'I') => BasicType::Int,
        Some(b'J') => BasicType::Long,
        _ => return Err(Fault::DamagedSymbol),
    })
}
