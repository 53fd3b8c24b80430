//! What the tables do not tell about x86-64: the interpreter's frame, and where a running thread's first frame is.

use super::code::{Blob, Code};
use super::pages::Address;
use super::stack::{Frame, Stack};
use super::{Read, Vm};
use crate::sys::ptrace::Registers;

/// The number that compiled code's debug information has for rbp, the only register that survives a call.
pub const FRAME_POINTER: u32 = 10;

const BETWEEN_FRAMES: &str = "the thread was entering or leaving a method";
const DEEPEST_NATIVE_CALL: usize = 32;

/// The slots of an interpreted frame, in words from its frame pointer.
pub struct InterpreterSlots {
    pub caller_sp: i64,
    pub method: i64,
    pub bytecode: i64,
    /// Points at the latest monitor. They begin just below this slot, two words each.
    pub monitors: i64,
}

impl InterpreterSlots {
    pub fn of(vm: &Vm) -> Self {
        // JDK 9 added a slot for the class.
        let bytecode = if vm.version == 8 { -7 } else { -8 };
        Self {
            caller_sp: -1,
            method: -3,
            bytecode,
            monitors: bytecode - 1,
        }
    }
}

/// What matters of a stopped thread's registers.
#[derive(Clone, Copy)]
pub struct Cpu {
    pub frame: Frame,
    /// The interpreter keeps its place in the bytecode here, and stores it in the frame only for a call.
    pub bytecode: u64,
}

impl Cpu {
    pub fn of(registers: &Registers) -> Self {
        let (r13, rbp, rip, rsp) = (registers[2], registers[4], registers[16], registers[19]);
        Self {
            frame: Frame {
                pc: rip,
                sp: rsp,
                fp: rbp,
            },
            bytecode: r13,
        }
    }
}

/// The caller of a frame that ends at `end`: a call has pushed the return address, and the callee then rbp.
pub fn caller_above(stack: &Stack, end: u64) -> Read<Frame> {
    Ok(Frame {
        pc: stack.word(end.slot(-1))?,
        fp: stack.word(end.slot(-2))?,
        sp: end,
    })
}

/// The caller of a compiled method that was stopped at any instruction, when its frame may be half built.
pub fn caller_of_running(
    code: &Code,
    vm: &Vm,
    stack: &Stack,
    blob: &Blob,
    frame: Frame,
) -> Read<Frame> {
    let start = code.first_instruction(blob)?;
    let before = vm.memory.bytes(
        frame.pc.wrapping_sub(32).max(start),
        frame.pc.wrapping_sub(start).min(32),
    )?;
    let with_rbp_intact = |words: i64| {
        Ok(Frame {
            pc: stack.word(frame.sp.slot(words - 1))?,
            sp: frame.sp.slot(words),
            fp: frame.fp,
        })
    };
    // The end of the last `add rsp` (0xc4) or `sub rsp` (0xec) before here.
    let after_adjusting = |opcode: u8| {
        let end = |at: usize| match before[at..] {
            [0x48, 0x83, found, ..] if found == opcode => Some(at + 4),
            [0x48, 0x81, found, ..] if found == opcode => Some(at + 7),
            _ => None,
        };
        (0..before.len())
            .rev()
            .find_map(end)
            .and_then(|end| before.get(end..))
    };
    const PUSH_RBP: u8 = 0x55;
    const POP_RBP: u8 = 0x5d;
    const RET: u8 = 0xc3;

    if frame.pc.wrapping_sub(start) < code.field(blob, "CodeBlob::_frame_complete_offset")? {
        return match (after_adjusting(0xec), before.last()) {
            (Some(_), _) => with_rbp_intact(blob.frame_size as i64 / 8),
            (None, Some(&PUSH_RBP)) => with_rbp_intact(2),
            (None, _) => with_rbp_intact(1),
        };
    }
    match after_adjusting(0xc4) {
        Some([]) if vm.memory.number(frame.pc, 1)? == u64::from(POP_RBP) => {
            caller_above(stack, frame.sp.slot(2))
        }
        // Between there and the return comes only the safepoint poll.
        Some([POP_RBP, since @ ..]) if since.len() < 16 && !since.contains(&RET) => {
            with_rbp_intact(1)
        }
        _ => caller_above(stack, frame.sp.plus(blob.frame_size)),
    }
}

/// The Java frame beneath a stub or a C function that Java code has called without leaving an anchor.
pub fn java_caller(code: &Code, stack: &Stack, frame: Frame) -> Read<Frame> {
    let is_java =
        |pc| code.is_interpreter(pc) || code.blob(pc).is_ok_and(|blob| blob.method.is_some());
    let top = stack.word(frame.sp)?;
    let only_jumps = code
        .blob(frame.pc)
        .and_then(|blob| code.name(blob.address))
        .is_ok_and(|name| name.contains("table") || name.contains("InlineCache"));
    if only_jumps && is_java(top) {
        return Ok(Frame {
            pc: top,
            sp: frame.sp.slot(1),
            fp: frame.fp,
        });
    }
    let mut caller = frame;
    for _ in 0..DEEPEST_NATIVE_CALL {
        if caller.fp < caller.sp {
            break;
        }
        caller = caller_above(stack, caller.fp.slot(2)).map_err(|_| BETWEEN_FRAMES)?;
        if is_java(caller.pc) {
            // Compiled code uses rbp freely, so the chain may have skipped Java frames. It has not if the call was no
            // Java call, or if no return address lies in between.
            let is_leaf_call = !code.is_interpreter(caller.pc)
                && code
                    .blob(caller.pc)
                    .is_ok_and(|blob| code.scopes_at(&blob, caller.pc).is_err());
            let mut between = (frame.sp..caller.sp.slot(-1)).step_by(8);
            if is_leaf_call
                || !between.any(|at| {
                    stack
                        .word(at)
                        .is_ok_and(|word| code.is_generated(word) && is_java(word))
                })
            {
                return Ok(caller);
            }
            break;
        }
    }
    Err(BETWEEN_FRAMES)
}
