//! The code cache: which piece of generated code an address is in.

use std::ops::Range;

use super::debug_info::DebugInfo;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

const MOST_HEAPS: u64 = 8;
const MOST_SEGMENT_HOPS: usize = 1 << 16;
const FREE_SEGMENT: u64 = 0xff;
/// These fields are looked up only when they are needed, but a JVM without them is refused at once.
const REQUIRED_FIELDS: [&str; 4] = [
    "CodeBlob::_code_begin|CodeBlob::_code_offset",
    "nmethod::_scopes_pcs_offset",
    "nmethod::_orig_pc_offset",
    "nmethod::_stub_offset",
];

pub struct CodeCache<'a> {
    pub vm: &'a Vm<'a>,
    /// The address to which a call from the VM into Java returns.
    pub call_stub_return: u64,
    pub(super) pc_desc_size: u64,
    pub(super) narrow_oop_location: u32,
    interpreter: Range<u64>,
    heaps: Vec<CodeHeap>,
    block_used: Field,
    block_header_size: u64,
    blob_name: Field,
    blob_size: Field,
    frame_size: Field,
    method: Field,
}

struct CodeHeap {
    range: Range<u64>,
    segment_map: u64,
    log2_segment_size: u32,
}

/// A `CodeBlob`: an nmethod or a stub.
#[derive(Clone, Copy)]
pub struct Blob {
    pub address: u64,
    /// The size of its frame in bytes, with the return address.
    pub frame_size: u64,
    /// The method that was compiled, unless this is a stub.
    pub method: Option<u64>,
}

impl CodeHeap {
    fn read_all(vm: &Vm) -> Result<Vec<Self>, Failure> {
        // JDK 8 has a single heap.
        if !vm.tables.has("CodeCache::_heaps") {
            return Ok(vec![Self::read(vm, vm.get_static("CodeCache::_heap")?)?]);
        }
        let list = vm.get_static("CodeCache::_heaps")?;
        let count = vm.get(list, "GrowableArrayBase::_len|GenericGrowableArray::_len")?;
        let data = vm.get(list, "GrowableArray<int>::_data")?;
        let mut heaps = Vec::new();
        for index in 0..count.min(MOST_HEAPS) {
            heaps.push(Self::read(vm, vm.memory.word(data.slot(index as i64))?)?);
        }
        Ok(heaps)
    }

    fn read(vm: &Vm, heap: u64) -> Result<Self, Failure> {
        let space = heap.plus(vm.tables.offset("CodeHeap::_memory")?);
        let map = heap.plus(vm.tables.offset("CodeHeap::_segmap")?);
        let low = vm.get(space, "VirtualSpace::_low_boundary")?;
        let high = vm.get(space, "VirtualSpace::_high_boundary")?;
        Ok(Self {
            range: low..high,
            segment_map: vm.get(map, "VirtualSpace::_low_boundary")?,
            log2_segment_size: vm.get(heap, "CodeHeap::_log2_segment_size")? as u32 & 15,
        })
    }

    /// The start of the block that holds `pc`. The map has a byte for each segment: 0 if a block
    /// begins there, and otherwise how many segments to go back and look again (heap.cpp).
    fn block_start(&self, vm: &Vm, pc: u64) -> Result<u64, Fault> {
        let mut segment = (pc - self.range.start) >> self.log2_segment_size;
        for _ in 0..MOST_SEGMENT_HOPS {
            match vm.memory.number(self.segment_map.plus(segment), 1)? {
                0 => return Ok(self.range.start + (segment << self.log2_segment_size)),
                FREE_SEGMENT => break,
                back => segment = segment.checked_sub(back).ok_or(Fault::UnknownCode)?,
            }
        }
        Err(Fault::UnknownCode)
    }
}

impl<'a> CodeCache<'a> {
    /// The addresses that are reserved for code.
    pub fn ranges(vm: &Vm) -> Result<Vec<Range<u64>>, Failure> {
        Ok(CodeHeap::read_all(vm)?
            .into_iter()
            .map(|heap| heap.range)
            .collect())
    }

    pub fn new(vm: &'a Vm<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        for names in REQUIRED_FIELDS {
            tables.field(names)?;
        }
        let interpreter = vm.get_static("AbstractInterpreter::_code")?;
        let start = vm.get(interpreter, "StubQueue::_stub_buffer")?;
        let size = vm.get(interpreter, "StubQueue::_buffer_limit")?;
        Ok(Self {
            vm,
            call_stub_return: vm.get_static("StubRoutines::_call_stub_return_address")?,
            pc_desc_size: tables.size("PcDesc")?.max(1),
            narrow_oop_location: tables.constant("Location::narrowoop")? as u32,
            interpreter: start..start.plus(size),
            heaps: CodeHeap::read_all(vm)?,
            block_used: tables.field("HeapBlock::Header::_used")?,
            block_header_size: tables.size("HeapBlock")?,
            blob_name: tables.field("CodeBlob::_name")?,
            blob_size: tables.field("CodeBlob::_size")?,
            frame_size: tables.field("CodeBlob::_frame_size")?,
            method: tables.field("nmethod::_method|CompiledMethod::_method")?,
        })
    }

    pub fn contains(&self, pc: u64) -> bool {
        self.heap_with(pc).is_some()
    }

    pub fn is_interpreter(&self, pc: u64) -> bool {
        self.interpreter.contains(&pc)
    }

    pub fn is_nmethod(&self, pc: u64) -> bool {
        self.blob(pc).is_ok_and(|blob| blob.method.is_some())
    }

    pub fn is_java(&self, pc: u64) -> bool {
        self.is_interpreter(pc) || self.is_nmethod(pc)
    }

    /// Whether `pc` is in a vtable, itable or inline cache stub. Those only jump, and have no
    /// frame.
    pub fn is_dispatch_stub(&self, pc: u64) -> bool {
        let name = self.blob(pc).and_then(|blob| self.name(blob.address));
        name.is_ok_and(|name| name.contains("table") || name.contains("InlineCache"))
    }

    /// Whether a return address in Java code follows a compiled call that cannot reach a safepoint,
    /// and so has no PcDesc. Such a call never leads to a Java method.
    pub fn is_after_leaf_call(&self, pc: u64) -> bool {
        if self.is_interpreter(pc) {
            return false;
        }
        let Ok(blob) = self.blob(pc) else {
            return false;
        };
        let scopes = DebugInfo::read(self, &blob).and_then(|info| info.scopes_at(pc));
        scopes.is_err()
    }

    pub fn blob(&self, pc: u64) -> Result<Blob, Fault> {
        let memory = self.vm.memory;
        let heap = self.heap_with(pc).ok_or(Fault::UnknownCode)?;
        let block = heap.block_start(self.vm, pc)?;
        let address = block.plus(self.block_header_size);
        if memory.get(block, self.block_used)? == 0
            || pc.wrapping_sub(address) >= memory.get(address, self.blob_size)?
        {
            return Err(Fault::UnknownCode);
        }
        let method = match self.name(address)?.as_str() {
            "nmethod" | "native nmethod" => Some(memory.get(address, self.method)?),
            _ => None,
        };
        let frame_words = memory.get(address, self.frame_size)? as i32;
        Ok(Blob {
            address,
            frame_size: frame_words.max(0) as u64 * 8,
            method,
        })
    }

    /// The address of the first instruction.
    pub fn code_begin(&self, blob: &Blob) -> Result<u64, Fault> {
        self.field(blob, "CodeBlob::_code_begin")
            .or_else(|_| self.section(blob, "CodeBlob::_code_offset"))
    }

    /// The number of the compilation that has made an nmethod.
    pub fn compile_id(&self, blob: &Blob) -> Option<u64> {
        blob.method?;
        self.field(blob, "nmethod::_compile_id").ok()
    }

    /// How far from the first instruction the prologue ends.
    pub fn frame_complete_offset(&self, blob: &Blob) -> Result<u64, Fault> {
        self.field(blob, "CodeBlob::_frame_complete_offset")
    }

    /// Where a frame keeps its true return address, if `pc` is the handler that deoptimisation has
    /// put in its place.
    pub fn original_pc_offset(&self, blob: &Blob, pc: u64) -> Result<Option<u64>, Fault> {
        if pc < self.section(blob, "nmethod::_stub_offset")? {
            return Ok(None);
        }
        self.field(blob, "nmethod::_orig_pc_offset").map(Some)
    }

    /// Where the frame of a stub keeps the anchor of the Java frames beneath it, if it is a stub
    /// through which native code calls Java by the foreign function API.
    pub fn upcall_anchor_offset(&self, blob: &Blob) -> Result<Option<u64>, Fault> {
        let Ok(offset) = self.field(blob, "UpcallStub::_frame_data_offset") else {
            return Ok(None);
        };
        let is_upcall = self.name(blob.address)?.contains("upcall_stub");
        Ok(is_upcall.then_some(offset))
    }

    /// A field of a blob. This fails on a release that does not have the field.
    pub(super) fn field(&self, blob: &Blob, names: &str) -> Result<u64, Fault> {
        let field = self.vm.tables.optional(names);
        let field = field.ok_or(Fault::DamagedDebugInfo)?;
        self.vm.memory.get(blob.address, field)
    }

    /// The address of a section of a blob, given the field that has its offset.
    pub(super) fn section(&self, blob: &Blob, names: &str) -> Result<u64, Fault> {
        Ok(blob.address.plus(self.field(blob, names)?))
    }

    fn heap_with(&self, pc: u64) -> Option<&CodeHeap> {
        self.heaps.iter().find(|heap| heap.range.contains(&pc))
    }

    pub(super) fn name(&self, blob: u64) -> Result<String, Fault> {
        let memory = self.vm.memory;
        memory.c_string(memory.get(blob, self.blob_name)?)
    }
}
