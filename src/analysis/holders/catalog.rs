//! The first reading of a dump: its names, classes, roots and stacks, and where its objects are.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use foldhash::HashMap;

use super::budget::Budget;
use super::index::Index;
use crate::formats::histogram::source_name;
use crate::formats::hprof::tags::record;
use crate::formats::hprof::{ClassDump, Classes, Field, Item, Place, Reader, Root, id_at};
use crate::formats::text;

/// About this much of the file is searched for one object.
const STRETCH_BYTES: u64 = 256 << 10;

/// The JDK's own class loaders, whose classes are never unloaded.
const BUILT_IN_LOADERS: [&[u8]; 4] = [
    b"jdk/internal/loader/ClassLoaders$AppClassLoader",
    b"jdk/internal/loader/ClassLoaders$PlatformClassLoader",
    b"sun/misc/Launcher$AppClassLoader",
    b"sun/misc/Launcher$ExtClassLoader",
];
const MOST_BUILT_IN_LOADERS: usize = 8;

/// A part of the file, and the range of the ids of its objects.
pub struct Stretch {
    pub start: Place,
    pub lowest: u64,
    pub highest: u64,
}

#[derive(Default)]
pub struct Catalog {
    pub id_bytes: usize,
    pub classes: Classes,
    pub roots: Vec<Root>,
    pub stretches: Vec<Stretch>,
    symbol_bytes: Vec<u8>,
    symbols: HashMap<u64, Range<usize>>,
    /// The symbol of each class, by its id and by its serial number.
    class_names: HashMap<u64, u64>,
    serial_names: HashMap<u64, u64>,
    /// The serial number of each frame's class, and the symbol of its method.
    frames: HashMap<u64, (u64, u64)>,
    traces: HashMap<u64, Vec<u64>>,
    built_in_loader_classes: Vec<u64>,
    built_in_loaders: Vec<u64>,
}

impl Catalog {
    pub fn read(reader: &mut Reader, budget: &Budget) -> io::Result<(Self, Index)> {
        let mut catalog = Self {
            id_bytes: reader.id_bytes,
            ..Self::default()
        };
        let mut index = Index::new();
        let mut stretch_end = 0;
        while let Some(item) = reader.next()? {
            let id = match item {
                Item::Instance { id, class } => {
                    catalog.note_loader(id, class);
                    id
                }
                Item::ObjectArray { id, .. } | Item::PrimitiveArray { id, .. } => id,
                Item::Class => catalog.add_class(reader.class_dump()?, budget)?,
                Item::Root(root) => {
                    budget.push(&mut catalog.roots, root)?;
                    continue;
                }
                Item::Record { tag } => {
                    catalog.add_record(tag, reader, budget)?;
                    continue;
                }
                Item::Segment => continue,
            };
            index.insert(id, budget)?;
            let start = reader.place();
            match catalog.stretches.last_mut() {
                Some(stretch) if start.offset < stretch_end => {
                    stretch.lowest = stretch.lowest.min(id);
                    stretch.highest = stretch.highest.max(id);
                }
                _ => {
                    stretch_end = start.offset + STRETCH_BYTES;
                    budget.push(
                        &mut catalog.stretches,
                        Stretch {
                            start,
                            lowest: id,
                            highest: id,
                        },
                    )?;
                }
            }
        }
        index.seal()?;
        Ok((catalog, index))
    }

    pub fn symbol(&self, id: u64) -> Cow<'_, str> {
        text(self.raw_symbol(id))
    }

    /// A class's name as Java source has it.
    pub fn class_name(&self, class: u64) -> String {
        self.class_named_by(self.class_names.get(&class))
    }

    pub fn is_named(&self, class: u64, internal_name: &str) -> bool {
        let symbol = self.class_names.get(&class);
        symbol.is_some_and(|&symbol| self.raw_symbol(symbol) == internal_name.as_bytes())
    }

    /// Whether a class stays for as long as the JVM does.
    pub fn is_permanent(&self, class: &ClassDump) -> bool {
        class.loader == 0 || self.built_in_loaders.contains(&class.loader)
    }

    /// The class and the method of each frame of a stack trace, the innermost first.
    pub fn trace(&self, serial: u32) -> impl DoubleEndedIterator<Item = (String, Cow<'_, str>)> {
        let frames = self.traces.get(&serial.into()).into_iter().flatten();
        frames.map(|frame| {
            let (class, method) = self.frames.get(frame).copied().unwrap_or_default();
            (
                self.class_named_by(self.serial_names.get(&class)),
                self.symbol(method),
            )
        })
    }

    fn raw_symbol(&self, id: u64) -> &[u8] {
        let range = self.symbols.get(&id).cloned().unwrap_or_default();
        &self.symbol_bytes[range]
    }

    fn class_named_by(&self, symbol: Option<&u64>) -> String {
        match symbol {
            Some(&symbol) => source_name(&self.symbol(symbol).replace('/', ".")),
            None => "an unnamed class".into(),
        }
    }

    #[inline(always)]
    fn note_loader(&mut self, id: u64, class: u64) {
        for &loader_class in &self.built_in_loader_classes {
            if class == loader_class && self.built_in_loaders.len() < MOST_BUILT_IN_LOADERS {
                self.built_in_loaders.push(id);
            }
        }
    }

    fn add_class(&mut self, class: ClassDump, budget: &Budget) -> io::Result<u64> {
        budget.take_entry::<ClassDump>()?;
        budget.take(
            (class.fields.capacity() + class.statics.capacity()) * size_of::<(Field, u64)>(),
        )?;
        let id = class.id;
        self.classes.0.insert(id, class);
        Ok(id)
    }

    fn add_record(&mut self, tag: u8, reader: &mut Reader, budget: &Budget) -> io::Result<()> {
        let id = self.id_bytes;
        budget.take_entry::<[u64; 4]>()?;
        match tag {
            record::UTF8 => {
                let [symbol] = reader.numbers([id])?;
                let bytes = &reader.body()?[id..];
                let start = self.symbol_bytes.len();
                budget.reserve(&mut self.symbol_bytes, bytes.len())?;
                self.symbol_bytes.extend_from_slice(bytes);
                self.symbols.insert(symbol, start..start + bytes.len());
            }
            record::LOAD_CLASS => {
                let [serial, class, _trace, name] = reader.numbers([4, id, 4, id])?;
                self.class_names.insert(class, name);
                self.serial_names.insert(serial, name);
                if BUILT_IN_LOADERS.contains(&self.raw_symbol(name))
                    && self.built_in_loader_classes.len() < MOST_BUILT_IN_LOADERS
                {
                    self.built_in_loader_classes.push(class);
                }
            }
            record::FRAME => {
                let [frame, method, _signature, _file, class] =
                    reader.numbers([id, id, id, id, 4])?;
                self.frames.insert(frame, (class, method));
            }
            record::TRACE => {
                let [serial, _thread, _depth] = reader.numbers([4; 3])?;
                let ids = reader.body()?[12..].chunks_exact(id);
                budget.take(ids.len() * size_of::<u64>())?;
                self.traces
                    .insert(serial, ids.map(|frame| id_at(frame, 0, id)).collect());
            }
            _ => {}
        }
        Ok(())
    }
}
