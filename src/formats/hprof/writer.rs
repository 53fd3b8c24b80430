//! Writing HPROF with ids of 8 bytes, in one pass and in large buffers.

use std::io;
use std::time::SystemTime;

use super::tags::{BasicType, END_RECORD, MAGIC, RECORD_HEADER_BYTES, record, sub_record};

pub const ID_BYTES: usize = 8;
/// The serial of the stack trace without frames, at which every object counts as allocated.
pub const EMPTY_TRACE: u32 = 1;
const BUFFER_BYTES: usize = 1 << 20;
const INSTANCE_HEADER_BYTES: usize = 25;

/// Takes a full buffer, and gives any buffer to go on with.
pub type Sink<'a> = &'a mut dyn FnMut(Vec<u8>) -> io::Result<Vec<u8>>;

pub struct Writer<'a> {
    sink: Sink<'a>,
    buffer: Vec<u8>,
    used: usize,
    /// Where the body of the open segment begins in the buffer.
    segment: Option<usize>,
}

/// A GC root. A thread is named by its serial, and a frame by its depth.
#[derive(Clone, Copy)]
pub enum Root {
    Unknown,
    JniGlobal { handle: u64 },
    JniLocal { thread: u32, frame: u32 },
    JavaFrame { thread: u32, frame: u32 },
    StickyClass,
    Monitor,
    Thread { thread: u32, trace: u32 },
}

/// The names are ids of strings.
#[derive(Clone, Copy)]
pub struct StackFrame {
    pub method: u32,
    pub signature: u32,
    pub source_file: u32,
    pub class_serial: u32,
    pub line: i32,
}

impl StackFrame {
    pub const UNKNOWN_LINE: i32 = -1;
    pub const NATIVE_LINE: i32 = -3;
}

/// The fields have the id of their name and their type, and the statics also their value.
#[derive(Default)]
pub struct ClassDump {
    pub id: u64,
    pub superclass: u64,
    pub loader: u64,
    pub signers: u64,
    pub protection_domain: u64,
    pub instance_bytes: u32,
    pub statics: Vec<(u32, BasicType, u64)>,
    pub fields: Vec<(u32, BasicType)>,
}

fn id(string: u32) -> [u8; ID_BYTES] {
    u64::from(string).to_be_bytes()
}

fn record_header(tag: u8, length: u32) -> [u8; RECORD_HEADER_BYTES] {
    let [a, b, c, d] = length.to_be_bytes();
    [tag, 0, 0, 0, 0, a, b, c, d]
}

/// Puts bytes at the start of `out`, and gives the rest. Unlike `copy_from_slice`, this is no call
/// in a build that is optimised for size.
#[inline(always)]
pub fn put<const N: usize>(out: &mut [u8], bytes: [u8; N]) -> &mut [u8] {
    let (first, rest) = out.split_first_chunk_mut().expect("room for the value");
    *first = bytes;
    rest
}

#[inline(always)]
fn object_header(out: &mut [u8], tag: u8, id: u64) -> &mut [u8] {
    put(
        put(put(out, [tag]), id.to_be_bytes()),
        EMPTY_TRACE.to_be_bytes(),
    )
}

impl<'a> Writer<'a> {
    pub fn start(sink: Sink<'a>, time: SystemTime) -> io::Result<Self> {
        let mut writer = Self::resume(sink);
        let age = time
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let millis = (age.as_millis() as u64).to_be_bytes();
        writer.append(&[MAGIC, b"2\0", &(ID_BYTES as u32).to_be_bytes(), &millis].concat())?;
        Ok(writer)
    }

    /// Hands over all that has been written, so that another writer can go on.
    pub fn suspend(mut self) -> io::Result<()> {
        self.close_segment();
        self.flush(0)
    }

    pub fn resume(sink: Sink<'a>) -> Self {
        Self {
            sink,
            buffer: vec![0; BUFFER_BYTES],
            used: 0,
            segment: None,
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.close_segment();
        self.append(&END_RECORD)?;
        self.suspend()
    }

    pub fn string(&mut self, string: u32, text: &str) -> io::Result<()> {
        self.record(
            record::UTF8,
            &[&id(string), &simd_cesu8::mutf8::encode(text)],
        )
    }

    pub fn load_class(&mut self, serial: u32, class: u64, name: u32) -> io::Result<()> {
        let (serial, trace) = (serial.to_be_bytes(), EMPTY_TRACE.to_be_bytes());
        self.record(
            record::LOAD_CLASS,
            &[&serial, &class.to_be_bytes(), &trace, &id(name)],
        )
    }

    pub fn frame(&mut self, frame_id: u32, frame: StackFrame) -> io::Result<()> {
        let ids = [frame_id, frame.method, frame.signature, frame.source_file].map(id);
        let numbers = [frame.class_serial, frame.line as u32].map(u32::to_be_bytes);
        self.record(record::FRAME, &[ids.as_flattened(), numbers.as_flattened()])
    }

    pub fn trace(&mut self, serial: u32, thread: u32, frames: &[u32]) -> io::Result<()> {
        let numbers = [serial, thread, frames.len() as u32].map(u32::to_be_bytes);
        let ids: Vec<_> = frames.iter().copied().map(id).collect();
        self.record(record::TRACE, &[numbers.as_flattened(), ids.as_flattened()])
    }

    pub fn root(&mut self, root: Root, object: u64) -> io::Result<()> {
        let pair = |high: u32, low: u32| Some(u64::from(high) << 32 | u64::from(low));
        let (tag, detail) = match root {
            Root::Unknown => (sub_record::ROOT_UNKNOWN, None),
            Root::JniGlobal { handle } => (sub_record::ROOT_JNI_GLOBAL, Some(handle)),
            Root::JniLocal { thread, frame } => (sub_record::ROOT_JNI_LOCAL, pair(thread, frame)),
            Root::JavaFrame { thread, frame } => (sub_record::ROOT_JAVA_FRAME, pair(thread, frame)),
            Root::StickyClass => (sub_record::ROOT_STICKY_CLASS, None),
            Root::Monitor => (sub_record::ROOT_MONITOR_USED, None),
            Root::Thread { thread, trace } => (sub_record::ROOT_THREAD_OBJECT, pair(thread, trace)),
        };
        let out = self.sub_record(if detail.is_some() { 17 } else { 9 })?;
        let out = put(put(out, [tag]), object.to_be_bytes());
        if let Some(detail) = detail {
            put(out, detail.to_be_bytes());
        }
        Ok(())
    }

    pub fn class(&mut self, class: &ClassDump) -> io::Result<()> {
        let mut body = vec![0; 13];
        object_header(&mut body, sub_record::CLASS_DUMP, class.id);
        // Two ids are reserved.
        for id in [
            class.superclass,
            class.loader,
            class.signers,
            class.protection_domain,
            0,
            0,
        ] {
            body.extend(id.to_be_bytes());
        }
        body.extend(class.instance_bytes.to_be_bytes());
        // The constant pool is empty.
        body.extend([0, 0]);
        let count = u16::try_from(class.statics.len()).unwrap_or(u16::MAX);
        body.extend(count.to_be_bytes());
        for &(name, kind, value) in &class.statics[..count.into()] {
            body.extend(id(name));
            body.push(kind as u8);
            body.extend(&value.to_be_bytes()[8 - kind.bytes(ID_BYTES)..]);
        }
        body.extend((class.fields.len() as u16).to_be_bytes());
        for &(name, kind) in &class.fields {
            body.extend(id(name));
            body.push(kind as u8);
        }
        self.sub_record(body.len())?.copy_from_slice(&body);
        Ok(())
    }

    /// Gives the room for the values of the fields, which the caller fills.
    #[inline(always)]
    pub fn instance(&mut self, id: u64, class: u64, value_bytes: u32) -> io::Result<&mut [u8]> {
        let out = self.sub_record(INSTANCE_HEADER_BYTES + value_bytes as usize)?;
        let out = object_header(out, sub_record::INSTANCE_DUMP, id);
        Ok(put(
            put(out, class.to_be_bytes()),
            value_bytes.to_be_bytes(),
        ))
    }

    /// Writes an array. `fill` is given the index of an element, and room for it and for some that
    /// follow. An array is cut to the 4 GiB that a record can hold, as HotSpot cuts it.
    #[inline(always)]
    pub fn array(
        &mut self,
        (id, class): (u64, u64),
        element: BasicType,
        length: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> io::Result<()> {
        let header_bytes = if element == BasicType::Object { 25 } else { 18 };
        let shift = element.bytes(ID_BYTES).trailing_zeros();
        let length = length.min((u32::MAX as usize - header_bytes) >> shift);
        let total = header_bytes + (length << shift);
        let is_long = total > BUFFER_BYTES / 4;
        let out = match is_long {
            true => self.own_segment(total, header_bytes)?,
            false => self.sub_record(total)?,
        };
        let count = (length as u32).to_be_bytes();
        let elements = if element == BasicType::Object {
            let out = object_header(out, sub_record::OBJECT_ARRAY_DUMP, id);
            put(put(out, count), class.to_be_bytes())
        } else {
            let out = object_header(out, sub_record::PRIMITIVE_ARRAY_DUMP, id);
            put(put(out, count), [element as u8])
        };
        if !is_long {
            fill(0, elements);
            return Ok(());
        }
        let step = BUFFER_BYTES >> shift;
        for first in (0..length).step_by(step) {
            fill(first, self.room(step.min(length - first) << shift)?);
        }
        Ok(())
    }

    /// Begins a segment with one sub-record of `total` bytes, and gives room for the first few.
    fn own_segment(&mut self, total: usize, first_bytes: usize) -> io::Result<&mut [u8]> {
        self.close_segment();
        self.append(&record_header(record::HEAP_DUMP_SEGMENT, total as u32))?;
        self.room(first_bytes)
    }

    #[inline(always)]
    fn sub_record(&mut self, length: usize) -> io::Result<&mut [u8]> {
        if self.segment.is_none() || self.used + length > self.buffer.len() {
            self.open_segment(length)?;
        }
        let start = self.used;
        self.used += length;
        Ok(&mut self.buffer[start..start + length])
    }

    #[cold]
    fn open_segment(&mut self, first_length: usize) -> io::Result<()> {
        self.close_segment();
        self.room(RECORD_HEADER_BYTES + first_length)?;
        self.used -= first_length;
        self.segment = Some(self.used);
        Ok(())
    }

    fn close_segment(&mut self) {
        if let Some(body) = self.segment.take() {
            let header = record_header(record::HEAP_DUMP_SEGMENT, (self.used - body) as u32);
            self.buffer[body - RECORD_HEADER_BYTES..body].copy_from_slice(&header);
        }
    }

    fn record(&mut self, tag: u8, parts: &[&[u8]]) -> io::Result<()> {
        self.close_segment();
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.append(&record_header(tag, length as u32))?;
        for part in parts {
            self.append(part)?;
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.room(bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    /// Room outside of any open segment.
    fn room(&mut self, length: usize) -> io::Result<&mut [u8]> {
        if self.used + length > self.buffer.len() {
            self.flush(length.max(BUFFER_BYTES))?;
        }
        self.used += length;
        Ok(&mut self.buffer[self.used - length..self.used])
    }

    fn flush(&mut self, next_length: usize) -> io::Result<()> {
        let mut full = std::mem::take(&mut self.buffer);
        full.truncate(std::mem::take(&mut self.used));
        self.buffer = (self.sink)(full)?;
        self.buffer.resize(next_length, 0);
        Ok(())
    }
}
