//! Objects on the Java heap.

use super::classes::Classes;
use super::zgc::Zgc;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::vm::Vm;

const LONGEST_STRING: u64 = 1 << 20;
const LONGEST_LOCK_CLASS: usize = 4096;
/// How often objects are read in the hope that two readings in a row agree.
const MOST_READINGS: usize = 8;

// These are the low bits of an object's mark word (markWord.hpp).
pub const LOCK_MASK: u64 = 0b11;
const BIASED_LOCK_MASK: u64 = 0b111;
const UNLOCKED: u64 = 0b01;
pub const FORWARDED: u64 = 0b11;
/// The top byte of the layout helper of an array of primitives.
const TYPE_ARRAY_TAG: u8 = 0xc0;

/// An object, as a lock line shows it.
#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    pub address: u64,
    pub class: String,
}

/// How a narrow oop or a narrow Klass pointer becomes an address.
#[derive(Clone, Copy, Default)]
pub struct Compression {
    base: u64,
    shift: u32,
}

/// Where an object's header has its Klass.
#[derive(Clone, Copy)]
pub enum Header {
    Wide,
    Narrow(Compression),
    /// The narrow Klass pointer is in the mark word, shifted left by so many bits.
    Compact(Compression, u32),
}

pub struct Objects<'a> {
    vm: &'a Vm<'a>,
    pub classes: Classes<'a>,
    pub narrow_oops: Option<Compression>,
    pub header: Header,
    zgc: Option<Zgc<'a>>,
    is_shenandoah: bool,
    mirror_offset: u64,
    is_mirror_a_handle: bool,
    /// Where a `java.lang.Class` has the Klass that it stands for.
    pub mirrored_klass_offset: u64,
}

impl Compression {
    fn read(vm: &Vm, owner: &str, member: &str) -> Result<Self, Failure> {
        let names =
            |part| format!("{owner}::{part}|{owner}::{member}.{part}|Universe::{member}.{part}");
        Ok(Self {
            base: vm.get_static(&names("_base"))?,
            shift: vm.get_static(&names("_shift"))? as u32,
        })
    }

    #[inline(always)]
    pub fn decode(self, narrow: u64) -> u64 {
        self.base.plus(narrow.wrapping_shl(self.shift))
    }
}

impl Header {
    fn of(vm: &Vm) -> Result<Self, Failure> {
        const FLAG: &str = "UseCompressedClassPointers";
        let flags = vm.startup_flags()?;
        // A JDK without this flag always compresses class pointers.
        if flags.value(FLAG).is_some() && !flags.is_on(FLAG) {
            return Ok(Self::Wide);
        }
        let compression = Compression::read(vm, "CompressedKlassPointers", "_narrow_klass")?;
        if flags.is_on("UseCompactObjectHeaders") {
            let shift = vm.tables.constant("markWord::klass_shift")?;
            return Ok(Self::Compact(compression, shift as u32));
        }
        Ok(Self::Narrow(compression))
    }

    /// An array's length follows the header.
    #[inline(always)]
    pub fn size(&self) -> u64 {
        match self {
            Self::Wide => 16,
            Self::Narrow(_) => 12,
            Self::Compact(..) => 8,
        }
    }
}

impl<'a> Objects<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self, Failure> {
        let flags = vm.startup_flags()?;
        let mut narrow_oops = None;
        if flags.is_on("UseCompressedOops") {
            narrow_oops = Some(Compression::read(vm, "CompressedOops", "_narrow_oop")?);
        }
        let mut zgc = None;
        if flags.is_on("UseZGC") {
            zgc = Some(Zgc::new(vm, flags.is_on("ZGenerational"))?);
        }
        Ok(Self {
            vm,
            classes: Classes::new(vm)?,
            narrow_oops,
            header: Header::of(vm)?,
            zgc,
            is_shenandoah: flags.is_on("UseShenandoahGC"),
            mirror_offset: vm.tables.offset("Klass::_java_mirror")?,
            is_mirror_a_handle: vm.tables.is_a("Klass::_java_mirror", "OopHandle"),
            mirrored_klass_offset: vm.get_static("java_lang_Class::_klass_offset")?,
        })
    }

    /// Whether the collector moves objects while the application runs.
    pub fn move_concurrently(&self) -> bool {
        self.zgc.is_some() || self.is_shenandoah
    }

    /// Repeats `read` until it gives the same twice, if objects can move at any time. An object's
    /// old place may be reused during one reading, but the next reading is led to the new place.
    pub fn read_stable<T: PartialEq>(
        &self,
        read: impl Fn() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut last = read();
        if !self.move_concurrently() {
            return last;
        }
        for _ in 1..MOST_READINGS {
            self.vm.memory.begin_round();
            let next = read();
            if next.is_ok() && next == last {
                return next;
            }
            last = next;
        }
        Err(Fault::ObjectMoved)
    }

    /// The present address of an object. A concurrent collector may not have updated the oop yet.
    fn resolve(&self, oop: u64) -> Result<u64, Fault> {
        if oop == 0 {
            return Ok(0);
        }
        if let Some(zgc) = &self.zgc {
            return zgc.resolve(oop);
        }
        // Other collectors forward objects too, but a full collection does so before it moves them.
        if self.is_shenandoah {
            let mark = self.vm.memory.current_word(oop)?;
            if mark & LOCK_MASK == FORWARDED && mark > LOCK_MASK {
                return Ok(mark & !LOCK_MASK);
            }
        }
        Ok(oop)
    }

    pub fn widen(&self, narrow_oop: u32) -> u64 {
        if narrow_oop == 0 {
            return 0;
        }
        let compression = self.narrow_oops.unwrap_or_default();
        compression.decode(narrow_oop.into())
    }

    /// The object that a field of the VM refers to, directly or through an `OopHandle`.
    pub fn root(&self, value: u64, is_handle: bool) -> Result<u64, Fault> {
        if is_handle && value != 0 {
            return self.resolve(self.vm.memory.current_word(value)?);
        }
        self.resolve(value)
    }

    /// The object whose monitor a frame has entered.
    pub fn locked(&self, oop: u64) -> Result<u64, Fault> {
        let Some(zgc) = self.zgc.as_ref().filter(|zgc| zgc.is_generational) else {
            return self.resolve(oop);
        };
        // An oop on a stack has no colour that would tell whether it is up to date. But of the
        // places where the object may be, only one holds a locked object.
        for candidate in zgc.candidates(oop) {
            let mark = self.vm.memory.current_word(candidate);
            let is_locked = mark.is_ok_and(|mark| mark & LOCK_MASK != UNLOCKED);
            if is_locked && self.class_name(candidate).is_ok() {
                return Ok(candidate);
            }
        }
        Err(Fault::ObjectMoved)
    }

    pub fn klass(&self, object: u64) -> Result<u64, Fault> {
        let memory = self.vm.memory;
        Ok(match self.header {
            Header::Wide => memory.current_word(object.plus(8))?,
            Header::Narrow(compression) => compression.decode(memory.current(object.plus(8), 4)?),
            Header::Compact(compression, shift) => {
                compression.decode(memory.current_word(object)?.wrapping_shr(shift))
            }
        })
    }

    /// The class as a lock line names it, such as `java.lang.Class for a.B`.
    fn class_name(&self, object: u64) -> Result<String, Fault> {
        let name = self.classes.name(self.klass(object)?)?;
        if name == "java.lang.Class"
            && let Ok(klass) = self.mirrored_klass(object)
            && let Ok(mirrored) = self.classes.name(klass)
        {
            return Ok(format!("java.lang.Class for {mirrored}"));
        }
        Ok(name)
    }

    /// Gives nothing for null.
    pub fn describe(&self, address: u64) -> Result<Option<Object>, Fault> {
        if address == 0 {
            return Ok(None);
        }
        let name = self.class_name(address)?;
        let class = name.chars().take(LONGEST_LOCK_CLASS).collect();
        Ok(Some(Object { address, class }))
    }

    pub fn has_field(&self, object: u64, name: &'static str) -> bool {
        self.field_address(object, name).is_ok()
    }

    /// An object that lacks the field is not the one that was expected at this address.
    fn field_address(&self, object: u64, name: &'static str) -> Result<u64, Fault> {
        let offset = self.classes.field_offset(self.klass(object)?, name)?;
        Ok(object.plus(offset.ok_or(Fault::ObjectMoved)?))
    }

    pub fn number(&self, object: u64, name: &'static str, size: usize) -> Result<u64, Fault> {
        let address = self.field_address(object, name)?;
        self.vm.memory.current(address, size)
    }

    /// The object in a field, or 0.
    pub fn reference(&self, object: u64, name: &'static str) -> Result<u64, Fault> {
        self.reference_at(self.field_address(object, name)?)
    }

    /// The object in a static field, or 0. Static fields lie in the mirror of their class.
    pub fn static_reference(&self, klass: u64, name: &'static str) -> Result<u64, Fault> {
        let offset = self.classes.field_offset(klass, name)?;
        self.reference_at(self.mirror(klass)?.plus(offset.ok_or(Fault::DamagedKlass)?))
    }

    /// The static int at this offset in the mirror of a class.
    pub fn static_int(&self, klass: u64, offset: u64) -> Result<u64, Fault> {
        self.vm.memory.current(self.mirror(klass)?.plus(offset), 4)
    }

    /// The size of a reference on the heap.
    pub fn oop_bytes(&self) -> usize {
        if self.has_narrow_oops() { 4 } else { 8 }
    }

    pub fn has_narrow_oops(&self) -> bool {
        self.narrow_oops.is_some()
    }

    /// The object behind a word that begins with an oop in the form that fields have, or 0.
    pub fn in_field(&self, word: u64) -> Result<u64, Fault> {
        if self.has_narrow_oops() {
            return self.resolve(self.widen(word as u32));
        }
        self.resolve(word)
    }

    /// The object in the field at this address, or 0.
    pub fn reference_at(&self, address: u64) -> Result<u64, Fault> {
        let oop = if self.narrow_oops.is_some() {
            self.widen(self.vm.memory.current(address, 4)? as u32)
        } else {
            self.vm.memory.current_word(address)?
        };
        self.resolve(oop)
    }

    pub fn array_length(&self, array: u64) -> Result<u64, Fault> {
        if self.classes.layout_helper(self.klass(array)?)? >= 0 {
            return Err(Fault::ObjectMoved);
        }
        self.vm.memory.current(array.plus(self.header.size()), 4)
    }

    /// The object at an index of an array of objects, or 0. The caller checks the index.
    pub fn element(&self, array: u64, index: u64) -> Result<u64, Fault> {
        let layout_helper = self.classes.layout_helper(self.klass(array)?)?;
        let [log2_element_size, _element_type, header_size, _tag] = layout_helper.to_le_bytes();
        let offset = index.wrapping_shl(log2_element_size.into());
        self.reference_at(array.plus(header_size.into()).plus(offset))
    }

    /// The text of a `String`, or of the `char[]` that old JDK 8 builds use for a thread's name.
    pub fn string(&self, object: u64) -> Result<String, Fault> {
        self.string_up_to(object, LONGEST_STRING)
    }

    /// The same as [`Objects::string`], cut after so many bytes of the heap.
    pub fn string_up_to(&self, object: u64, most_bytes: u64) -> Result<String, Fault> {
        let memory = self.vm.memory;
        let mut array = object;
        if self.has_field(object, "value") {
            array = self.reference(object, "value")?;
        }
        let layout_helper = self.classes.layout_helper(self.klass(array)?)?;
        let [log2_element_size, _element_type, header_size, tag] = layout_helper.to_le_bytes();
        let length = memory.current(array.plus(self.header.size()), 4)?;
        if tag != TYPE_ARRAY_TAG || log2_element_size > 1 {
            return Err(Fault::ObjectMoved);
        }
        let size = (length << log2_element_size).min(most_bytes);
        let bytes = memory.current_bytes(array.plus(header_size.into()), size)?;
        let is_latin1 = log2_element_size == 0 && self.number(object, "coder", 1)? == 0;
        if is_latin1 {
            return Ok(bytes.into_iter().map(char::from).collect());
        }
        let (pairs, _) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
        Ok(String::from_utf16_lossy(&units))
    }

    /// The `java.lang.Class` of a Klass.
    pub fn mirror(&self, klass: u64) -> Result<u64, Fault> {
        let value = self
            .vm
            .memory
            .current_word(klass.plus(self.mirror_offset))?;
        self.root(value, self.is_mirror_a_handle)
    }

    fn mirrored_klass(&self, mirror: u64) -> Result<u64, Fault> {
        let address = mirror.plus(self.mirrored_klass_offset);
        self.vm.memory.current_word(address)
    }

    /// The identity hash in the mark word of JDK 8 to 10. An object has one only once something
    /// has asked for it.
    pub fn identity_hash(&self, object: u64) -> Option<u64> {
        let mark = self.vm.memory.current_word(object).ok()?;
        let has_hash = mark & BIASED_LOCK_MASK == UNLOCKED && mark >> 8 != 0;
        has_hash.then_some(mark >> 8 & 0x7fff_ffff)
    }
}
