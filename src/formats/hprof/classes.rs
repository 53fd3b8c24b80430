//! The classes of a dump, and where their instances have which field.

use std::io;

use foldhash::HashMap;

use super::reader::number;
use super::tags::BasicType;
use super::window::{Window, damaged};

/// A chain of superclasses that is longer than this is taken for a circle.
const DEEPEST_HIERARCHY: usize = 1000;

#[derive(Debug, Default)]
pub struct ClassDump {
    pub id: u64,
    pub superclass: u64,
    pub loader: u64,
    pub signers: u64,
    pub protection_domain: u64,
    /// The static fields and the entries of the constant pool, with offsets in the record. Those
    /// entries have the name 0.
    pub statics: Vec<(Field, u64)>,
    /// The instance fields that it declares itself, with offsets among these.
    pub fields: Vec<Field>,
    pub record_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The id of a symbol.
    pub name: u64,
    pub kind: BasicType,
    pub offset: usize,
}

struct Cursor<'a, 'b> {
    window: &'a mut Window<'b>,
    start: u64,
    offset: usize,
}

impl Cursor<'_, '_> {
    fn number(&mut self, bytes: usize) -> io::Result<u64> {
        // The window keeps the whole record, which is read more than once.
        let record = self.window.at(self.start, self.offset + bytes)?;
        let value = number(&record[self.offset..]);
        self.offset += bytes;
        Ok(value)
    }

    fn kind(&mut self) -> io::Result<BasicType> {
        let Some(kind) = BasicType::from_tag(self.number(1)? as u8) else {
            let start = self.start;
            return Err(damaged(format!(
                "the class at byte {start} has a field of no known type"
            )));
        };
        Ok(kind)
    }
}

impl ClassDump {
    pub(super) fn read(window: &mut Window, start: u64, id_bytes: usize) -> io::Result<Self> {
        let mut cursor = Cursor {
            window,
            start,
            offset: 1,
        };
        let id = cursor.number(id_bytes)?;
        cursor.offset += 4;
        let mut class = Self {
            id,
            superclass: cursor.number(id_bytes)?,
            loader: cursor.number(id_bytes)?,
            signers: cursor.number(id_bytes)?,
            protection_domain: cursor.number(id_bytes)?,
            ..Self::default()
        };
        // Two reserved ids and the size of an instance follow.
        cursor.offset += 2 * id_bytes + 4;

        for is_constant_pool in [true, false] {
            for _ in 0..cursor.number(2)? {
                let mut name = 0;
                if is_constant_pool {
                    cursor.offset += 2;
                } else {
                    name = cursor.number(id_bytes)?;
                }
                let kind = cursor.kind()?;
                let offset = cursor.offset;
                let value = cursor.number(kind.bytes(id_bytes))?;
                class.statics.push((Field { name, kind, offset }, value));
            }
        }
        let mut offset = 0;
        for _ in 0..cursor.number(2)? {
            let name = cursor.number(id_bytes)?;
            let kind = cursor.kind()?;
            class.fields.push(Field { name, kind, offset });
            offset += kind.bytes(id_bytes);
        }
        class.record_bytes = cursor.offset;
        Ok(class)
    }
}

/// Every class of a dump, by its id.
#[derive(Debug, Default)]
pub struct Classes(pub HashMap<u64, ClassDump>);

impl Classes {
    /// A class and its superclasses, as far as the dump has them.
    pub fn lineage(&self, class: u64) -> impl Iterator<Item = &ClassDump> {
        let superclass = |class: &&ClassDump| self.0.get(&class.superclass);
        std::iter::successors(self.0.get(&class), superclass).take(DEEPEST_HIERARCHY)
    }

    /// The fields in the body of an instance, each with the id of the class that declares it. Fails
    /// unless they fill `body_bytes` exactly.
    pub fn fields(
        &self,
        class: u64,
        id_bytes: usize,
        body_bytes: u64,
    ) -> io::Result<Vec<(u64, Field)>> {
        let mut fields = Vec::new();
        let mut offset = 0;
        let mut is_complete = false;
        for declarer in self.lineage(class) {
            for &field in &declarer.fields {
                fields.push((declarer.id, Field { offset, ..field }));
                offset += field.kind.bytes(id_bytes);
            }
            is_complete = declarer.superclass == 0;
            if offset as u64 > body_bytes {
                return Err(misfit(class));
            }
        }
        if !is_complete {
            return Err(damaged(format!(
                "it has an instance of the class {class:#x}, and does not describe that class"
            )));
        }
        if offset as u64 != body_bytes {
            return Err(misfit(class));
        }
        Ok(fields)
    }
}

/// The error for an instance whose size is not that of its class's fields.
#[cold]
pub fn misfit(class: u64) -> io::Error {
    damaged(format!(
        "an instance of the class {class:#x} does not have that class's fields"
    ))
}
