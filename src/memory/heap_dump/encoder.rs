//! Turning classes and objects into the records of a dump.

use std::io;

use super::bitmap::Bitmap;
use super::classes::Class;
use super::heap::{Heap, Object, load};
use super::names::Names;
use super::shape::Kind;
use crate::formats::hprof::tags::BasicType;
use crate::formats::hprof::writer::{ClassDump, ID_BYTES, Writer, put};

/// The ids of the names under which a class lists what it holds beside its statics.
pub struct HiddenStatics {
    resolved_references: u32,
    /// Each reference field of `java.lang.Class`, by its offset.
    of_mirror: Vec<(usize, Role)>,
}

#[derive(Clone, Copy)]
enum Role {
    Signers,
    ProtectionDomain,
    Static(u32),
}

/// Reads values for a dump, in which a reference to an object that is not marked is null.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub heap: &'a Heap<'a>,
    pub marks: &'a Bitmap,
}

impl HiddenStatics {
    /// HPROF has no place for the fields of a `java.lang.Class`. HotSpot leaves them out, so that
    /// what only they hold, such as the values of a `ClassValue`, seems to be held by nothing.
    pub fn new(heap: &Heap, names: &mut Names) -> Self {
        let mut of_mirror = Vec::new();
        let classes = heap.table.classes.iter();
        for class in classes.filter(|class| class.shape.kind == Kind::Mirror) {
            for field in class
                .fields
                .iter()
                .filter(|field| field.kind == BasicType::Object)
            {
                let role = match names.text(field.name) {
                    "classLoader" => continue,
                    "signers" => Role::Signers,
                    "protection_domain" | "protectionDomain" => Role::ProtectionDomain,
                    name => Role::Static(names.id(&format!("<{name}>"))),
                };
                of_mirror.push((field.offset as usize, role));
            }
        }
        Self {
            resolved_references: names.id("<resolved_references>"),
            of_mirror,
        }
    }
}

impl Encoder<'_> {
    #[inline(always)]
    fn id(self, address: u64) -> u64 {
        if self.marks.contains(address) {
            address
        } else {
            0
        }
    }

    #[inline(always)]
    fn reference(self, bytes: &[u8], offset: usize) -> u64 {
        self.id(self.heap.reference(bytes, offset))
    }

    pub fn class_dump(self, class: &Class, hidden: &HiddenStatics) -> ClassDump {
        let mirror = self
            .heap
            .object(class.mirror)
            .map_or(&[][..], |mirror| mirror.bytes);
        let mut dump = ClassDump {
            id: class.mirror,
            superclass: self.id(class.superclass),
            loader: self.id(class.loader),
            instance_bytes: class.shape.value_bytes,
            ..ClassDump::default()
        };
        for field in class.statics.iter().filter(|field| !field.is_injected) {
            let (offset, size) = (field.offset as usize, field.kind.bytes(ID_BYTES));
            let mut value = [0; 8];
            self.put_value(mirror, offset, field.kind, &mut value[8 - size..]);
            dump.statics
                .push((field.name, field.kind, u64::from_be_bytes(value)));
        }
        let mut held = vec![(
            hidden.resolved_references,
            self.id(class.resolved_references),
        )];
        for &(offset, role) in &hidden.of_mirror {
            let object = self.reference(mirror, offset);
            match role {
                Role::Signers => dump.signers = object,
                Role::ProtectionDomain => dump.protection_domain = object,
                Role::Static(name) => held.push((name, object)),
            }
        }
        for (name, object) in held.into_iter().filter(|(_, object)| *object != 0) {
            dump.statics.push((name, BasicType::Object, object));
        }
        for field in class.fields.iter().filter(|field| !field.is_injected) {
            dump.fields.push((field.name, field.kind));
        }
        dump
    }

    /// Puts a value at the start of `out`, and gives the rest.
    #[inline(always)]
    fn put_value<'o>(
        self,
        bytes: &[u8],
        offset: usize,
        kind: BasicType,
        out: &'o mut [u8],
    ) -> &'o mut [u8] {
        match kind {
            BasicType::Object => put(out, self.reference(bytes, offset).to_be_bytes()),
            BasicType::Boolean | BasicType::Byte => put::<1>(out, load(bytes, offset)),
            BasicType::Char | BasicType::Short => {
                put(out, u16::from_le_bytes(load(bytes, offset)).to_be_bytes())
            }
            BasicType::Int | BasicType::Float => {
                put(out, u32::from_le_bytes(load(bytes, offset)).to_be_bytes())
            }
            BasicType::Long | BasicType::Double => {
                put(out, u64::from_le_bytes(load(bytes, offset)).to_be_bytes())
            }
        }
    }

    /// Ends the dump, or gives the address of an object that lies within another.
    pub fn write_objects(self, mut writer: Writer) -> io::Result<Option<u64>> {
        let mut addresses = Vec::new();
        let mut end = 0;
        for block in 0..self.marks.block_count() {
            addresses.clear();
            self.marks.list_block(block, &mut addresses);
            for &address in &addresses {
                let Some(object) = self.heap.object(address).filter(|_| address >= end) else {
                    return Ok(Some(address));
                };
                end = object.end();
                self.write_object(&object, &mut writer)?;
            }
        }
        writer.finish().map(|()| None)
    }

    #[inline(always)]
    fn write_object(self, object: &Object, writer: &mut Writer) -> io::Result<()> {
        let (shape, class) = (&object.class.shape, object.class.mirror);
        if let Kind::Array(element) = shape.kind {
            let elements = object.elements();
            return writer.array(
                (object.address, class),
                element,
                object.length,
                |first, out| {
                    self.put_elements(
                        &elements[first << shape.element_shift..],
                        element,
                        shape.element_shift,
                        out,
                    );
                },
            );
        }
        if shape.kind == Kind::Mirror && self.heap.mirrored(object).is_some() {
            return Ok(());
        }
        let mut out = writer.instance(object.address, class, shape.value_bytes)?;
        for &(offset, kind) in &shape.values {
            out = self.put_value(object.bytes, offset as usize, kind, out);
        }
        Ok(())
    }

    /// Fills `out` with the first of these elements.
    fn put_elements(self, elements: &[u8], kind: BasicType, shift: u32, out: &mut [u8]) {
        #[inline(always)]
        fn convert<const N: usize>(from: &[u8], to: &mut [u8], swap: impl Fn([u8; N]) -> [u8; N]) {
            for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
                *to = swap(*from);
            }
        }
        match shift {
            _ if kind == BasicType::Object => {
                for (index, id) in out.as_chunks_mut().0.iter_mut().enumerate() {
                    *id = self.reference(elements, index << shift).to_be_bytes();
                }
            }
            0 => out.copy_from_slice(&elements[..out.len()]),
            1 => convert(elements, out, |bytes| {
                u16::from_le_bytes(bytes).to_be_bytes()
            }),
            2 => convert(elements, out, |bytes| {
                u32::from_le_bytes(bytes).to_be_bytes()
            }),
            _ => convert(elements, out, |bytes| {
                u64::from_le_bytes(bytes).to_be_bytes()
            }),
        }
    }
}
