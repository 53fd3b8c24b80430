//! Objects on the Java heap.

use super::classes::Classes;
use super::flags::is_on;
use super::pages::Address;
use super::tables::Field;
use super::zgc::Zgc;
use super::{Read, Vm};
use crate::error::Result;
use crate::formats::flags::Flag;

const LONGEST_STRING: u64 = 1 << 20;
const LONGEST_LOCK_CLASS: usize = 4096;
pub const MOVED: &str = "an object has moved";
/// How often objects are read in the hope that two readings in a row agree.
const MOST_READINGS: usize = 8;

// The low bits of an object's first word.
const TAG: u64 = 0b11;
const UNLOCKED: u64 = 0b01;
const FORWARDED: u64 = 0b11;

/// An object, as a lock line shows it.
#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    pub address: u64,
    pub class: String,
}

pub struct Objects<'a> {
    vm: &'a Vm<'a>,
    pub classes: Classes<'a>,
    /// The base and shift of compressed references, if they are used.
    narrow_references: Option<(u64, u32)>,
    narrow_classes: Option<(u64, u32)>,
    /// Where the class is in the first word, with compact headers.
    compact_shift: Option<u32>,
    zgc: Option<Zgc<'a>>,
    is_shenandoah: bool,
    mirror: Field,
    mirror_is_handle: bool,
    mirrored_class_offset: u64,
}

impl<'a> Objects<'a> {
    pub fn new(vm: &'a Vm<'a>, flags: &[(Flag, u64)]) -> Result<Self> {
        let encoding = |owner: &str, member: &str| {
            let part = |part| {
                vm.setting(&format!(
                    "{owner}::{part}|{owner}::{member}.{part}|Universe::{member}.{part}"
                ))
            };
            Result::Ok((part("_base")?, part("_shift")? as u32))
        };
        // The flag goes when compressed class pointers become the only kind.
        let narrow_classes = super::flags::value(flags, "UseCompressedClassPointers").is_none()
            || is_on(flags, "UseCompressedClassPointers");
        Ok(Self {
            vm,
            classes: Classes::new(vm)?,
            narrow_references: is_on(flags, "UseCompressedOops")
                .then(|| encoding("CompressedOops", "_narrow_oop"))
                .transpose()?,
            narrow_classes: narrow_classes
                .then(|| encoding("CompressedKlassPointers", "_narrow_klass"))
                .transpose()?,
            compact_shift: is_on(flags, "UseCompactObjectHeaders")
                .then(|| vm.tables.constant("markWord::klass_shift"))
                .transpose()?
                .map(|shift| shift as u32),
            zgc: is_on(flags, "UseZGC")
                .then(|| Zgc::new(vm, is_on(flags, "ZGenerational")))
                .transpose()?,
            is_shenandoah: is_on(flags, "UseShenandoahGC"),
            mirror: vm.tables.field("Klass::_java_mirror")?,
            mirror_is_handle: vm.tables.is_a("Klass::_java_mirror", "OopHandle"),
            mirrored_class_offset: vm.setting("java_lang_Class::_klass_offset")?,
        })
    }

    /// Whether the collector moves objects while the application runs.
    pub fn move_concurrently(&self) -> bool {
        self.zgc.is_some() || self.is_shenandoah
    }

    /// Repeats `read` until it gives the same twice, if objects can move at any time. An object's old place may be
    /// reused under one reading, but the next is led to the new place.
    pub fn read_stable<T: PartialEq>(&self, read: impl Fn() -> Read<T>) -> Read<T> {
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
        Err(MOVED)
    }

    /// The present address of the object behind a full-width reference, which a collector may not have updated yet.
    fn resolve(&self, reference: u64) -> Read<u64> {
        if reference == 0 {
            return Ok(0);
        }
        if let Some(zgc) = &self.zgc {
            return zgc.resolve(reference);
        }
        // Other collectors forward objects too, but in a full collection they do so before the objects have moved.
        if self.is_shenandoah {
            let mark = self.vm.memory.current_word(reference)?;
            if mark & TAG == FORWARDED && mark > TAG {
                return Ok(mark & !TAG);
            }
        }
        Ok(reference)
    }

    pub fn widen(&self, narrow: u32) -> u64 {
        let (base, shift) = self.narrow_references.unwrap_or_default();
        if narrow == 0 {
            0
        } else {
            base.plus(u64::from(narrow).wrapping_shl(shift))
        }
    }

    /// The object that a field of the VM refers to, directly or through a handle.
    pub fn root(&self, value: u64, is_handle: bool) -> Read<u64> {
        self.resolve(if is_handle && value != 0 {
            self.vm.memory.current_word(value)?
        } else {
            value
        })
    }

    /// The object whose monitor a frame has entered.
    pub fn locked(&self, reference: u64) -> Read<u64> {
        let Some(zgc) = self.zgc.as_ref().filter(|zgc| zgc.is_generational) else {
            return self.resolve(reference);
        };
        // On a stack nothing says whether the reference is up to date, but only one of the candidates is locked.
        let is_locked = |&object: &u64| {
            self.vm
                .memory
                .current_word(object)
                .is_ok_and(|mark| mark & TAG != UNLOCKED)
                && self.class_name(object).is_ok()
        };
        zgc.candidates(reference).find(is_locked).ok_or(MOVED)
    }

    pub fn class(&self, object: u64) -> Read<u64> {
        let memory = &self.vm.memory;
        let Some((base, shift)) = self.narrow_classes else {
            return memory.current_word(object.plus(8));
        };
        let narrow = match self.compact_shift {
            Some(shift) => memory.current_word(object)?.wrapping_shr(shift),
            None => memory.current(object.plus(8), 4)?,
        };
        Ok(base.plus(narrow.wrapping_shl(shift)))
    }

    /// As a lock line names it, such as `java.lang.Class for a.B`.
    pub fn class_name(&self, object: u64) -> Read<String> {
        let name = self.classes.name(self.class(object)?)?;
        let mirrored = (name == "java.lang.Class").then(|| {
            self.classes.name(
                self.vm
                    .memory
                    .current_word(object.plus(self.mirrored_class_offset))?,
            )
        });
        Ok(mirrored
            .and_then(Read::ok)
            .map_or(name, |mirrored| format!("java.lang.Class for {mirrored}")))
    }

    /// Gives nothing for null.
    pub fn describe(&self, address: u64) -> Read<Option<Object>> {
        if address == 0 {
            return Ok(None);
        }
        Ok(Some(Object {
            address,
            class: self
                .class_name(address)?
                .chars()
                .take(LONGEST_LOCK_CLASS)
                .collect(),
        }))
    }

    pub fn has_field(&self, object: u64, name: &'static str) -> bool {
        self.field_address(object, name).is_ok()
    }

    fn field_address(&self, object: u64, name: &'static str) -> Read<u64> {
        Ok(object.plus(
            self.classes
                .field_offset(self.class(object)?, name)?
                .ok_or(MOVED)?,
        ))
    }

    pub fn number(&self, object: u64, name: &'static str, size: usize) -> Read<u64> {
        self.vm
            .memory
            .current(self.field_address(object, name)?, size)
    }

    /// The object in a field, or 0.
    pub fn reference(&self, object: u64, name: &'static str) -> Read<u64> {
        self.resolve(if self.narrow_references.is_some() {
            self.widen(self.number(object, name, 4)? as u32)
        } else {
            self.number(object, name, 8)?
        })
    }

    /// The text of a `String`, or of the `char[]` that old JDK 8 builds use for a thread's name.
    pub fn string(&self, object: u64) -> Read<String> {
        let memory = &self.vm.memory;
        let array = if self.has_field(object, "value") {
            self.reference(object, "value")?
        } else {
            object
        };
        // For an array of primitives this has the tag 0xC0, the header's size, the element type and the log of its size.
        let [element_shift, _, header, tag] =
            (memory.get(self.class(array)?, self.classes.layout_helper)? as u32).to_le_bytes();
        let length_offset = if self.compact_shift.is_some() {
            8
        } else if self.narrow_classes.is_some() {
            12
        } else {
            16
        };
        let length = memory.current(array.plus(length_offset), 4)?;
        if tag != 0xc0 || element_shift > 1 {
            return Err(MOVED);
        }
        let bytes = memory.current_bytes(
            array.plus(header.into()),
            (length << element_shift).min(LONGEST_STRING),
        )?;
        if element_shift == 0 && self.number(object, "coder", 1)? == 0 {
            return Ok(bytes.into_iter().map(char::from).collect());
        }
        Ok(String::from_utf16_lossy(
            &bytes
                .as_chunks()
                .0
                .iter()
                .map(|&unit| u16::from_le_bytes(unit))
                .collect::<Vec<_>>(),
        ))
    }

    fn mirror(&self, class: u64) -> Read<u64> {
        self.root(
            self.vm.memory.current_word(class.plus(self.mirror.at))?,
            self.mirror_is_handle,
        )
    }

    /// `name@version/` for a class in a named module. The VM's own record is not in the tables, but Java's is on the heap.
    pub fn module_prefix(&self, class: u64) -> Read<String> {
        let follow = |object, name| {
            if object == 0 {
                Ok(0)
            } else {
                self.reference(object, name)
            }
        };
        let module = if self.vm.version > 8 {
            follow(self.mirror(class)?, "module")?
        } else {
            0
        };
        let name = follow(module, "name")?;
        if name == 0 {
            return Ok(String::new());
        }
        let descriptor = follow(module, "descriptor")?;
        Ok(
            match (
                follow(follow(descriptor, "version")?, "version")?,
                follow(descriptor, "rawVersionString")?,
            ) {
                (0, 0) => format!("{}/", self.string(name)?),
                (0, version) | (version, _) => {
                    format!("{}@{}/", self.string(name)?, self.string(version)?)
                }
            },
        )
    }

    /// A class's name in a frame. Before JDK 15, the VM adds a number to the name of a lambda's class.
    pub fn frame_class_name(&self, class: u64) -> Read<String> {
        let name = self.classes.name(class)?;
        let is_form = name
            .strip_prefix("java.lang.invoke.LambdaForm$")
            .is_some_and(|kind| kind.bytes().all(|byte| byte.is_ascii_uppercase()));
        Ok(match self.vm.version {
            _ if !is_form && !name.contains("$$Lambda$") => name,
            // It is the identity hash, which the class has only once something has asked for it.
            8..11 => match self
                .mirror(class)
                .and_then(|mirror| self.vm.memory.current_word(mirror))
            {
                Ok(mark) if mark & 0b111 == UNLOCKED && mark >> 8 != 0 => {
                    format!("{name}/{}", mark >> 8 & 0x7fff_ffff)
                }
                _ => name,
            },
            11..15 => format!("{name}/{class:#018x}"),
            _ => name,
        })
    }
}
