//! The records and sub-records of a dump, one after another.

use std::io;

use super::classes::ClassDump;
use super::tags::{BasicType, FILE_HEADER_BYTES, RECORD_HEADER_BYTES, record, sub_record};
use super::window::{Source, Window, damaged};

/// A long body is handed out in pieces of this size, which is a multiple of every value's.
const PIECE_BYTES: u64 = 64 << 10;

/// The head of a record or sub-record. Its body is read only on request.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// A record that holds no sub-records.
    Record {
        tag: u8,
    },
    /// The header of a record whose sub-records follow.
    Segment,
    Root(Root),
    /// [`Reader::class_dump`] gives the class.
    Class,
    Instance {
        id: u64,
        class: u64,
    },
    ObjectArray {
        id: u64,
        class: u64,
        length: u32,
    },
    PrimitiveArray {
        id: u64,
        element: BasicType,
        length: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Root {
    pub tag: u8,
    pub id: u64,
    /// The serial number of its thread, if its tag has one.
    pub thread: u32,
    /// The depth of a local's frame, or the serial number of a thread's stack trace.
    pub detail: u32,
}

/// A place between two items, to which a reader can return.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub offset: u64,
    segment_end: u64,
}

pub struct Reader<'a> {
    window: Window<'a>,
    pub id_bytes: usize,
    size: u64,
    segment_end: u64,
    /// Where the current item starts, where the unread part of its body starts, and where it ends.
    start: u64,
    body: u64,
    end: u64,
}

impl<'a> Reader<'a> {
    /// Starts at the first record, after a quick check that the file is whole.
    pub fn new(source: &'a mut dyn Source) -> io::Result<Self> {
        let size = super::check::whole_size(&mut *source)?;
        let mut window = Window::new(source);
        let id_bytes = number(&window.at(0, FILE_HEADER_BYTES)?[19..23]) as usize;
        if id_bytes != 4 && id_bytes != 8 {
            return Err(damaged(format!("its ids have {id_bytes} bytes")));
        }
        let first = FILE_HEADER_BYTES as u64;
        Ok(Self {
            window,
            id_bytes,
            size,
            segment_end: 0,
            start: 0,
            body: first,
            end: first,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Goes back to the start. The file's header is then the current item's head.
    pub fn rewind(&mut self) {
        self.go_to(Place {
            offset: FILE_HEADER_BYTES as u64,
            segment_end: 0,
        });
        self.start = 0;
    }

    /// The place before the current sub-record.
    pub fn place(&self) -> Place {
        Place {
            offset: self.start,
            segment_end: self.segment_end,
        }
    }

    pub fn go_to(&mut self, place: Place) {
        (self.start, self.body, self.end) = (place.offset, place.offset, place.offset);
        self.segment_end = place.segment_end;
    }

    #[inline(always)]
    pub fn next(&mut self) -> io::Result<Option<Item>> {
        self.start = self.end;
        if self.start >= self.segment_end {
            return self.record();
        }
        let id_bytes = self.id_bytes;
        // An object starts with its tag, its id and the serial number of a stack trace.
        let common = 1 + id_bytes + 4;
        let (item, head_bytes, body_bytes) = match self.window.at(self.start, 1)?[0] {
            sub_record::INSTANCE_DUMP => {
                let head = self.window.at(self.start, common + id_bytes + 4)?;
                let id = id_at(head, 1, id_bytes);
                let class = id_at(head, common, id_bytes);
                let length = id_at(head, common + id_bytes, 4);
                (Item::Instance { id, class }, head.len(), length)
            }
            sub_record::OBJECT_ARRAY_DUMP => {
                let head = self.window.at(self.start, common + 4 + id_bytes)?;
                let id = id_at(head, 1, id_bytes);
                let length = id_at(head, common, 4) as u32;
                let class = id_at(head, common + 4, id_bytes);
                let item = Item::ObjectArray { id, class, length };
                (item, head.len(), u64::from(length) * id_bytes as u64)
            }
            sub_record::PRIMITIVE_ARRAY_DUMP => {
                let head = self.window.at(self.start, common + 5)?;
                let id = id_at(head, 1, id_bytes);
                let length = id_at(head, common, 4) as u32;
                let element = match BasicType::from_tag(head[common + 4]) {
                    None | Some(BasicType::Object) => return Err(self.broken("has no known type")),
                    Some(element) => element,
                };
                let item = Item::PrimitiveArray {
                    id,
                    element,
                    length,
                };
                (
                    item,
                    head.len(),
                    u64::from(length) * element.bytes(0) as u64,
                )
            }
            tag => self.class_or_root(tag)?,
        };
        self.body = self.start + head_bytes as u64;
        self.end = self.body + body_bytes;
        if self.end > self.segment_end {
            return Err(self.broken("runs past the end of its segment"));
        }
        Ok(Some(item))
    }

    /// The current item up to its body. A class and a root have no body.
    #[inline(always)]
    pub fn head(&mut self) -> io::Result<&[u8]> {
        self.window
            .at(self.start, (self.body - self.start) as usize)
    }

    #[inline(always)]
    pub fn body_bytes(&self) -> u64 {
        self.end - self.body
    }

    /// The body of anything but an array, which may be too long for that.
    #[inline(always)]
    pub fn body(&mut self) -> io::Result<&[u8]> {
        self.window.at(self.body, self.body_bytes() as usize)
    }

    /// The next piece of the body.
    #[inline(always)]
    pub fn piece(&mut self) -> io::Result<Option<&[u8]>> {
        let length = self.body_bytes().min(PIECE_BYTES);
        if length == 0 {
            return Ok(None);
        }
        self.body += length;
        Ok(Some(self.window.at(self.body - length, length as usize)?))
    }

    /// The first `N` numbers of a record's body, which have these sizes.
    pub fn numbers<const N: usize>(&mut self, sizes: [usize; N]) -> io::Result<[u64; N]> {
        let length: usize = sizes.iter().sum();
        if length as u64 > self.body_bytes() {
            return Err(self.broken("is too short"));
        }
        let mut rest = self.window.at(self.body, length)?;
        let mut numbers = [0; N];
        for (slot, size) in numbers.iter_mut().zip(sizes) {
            *slot = number(&rest[..size]);
            rest = &rest[size..];
        }
        Ok(numbers)
    }

    pub fn class_dump(&mut self) -> io::Result<ClassDump> {
        ClassDump::read(&mut self.window, self.start, self.id_bytes)
    }

    /// The error for a current item that breaks the format in this way.
    #[cold]
    pub fn broken(&self, how: &str) -> io::Error {
        damaged(format!("the record at byte {} {how}", self.start))
    }

    fn record(&mut self) -> io::Result<Option<Item>> {
        if self.start >= self.size {
            return Ok(None);
        }
        let header = self.window.at(self.start, RECORD_HEADER_BYTES)?;
        let tag = header[0];
        self.body = self.start + RECORD_HEADER_BYTES as u64;
        self.end = self.body + number(&header[5..]);
        if !matches!(tag, record::HEAP_DUMP | record::HEAP_DUMP_SEGMENT) {
            return Ok(Some(Item::Record { tag }));
        }
        self.segment_end = self.end;
        self.end = self.body;
        Ok(Some(Item::Segment))
    }

    fn class_or_root(&mut self, tag: u8) -> io::Result<(Item, usize, u64)> {
        use sub_record::*;
        let id_bytes = self.id_bytes;
        let extra_bytes = match tag {
            CLASS_DUMP => return Ok((Item::Class, self.class_dump()?.record_bytes, 0)),
            ROOT_UNKNOWN | ROOT_STICKY_CLASS | ROOT_MONITOR_USED => 0,
            ROOT_JNI_GLOBAL => id_bytes,
            ROOT_NATIVE_STACK | ROOT_THREAD_BLOCK => 4,
            ROOT_JNI_LOCAL | ROOT_JAVA_FRAME | ROOT_THREAD_OBJECT => 8,
            _ => return Err(self.broken(&format!("has the unknown tag {tag:#04x}"))),
        };
        let head = self.window.at(self.start, 1 + id_bytes + extra_bytes)?;
        let (id, extra) = head[1..].split_at(id_bytes);
        let (thread, detail) = extra.split_at(extra.len().min(4));
        let root = Root {
            tag,
            id: number(id),
            thread: number(thread) as u32,
            detail: number(detail) as u32,
        };
        Ok((Item::Root(root), head.len(), 0))
    }
}

/// The time in the header of a file that starts with these bytes.
pub fn millis(start: &[u8]) -> u64 {
    number(
        start
            .get(FILE_HEADER_BYTES - 8..FILE_HEADER_BYTES)
            .unwrap_or_default(),
    )
}

/// The id at an offset, where ids have 4 or 8 bytes.
#[inline(always)]
pub fn id_at(bytes: &[u8], offset: usize, id_bytes: usize) -> u64 {
    if id_bytes == 8 {
        let mut id = [0; 8];
        id.copy_from_slice(&bytes[offset..offset + 8]);
        u64::from_be_bytes(id)
    } else {
        let mut id = [0; 4];
        id.copy_from_slice(&bytes[offset..offset + 4]);
        u32::from_be_bytes(id).into()
    }
}

/// A number of up to 8 bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}
