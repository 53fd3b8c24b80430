//! What HotSpot's tables do not tell about an architecture. Each architecture has one file.
//!
//! The choice is made at run time, because a core file may come from another kind of machine.

mod aarch64;
mod kernel;
mod x86_64;

pub use kernel::{KernelAbi, SIGINFO_SIZE, SignalFrame};

use super::address::Address;
use super::fault::Fault;
use super::source::Registers;
use super::stack::{Blob, CodeCache, RawFrame, StackCopy};

/// The architecture with this ELF machine number, if its stacks can be read.
pub fn of_machine(machine: u16) -> Option<&'static dyn Arch> {
    match machine {
        libc::EM_AARCH64 => Some(&aarch64::Aarch64),
        libc::EM_X86_64 => Some(&x86_64::X86_64),
        _ => None,
    }
}

pub trait Arch {
    fn cpu(&self, registers: &Registers) -> Cpu;

    /// `version` is the feature version of Java.
    fn interpreter_slots(&self, version: u64) -> InterpreterSlots;

    /// The slot in which an entry frame points at its `JavaCallWrapper`.
    fn call_wrapper_slot(&self) -> i64;

    /// How many bytes below an anchor's stack pointer [`Arch::anchored_frame`] may read.
    fn bytes_below_anchor(&self) -> u64;

    /// The frame that a `JavaFrameAnchor` names. The anchor has a stack pointer, but may lack a pc.
    fn anchored_frame(&self, stack: &StackCopy, anchor: RawFrame) -> Result<RawFrame, Fault>;

    /// The caller of a whole frame that ends at the address `end`.
    fn caller_above(&self, stack: &StackCopy, end: u64) -> Result<RawFrame, Fault>;

    /// The caller of a frame that has a frame pointer, as every interpreted frame does.
    fn caller_by_fp(&self, stack: &StackCopy, frame: RawFrame) -> Result<RawFrame, Fault>;

    /// The frame pointer of an interpreted frame in a `StackChunk`, given what
    /// [`Arch::caller_above`] found. It is saved there in words from its own slot.
    fn fp_in_chunk(&self, frame: RawFrame) -> u64 {
        frame.sp.slot(-2).slot(frame.fp as i64)
    }

    /// The slot in which an interpreted frame points at its first local.
    fn locals_slot(&self, version: u64) -> i64 {
        self.interpreter_slots(version).bcp + 1
    }

    /// The value that a register has in a frame that has made a call, if the register survives
    /// calls. `number` is the `VMReg` by which debug information names it.
    fn saved_register(&self, frame: RawFrame, number: u32) -> Option<u64>;

    /// The caller of a compiled method that was stopped at any instruction, when its frame may be
    /// half built.
    fn caller_of_running(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        blob: &Blob,
        cpu: Cpu,
    ) -> Result<RawFrame, Fault>;

    /// The Java frame beneath a running stub or C function that was called without an anchor.
    fn java_caller(&self, code: &CodeCache, stack: &StackCopy, cpu: Cpu)
    -> Result<RawFrame, Fault>;

    /// The address to which a saved return address leads.
    fn return_address(&self, word: u64) -> u64 {
        word
    }

    /// Whether a word that could return into Java code lies between a frame and its supposed
    /// caller.
    fn has_java_pc_between(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        frame: RawFrame,
        caller: RawFrame,
    ) -> bool {
        for address in (frame.sp..caller.sp.slot(-1)).step_by(8) {
            if let Ok(word) = stack.word(address)
                && code.is_java(self.return_address(word))
            {
                return true;
            }
        }
        false
    }
}

/// What matters of a stopped thread's registers.
#[derive(Clone, Copy)]
pub struct Cpu {
    pub frame: RawFrame,
    /// The interpreter keeps its bytecode pointer in a register, and stores it in the frame only
    /// for a call.
    pub bcp: u64,
    /// The link register, or 0 on an architecture that has none.
    pub link: u64,
}

/// The slots of an interpreted frame, in words from its frame pointer.
#[derive(Clone, Copy)]
pub struct InterpreterSlots {
    pub sender_sp: i64,
    pub method: i64,
    pub bcp: i64,
    /// This slot points at the latest monitor. The monitors begin just below it.
    pub monitor_top: i64,
}
