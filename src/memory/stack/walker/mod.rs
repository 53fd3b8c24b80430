//! Walking a copy of a stack from frame to frame.

mod carrier;
mod chunk;
mod running;

use std::rc::Rc;

use super::code::CodeCache;
use super::debug_info::OopPlace;
use super::decoder::{CallSite, FrameDecoder};
use super::{RawFrame, StackCopy, Trace};
use crate::formats::flags::FlagValue;
use crate::memory::address::Address;
use crate::memory::arch::{Arch, Cpu, InterpreterSlots};
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::Objects;
use crate::memory::vm::Vm;

const MOST_FRAMES: usize = 4096;
const MOST_MONITORS_IN_FRAME: u64 = 256;
/// A `BasicObjectLock` is a displaced mark word and then the oop.
const MONITOR_SIZE: u64 = 16;
const MONITOR_OOP_OFFSET: u64 = 8;
/// A `JavaFrameAnchor` has a stack pointer, a pc and a frame pointer.
const ANCHOR_WORDS: i64 = 3;
/// A `JavaCallWrapper` has the caller's JNI handles this many words before its anchor, and the
/// frame of an upcall stub has them after it (javaCalls.hpp, codeBlob.hpp).
const WRAPPER_HANDLES_SLOT: i64 = -3;
const UPCALL_HANDLES_SLOT: i64 = ANCHOR_WORDS + 1;

/// A step of a walk, as a thorough walker notes it.
pub(super) enum Physical {
    Interpreted {
        frame: RawFrame,
        bcp: u64,
    },
    Compiled {
        frame: RawFrame,
        site: Rc<CallSite>,
    },
    /// A compiled method that was stopped between safepoints.
    Running {
        pc: u64,
    },
    /// A call from native code. The word at `handles` points at that code's `JNIHandleBlock`.
    Entry {
        handles: u64,
    },
    /// The frames of a virtual thread end here.
    Carrier,
}

pub struct Walker<'a> {
    vm: &'a Vm<'a>,
    pub(super) arch: &'static dyn Arch,
    objects: &'a Objects<'a>,
    pub code: CodeCache<'a>,
    decoder: FrameDecoder<'a>,
    pub(super) slots: InterpreterSlots,
    /// The offset of each register in a `JavaFrameAnchor`.
    anchor_offsets: RawFrame,
    wrapper_anchor_offset: u64,
    most_frames: usize,
    /// Whether a running method shows the inlined methods that it is likely in, or only certain ones.
    takes_likely_scopes: bool,
    physical: Option<Vec<Physical>>,
}

impl<'a> Walker<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        let arch = vm.arch()?;
        let most_frames = match vm.startup_flags()?.value("MaxJavaStackTraceDepth") {
            Some(&FlagValue::Integer(depth @ 1..)) => (depth as usize).min(MOST_FRAMES),
            _ => MOST_FRAMES,
        };
        Ok(Self {
            vm,
            arch,
            objects,
            code: CodeCache::new(vm)?,
            decoder: FrameDecoder::new(vm, objects)?,
            slots: arch.interpreter_slots(vm.version),
            anchor_offsets: RawFrame {
                pc: tables.offset("JavaFrameAnchor::_last_Java_pc")?,
                sp: tables.offset("JavaFrameAnchor::_last_Java_sp")?,
                fp: tables.offset("JavaFrameAnchor::_last_Java_fp")?,
            },
            wrapper_anchor_offset: tables.offset("JavaCallWrapper::_anchor")?,
            most_frames,
            takes_likely_scopes: false,
            physical: None,
        })
    }

    /// A walker that goes to the end of any stack, and notes each step.
    pub(super) fn thorough(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        Ok(Self {
            most_frames: usize::MAX,
            physical: Some(Vec::new()),
            ..Self::new(vm, objects)?
        })
    }

    /// A walker for a profile, which is [refreshed](Self::refresh) often. It names no modules,
    /// because those are on the heap, which it may find in the middle of a collection.
    pub fn for_profile(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        let mut walker = Self::new(vm, objects)?;
        walker.decoder.names_modules = false;
        walker.takes_likely_scopes = true;
        Ok(walker)
    }

    /// Drops every cache but that of call sites, each of which is checked before its next use.
    pub fn refresh(&mut self) {
        self.decoder.doubt();
        self.objects.classes.forget();
        self.vm.memory.forget_all();
    }

    /// The steps of the latest walk.
    pub(super) fn take_physical(&mut self) -> Vec<Physical> {
        self.physical
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    fn note(&mut self, step: Physical) {
        if let Some(physical) = &mut self.physical {
            physical.push(step);
        }
    }

    /// Drops every cache. Code and classes come and go, so a failed walk is repeated without them.
    pub fn forget(&mut self) {
        self.decoder.forget();
        self.objects.classes.forget();
        self.vm.memory.forget_all();
    }

    /// Whether a remembered frame is without its module, because the heap could not be read.
    pub fn lacks_a_module(&self) -> bool {
        self.decoder.lacks_a_module()
    }

    /// Reads a `JavaFrameAnchor`, in which a thread notes its last Java frame when it leaves Java
    /// code. `word_at` gives the word at an offset in the anchor.
    pub fn anchor(&self, word_at: impl Fn(u64) -> Result<u64, Fault>) -> Result<RawFrame, Fault> {
        Ok(RawFrame {
            pc: word_at(self.anchor_offsets.pc)?,
            sp: word_at(self.anchor_offsets.sp)?,
            fp: word_at(self.anchor_offsets.fp)?,
        })
    }

    /// Walks from the anchor, or from the registers if the anchor is empty. A walk that fails keeps
    /// the frames that it has found.
    pub fn walk(&mut self, stack: &StackCopy, anchor: RawFrame, cpu: Option<Cpu>) -> Trace {
        let mut trace = Trace::default();
        trace.frames.reserve((stack.bytes.len() / 64).min(64));
        let first = match cpu {
            Some(cpu) if anchor.sp == 0 => self.running_frame(stack, cpu, &mut trace).map(Some),
            _ => self.anchored_frame(stack, anchor),
        };
        if let Err(fault) = first.and_then(|first| self.walk_from(stack, first, &mut trace)) {
            trace.incomplete = Some(fault);
        }
        trace
    }

    fn walk_from(
        &mut self,
        stack: &StackCopy,
        mut next: Option<RawFrame>,
        trace: &mut Trace,
    ) -> Result<(), Fault> {
        while let Some(frame) = next {
            let is_entry_frame = frame.pc == self.code.call_stub_return;
            if trace.frames.len() >= self.most_frames && !is_entry_frame {
                trace.frames.truncate(self.most_frames);
                return Err(Fault::TooDeep);
            }
            trace.end = frame.sp;
            next = if is_entry_frame {
                let wrapper = stack.word(frame.fp.slot(self.arch.call_wrapper_slot()))?;
                let anchor = wrapper.plus(self.wrapper_anchor_offset);
                trace.end = anchor.slot(ANCHOR_WORDS);
                let handles = anchor.slot(WRAPPER_HANDLES_SLOT);
                self.note(Physical::Entry { handles });
                self.frame_beneath_native(stack, anchor)?
            } else if self.code.is_interpreter(frame.pc) {
                let bcp = stack.word(frame.fp.slot(self.slots.bcp))?;
                Some(self.interpreted_frame(stack, frame, bcp, trace)?)
            } else {
                self.compiled_frame(stack, frame, trace)?
            };
            if next.is_some_and(|caller| caller.sp <= frame.sp) {
                return Err(Fault::OutsideStack);
            }
        }
        Ok(())
    }

    /// The frame that an anchor names, or `None` if there are no Java frames.
    fn anchored_frame(
        &self,
        stack: &StackCopy,
        anchor: RawFrame,
    ) -> Result<Option<RawFrame>, Fault> {
        if anchor.sp == 0 {
            return Ok(None);
        }
        self.arch.anchored_frame(stack, anchor).map(Some)
    }

    /// Native code that calls Java saves the anchor of the Java frames beneath it on the stack.
    fn frame_beneath_native(
        &self,
        stack: &StackCopy,
        anchor: u64,
    ) -> Result<Option<RawFrame>, Fault> {
        let anchor = self.anchor(|offset| stack.word(anchor.plus(offset)))?;
        self.anchored_frame(stack, anchor)
    }

    /// Adds an interpreted frame, and gives its caller.
    fn interpreted_frame(
        &mut self,
        stack: &StackCopy,
        frame: RawFrame,
        bcp: u64,
        trace: &mut Trace,
    ) -> Result<RawFrame, Fault> {
        let method = stack.word(frame.fp.slot(self.slots.method))?;
        let java_frame = self.decoder.interpreted(method, bcp)?;

        let monitors_end = frame.fp.slot(self.slots.monitor_top);
        let mut latest = stack.word(monitors_end)?;
        // From JDK 22 on the slot counts words from the frame pointer.
        if (latest as i64) < 0 {
            latest = frame.fp.slot(latest as i64);
        }
        let count = monitors_end.wrapping_sub(latest) / MONITOR_SIZE;
        if count > MOST_MONITORS_IN_FRAME {
            return Err(Fault::OutsideStack);
        }
        for index in 0..count {
            let monitor = latest.plus(index * MONITOR_SIZE);
            trace.add_monitor(stack.word(monitor.plus(MONITOR_OOP_OFFSET))?);
        }
        trace.frames.push(java_frame);
        self.note(Physical::Interpreted { frame, bcp });

        let mut caller = self.arch.caller_by_fp(stack, frame)?;
        // On aarch64 a callee's frame may overlap its interpreted caller's unused expression stack,
        // and so lie above that caller's own sp (templateInterpreterGenerator_aarch64.cpp).
        if !self.code.is_interpreter(caller.pc) {
            caller.sp = stack.word(frame.fp.slot(self.slots.sender_sp))?;
        }
        Ok(caller)
    }

    /// Adds the Java frames of an nmethod or steps over a stub, and gives the caller.
    fn compiled_frame(
        &mut self,
        stack: &StackCopy,
        frame: RawFrame,
        trace: &mut Trace,
    ) -> Result<Option<RawFrame>, Fault> {
        let site = self.call_site_of(stack, frame)?;
        if site.enters_continuation {
            return self.carrier_frame(stack, frame, trace).map(Some);
        }
        if site.blob.method.is_none() {
            if let Some(offset) = self.code.upcall_anchor_offset(&site.blob)? {
                let anchor = frame.sp.plus(offset);
                let handles = anchor.slot(UPCALL_HANDLES_SLOT);
                self.note(Physical::Entry { handles });
                return self.frame_beneath_native(stack, anchor);
            }
            if site.blob.frame_size == 0 {
                // A virtual thread's frames return to a stub that fetches more of them from the
                // heap.
                let Ok(carrier) = self.carrier_frame(stack, frame, trace) else {
                    return Err(Fault::FramelessStub);
                };
                trace.incomplete = Some(Fault::FramesOnHeap);
                return Ok(Some(carrier));
            }
        }
        for (java_frame, monitors) in &site.frames {
            for &place in monitors {
                trace.add_monitor(self.oop_at(stack, frame, place).unwrap_or(0));
            }
            trace.frames.push(java_frame.clone());
        }
        let end = frame.sp.plus(site.blob.frame_size);
        self.note(Physical::Compiled { frame, site });
        self.arch.caller_above(stack, end).map(Some)
    }

    fn call_site(&mut self, pc: u64) -> Result<Rc<CallSite>, Fault> {
        self.decoder.call_site(&self.code, pc)
    }

    /// The call site of a compiled frame, also if the frame has been deoptimised.
    fn call_site_of(&mut self, stack: &StackCopy, frame: RawFrame) -> Result<Rc<CallSite>, Fault> {
        let fault = match self.call_site(frame.pc) {
            Ok(site) => return Ok(site),
            Err(fault) => fault,
        };
        let blob = self.code.blob(frame.pc)?;
        match self.code.original_pc_offset(&blob, frame.pc)? {
            Some(offset) => self.call_site(stack.word(frame.sp.plus(offset))?),
            None => Err(fault),
        }
    }

    fn oop_at(&self, stack: &StackCopy, frame: RawFrame, place: OopPlace) -> Option<u64> {
        let (value, is_narrow) = match place {
            OopPlace::Stack { offset, is_narrow } => {
                (stack.word(frame.sp.plus(offset)).ok()?, is_narrow)
            }
            OopPlace::Register { number, is_narrow } => {
                (self.arch.saved_register(frame, number)?, is_narrow)
            }
            OopPlace::Constant(address) => (self.vm.memory.word(address).ok()?, false),
        };
        if is_narrow {
            return Some(self.objects.widen(value as u32));
        }
        Some(value)
    }
}
