//! The constants of the format, as HotSpot's heapDumper.cpp writes it. All numbers are big-endian.

/// What a file starts with. A last digit and a zero byte follow.
pub const MAGIC: &[u8] = b"JAVA PROFILE 1.0.";
/// The file's header has the format's name, the size of an id and a time.
pub const FILE_HEADER_BYTES: usize = 31;
/// A record's header has a tag, a time and the length of its body.
pub const RECORD_HEADER_BYTES: usize = 9;
/// The record that ends a segmented dump.
pub const END_RECORD: [u8; RECORD_HEADER_BYTES] = [record::HEAP_DUMP_END, 0, 0, 0, 0, 0, 0, 0, 0];

/// The tags of the file's records.
#[allow(dead_code)]
pub mod record {
    pub const UTF8: u8 = 0x01;
    pub const LOAD_CLASS: u8 = 0x02;
    pub const FRAME: u8 = 0x04;
    pub const TRACE: u8 = 0x05;
    /// Old JDK 8 builds write a small heap as this one record, with no end record.
    pub const HEAP_DUMP: u8 = 0x0c;
    pub const HEAP_DUMP_SEGMENT: u8 = 0x1c;
    pub const HEAP_DUMP_END: u8 = 0x2c;

    pub fn is_known(tag: u8) -> bool {
        matches!(tag, 1..=0x0e | HEAP_DUMP_SEGMENT | HEAP_DUMP_END)
    }
}

/// The tags of the sub-records that a heap dump or a segment of one consists of.
#[allow(dead_code)]
pub mod sub_record {
    pub const ROOT_UNKNOWN: u8 = 0xff;
    pub const ROOT_JNI_GLOBAL: u8 = 0x01;
    pub const ROOT_JNI_LOCAL: u8 = 0x02;
    pub const ROOT_JAVA_FRAME: u8 = 0x03;
    pub const ROOT_NATIVE_STACK: u8 = 0x04;
    pub const ROOT_STICKY_CLASS: u8 = 0x05;
    pub const ROOT_THREAD_BLOCK: u8 = 0x06;
    pub const ROOT_MONITOR_USED: u8 = 0x07;
    pub const ROOT_THREAD_OBJECT: u8 = 0x08;
    pub const CLASS_DUMP: u8 = 0x20;
    pub const INSTANCE_DUMP: u8 = 0x21;
    pub const OBJECT_ARRAY_DUMP: u8 = 0x22;
    pub const PRIMITIVE_ARRAY_DUMP: u8 = 0x23;
}

/// The type of a field or of an array's elements. Its value is its tag.
#[allow(dead_code)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum BasicType {
    Object = 2,
    Boolean = 4,
    Char = 5,
    Float = 6,
    Double = 7,
    Byte = 8,
    Short = 9,
    Int = 10,
    Long = 11,
}

#[allow(dead_code)]
impl BasicType {
    #[inline]
    pub fn from_tag(tag: u8) -> Option<Self> {
        Some(match tag {
            2 => Self::Object,
            4 => Self::Boolean,
            5 => Self::Char,
            6 => Self::Float,
            7 => Self::Double,
            8 => Self::Byte,
            9 => Self::Short,
            10 => Self::Int,
            11 => Self::Long,
            _ => return None,
        })
    }

    /// The size of a value, where a reference takes `reference_bytes`.
    #[inline]
    pub fn bytes(self, reference_bytes: usize) -> usize {
        match self {
            Self::Object => reference_bytes,
            Self::Boolean | Self::Byte => 1,
            Self::Char | Self::Short => 2,
            Self::Float | Self::Int => 4,
            Self::Double | Self::Long => 8,
        }
    }
}
