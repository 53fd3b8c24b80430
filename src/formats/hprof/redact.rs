//! A dump without its values.
//!
//! The dump is read twice, because symbols come before the records that show which of them are
//! names, and an instance may come before its class.

use std::io::{self, Write};

use foldhash::{HashMap, HashSet};

use super::classes::{Classes, misfit};
use super::reader::{Item, Reader};
use super::tags::{BasicType, RECORD_HEADER_BYTES, record};
use super::window::Source;

const BUFFER_BYTES: usize = 256 << 10;

/// A dump that is written with every primitive value as zero, and with no symbols but the names of
/// classes, fields, methods and source files.
pub struct Redacted<'a> {
    reader: Reader<'a>,
    classes: Classes,
    names: HashSet<u64>,
    size: u64,
}

/// Which side a copy has failed on.
#[derive(Debug)]
pub enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

impl From<io::Error> for CopyError {
    fn from(cause: io::Error) -> Self {
        Self::Read(cause)
    }
}

impl<'a> Redacted<'a> {
    pub fn of(dump: &'a mut dyn Source) -> io::Result<Self> {
        let mut reader = Reader::new(dump)?;
        let id = reader.id_bytes;
        let mut classes = Classes::default();
        let mut names = HashSet::default();
        let mut symbols = Vec::new();
        while let Some(item) = reader.next()? {
            match item {
                Item::Record { tag: record::UTF8 } => {
                    let [symbol] = reader.numbers([id])?;
                    symbols.push((symbol, RECORD_HEADER_BYTES as u64 + reader.body_bytes()));
                }
                Item::Record {
                    tag: record::LOAD_CLASS,
                } => {
                    let [_serial, _class, _trace, name] = reader.numbers([4, id, 4, id])?;
                    names.insert(name);
                }
                Item::Record { tag: record::FRAME } => {
                    let [_frame, method, signature, file] = reader.numbers([id; 4])?;
                    names.extend([method, signature, file]);
                }
                Item::Record {
                    tag: record::TRACE | record::HEAP_DUMP_END,
                } => {}
                // HotSpot writes no other records, and nobody knows what they would give away.
                Item::Record { tag } => {
                    return Err(
                        reader.broken(&format!("has the tag {tag:#04x}, which cannot be redacted"))
                    );
                }
                Item::Class => {
                    let class = reader.class_dump()?;
                    names.extend(class.statics.iter().map(|(field, _)| field.name));
                    names.extend(class.fields.iter().map(|field| field.name));
                    classes.0.insert(class.id, class);
                }
                _ => {}
            }
        }
        let mut size = reader.size();
        for (symbol, bytes) in symbols {
            if !names.contains(&symbol) {
                size -= bytes;
            }
        }
        Ok(Self {
            reader,
            classes,
            names,
            size,
        })
    }

    /// How many bytes will be written.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn write_to(self, out: &mut dyn Write) -> Result<(), CopyError> {
        let Self {
            mut reader,
            classes,
            names,
            ..
        } = self;
        let id_bytes = reader.id_bytes;
        let mut masks: HashMap<u64, Vec<u8>> = HashMap::default();
        let mut buffer = Vec::with_capacity(2 * BUFFER_BYTES);
        reader.rewind();
        buffer.extend_from_slice(reader.head()?);
        while let Some(item) = reader.next()? {
            if let Item::Record { tag: record::UTF8 } = item
                && !names.contains(&reader.numbers([id_bytes])?[0])
            {
                continue;
            }
            let start = buffer.len();
            buffer.extend_from_slice(reader.head()?);
            match item {
                Item::Class => {
                    for (field, _) in reader.class_dump()?.statics {
                        if field.kind != BasicType::Object {
                            buffer[start + field.offset..][..field.kind.bytes(0)].fill(0);
                        }
                    }
                }
                Item::Instance { class, .. } => {
                    let body = reader.body()?;
                    let mask = match masks.get(&class) {
                        Some(mask) => mask,
                        None => {
                            let mask = mask(&classes, class, id_bytes, body.len())?;
                            masks.entry(class).or_insert(mask)
                        }
                    };
                    if mask.len() != body.len() {
                        return Err(misfit(class).into());
                    }
                    buffer.extend(body.iter().zip(mask).map(|(byte, mask)| byte & mask));
                }
                Item::PrimitiveArray { .. } => {
                    let mut left = reader.body_bytes() as usize;
                    while left > 0 {
                        let zeros = left.min(BUFFER_BYTES);
                        buffer.resize(buffer.len() + zeros, 0);
                        left -= zeros;
                        pass_on_if_full(&mut buffer, out)?;
                    }
                }
                _ => {
                    while let Some(piece) = reader.piece()? {
                        buffer.extend_from_slice(piece);
                        pass_on_if_full(&mut buffer, out)?;
                    }
                }
            }
            pass_on_if_full(&mut buffer, out)?;
        }
        out.write_all(&buffer).map_err(CopyError::Write)
    }
}

/// The bits of an instance's body that stay, which are those of its references.
fn mask(classes: &Classes, class: u64, id_bytes: usize, body_bytes: usize) -> io::Result<Vec<u8>> {
    let mut mask = vec![0; body_bytes];
    for (_, field) in classes.fields(class, id_bytes, body_bytes as u64)? {
        if field.kind == BasicType::Object {
            mask[field.offset..][..id_bytes].fill(0xff);
        }
    }
    Ok(mask)
}

#[inline(always)]
fn pass_on_if_full(buffer: &mut Vec<u8>, out: &mut dyn Write) -> Result<(), CopyError> {
    if buffer.len() >= BUFFER_BYTES {
        out.write_all(buffer).map_err(CopyError::Write)?;
        buffer.clear();
    }
    Ok(())
}
