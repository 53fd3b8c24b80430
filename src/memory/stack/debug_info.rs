//! The debug information of an nmethod: which methods a compiled frame stands for, and where it
//! keeps the objects that it has locked (pcDesc.hpp, scopeDesc.cpp, debugInfo.cpp).

use super::code::{Blob, CodeCache};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::layout::Stream;

const DEEPEST_INLINING: usize = 256;
const MOST_MONITORS: u32 = 256;

// These tell which kind of `ScopeValue` follows in a stream.
const LOCATION_CODE: u32 = 0;
const CONSTANT_OOP_CODE: u32 = 2;
const OBJECT_ID_CODE: u32 = 6;

// These are the parts of a `Location` (location.hpp).
const TYPE_MASK: u32 = 0xf;
const IN_REGISTER: u32 = 0x10;
const OFFSET_SHIFT: u32 = 5;
pub const STACK_SLOT_SIZE: u64 = 4;

/// One of the methods in a compiled frame.
pub struct Scope {
    pub method: u64,
    pub bci: u64,
    /// The monitors that it has entered, the latest first.
    pub monitors: Vec<OopPlace>,
}

/// Where a compiled frame keeps an oop.
#[derive(Clone, Copy)]
pub enum OopPlace {
    Stack {
        offset: u64,
        is_narrow: bool,
    },
    Register {
        number: u32,
        is_narrow: bool,
    },
    /// The oop is at this address in the nmethod.
    Constant(u64),
}

/// The record of one call or safepoint.
struct PcDesc {
    pc: u64,
    /// Where its innermost scope is in the scopes data, or 0 if it has none.
    scope_offset: u64,
}

pub struct DebugInfo<'a> {
    code: &'a CodeCache<'a>,
    method: Option<u64>,
    code_begin: u64,
    /// The PcDescs are in the order of their addresses.
    pc_descs: u64,
    pc_desc_count: u64,
    scopes_data: u64,
    oops: u64,
    metadata: u64,
}

impl<'a> DebugInfo<'a> {
    pub fn read(code: &'a CodeCache<'a>, blob: &Blob) -> Result<Self, Fault> {
        let field = |names| code.field(blob, names);
        // From JDK 23 on, debug information is kept apart from the code.
        let immutable_data = field("nmethod::_immutable_data").ok();
        let base = immutable_data.unwrap_or(blob.address);
        let pcs_start = field("nmethod::_scopes_pcs_offset")?;
        let pcs_end = match immutable_data {
            Some(_) => field("nmethod::_scopes_data_offset")?,
            None => field("nmethod::_dependencies_offset")?,
        };
        let Some(pcs_size) = pcs_end.checked_sub(pcs_start) else {
            return Err(Fault::DamagedDebugInfo);
        };
        let scopes_data = match field("CompiledMethod::_scopes_data_begin") {
            Ok(address) => address,
            Err(_) => base.plus(field("nmethod::_scopes_data_offset")?),
        };
        let oops = code.section(blob, "nmethod::_oops_offset|CodeBlob::_data_offset")?;
        let metadata = if let Ok(mutable_data) = field("CodeBlob::_mutable_data") {
            mutable_data.plus(field("CodeBlob::_relocation_size")?)
        } else if immutable_data.is_some() {
            oops.plus(field("nmethod::_metadata_offset")?)
        } else {
            code.section(blob, "nmethod::_metadata_offset")?
        };
        Ok(Self {
            code,
            method: blob.method,
            code_begin: code.code_begin(blob)?,
            pc_descs: base.plus(pcs_start),
            pc_desc_count: pcs_size / code.pc_desc_size,
            scopes_data,
            oops,
            metadata,
        })
    }

    /// The methods at a call or safepoint, innermost first.
    pub fn scopes_at(&self, pc: u64) -> Result<Vec<Scope>, Fault> {
        match self.pc_desc(self.first_index_from(pc)?)? {
            Some(desc) if desc.pc == pc && desc.scope_offset != 0 => self.scopes(desc.scope_offset),
            _ => Err(Fault::NoPcDesc),
        }
    }

    /// The methods at any instruction, without their monitors. The compiler records only calls and
    /// safepoints, so these are the methods that the two nearest PcDescs agree on. Their bcis are
    /// those of the later one.
    pub fn scopes_near(&self, pc: u64) -> Result<Vec<Scope>, Fault> {
        let next = self.first_index_from(pc.plus(1))?;
        let candidates = [next, next.wrapping_sub(1), next.wrapping_add(1)];
        let mut nearest = candidates
            .into_iter()
            .filter_map(|index| self.scopes_of(index));
        let Some(mut scopes) = nearest.next() else {
            return Ok(Vec::new());
        };
        if let Some(other) = nearest.next() {
            let from_outermost = scopes.iter().rev().zip(other.iter().rev());
            let shared = from_outermost
                .take_while(|(a, b)| a.method == b.method)
                .count();
            scopes.drain(..scopes.len() - shared);
        }
        for scope in &mut scopes {
            scope.monitors.clear();
        }
        Ok(scopes)
    }

    /// The methods of the next PcDesc, which is where the compiler says that an instruction belongs
    /// (`nmethod::pc_desc_near`). That is exact under `DebugNonSafepoints`, and mostly right otherwise.
    pub fn scopes_after(&self, pc: u64) -> Result<Vec<Scope>, Fault> {
        match self.scopes_of(self.first_index_from(pc.plus(1))?) {
            Some(scopes) => Ok(scopes),
            None => self.scopes_near(pc),
        }
    }

    fn pc_desc(&self, index: u64) -> Result<Option<PcDesc>, Fault> {
        if index >= self.pc_desc_count {
            return Ok(None);
        }
        let address = self.pc_descs.plus(index * self.code.pc_desc_size);
        // A PcDesc begins with two ints: the offset of its pc, and that of its scope.
        let both = self.code.vm.memory.word(address)?;
        Ok(Some(PcDesc {
            pc: self.code_begin.wrapping_add_signed((both as i32).into()),
            scope_offset: both >> 32,
        }))
    }

    /// The index of the first PcDesc that is at `pc` or after it.
    fn first_index_from(&self, pc: u64) -> Result<u64, Fault> {
        let mut low = 0u64;
        let mut high = self.pc_desc_count;
        while low < high {
            let middle = low.midpoint(high);
            if self.pc_desc(middle)?.is_some_and(|desc| desc.pc < pc) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// The scopes of the PcDesc with this index, if it exists and has any that can be read.
    fn scopes_of(&self, index: u64) -> Option<Vec<Scope>> {
        match self.pc_desc(index).ok()??.scope_offset {
            0 => None,
            offset => self.scopes(offset).ok(),
        }
    }

    fn scopes(&self, innermost_offset: u64) -> Result<Vec<Scope>, Fault> {
        let mut scopes = Vec::new();
        let mut offset = innermost_offset;
        while offset != 0 && scopes.len() < DEEPEST_INLINING {
            let mut stream = self.stream_at(offset);
            let sender_offset = stream.unsigned()?;
            let method_number = stream.unsigned()?;
            let bci_plus_one = stream.unsigned()?;
            let _locals_offset = stream.unsigned()?;
            let _expressions_offset = stream.unsigned()?;
            let monitors_offset = stream.unsigned()?;
            let method_slot = self.metadata.slot(i64::from(method_number) - 1);
            scopes.push(Scope {
                method: self.code.vm.memory.word(method_slot)?,
                // A bci of -1 stands for the entry of a synchronized method.
                bci: bci_plus_one.saturating_sub(1).into(),
                monitors: self.monitors(monitors_offset.into())?,
            });
            offset = sender_offset.into();
        }
        if scopes.last().map(|outermost| outermost.method) != self.method {
            return Err(Fault::DamagedDebugInfo);
        }
        Ok(scopes)
    }

    fn monitors(&self, offset: u64) -> Result<Vec<OopPlace>, Fault> {
        let mut places = Vec::new();
        if offset == 0 {
            return Ok(places);
        }
        let mut stream = self.stream_at(offset);
        for _ in 0..stream.unsigned()?.min(MOST_MONITORS) {
            let _basic_lock = stream.unsigned()?;
            let kind = stream.unsigned()?;
            let value = stream.unsigned()?;
            let place = match kind {
                LOCATION_CODE => Some(self.location(value)),
                CONSTANT_OOP_CODE => Some(OopPlace::Constant(self.oops.slot(i64::from(value) - 1))),
                // Escape analysis has replaced the object by its fields.
                OBJECT_ID_CODE => None,
                _ => break,
            };
            let is_eliminated = stream.byte()? != 0;
            if !is_eliminated {
                places.extend(place);
            }
        }
        places.reverse();
        Ok(places)
    }

    fn location(&self, location: u32) -> OopPlace {
        let is_narrow = location & TYPE_MASK == self.code.narrow_oop_location;
        let number = location >> OFFSET_SHIFT;
        if location & IN_REGISTER != 0 {
            return OopPlace::Register { number, is_narrow };
        }
        let offset = u64::from(number) * STACK_SLOT_SIZE;
        OopPlace::Stack { offset, is_narrow }
    }

    fn stream_at(&self, offset: u64) -> Stream<'a> {
        Stream::new(self.code.vm, self.scopes_data.plus(offset))
    }
}
