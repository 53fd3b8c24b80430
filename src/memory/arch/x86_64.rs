//! x86-64, where a call pushes the return address and the callee then pushes rbp (frame_x86.hpp).

use super::{Arch, Cpu, InterpreterSlots};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::source::Registers;
use crate::memory::stack::{Blob, CodeCache, RawFrame, StackCopy};

/// The `VMReg` of rbp, the only register that survives a Java call.
const RBP: u32 = 10;
const DEEPEST_NATIVE_CALL: usize = 32;
/// How many bytes before the pc are searched for a prologue or an epilogue.
const LOOK_BACK: u64 = 32;
/// A safepoint poll, which is all that comes between `pop rbp` and `ret`, is shorter than this.
const LONGEST_POLL: usize = 16;

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const RET: u8 = 0xc3;
/// The ModRM bytes of `add rsp, imm` and `sub rsp, imm`.
const ADD_RSP: u8 = 0xc4;
const SUB_RSP: u8 = 0xec;

pub struct X86_64;

impl Arch for X86_64 {
    fn cpu(&self, registers: &Registers) -> Cpu {
        let frame = RawFrame {
            pc: registers.rip(),
            sp: registers.rsp(),
            fp: registers.rbp(),
        };
        Cpu {
            frame,
            bcp: registers.r13(),
            link: 0,
        }
    }

    fn interpreter_slots(&self, version: u64) -> InterpreterSlots {
        // JDK 9 added a slot for the mirror of the method's class.
        let bcp = if version == 8 { -7 } else { -8 };
        InterpreterSlots {
            sender_sp: -1,
            method: -3,
            bcp,
            monitor_top: bcp - 1,
        }
    }

    fn call_wrapper_slot(&self) -> i64 {
        -6
    }

    fn bytes_below_anchor(&self) -> u64 {
        8
    }

    /// A call into the VM need not note its pc, because the call itself pushes it.
    fn anchored_frame(&self, stack: &StackCopy, mut anchor: RawFrame) -> Result<RawFrame, Fault> {
        if anchor.pc == 0 {
            anchor.pc = stack.word(anchor.sp.slot(-1))?;
        }
        Ok(anchor)
    }

    fn caller_above(&self, stack: &StackCopy, end: u64) -> Result<RawFrame, Fault> {
        Ok(RawFrame {
            pc: stack.word(end.slot(-1))?,
            fp: stack.word(end.slot(-2))?,
            sp: end,
        })
    }

    fn caller_by_fp(&self, stack: &StackCopy, frame: RawFrame) -> Result<RawFrame, Fault> {
        self.caller_above(stack, frame.fp.slot(2))
    }

    fn saved_register(&self, frame: RawFrame, number: u32) -> Option<u64> {
        (number == RBP).then_some(frame.fp)
    }

    fn caller_of_running(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        blob: &Blob,
        cpu: Cpu,
    ) -> Result<RawFrame, Fault> {
        let frame = cpu.frame;
        let memory = code.vm.memory;
        let offset = frame.pc.wrapping_sub(code.code_begin(blob)?);
        let length = offset.min(LOOK_BACK);
        let before = memory.bytes(frame.pc.wrapping_sub(length), length)?;

        if offset < code.frame_complete_offset(blob)? {
            let words_pushed = if bytes_after_last(SUB_RSP, &before).is_some() {
                blob.frame_size as i64 / 8
            } else if before.last() == Some(&PUSH_RBP) {
                2
            } else {
                1
            };
            return caller_with_same_rbp(stack, frame, words_pushed);
        }
        match bytes_after_last(ADD_RSP, &before) {
            Some([]) if memory.number(frame.pc, 1)? == u64::from(POP_RBP) => {
                self.caller_above(stack, frame.sp.slot(2))
            }
            Some([POP_RBP, poll @ ..]) if poll.len() < LONGEST_POLL && !poll.contains(&RET) => {
                caller_with_same_rbp(stack, frame, 1)
            }
            _ => self.caller_above(stack, frame.sp.plus(blob.frame_size)),
        }
    }

    fn java_caller(
        &self,
        code: &CodeCache,
        stack: &StackCopy,
        cpu: Cpu,
    ) -> Result<RawFrame, Fault> {
        let frame = cpu.frame;
        let direct_caller = caller_with_same_rbp(stack, frame, 1)?;
        if code.is_dispatch_stub(frame.pc) && code.is_java(direct_caller.pc) {
            return Ok(direct_caller);
        }
        let mut caller = frame;
        for _ in 0..DEEPEST_NATIVE_CALL {
            if caller.fp < caller.sp {
                break;
            }
            caller = self
                .caller_by_fp(stack, caller)
                .or(Err(Fault::BetweenFrames))?;
            if !code.is_java(caller.pc) {
                continue;
            }
            // Compiled code uses rbp freely, so the chain may have skipped Java frames. It has not
            // if this call was no Java call, or if no return address lies in between.
            if code.is_after_leaf_call(caller.pc)
                || !self.has_java_pc_between(code, stack, frame, caller)
            {
                return Ok(caller);
            }
            break;
        }
        Err(Fault::BetweenFrames)
    }
}

/// The caller of a frame that has `words` words, its return address included, while rbp still or
/// again has the caller's value.
fn caller_with_same_rbp(stack: &StackCopy, frame: RawFrame, words: i64) -> Result<RawFrame, Fault> {
    Ok(RawFrame {
        pc: stack.word(frame.sp.slot(words - 1))?,
        sp: frame.sp.slot(words),
        fp: frame.fp,
    })
}

/// The bytes that follow the last `add rsp` or `sub rsp` in `code`.
fn bytes_after_last(mod_rm: u8, code: &[u8]) -> Option<&[u8]> {
    for start in (0..code.len()).rev() {
        match code[start..] {
            [0x48, 0x83, found, ..] if found == mod_rm => return code.get(start + 4..),
            [0x48, 0x81, found, ..] if found == mod_rm => return code.get(start + 7..),
            _ => {}
        }
    }
    None
}
