//! How Linux lays out a thread's registers, in a core file and in the frame of a signal handler.

use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::source::Registers;
use crate::memory::stack::StackCopy;

/// The size of the part of a `siginfo_t` that tells a signal's number, origin and address.
pub const SIGINFO_SIZE: usize = 24;

pub struct KernelAbi {
    /// How many words the register set `NT_PRSTATUS` has.
    pub register_count: usize,
    /// The place in that set of the number of the system call that a thread is in.
    pub system_call: usize,
    pub wait4: u64,
    /// Where the register set `NT_PRFPREG` has the vector registers, 16 bytes for each.
    pub vector_registers: std::ops::Range<usize>,
    /// Gives the signal frame that begins at an address, if what lies there looks like one.
    pub signal_frame: fn(&StackCopy, u64) -> Result<Option<SignalFrame>, Fault>,
}

/// An `rt_sigframe`, which the kernel pushes before it calls a handler.
pub struct SignalFrame {
    /// The registers of the code that the signal interrupted.
    pub registers: Registers,
    /// The address of the `siginfo_t`.
    pub info: u64,
    /// The address to which the handler's frame pointers lead.
    pub link: u64,
}

impl KernelAbi {
    pub fn of_machine(machine: u16) -> Option<&'static Self> {
        match machine {
            libc::EM_X86_64 => Some(&Self {
                register_count: 27,
                system_call: 15,
                wait4: 61,
                vector_registers: 160..416,
                signal_frame: x86_64_signal_frame,
            }),
            libc::EM_AARCH64 => Some(&Self {
                register_count: 34,
                system_call: 8,
                wait4: 260,
                vector_registers: 0..512,
                signal_frame: aarch64_signal_frame,
            }),
            _ => None,
        }
    }
}

/// The frame is a return address, a `ucontext` and a `siginfo_t` (arch/x86/include/asm/sigframe.h).
fn x86_64_signal_frame(stack: &StackCopy, start: u64) -> Result<Option<SignalFrame>, Fault> {
    /// For each of the first registers of a `sigcontext`, its place in `user_regs_struct`.
    const PLACES: [usize; 17] = [9, 8, 7, 6, 3, 2, 1, 0, 14, 13, 4, 5, 12, 10, 11, 19, 16];
    const SEGMENTS: i64 = 18;
    const FPSTATE: i64 = 23;
    const USER_CODE_SEGMENT: u16 = 0x33;
    /// The floating-point state follows the frame, at the next multiple of 64.
    const FPSTATE_DISTANCES: std::ops::Range<u64> = 440..576;

    let context = start.slot(6);
    let fpstate = stack.word(context.slot(FPSTATE))?;
    if stack.word(context.slot(SEGMENTS))? as u16 != USER_CODE_SEGMENT
        || !FPSTATE_DISTANCES.contains(&fpstate.wrapping_sub(start))
    {
        return Ok(None);
    }
    let mut registers = Registers::default();
    for (index, place) in PLACES.into_iter().enumerate() {
        registers.words_mut()[place] = stack.word(context.slot(index as i64))?;
    }
    Ok(Some(SignalFrame {
        registers,
        info: start.slot(39),
        link: start.slot(-1),
    }))
}

/// The frame is a `siginfo_t` and a `ucontext`. The kernel puts a frame record above it, just
/// under the interrupted code's stack pointer (arch/arm64/kernel/signal.c).
fn aarch64_signal_frame(stack: &StackCopy, start: u64) -> Result<Option<SignalFrame>, Fault> {
    const X0: i64 = 39;
    const SP: i64 = X0 + 31;
    const FIRST_RECORD: i64 = 74;
    const FPSIMD_MAGIC: u32 = 0x4650_8001;

    if stack.word(start.slot(FIRST_RECORD))? as u32 != FPSIMD_MAGIC {
        return Ok(None);
    }
    let mut registers = Registers::default();
    for (index, register) in registers.words_mut().iter_mut().enumerate() {
        *register = stack.word(start.slot(X0 + index as i64))?;
    }
    Ok(Some(SignalFrame {
        registers,
        info: start,
        link: stack.word(start.slot(SP))?.slot(-2) & !15,
    }))
}
