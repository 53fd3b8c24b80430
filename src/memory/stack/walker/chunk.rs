//! The frames that a virtual thread has left on the heap (stackChunkFrameStream.inline.hpp).
//!
//! A `StackChunk` holds them as a stack did, except that each pointer into the stack has become a
//! distance in words, so that a collector can move the chunk.

use super::{Physical, Walker};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::stack::debug_info::OopPlace;
use crate::memory::stack::{RawFrame, StackCopy, Trace};
use crate::snapshot::Frame;

/// The return address and the frame pointer of a frame lie in the words below its stack pointer.
const LINK_WORDS: i64 = 2;
/// This much holds the deepest stack that a JVM prints.
const LARGEST_COPY: u64 = 512 << 10;
/// Every chunk but the newest has a frame, and a walk ends after a few thousand of those.
const MOST_CHUNKS: usize = 8192;

// These are the flags of a chunk that a collector has transformed (stackChunkOop.hpp).
const GC_MODE: u64 = 1 << 3;
const HAS_BITMAP: u64 = 1 << 4;

pub struct Chunk {
    pub stack: StackCopy,
    sp: u64,
    bottom: u64,
    flags: u64,
}

impl Chunk {
    pub fn has_bitmap(&self) -> bool {
        self.flags & HAS_BITMAP != 0
    }
}

impl Walker<'_> {
    /// Walks the chunks of a `Continuation`. The monitors in the trace are addresses, and no oops.
    pub fn walk_continuation(&mut self, continuation: u64) -> Result<Trace, Fault> {
        let mut trace = Trace::default();
        trace.frames.reserve(20);
        let mut address = self.objects.reference(continuation, "tail")?;
        for _ in 0..MOST_CHUNKS {
            if address == 0 {
                return Ok(trace);
            }
            self.walk_chunk(&self.copy_chunk(address)?, &mut trace)?;
            if trace.incomplete.is_some() {
                return Ok(trace);
            }
            address = self.objects.reference(address, "parent")?;
        }
        Err(Fault::OutsideStack)
    }

    /// Whether Java leaves this frame out of its stack traces, as it does a lambda's adapter.
    pub fn is_hidden(&self, frame: &Frame) -> bool {
        self.decoder.is_hidden(frame)
    }

    pub(in crate::memory::stack) fn copy_chunk(&self, chunk: u64) -> Result<Chunk, Fault> {
        let objects = self.objects;
        // The stack follows the fields. The low bits of their size are flags.
        let fields_size = objects.classes.layout_helper(objects.klass(chunk)?)? as u64 & !7;
        let address_in = |name| -> Result<u64, Fault> {
            let words = objects.number(chunk, name, 4)?;
            Ok(chunk.plus(fields_size).slot(words as i64))
        };
        let sp = address_in("sp")?;
        let end = address_in("size")?;
        // Early builds of JDK 21 note how many words of arguments lie beneath the frames.
        let bottom = match address_in("bottom") {
            Ok(bottom) => bottom,
            Err(_) => end.slot(-(objects.number(chunk, "argsize", 4)? as i64)),
        };
        let start = sp.slot(-LINK_WORDS);
        let mut length = end.saturating_sub(start);
        // A thorough walker is given only chunks that are known to lie in the heap.
        if self.physical.is_none() {
            length = length.min(LARGEST_COPY);
        }
        let bytes = self.vm.memory.current_bytes(start, length)?;
        Ok(Chunk {
            stack: StackCopy { start, bytes },
            sp,
            bottom,
            flags: objects.number(chunk, "flags", 1)?,
        })
    }

    pub(in crate::memory::stack) fn walk_chunk(
        &mut self,
        chunk: &Chunk,
        trace: &mut Trace,
    ) -> Result<(), Fault> {
        let stack = &chunk.stack;
        // An interpreted callee extends its caller's frame, so `sp` may lie below `unextended_sp`.
        let mut sp = chunk.sp;
        let mut unextended_sp = sp;
        while sp.slot(LINK_WORDS) < chunk.bottom {
            if trace.frames.len() >= self.most_frames {
                trace.incomplete = Some(Fault::TooDeep);
                return Ok(());
            }
            let mut frame = self.arch.caller_above(stack, sp)?;
            let callee_sp = sp;
            if self.code.is_interpreter(frame.pc) {
                frame.fp = self.arch.fp_in_chunk(frame);
                let relative_sp = self.interpreted_frame_in(chunk, frame, trace)?;
                let locals_slot = frame.fp.slot(self.arch.locals_slot(self.vm.version));
                let first_local = frame.fp.slot(stack.word(locals_slot)? as i64);
                if first_local.slot(1) >= chunk.bottom {
                    return Ok(());
                }
                sp = self.arch.caller_by_fp(stack, frame)?.sp;
                unextended_sp = frame.fp.slot(relative_sp);
            } else {
                frame.sp = unextended_sp;
                sp = unextended_sp.plus(self.compiled_frame_in(chunk, frame, trace)?);
                unextended_sp = sp;
            }
            if sp <= callee_sp {
                return Err(Fault::OutsideStack);
            }
        }
        Ok(())
    }

    /// Adds an interpreted frame, and gives its caller's stack pointer in words from its own fp.
    fn interpreted_frame_in(
        &mut self,
        chunk: &Chunk,
        frame: RawFrame,
        trace: &mut Trace,
    ) -> Result<i64, Fault> {
        let known_monitors = trace.monitors.len();
        let bcp = chunk.stack.word(frame.fp.slot(self.slots.bcp))?;
        let caller = self.interpreted_frame(&chunk.stack, frame, bcp, trace)?;
        for (_, oop) in &mut trace.monitors[known_monitors..] {
            *oop = self.object_in(chunk, *oop)?;
        }
        Ok(caller.sp as i64)
    }

    /// Adds the Java frames of an nmethod, or none for a stub, and gives the size of the frame.
    fn compiled_frame_in(
        &mut self,
        chunk: &Chunk,
        frame: RawFrame,
        trace: &mut Trace,
    ) -> Result<u64, Fault> {
        let site = self.call_site_of(&chunk.stack, frame)?;
        for (java_frame, monitors) in &site.frames {
            for &place in monitors {
                let oop = self.oop_at(&chunk.stack, frame, place).unwrap_or(0);
                let is_wide_and_in_chunk = match place {
                    OopPlace::Stack { is_narrow, .. } => !is_narrow,
                    OopPlace::Register { is_narrow, .. } => !is_narrow,
                    OopPlace::Constant(_) => false,
                };
                trace.add_monitor(if is_wide_and_in_chunk {
                    self.object_in(chunk, oop)?
                } else {
                    self.objects.locked(oop)?
                });
            }
            trace.frames.push(java_frame.clone());
        }
        let frame_size = site.blob.frame_size;
        self.note(Physical::Compiled { frame, site });
        Ok(frame_size)
    }

    /// The locked object behind a wide oop of a chunk. A collector that transforms a chunk gives
    /// its oops the form that those in fields have: compressed, or coloured.
    fn object_in(&self, chunk: &Chunk, oop: u64) -> Result<u64, Fault> {
        let form = if self.objects.has_narrow_oops() {
            HAS_BITMAP
        } else {
            GC_MODE
        };
        if oop == 0 || chunk.flags & form != 0 {
            return self.objects.in_field(oop);
        }
        self.objects.locked(oop)
    }
}
