//! Objects as slices of the heap's image. This is the inner loop of marking and of writing.

use super::classes::{Class, ClassTable};
use super::image::Image;
use super::shape::Kind;
use crate::formats::flags::FlagValue;
use crate::formats::hprof::tags::BasicType;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Compression, FORWARDED, Header, LOCK_MASK, Objects};
use crate::memory::vm::Vm;

pub struct Heap<'a> {
    pub image: Image<'a>,
    pub table: ClassTable,
    /// Each Klass and the index of its class, by open addressing. Most of it is empty.
    lookup: Vec<(u64, usize)>,
    header: Header,
    narrow_oops: Option<Compression>,
    alignment: usize,
    mirrored_klass_offset: usize,
    mirror_words_offset: usize,
    chunk_words_offset: usize,
    continuation_offset: usize,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub address: u64,
    pub class: &'a Class,
    /// All of its bytes, with the padding.
    pub bytes: &'a [u8],
    /// The number of its elements, if it is an array.
    pub length: usize,
}

impl Object<'_> {
    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// The elements of an array.
    #[inline(always)]
    pub fn elements(&self) -> &[u8] {
        let shape = &self.class.shape;
        &self.bytes[shape.size as usize..][..self.length << shape.element_shift]
    }
}

/// The bytes at an offset, or zeros if there are none.
#[inline(always)]
pub fn load<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    match bytes.get(offset..offset + N) {
        Some(found) => found.try_into().unwrap_or([0; N]),
        None => [0; N],
    }
}

#[inline(always)]
fn int(bytes: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(load(bytes, offset)) as usize
}

#[inline(always)]
fn slot_of(klass: u64, slot_count: usize) -> usize {
    (klass.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (slot_count - 1)
}

impl<'a> Heap<'a> {
    pub fn new(
        vm: &Vm,
        objects: &Objects,
        image: Image<'a>,
        table: ClassTable,
    ) -> Result<Self, Failure> {
        let mut lookup = vec![(0, 0); (2 * table.classes.len() + 1).next_power_of_two()];
        let (mut chunk_words_offset, mut continuation_offset) = (0, 0);
        for (index, class) in table.classes.iter().enumerate() {
            let mut slot = slot_of(class.klass, lookup.len());
            while lookup[slot].0 != 0 {
                slot = (slot + 1) % lookup.len();
            }
            lookup[slot] = (class.klass, index);
            let offset_of = |name| {
                let offset = objects.classes.declared_offset(class.klass, name)?;
                Ok::<_, Fault>(offset.ok_or(Fault::UnknownVirtualThread)? as usize)
            };
            match class.shape.kind {
                Kind::StackChunk => chunk_words_offset = offset_of("size")?,
                Kind::VirtualThread => continuation_offset = offset_of("cont")?,
                _ => {}
            }
        }
        let alignment = match vm.startup_flags()?.value("ObjectAlignmentInBytes") {
            Some(&FlagValue::Integer(bytes @ 8..=256)) => (bytes as usize).next_power_of_two(),
            _ => return Err(Failure::DamagedTables),
        };
        Ok(Self {
            image,
            table,
            lookup,
            header: objects.header,
            narrow_oops: objects.narrow_oops,
            alignment,
            mirrored_klass_offset: objects.mirrored_klass_offset as u32 as usize,
            mirror_words_offset: vm.get_static("java_lang_Class::_oop_size_offset")? as u32
                as usize,
            chunk_words_offset,
            continuation_offset,
        })
    }

    #[inline(always)]
    fn class(&self, klass: u64) -> Option<&Class> {
        let mut slot = slot_of(klass, self.lookup.len());
        loop {
            match self.lookup[slot] {
                (0, _) => return None,
                (found, index) if found == klass => return self.table.classes.get(index),
                _ => slot = (slot + 1) & (self.lookup.len() - 1),
            }
        }
    }

    #[inline(always)]
    pub fn klass(&self, bytes: &[u8]) -> u64 {
        match self.header {
            Header::Wide => u64::from_le_bytes(load(bytes, 8)),
            Header::Narrow(compression) => compression.decode(int(bytes, 8) as u64),
            Header::Compact(compression, shift) => {
                compression.decode(u64::from_le_bytes(load(bytes, 0)).wrapping_shr(shift))
            }
        }
    }

    #[inline(always)]
    pub fn object(&self, address: u64) -> Option<Object<'_>> {
        self.object_in(address, self.image.bytes_from(address))
    }

    pub fn kind_at(&self, address: u64) -> Option<Kind> {
        Some(self.object(address)?.class.shape.kind)
    }

    /// The object at the start of `rest`, if it has a loaded class, has not been moved, and fits.
    #[inline(always)]
    pub fn object_in<'s>(&'s self, address: u64, rest: &'s [u8]) -> Option<Object<'s>> {
        let is_aligned = address as usize & (self.alignment - 1) == 0;
        if !is_aligned || u64::from(*rest.first()?) & LOCK_MASK == FORWARDED {
            return None;
        }
        let class = self.class(self.klass(rest))?;
        let mut size = class.shape.size as usize;
        let mut length = 0;
        match class.shape.kind {
            Kind::Instance | Kind::VirtualThread => {}
            Kind::Array(_) => {
                length = int(rest, self.header.size() as usize);
                size += length << class.shape.element_shift;
            }
            Kind::Mirror => size = size.max(8 * int(rest, self.mirror_words_offset)),
            Kind::StackChunk => {
                // A bitmap with a bit for each possible oop follows the frames.
                let words = int(rest, self.chunk_words_offset);
                let bits = if self.narrow_oops.is_some() {
                    2 * words
                } else {
                    words
                };
                size += 8 * (words + bits.div_ceil(64));
            }
        }
        let padded = (size + self.alignment - 1) & !(self.alignment - 1);
        Some(Object {
            address,
            class,
            bytes: rest.get(..padded)?,
            length,
        })
    }

    /// The object in the field at this offset, or 0.
    #[inline(always)]
    pub fn reference(&self, bytes: &[u8], offset: usize) -> u64 {
        let Some(compression) = self.narrow_oops else {
            return u64::from_le_bytes(load(bytes, offset));
        };
        match int(bytes, offset) {
            0 => 0,
            narrow => compression.decode(narrow as u64),
        }
    }

    /// The Klass that a `java.lang.Class` stands for. That of `int` has none.
    pub fn mirrored_klass(&self, mirror: &Object) -> u64 {
        u64::from_le_bytes(load(mirror.bytes, self.mirrored_klass_offset))
    }

    /// The last chunk of a virtual thread, or 0.
    pub fn tail_chunk(&self, objects: &Objects, virtual_thread: u64) -> Result<u64, Fault> {
        let Some(thread) = self.object(virtual_thread) else {
            return Ok(0);
        };
        match self.reference(thread.bytes, self.continuation_offset) {
            0 => Ok(0),
            continuation => objects.reference(continuation, "tail"),
        }
    }

    pub fn mirrored(&self, mirror: &Object) -> Option<&Class> {
        self.class(self.mirrored_klass(mirror))
            .filter(|class| class.mirror == mirror.address)
    }

    /// Calls `visit` with each object that this one keeps alive through its fields or elements, and
    /// with nulls.
    #[inline(always)]
    pub fn for_each_reference(&self, object: &Object, mut visit: impl FnMut(u64)) {
        let shape = &object.class.shape;
        if shape.kind == Kind::Array(BasicType::Object) {
            let elements = object.elements();
            // The first element comes last, so that a stack gives it first.
            for index in (0..object.length).rev() {
                visit(self.reference(elements, index << shape.element_shift));
            }
        }
        for &offset in &shape.strong {
            visit(self.reference(object.bytes, offset as usize));
        }
    }
}
