//! The contents of the few objects that a report names.
//!
//! Asking for an object that has not been read yet gives nothing, and notes the wish. The caller
//! has all wishes fetched in one pass, and asks again.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;

use foldhash::HashMap;

use super::catalog::Catalog;
use crate::formats::hprof::tags::BasicType;
use crate::formats::hprof::{Field, Item, Reader, id_at, number};

/// Only this much of an array is kept.
const KEPT_ELEMENTS: usize = 512;

enum Content {
    Fields(Vec<(u64, Field, u64)>),
    /// How many elements are not null, and the first of these.
    References(u64, Vec<u64>),
    Values(BasicType, Vec<u8>),
    /// The dump does not have it.
    Missing,
}

pub struct Contents<'a> {
    catalog: &'a Catalog,
    known: HashMap<u64, Content>,
    wished: RefCell<BTreeSet<u64>>,
}

impl<'a> Contents<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            known: HashMap::default(),
            wished: RefCell::default(),
        }
    }

    /// Reads the objects that were asked for in vain, and tells whether there were any.
    pub fn fetch(&mut self, reader: &mut Reader) -> io::Result<bool> {
        let mut wished = self.wished.take();
        if wished.is_empty() {
            return Ok(false);
        }
        let stretches = &self.catalog.stretches;
        for (at, stretch) in stretches.iter().enumerate() {
            if wished
                .range(stretch.lowest..=stretch.highest)
                .next()
                .is_none()
            {
                continue;
            }
            let end = stretches
                .get(at + 1)
                .map_or(u64::MAX, |next| next.start.offset);
            reader.go_to(stretch.start);
            while let Some(item) = reader.next()?
                && reader.place().offset < end
            {
                if let Item::Instance { id, .. }
                | Item::ObjectArray { id, .. }
                | Item::PrimitiveArray { id, .. } = item
                    && wished.remove(&id)
                {
                    self.known.insert(id, self.read(item, reader)?);
                }
            }
        }
        self.known
            .extend(wished.into_iter().map(|id| (id, Content::Missing)));
        Ok(true)
    }

    /// The value of a field that one of the JDK's classes declares. Its superclasses go first.
    pub fn field(&self, object: u64, name: &str) -> Option<(BasicType, u64)> {
        let Content::Fields(fields) = self.get(object)? else {
            return None;
        };
        for &(declarer, field, value) in fields.iter().rev() {
            if self.catalog.symbol(field.name) == name
                && self.catalog.class_name(declarer).starts_with("java.")
            {
                return Some((field.kind, value));
            }
        }
        None
    }

    pub fn reference(&self, object: u64, name: &str) -> Option<u64> {
        let (kind, value) = self.field(object, name)?;
        (kind == BasicType::Object && value != 0).then_some(value)
    }

    pub fn integer(&self, object: u64, name: &str) -> Option<i64> {
        match self.field(object, name)? {
            (BasicType::Long, value) => Some(value as i64),
            (BasicType::Int | BasicType::Byte, value) => Some((value as i32).into()),
            _ => None,
        }
    }

    /// The name of the field or static by which one object refers to another.
    pub fn field_to(&self, object: u64, target: u64) -> Option<String> {
        let is_it = |field: &Field, value| field.kind == BasicType::Object && value == target;
        let field = if let Some(class) = self.catalog.classes.0.get(&object) {
            class
                .statics
                .iter()
                .find(|(field, value)| is_it(field, *value))?
                .0
        } else if let Content::Fields(fields) = self.get(object)? {
            fields
                .iter()
                .find(|(_, field, value)| is_it(field, *value))?
                .1
        } else {
            return None;
        };
        Some(self.catalog.symbol(field.name).into_owned())
    }

    /// How many elements of an array are not null, and the first of these.
    pub fn elements(&self, array: u64) -> Option<(u64, &[u64])> {
        match self.get(array)? {
            Content::References(count, first) => Some((*count, first)),
            _ => None,
        }
    }

    /// The start of a string. Old builds of JDK 8 keep a thread's name in a bare `char[]`.
    pub fn text(&self, string: u64) -> Option<String> {
        let array = self.reference(string, "value").unwrap_or(string);
        let Content::Values(element, bytes) = self.get(array)? else {
            return None;
        };
        let pairs = bytes.as_chunks().0.iter().copied();
        let units: Vec<u16> = if *element == BasicType::Char {
            pairs.map(u16::from_be_bytes).collect()
        } else if self.integer(string, "coder") == Some(1) {
            // These bytes are in the order of the JVM's machine.
            pairs.map(u16::from_le_bytes).collect()
        } else {
            bytes.iter().map(|&byte| byte.into()).collect()
        };
        Some(String::from_utf16_lossy(&units))
    }

    fn get(&self, id: u64) -> Option<&Content> {
        let content = self.known.get(&id);
        if content.is_none() {
            self.wished.borrow_mut().insert(id);
        }
        content
    }

    fn read(&self, item: Item, reader: &mut Reader) -> io::Result<Content> {
        let id_bytes = reader.id_bytes;
        match item {
            Item::Instance { class, .. } => {
                let body = reader.body()?;
                let mut values = Vec::new();
                for (declarer, field) in
                    self.catalog
                        .classes
                        .fields(class, id_bytes, body.len() as u64)?
                {
                    let value = number(&body[field.offset..][..field.kind.bytes(id_bytes)]);
                    values.push((declarer, field, value));
                }
                Ok(Content::Fields(values))
            }
            Item::PrimitiveArray { element, .. } => {
                let piece = reader.piece()?.unwrap_or_default();
                Ok(Content::Values(
                    element,
                    piece[..piece.len().min(KEPT_ELEMENTS)].to_vec(),
                ))
            }
            _ => {
                let (mut count, mut first) = (0, Vec::new());
                while let Some(piece) = reader.piece()? {
                    for element in piece.chunks_exact(id_bytes) {
                        let id = id_at(element, 0, id_bytes);
                        count += u64::from(id != 0);
                        if id != 0 && first.len() < KEPT_ELEMENTS {
                            first.push(id);
                        }
                    }
                }
                Ok(Content::References(count, first))
            }
        }
    }
}
