//! The code cache: which code an address is in, and which methods a compiled frame stands for.

use super::pages::Address;
use super::stream::Stream;
use super::tables::Field;
use super::{Read, Vm};
use crate::error::Result;

const UNKNOWN_CODE: &str = "a return address is in no known code";
const DAMAGED: &str = "debug information is damaged";
const FREE_SEGMENT: u64 = 0xff;
const DEEPEST_INLINING: usize = 256;
const MOST_MONITORS: u32 = 256;

pub struct Code<'a> {
    vm: &'a Vm<'a>,
    interpreter: std::ops::Range<u64>,
    /// Where a call from the VM into Java returns to.
    pub call_stub_return: u64,
    heaps: Vec<Heap>,
    block_used: Field,
    block_size: u64,
    name: Field,
    size: Field,
    frame_size: Field,
    method: Field,
    pc_desc_size: u64,
    narrow_oop_location: u32,
}

struct Heap {
    range: std::ops::Range<u64>,
    segment_map: u64,
    segment_shift: u32,
}

/// A piece of generated code.
#[derive(Clone, Copy)]
pub struct Blob {
    pub address: u64,
    /// In bytes, with the return address.
    pub frame_size: u64,
    /// The method that was compiled, unless this is a stub.
    pub method: Option<u64>,
}

/// One of the methods in a compiled frame.
pub struct Scope {
    pub method: u64,
    pub index: u64,
    /// The monitors that it has entered, the latest first.
    pub monitors: Vec<Place>,
}

/// Where a compiled frame keeps a reference.
#[derive(Clone, Copy)]
pub enum Place {
    Stack { offset: u64, is_narrow: bool },
    Register { number: u32, is_narrow: bool },
    Constant(u64),
}

impl<'a> Code<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        let tables = &vm.tables;
        let get = |base, name| {
            vm.memory
                .get(base, tables.field(name)?)
                .map_err(|why| vm.unreadable(why))
        };
        let heap = |heap: u64| {
            let (memory, map) = (
                heap.plus(tables.field("CodeHeap::_memory")?.at),
                heap.plus(tables.field("CodeHeap::_segmap")?.at),
            );
            let range = get(memory, "VirtualSpace::_low_boundary")?
                ..get(memory, "VirtualSpace::_high_boundary")?;
            Ok(Heap {
                range,
                segment_map: get(map, "VirtualSpace::_low_boundary")?,
                segment_shift: get(heap, "CodeHeap::_log2_segment_size")? as u32 & 15,
            })
        };
        let heaps = match vm.setting("CodeCache::_heaps") {
            Ok(list) => {
                let (count, data) = (
                    get(list, "GrowableArrayBase::_len|GenericGrowableArray::_len")?,
                    get(list, "GrowableArray<int>::_data")?,
                );
                (0..count.min(8) as i64)
                    .map(|index| {
                        heap(
                            vm.memory
                                .word(data.slot(index))
                                .map_err(|why| vm.unreadable(why))?,
                        )
                    })
                    .collect::<Result<_>>()?
            }
            Err(_) => vec![heap(vm.setting("CodeCache::_heap")?)?],
        };
        let stubs = vm.setting("AbstractInterpreter::_code")?;
        let start = get(stubs, "StubQueue::_stub_buffer")?;
        // What `Blob` reads by name only when it is needed must be there too.
        for names in [
            "CodeBlob::_code_begin|CodeBlob::_code_offset",
            "nmethod::_scopes_pcs_offset",
            "nmethod::_orig_pc_offset",
            "nmethod::_stub_offset",
        ] {
            tables.field(names)?;
        }
        Ok(Self {
            vm,
            interpreter: start..start.plus(get(stubs, "StubQueue::_buffer_limit")?),
            call_stub_return: vm.setting("StubRoutines::_call_stub_return_address")?,
            heaps,
            block_used: tables.field("HeapBlock::Header::_used")?,
            block_size: tables.size("HeapBlock")?,
            name: tables.field("CodeBlob::_name")?,
            size: tables.field("CodeBlob::_size")?,
            frame_size: tables.field("CodeBlob::_frame_size")?,
            method: tables.field("nmethod::_method|CompiledMethod::_method")?,
            pc_desc_size: tables.size("PcDesc")?.max(1),
            narrow_oop_location: tables.constant("Location::narrowoop")? as u32,
        })
    }

    pub fn is_interpreter(&self, pc: u64) -> bool {
        self.interpreter.contains(&pc)
    }

    pub fn is_generated(&self, pc: u64) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&pc))
    }

    /// Each segment of a code heap has a byte that tells how far back its block begins, or how far to go and look again.
    pub fn blob(&self, pc: u64) -> Read<Blob> {
        let memory = &self.vm.memory;
        let heap = self
            .heaps
            .iter()
            .find(|heap| heap.range.contains(&pc))
            .ok_or(UNKNOWN_CODE)?;
        let mut segment = (pc - heap.range.start) >> heap.segment_shift;
        for _ in 0..1 << 16 {
            match memory.number(heap.segment_map.plus(segment), 1)? {
                0 => break,
                FREE_SEGMENT => return Err(UNKNOWN_CODE),
                back => segment = segment.checked_sub(back).ok_or(UNKNOWN_CODE)?,
            }
        }
        let block = heap.range.start + (segment << heap.segment_shift);
        let address = block.plus(self.block_size);
        if memory.get(block, self.block_used)? == 0
            || pc.wrapping_sub(address) >= memory.get(address, self.size)?
        {
            return Err(UNKNOWN_CODE);
        }
        let is_method = matches!(&*self.name(address)?, "nmethod" | "native nmethod");
        let frame_size =
            u64::try_from(memory.get(address, self.frame_size)? as i32).unwrap_or(0) * 8;
        Ok(Blob {
            address,
            frame_size,
            method: is_method
                .then(|| memory.get(address, self.method))
                .transpose()?,
        })
    }

    pub fn name(&self, blob: u64) -> Read<String> {
        self.vm
            .memory
            .c_string(self.vm.memory.get(blob, self.name)?)
    }

    /// A field of a blob that only some releases have.
    pub fn field(&self, blob: &Blob, names: &str) -> Read<u64> {
        self.vm
            .memory
            .get(blob.address, self.vm.tables.optional(names).ok_or(DAMAGED)?)
    }

    /// A section of a blob that is given by its offset.
    fn section(&self, blob: &Blob, names: &str) -> Read<u64> {
        self.field(blob, names)
            .map(|offset| blob.address.plus(offset))
    }

    pub fn first_instruction(&self, blob: &Blob) -> Read<u64> {
        self.field(blob, "CodeBlob::_code_begin")
            .or_else(|_| self.section(blob, "CodeBlob::_code_offset"))
    }

    /// Where the frame keeps its true return address, if `pc` is the handler that deoptimisation has put in its place.
    pub fn original_pc_offset(&self, blob: &Blob, pc: u64) -> Read<Option<u64>> {
        let is_in_stubs = pc >= self.section(blob, "nmethod::_stub_offset")?;
        is_in_stubs
            .then(|| self.field(blob, "nmethod::_orig_pc_offset"))
            .transpose()
    }

    /// The methods at a call or safepoint, innermost first.
    pub fn scopes_at(&self, blob: &Blob, pc: u64) -> Read<Vec<Scope>> {
        let records = self.records(blob)?;
        match records.get(records.first_from(pc)?)? {
            Some((at, scope)) if at == pc && scope != 0 => self.scopes(blob, scope),
            _ => Err("a return address is not after a call"),
        }
    }

    /// The methods at any instruction. The compiler records only calls and safepoints, so these are the methods
    /// that the records on both sides agree on, with the lines of the later one.
    pub fn scopes_near(&self, blob: &Blob, pc: u64) -> Read<Vec<Scope>> {
        let records = self.records(blob)?;
        let next = records.first_from(pc.plus(1))?;
        let decode = |index| {
            records
                .get(index)
                .ok()?
                .filter(|(_, scope)| *scope != 0)
                .and_then(|(_, scope)| self.scopes(blob, scope).ok())
        };
        let mut nearest = [next, next.wrapping_sub(1), next + 1]
            .into_iter()
            .filter_map(decode);
        let (Some(mut scopes), other) = (nearest.next(), nearest.next()) else {
            return Ok(Vec::new());
        };
        if let Some(other) = other {
            let shared = scopes
                .iter()
                .rev()
                .zip(other.iter().rev())
                .take_while(|(ours, theirs)| ours.method == theirs.method)
                .count();
            scopes.drain(..scopes.len() - shared);
        }
        scopes.iter_mut().for_each(|scope| scope.monitors.clear());
        Ok(scopes)
    }

    /// From JDK 23 on, debug information is kept apart from the code.
    fn records(&self, blob: &Blob) -> Read<Records<'_>> {
        let start = self.field(blob, "nmethod::_scopes_pcs_offset")?;
        let (base, end) = match self.field(blob, "nmethod::_immutable_data") {
            Ok(data) => (data, self.field(blob, "nmethod::_scopes_data_offset")?),
            Err(_) => (
                blob.address,
                self.field(blob, "nmethod::_dependencies_offset")?,
            ),
        };
        let count = end.checked_sub(start).ok_or(DAMAGED)? / self.pc_desc_size;
        Ok(Records {
            code: self,
            start: base.plus(start),
            count,
            first_instruction: self.first_instruction(blob)?,
        })
    }

    fn scopes(&self, blob: &Blob, mut offset: u64) -> Read<Vec<Scope>> {
        let apart = self.field(blob, "nmethod::_immutable_data");
        let data = self
            .field(blob, "CompiledMethod::_scopes_data_begin")
            .or_else(|_| {
                self.field(blob, "nmethod::_scopes_data_offset")
                    .map(|offset| apart.unwrap_or(blob.address).plus(offset))
            })?;
        let constants = self.section(blob, "nmethod::_oops_offset|CodeBlob::_data_offset")?;
        let methods = match self.field(blob, "CodeBlob::_mutable_data") {
            Ok(mutable) => mutable.plus(self.field(blob, "CodeBlob::_relocation_size")?),
            Err(_) => (if apart.is_ok() {
                constants
            } else {
                blob.address
            })
            .plus(self.field(blob, "nmethod::_metadata_offset")?),
        };
        let mut scopes = Vec::new();
        while offset != 0 && scopes.len() < DEEPEST_INLINING {
            let mut stream = Stream::new(self.vm, data.plus(offset));
            let [caller, method, index, _locals, _expressions, monitors] =
                [(); 6].map(|()| stream.unsigned().map(u64::from));
            scopes.push(Scope {
                method: self.vm.memory.word(methods.slot(method? as i64 - 1))?,
                // Stored plus one, since -1 stands for the entry of a synchronized method.
                index: index?.saturating_sub(1),
                monitors: if monitors? == 0 {
                    Vec::new()
                } else {
                    self.monitors(Stream::new(self.vm, data.plus(monitors?)), constants)?
                },
            });
            offset = caller?;
        }
        if scopes.last().map(|outermost| outermost.method) == blob.method {
            Ok(scopes)
        } else {
            Err(DAMAGED)
        }
    }

    fn monitors(&self, mut stream: Stream, constants: u64) -> Read<Vec<Place>> {
        let mut places = Vec::new();
        for _ in 0..stream.unsigned()?.min(MOST_MONITORS) {
            let (_lock_record, tag, value) =
                (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
            let is_narrow = value & 0xf == self.narrow_oop_location;
            let place = match tag {
                0 if value & 0x10 == 0 => Some(Place::Stack {
                    offset: u64::from(value >> 5) * 4,
                    is_narrow,
                }),
                0 => Some(Place::Register {
                    number: value >> 5,
                    is_narrow,
                }),
                2 => Some(Place::Constant(constants.slot(i64::from(value) - 1))),
                // An object that the compiler has dissolved.
                6 => None,
                _ => break,
            };
            let is_eliminated = stream.byte()? != 0;
            places.extend(place.filter(|_| !is_eliminated));
        }
        places.reverse();
        Ok(places)
    }
}

/// A compiled method's records of its calls and safepoints, in the order of their addresses.
struct Records<'a> {
    code: &'a Code<'a>,
    start: u64,
    count: u64,
    first_instruction: u64,
}

impl Records<'_> {
    /// A record's address, and where its innermost scope is.
    fn get(&self, index: u64) -> Read<Option<(u64, u64)>> {
        let both = (index < self.count)
            .then(|| {
                self.code
                    .vm
                    .memory
                    .word(self.start.plus(index.wrapping_mul(self.code.pc_desc_size)))
            })
            .transpose()?;
        Ok(both.map(|both| {
            (
                self.first_instruction
                    .wrapping_add_signed((both as i32).into()),
                both >> 32,
            )
        }))
    }

    fn first_from(&self, pc: u64) -> Read<u64> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle)?.is_some_and(|(at, _)| at < pc) {
                low = middle + 1
            } else {
                high = middle
            }
        }
        Ok(low)
    }
}
