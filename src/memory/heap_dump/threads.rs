//! What each platform thread holds: in its frames, its registers, its JNI handles and itself.

use std::ops::Range;

use super::doubtful::Tlab;
use super::globals::add_handle_blocks;
use super::handle_area;
use super::heap::Heap;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::Objects;
use crate::memory::source::{CaptureRequest, ThreadCopy};
use crate::memory::stack::{RootFinder, Running, Slot, StackCopy, StackRoots, Trust};
use crate::memory::vm::Vm;

/// The frame of a root that belongs to no frame.
pub const NO_FRAME: u32 = u32::MAX;
/// This is the most that `-Xss` allows.
const LARGEST_STACK: u64 = 1 << 30;
const STACK_STEP: u64 = 1 << 20;
const BASE_BYTES: u64 = 64 << 10;
/// The tables of JDK 25 lack the result of a call into the VM. It lies this many words after
/// `_vframe_array_last` (javaThread.hpp).
const VM_RESULT_SLOT: i64 = 3;
const THREAD_OBJECT: &str = "JavaThread::_threadObj|Thread::_threadObj";
const MOUNTED: &str = "JavaThread::_vthread";
const OTHER_OOPS: [&str; 6] = [
    MOUNTED,
    "JavaThread::_jvmti_vthread",
    "JavaThread::_scopedValueCache",
    "JavaThread::_exception_oop",
    "JavaThread::_pending_async_exception",
    "ThreadShadow::_pending_exception",
];

pub struct PlatformThread {
    /// Its `java.lang.Thread`, or 0 if it is starting or ending.
    pub object: u64,
    /// The virtual thread that it carries, or 0.
    pub mounted: u64,
    pub stack: StackRoots,
    /// Its JNI locals, and the oops in its `JavaThread`.
    pub handles: Vec<Slot>,
    pub tlab: Tlab,
}

pub struct ThreadScanner<'a, 'r> {
    pub vm: &'a Vm<'a>,
    pub objects: &'a Objects<'a>,
    pub heap: &'a Heap<'a>,
    pub finder: &'r mut RootFinder<'a>,
}

impl ThreadScanner<'_, '_> {
    pub fn read(&mut self, thread: u64) -> Result<PlatformThread, Failure> {
        let vm = self.vm;
        let anchor_start = thread.plus(vm.tables.offset("JavaThread::_anchor")?);
        let word_at = |offset| vm.memory.word(anchor_start.plus(offset));
        let anchor = self.finder.walker.anchor(word_at)?;
        let base = vm.get(thread, "JavaThread::_stack_base|Thread::_stack_base")?;
        let size = vm.get(thread, "JavaThread::_stack_size|Thread::_stack_size")?;
        let range = base.saturating_sub(size.min(LARGEST_STACK))..base;

        let running = self.registers_if_running(thread, &range)?;
        let mut start = base;
        if anchor.sp != 0 {
            start = anchor.sp.wrapping_sub(vm.arch()?.bytes_below_anchor());
        }
        if let Some(running) = &running {
            start = start.min(running.cpu.frame.sp);
        }
        if start < range.start || start > base {
            return Err(Fault::ForeignStack.into());
        }
        let copy = copy_stack(vm, start..base)?;
        // The base of a stack is never blank. `gcore` writes zeros for the rest of a mapping when it
        // meets one of the guard pages that glibc has from 2.42 on.
        if !copy.bytes.is_empty()
            && copy
                .words(base.saturating_sub(BASE_BYTES)..base)
                .all(|word| word == 0)
        {
            let reason =
                format!("the stack at {start:#x} has only zeros, so its memory was not copied");
            return Err(Failure::no_heap_dump(vm, reason));
        }
        let mut stack = self.finder.of_stack(&copy, anchor, running.as_ref());

        let object = self.oop(thread, THREAD_OBJECT)?;
        let mounted = Some(self.oop(thread, MOUNTED)?).filter(|&mounted| mounted != object);
        if let (Some(mounted), Some(running)) = (mounted, &running)
            && !self.finder.walker.code.is_java(running.cpu.frame.pc)
        {
            self.add_thawing_frames(mounted, &mut stack);
        }
        let tlab = thread.plus(vm.tables.offset("Thread::_tlab")?);
        Ok(PlatformThread {
            object,
            mounted: mounted.unwrap_or(0),
            handles: self.handles(thread, &stack, running.is_some())?,
            stack,
            tlab: Tlab {
                start: vm.get(tlab, "ThreadLocalAllocBuffer::_start")?,
                top: vm.get(tlab, "ThreadLocalAllocBuffer::_top")?,
                end: vm.get(tlab, "ThreadLocalAllocBuffer::_end")?,
                is_in_use: running.is_some(),
            },
        })
    }

    /// The object in a field of the `JavaThread`, or 0 if this JDK has no such field.
    fn oop(&self, thread: u64, names: &str) -> Result<u64, Fault> {
        let Some(field) = self.vm.tables.optional(names) else {
            return Ok(0);
        };
        let value = self.vm.memory.word(thread.plus(field.offset))?;
        self.objects
            .root(value, self.vm.tables.is_a(names, "OopHandle"))
    }

    /// A thread that is blocked or in native code is as good as at a safepoint.
    fn registers_if_running(
        &self,
        thread: u64,
        stack: &Range<u64>,
    ) -> Result<Option<Running>, Failure> {
        let (vm, tables) = (self.vm, self.vm.tables);
        let state_field = tables.field("JavaThread::_thread_state|Thread::_thread_state")?;
        let state = vm.memory.get(thread, state_field)?;
        let is_in = |name| tables.constant(name).is_ok_and(|value| value == state);
        let is_in_java = is_in("_thread_in_Java");
        if !is_in_java && !is_in("_thread_in_vm") {
            return Ok(None);
        }
        let os_thread = vm.get(thread, "JavaThread::_osthread|Thread::_osthread")?;
        let nid = vm
            .memory
            .number(os_thread.plus(tables.offset("OSThread::_thread_id")?), 4)?;
        let request = CaptureRequest {
            nid: nid as u32,
            state_address: thread.plus(state_field.offset),
            native_state: tables.constant("_thread_in_native")? as u32,
            copy: ThreadCopy {
                record_address: thread,
                record: &mut [],
                stack_range: stack.clone(),
                stack: &mut [],
            },
        };
        let Ok(Some(mut captured)) = vm.source.capture_thread(request) else {
            if !is_in_java {
                return Ok(None);
            }
            let reason = format!("the registers of its running thread {nid} are missing");
            return Err(Failure::no_heap_dump(vm, reason));
        };
        let mut registers = captured.registers.words_mut().to_vec();
        registers.extend(vm.source.vector_registers(stack.clone()));
        Ok(Some(Running {
            cpu: vm.arch()?.cpu(&captured.registers),
            registers,
            is_in_java,
        }))
    }

    /// A chunk gives up its frames just before they are copied to the stack
    /// (continuationFreezeThaw.cpp), so for a moment they are only in its unused part.
    fn add_thawing_frames(&self, virtual_thread: u64, stack: &mut StackRoots) {
        if let Ok(tail) = self.heap.tail_chunk(self.objects, virtual_thread)
            && let Some(chunk) = self.heap.object(tail)
        {
            let bytes = chunk.bytes.to_vec();
            self.finder
                .add_strays(&StackCopy { start: tail, bytes }, stack);
        }
    }

    fn handles(
        &self,
        thread: u64,
        stack: &StackRoots,
        is_running: bool,
    ) -> Result<Vec<Slot>, Failure> {
        let mut slots = Vec::new();
        let mut add = |value, frame, trust| {
            if self.heap.image.span.contains(&value) {
                slots.push(Slot {
                    value,
                    frame,
                    trust,
                });
            }
        };
        for names in OTHER_OOPS {
            add(self.oop(thread, names)?, NO_FRAME, Trust::Probable);
        }
        let neighbour = thread.plus(self.vm.tables.offset("JavaThread::_vframe_array_last")?);
        add(
            self.vm.memory.word(neighbour.slot(VM_RESULT_SLOT))?,
            NO_FRAME,
            Trust::Doubtful,
        );
        match handle_area::read(self.vm, thread) {
            Ok(Some(objects)) => {
                for object in objects {
                    add(object, NO_FRAME, Trust::Doubtful);
                }
            }
            _ if is_running => {}
            _ => {
                return Err(Failure::no_heap_dump(
                    self.vm,
                    "the handles of a thread have an unknown layout",
                ));
            }
        }
        let active = self.vm.get(
            thread,
            "JavaThread::_active_handles|Thread::_active_handles",
        )?;
        let top_frame = if stack.frames.is_empty() { NO_FRAME } else { 0 };
        for &(frame, block) in [(top_frame, active)].iter().chain(&stack.handle_blocks) {
            let mut handles = Vec::new();
            let outcome = add_handle_blocks(self.vm, block, &mut handles);
            // A running thread may be changing its handles, and its frames may be half built.
            if !is_running {
                outcome?;
            }
            let frame = if (frame as usize) < stack.frames.len() {
                frame
            } else {
                NO_FRAME
            };
            for handle in handles {
                add(handle.object, frame, Trust::Doubtful);
            }
        }
        Ok(slots)
    }
}

/// The copy grows in steps, so that a damaged size fails before it has taken much memory.
fn copy_stack(vm: &Vm, addresses: Range<u64>) -> Result<StackCopy, Fault> {
    let mut bytes = Vec::new();
    for start in addresses.clone().step_by(STACK_STEP as usize) {
        let done = bytes.len();
        bytes.resize(done + STACK_STEP.min(addresses.end - start) as usize, 0);
        vm.source.read(start, &mut bytes[done..])?;
    }
    let start = addresses.start;
    Ok(StackCopy { start, bytes })
}
