//! aarch64, where a call leaves the return address in the link register, and the callee stores it
//! beside the frame pointer (frame_aarch64.hpp).

mod instruction;

use self::instruction::Instruction;
use super::{Arch, Cpu, InterpreterSlots};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::source::Registers;
use crate::memory::stack::{Blob, CodeCache, RawFrame, StackCopy};

const BCP: usize = 22;
/// The `VMReg` of x29, the only register that survives a Java call.
const FP: u32 = 58;
/// Linux gives out higher addresses only to a process that asks for them, and HotSpot does not.
const ADDRESS_BITS: u32 = 48;
const DEEPEST_NATIVE_CALL: usize = 32;
/// Fewer instructions than this lie between the end of a frame and the return.
const LONGEST_EPILOGUE: u64 = 8;
const LONGEST_PROLOGUE: u64 = 64;
/// Loading a C function's address and calling it takes no more instructions than this.
const LONGEST_CALL: u64 = 6;

pub struct Aarch64;

impl Arch for Aarch64 {
    fn cpu(&self, registers: &Registers) -> Cpu {
        let frame = RawFrame {
            pc: registers.pc(),
            sp: registers.sp(),
            fp: registers.x(29),
        };
        Cpu {
            frame,
            bcp: registers.x(BCP),
            link: without_signature(registers.x(30)),
        }
    }

    fn interpreter_slots(&self, version: u64) -> InterpreterSlots {
        // JDK 9 added a slot for the mirror of the method's class, and one to keep the alignment.
        let bcp = if version == 8 { -7 } else { -9 };
        InterpreterSlots {
            sender_sp: -1,
            method: -3,
            bcp,
            monitor_top: bcp - 1,
        }
    }

    fn call_wrapper_slot(&self) -> i64 {
        -8
    }

    fn bytes_below_anchor(&self) -> u64 {
        8
    }

    /// C2's calls into the VM may push their pc instead of noting it in the anchor (aarch64.ad).
    fn anchored_frame(&self, stack: &StackCopy, mut anchor: RawFrame) -> Result<RawFrame, Fault> {
        if anchor.pc == 0 {
            anchor.pc = stack.word(anchor.sp.slot(-1))?;
        }
        anchor.pc = without_signature(anchor.pc);
        Ok(anchor)
    }

    fn caller_above(&self, stack: &StackCopy, end: u64) -> Result<RawFrame, Fault> {
        Ok(RawFrame {
            pc: without_signature(stack.word(end.slot(-1))?),
            fp: stack.word(end.slot(-2))?,
            sp: end,
        })
    }

    fn caller_by_fp(&self, stack: &StackCopy, frame: RawFrame) -> Result<RawFrame, Fault> {
        self.caller_above(stack, frame.fp.slot(2))
    }

    fn saved_register(&self, frame: RawFrame, number: u32) -> Option<u64> {
        (number == FP).then_some(frame.fp)
    }

    /// The prologues and epilogues are those of `build_frame` and `remove_frame`, and of `enter`
    /// and `leave` (macroAssembler_aarch64.cpp).
    fn caller_of_running(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        blob: &Blob,
        cpu: Cpu,
    ) -> Result<RawFrame, Fault> {
        let frame = cpu.frame;
        let executed = frame.pc.wrapping_sub(code.code_begin(blob)?) / 4;
        if executed * 4 < code.frame_complete_offset(blob)? {
            let prologue = instructions_before(code, frame.pc, executed.min(LONGEST_PROLOGUE))?;
            let built = Prologue::of(&prologue).ok_or(Fault::BetweenFrames)?;
            let end = frame.sp.plus(built.size);
            if built.record_depth.is_some() {
                return self.caller_above(stack, end);
            }
            return Ok(caller_in_registers(cpu, end));
        }
        if let [Instruction::PopRecord] = instructions(code, frame.pc, 1)?[..] {
            return self.caller_above(stack, frame.sp.slot(2));
        }
        let before = instructions_before(code, frame.pc, executed.min(LONGEST_EPILOGUE))?;
        if has_removed_frame(&before) {
            return Ok(caller_in_registers(cpu, frame.sp));
        }
        self.caller_above(stack, frame.sp.plus(blob.frame_size))
    }

    fn java_caller(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        cpu: Cpu,
    ) -> Result<RawFrame, Fault> {
        let frame = cpu.frame;
        if code.is_dispatch_stub(frame.pc) && code.is_java(cpu.link) {
            return Ok(caller_in_registers(cpu, frame.sp));
        }
        let mut callee = frame;
        for _ in 0..DEEPEST_NATIVE_CALL {
            if callee.fp < callee.sp {
                break;
            }
            let Ok(mut caller) = self.caller_by_fp(stack, callee) else {
                break;
            };
            if !code.is_java(caller.pc) {
                callee = caller;
                continue;
            }
            // Compiled code uses x29 freely, so the chain may have skipped Java frames. It has not
            // if this call was no Java call, or if no return address lies in between.
            if !code.is_after_leaf_call(caller.pc)
                && (code.is_java(cpu.link) && cpu.link != caller.pc
                    || self.has_java_pc_between(code, stack, frame, caller))
            {
                break;
            }
            if code.is_interpreter(caller.pc) {
                return Ok(caller);
            }
            if !code.contains(callee.pc) {
                caller.sp = end_of_c_frame(code, callee, caller.pc).ok_or(Fault::BetweenFrames)?;
            }
            if let [Instruction::Release(bytes)] = instructions(code, caller.pc, 1)?[..] {
                caller.sp = caller.sp.plus(bytes);
            }
            // A tail call or a stub that saves registers first gives a wrong end, which shows here.
            let end = caller.sp.plus(code.blob(caller.pc)?.frame_size);
            let next = self.caller_above(stack, end)?.pc;
            if next == code.call_stub_return || code.is_java(next) && !code.is_after_leaf_call(next)
            {
                return Ok(caller);
            }
            break;
        }
        Err(Fault::BetweenFrames)
    }

    fn return_address(&self, word: u64) -> u64 {
        without_signature(word)
    }
}

/// Pointer authentication signs a return address in the bits that addresses do not use.
fn without_signature(pc: u64) -> u64 {
    pc & ((1 << ADDRESS_BITS) - 1)
}

/// The caller of a frame that ends at `end`, while x29 and x30 still or again are the caller's.
fn caller_in_registers(cpu: Cpu, end: u64) -> RawFrame {
    RawFrame {
        pc: cpu.link,
        sp: end,
        fp: cpu.frame.fp,
    }
}

fn instructions(code: &CodeCache, start: u64, count: u64) -> Result<Vec<Instruction>, Fault> {
    let bytes = code.vm.memory.bytes(start, count * 4)?;
    let (words, _) = bytes.as_chunks();
    Ok(words.iter().copied().map(Instruction::decode).collect())
}

fn instructions_before(code: &CodeCache, pc: u64, count: u64) -> Result<Vec<Instruction>, Fault> {
    instructions(code, pc.wrapping_sub(count * 4), count)
}

/// What the first instructions of a function have done to the stack.
#[derive(Default)]
struct Prologue {
    size: u64,
    /// How far below the end of the frame x29 and x30 have been stored.
    record_depth: Option<u64>,
}

impl Prologue {
    /// Gives nothing if the instructions do not tell the size.
    fn of(instructions: &[Instruction]) -> Option<Self> {
        let mut prologue = Self::default();
        for &instruction in instructions {
            match instruction {
                Instruction::Reserve(bytes) => prologue.size += bytes,
                Instruction::ReserveUnknown => return None,
                Instruction::PushRecord(bytes) => {
                    prologue.size += bytes;
                    prologue.record_depth = Some(prologue.size);
                }
                Instruction::StoreRecord(offset) => {
                    prologue.record_depth = Some(prologue.size.checked_sub(offset)?);
                }
                _ => {}
            }
        }
        Some(prologue)
    }
}

/// Whether an epilogue lies in these instructions, and leads straight to their end.
fn has_removed_frame(mut before: &[Instruction]) -> bool {
    loop {
        match before {
            [.., Instruction::PopRecord]
            | [.., Instruction::LoadRecord, Instruction::Release(_)] => return true,
            [] | [.., Instruction::Leave] => return false,
            [earlier @ .., _] => before = earlier,
        }
    }
}

/// The end of the frame of the C function that returns to `return_pc`. Its frame pointer points at
/// the bottom of the frame, so the size comes from the prologue of the function that was called.
fn end_of_c_frame(code: &CodeCache, frame: RawFrame, return_pc: u64) -> Option<u64> {
    let mut function = 0;
    for instruction in instructions_before(code, return_pc, LONGEST_CALL).ok()? {
        match instruction {
            Instruction::SetScratch(bits) => function = bits,
            Instruction::ExtendScratch(bits) => function |= bits,
            _ => {}
        }
    }
    let start = instructions(code, function, LONGEST_PROLOGUE).ok()?;
    let stores_record = |instruction: &Instruction| {
        matches!(
            instruction,
            Instruction::PushRecord(_) | Instruction::StoreRecord(_)
        )
    };
    let last = start.iter().position(stores_record)?;
    Some(frame.fp.plus(Prologue::of(&start[..=last])?.record_depth?))
}
