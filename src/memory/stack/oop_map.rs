//! Where a compiled frame keeps its oops at a call or safepoint (oopMap.hpp).

use super::code::{Blob, CodeCache};
use super::debug_info::{OopPlace, STACK_SLOT_SIZE};
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Stream;
use crate::memory::vm::Vm;

const MOST_ENTRIES: u64 = 1 << 16;
/// No architecture has this many `VMReg`s for its registers.
const MOST_REGISTERS: u64 = 4096;

#[derive(Default)]
pub struct OopMap {
    pub oops: Vec<OopPlace>,
    /// Each register of the caller that a stub has saved, and its offset in the stub's frame.
    pub saved_registers: Vec<(u32, u64)>,
}

impl OopMap {
    pub fn read(code: &CodeCache, blob: &Blob, pc: u64) -> Result<Self, Failure> {
        let vm = code.vm;
        let constant = |name| vm.tables.constant(&format!("OopMapValue::{name}"));
        let (type_mask, register_shift) = (constant("type_mask")?, constant("register_shift")?);
        let (oop, narrow_oop) = (constant("oop_value")?, constant("narrowoop_value")?);
        let (saved, derived) = (
            constant("callee_saved_value")?,
            constant("derived_oop_value")?,
        );
        let first_stack_slot = first_stack_slot(vm)?;

        let set = vm.get(blob.address, "CodeBlob::_oop_maps")?;
        let (count, data) = find(vm, set, pc.wrapping_sub(code.code_begin(blob)?))?;
        if count > MOST_ENTRIES {
            return Err(Fault::DamagedDebugInfo.into());
        }
        let mut stream = Stream::new(vm, data);
        let mut map = Self::default();
        for _ in 0..count {
            let value = u64::from(stream.unsigned()?);
            let kind = value & type_mask;
            let number = value.wrapping_shr(register_shift as u32);
            let slot = number.checked_sub(first_stack_slot);
            let offset = slot.map(|slot| slot * STACK_SLOT_SIZE);
            if kind == saved || kind == derived {
                // The base of a derived pointer has an entry of its own.
                let other = stream.unsigned()?;
                if let Some(offset) = offset.filter(|_| kind == saved) {
                    map.saved_registers.push((other, offset));
                }
            } else if kind == oop || kind == narrow_oop {
                let (number, is_narrow) = (number as u32, kind == narrow_oop);
                map.oops.push(match offset {
                    Some(offset) => OopPlace::Stack { offset, is_narrow },
                    None => OopPlace::Register { number, is_narrow },
                });
            }
        }
        Ok(map)
    }
}

/// The `VMReg` of the first stack slot. From JDK 20 on the variable holds a pointer in place of
/// this number (vmreg.hpp).
fn first_stack_slot(vm: &Vm) -> Result<u64, Failure> {
    let number = vm.get_static("VMRegImpl::stack0")?;
    if number < MOST_REGISTERS {
        return Ok(number);
    }
    let registers = vm
        .tables
        .constant("ConcreteRegisterImpl::number_of_registers")?;
    Ok(registers.min(MOST_REGISTERS).next_multiple_of(8))
}

/// The number of entries and the data of the map for a pc. The maps are in the order of their pcs.
fn find(vm: &Vm, set: u64, wanted_offset: u64) -> Result<(u64, u64), Failure> {
    let is_immutable = vm.tables.has("ImmutableOopMapSet::_count");
    let count = vm.get(set, "ImmutableOopMapSet::_count|OopMapSet::_om_count")? & 0xffff_ffff;
    // JDK 8 has an array of pointers. Later, pairs of a pc and a map's offset precede the maps.
    let index = match is_immutable {
        true => set.plus(vm.tables.size("ImmutableOopMapSet")?),
        false => vm.get(set, "OopMapSet::_om_data")?,
    };
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = u64::midpoint(low, high);
        let entry = vm.memory.word(index.slot(middle as i64))?;
        let pc_offset = match is_immutable {
            true => entry & 0xffff_ffff,
            false => vm.get(entry, "OopMap::_pc_offset")?,
        };
        if pc_offset < wanted_offset {
            low = middle + 1;
        } else if pc_offset > wanted_offset {
            high = middle;
        } else if is_immutable {
            let map = index.slot(count as i64).plus(entry >> 32);
            let data = map.plus(vm.tables.size("ImmutableOopMap")?);
            return Ok((vm.get(map, "ImmutableOopMap::_count")?, data));
        } else {
            let data = vm.get(entry, "OopMap::_omv_data")?;
            return Ok((vm.get(entry, "OopMap::_omv_count")?, data));
        }
    }
    Err(Fault::NoPcDesc.into())
}
