//! Finding the thread that crashed, and where it was.
//!
//! HotSpot catches a fault, writes its report, and calls `abort` (vmError.cpp). So the core's own
//! signal is SIGABRT, and its registers are in the C library. The first signal and the registers of
//! that moment are further up the same stack, in the frame that the kernel made for the handler.

use foldhash::HashSet;
use nix::sys::signal::Signal;

use super::image::Image;
use super::notes::{Task, int_at};
use crate::memory::address::{Address, words};
use crate::memory::arch::{Arch, SIGINFO_SIZE, SignalFrame};
use crate::memory::source::Registers;
use crate::memory::stack::{RawFrame, StackCopy};

const LARGEST_STACK: u64 = 16 << 20;
/// After an overflow, the stack pointer is at most this far below the stack.
const GUARD_SIZE: u64 = 256 << 10;
/// The C library has no frame pointers, and its `abort` takes less stack than this.
const LIBRARY_FRAMES: u64 = 2048;
const MOST_WAITING_TASKS: usize = 64;

/// A signal that a thread has brought on itself.
#[derive(Clone, Copy)]
pub struct FatalSignal {
    pub signal: Signal,
    /// The address that could not be accessed.
    pub address: Option<u64>,
    /// The thread's registers when the signal came.
    pub registers: Registers,
}

/// The index of the thread that crashed, and its signal. A JVM that was merely dumped has none.
pub fn find(image: &Image, arch: &dyn Arch) -> Option<(usize, FatalSignal)> {
    let tasks = &image.notes.tasks;
    if let Some(last) = FatalSignal::parse(&image.notes.signal, tasks[0].registers) {
        return match outermost_signal_frame(image, arch, &tasks[0]) {
            Some(frame) => Some((0, FatalSignal::in_frame(image, &frame)?)),
            None => Some((0, last)),
        };
    }
    // With -XX:OnError="gcore %p", the thread that crashed is waiting for that command.
    let waiting = (0..tasks.len()).filter(|&index| tasks[index].is_waiting_for_child);
    for index in waiting.take(MOST_WAITING_TASKS) {
        if let Some(frame) = outermost_signal_frame(image, arch, &tasks[index])
            && let Some(signal) = FatalSignal::in_frame(image, &frame)
        {
            return Some((index, signal));
        }
    }
    None
}

impl FatalSignal {
    fn in_frame(image: &Image, frame: &SignalFrame) -> Option<Self> {
        Self::parse(&image.bytes(frame.info, SIGINFO_SIZE)?, frame.registers)
    }

    /// Gives nothing for a signal that ends no process, and for one that was sent with `kill`.
    fn parse(info: &[u8], registers: Registers) -> Option<Self> {
        use Signal::*;
        let signal = Signal::try_from(int_at(info, 0)? as i32).ok()?;
        let code = int_at(info, 8)? as i32;
        let is_fatal = matches!(
            signal,
            SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGABRT | SIGTRAP | SIGSYS
        );
        if !is_fatal || code <= 0 && code != libc::SI_TKILL {
            return None;
        }
        let has_address =
            matches!(signal, SIGSEGV | SIGBUS) && (1..libc::SI_KERNEL).contains(&code);
        Some(Self {
            signal,
            address: words(info).nth(2).filter(|_| has_address),
            registers,
        })
    }
}

/// The frame of the first signal whose handler a thread is still in.
///
/// HotSpot handles many signals in its normal work, and their frames stay behind in unused parts
/// of the stack. So a frame counts only if the chain of frame pointers leads to it.
fn outermost_signal_frame(image: &Image, arch: &dyn Arch, task: &Task) -> Option<SignalFrame> {
    let top = arch.cpu(&task.registers).frame;
    let stack = copy_stack(image, top.sp)?;
    let mut links = HashSet::default();
    follow_frame_pointers(&stack, top, &mut links);

    let mut outermost = None;
    for offset in (0..stack.bytes.len()).step_by(8) {
        let start = stack.start.plus(offset as u64);
        let Ok(Some(frame)) = (image.abi.signal_frame)(&stack, start) else {
            continue;
        };
        if links.contains(&frame.link) {
            // The error handler may itself have crashed, and be in a handler of its own.
            follow_frame_pointers(&stack, arch.cpu(&frame.registers).frame, &mut links);
            outermost = Some(frame);
        }
    }
    outermost
}

/// Adds every address to which frame pointers lead, from any word near the top of a stack.
fn follow_frame_pointers(stack: &StackCopy, top: RawFrame, links: &mut HashSet<u64>) {
    let near_top = (0..LIBRARY_FRAMES)
        .step_by(8)
        .map(|offset| top.sp.plus(offset));
    for mut link in near_top.chain([top.fp]) {
        while let Ok(next) = stack.word(link)
            && next > link
            && links.insert(next)
        {
            link = next;
        }
    }
}

fn copy_stack(image: &Image, sp: u64) -> Option<StackCopy> {
    let segments = image.headers.segments_from(sp);
    let segment = segments.iter().find(|segment| segment.is_writable)?;
    let start = segment.addresses.start.max(sp & !7);
    if start.saturating_sub(sp) > GUARD_SIZE {
        return None;
    }
    let length = segment.addresses.end.checked_sub(start)?.min(LARGEST_STACK);
    let bytes = image.bytes(start, length as usize)?;
    Some(StackCopy { start, bytes })
}
