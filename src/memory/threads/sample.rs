//! Copying a thread's `JavaThread` and its stack so that the two agree.

use std::ops::Range;
use std::time::Duration;

use crate::memory::address::Address;
use crate::memory::arch::{Arch, Cpu};
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Field;
use crate::memory::source::{CaptureRequest, ThreadCopy};
use crate::memory::stack::StackCopy;
use crate::memory::vm::Vm;

/// This much holds the deepest stack that a JVM prints, and is copied in well under a millisecond.
const LARGEST_STACK: u64 = 512 << 10;
/// Most stacks need less than this.
const USUAL_STACK: usize = 64 << 10;

/// A copy of a `JavaThread`.
#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    /// A field that lies outside the record reads as 0.
    pub fn get(&self, field: Field) -> u64 {
        let mut bytes = [0; 8];
        if let Some(rest) = self.0.get(field.offset as usize..)
            && let Some(found) = rest.get(..field.size)
        {
            bytes[..field.size].copy_from_slice(found);
        }
        u64::from_le_bytes(bytes)
    }

    pub fn word(&self, offset: u64) -> u64 {
        self.get(Field { offset, size: 8 })
    }
}

/// One thread as it was copied. Its buffers are used again for the next thread.
#[derive(Default)]
pub struct Sample {
    /// The address of the `JavaThread`.
    pub address: u64,
    pub record: Record,
    pub nid: u32,
    pub stack: StackCopy,
    /// Whether the record could be read. If not, the thread has ended.
    pub exists: bool,
    /// Why there is no stack.
    pub fault: Option<Fault>,
    /// The registers, if the thread was stopped for the copy.
    pub cpu: Option<Cpu>,
    /// The second copies, which show whether the thread has moved since the first.
    later_stack: Vec<u8>,
    later_sp: [u8; 8],
}

pub struct Sampler<'a> {
    vm: &'a Vm<'a>,
    arch: &'static dyn Arch,
    record_size: usize,
    last_java_sp: Field,
    stack_base: Field,
    stack_size: Field,
    os_thread: Field,
    nid_offset: u64,
    pub state: Field,
    pub in_java: u64,
    pub in_native: u64,
    /// The stack of a stopped thread is copied here first.
    stack_buffer: Vec<u8>,
    pub longest_stop: Duration,
}

impl<'a> Sampler<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self, Failure> {
        let tables = vm.tables;
        let anchor = tables.field("JavaThread::_anchor")?;
        Ok(Self {
            vm,
            arch: vm.arch()?,
            record_size: tables.size("JavaThread")? as usize,
            last_java_sp: tables
                .field("JavaFrameAnchor::_last_Java_sp")?
                .within(anchor),
            stack_base: tables.field("JavaThread::_stack_base|Thread::_stack_base")?,
            stack_size: tables.field("JavaThread::_stack_size|Thread::_stack_size")?,
            os_thread: tables.field("JavaThread::_osthread|Thread::_osthread")?,
            nid_offset: tables.offset("OSThread::_thread_id")?,
            state: tables.field("JavaThread::_thread_state|Thread::_thread_state")?,
            in_java: tables.constant("_thread_in_Java")?,
            in_native: tables.constant("_thread_in_native")?,
            stack_buffer: Vec::new(),
            longest_stop: Duration::ZERO,
        })
    }

    pub fn stack_range(&self, record: &Record) -> Range<u64> {
        let base = record.get(self.stack_base);
        base.saturating_sub(record.get(self.stack_size))..base
    }

    pub fn is_in_java(&self, record: &Record) -> bool {
        record.get(self.state) == self.in_java
    }

    /// Copies threads while they run, each from its anchor to `margin` bytes short of the base of
    /// its stack.
    pub fn copy(&self, samples: &mut [Sample], margin: u64) {
        let mut reads = Vec::with_capacity(samples.len());
        for sample in samples.iter_mut() {
            sample.record.0.resize(self.record_size, 0);
            reads.push((sample.address, &mut sample.record.0[..]));
        }
        let has_record = self.vm.source.read_batch(&mut reads);

        let mut nids = vec![[0; 4]; samples.len()];
        let mut reads = Vec::with_capacity(2 * samples.len());
        for (sample, nid) in samples.iter_mut().zip(&mut nids) {
            sample.cpu = None;
            sample.fault = self.size_stack_copy(sample, margin).err();
            let os_thread = sample.record.get(self.os_thread);
            reads.push((os_thread.plus(self.nid_offset), &mut nid[..]));
            reads.push((sample.stack.start, &mut sample.stack.bytes[..]));
        }
        let filled = self.vm.source.read_batch(&mut reads);

        let (filled, _) = filled.as_chunks();
        for (index, sample) in samples.iter_mut().enumerate() {
            let [has_nid, has_stack] = filled[index];
            sample.nid = u32::from_le_bytes(nids[index]);
            sample.exists = has_record[index] && has_nid;
            if !has_stack {
                sample.fault.get_or_insert(Fault::Unmapped);
            }
        }
    }

    /// Sets the start and the length of the copy of a stack. A thread without an anchor gets none.
    fn size_stack_copy(&self, sample: &mut Sample, margin: u64) -> Result<(), Fault> {
        let range = self.stack_range(&sample.record);
        let sp = sample.record.word(self.last_java_sp.offset);
        let stack = &mut sample.stack;
        stack.start = sp.saturating_sub(self.arch.bytes_below_anchor());
        if !range.contains(&stack.start) {
            stack.bytes.clear();
            return if sp == 0 {
                Ok(())
            } else {
                Err(Fault::ForeignStack)
            };
        }
        let length = (range.end - stack.start).saturating_sub(margin);
        stack.bytes.resize(length.min(LARGEST_STACK) as usize, 0);
        Ok(())
    }

    /// Tells for each thread whether it still has the same anchor, and the same stack up to its
    /// address in `ends`.
    pub fn are_unchanged(&self, samples: &mut [Sample], ends: &[u64]) -> Vec<bool> {
        let sp_offset = self.last_java_sp.offset;
        let mut reads = Vec::with_capacity(2 * samples.len());
        for (sample, end) in samples.iter_mut().zip(ends) {
            let used = end.saturating_sub(sample.stack.start) as usize;
            sample
                .later_stack
                .resize(used.min(sample.stack.bytes.len()), 0);
            reads.push((sample.stack.start, &mut sample.later_stack[..]));
            reads.push((sample.address.plus(sp_offset), &mut sample.later_sp[..]));
        }
        let filled = self.vm.source.read_batch(&mut reads);

        let (filled, _) = filled.as_chunks();
        let mut unchanged = Vec::with_capacity(samples.len());
        for (sample, &[has_stack, has_sp]) in samples.iter().zip(filled) {
            let is_same_sp = u64::from_le_bytes(sample.later_sp) == sample.record.word(sp_offset);
            let is_same_stack = sample.stack.bytes.starts_with(&sample.later_stack);
            unchanged.push(has_sp && is_same_sp && has_stack && is_same_stack);
        }
        unchanged
    }

    /// Copies a thread again, and stops it for as long as that takes. A thread in native code is
    /// never stopped, because that would make calls such as `epoll_wait` fail with EINTR.
    pub fn copy_stopped(&mut self, sample: &mut Sample) {
        if sample.record.get(self.state) == self.in_native {
            return;
        }
        match self.capture(sample) {
            Ok(Some(cpu)) => {
                sample.cpu = Some(cpu);
                sample.fault = None;
            }
            Ok(None) => self.copy(std::slice::from_mut(sample), 0),
            Err(fault) => sample.fault = Some(fault),
        }
    }

    /// Gives nothing if the thread was not held after all, and another attempt may succeed.
    fn capture(&mut self, sample: &mut Sample) -> Result<Option<Cpu>, Fault> {
        if self.stack_buffer.is_empty() {
            self.stack_buffer = vec![0; LARGEST_STACK as usize];
            // The buffer's page faults are taken now, and not while a thread stands.
            self.stack_buffer[..USUAL_STACK].fill(1);
        }
        let request = CaptureRequest {
            nid: sample.nid,
            state_address: sample.address.plus(self.state.offset),
            native_state: self.in_native as u32,
            copy: ThreadCopy {
                stack_range: self.stack_range(&sample.record),
                stack: &mut self.stack_buffer,
                record_address: sample.address,
                record: &mut sample.record.0,
            },
        };
        let Some(captured) = self.vm.source.capture_thread(request)? else {
            return Ok(None);
        };
        self.longest_stop = self.longest_stop.max(captured.stood);
        if captured.stack_length == 0 {
            return Err(Fault::ForeignStack);
        }
        let cpu = self.arch.cpu(&captured.registers);
        let copied = &self.stack_buffer[..captured.stack_length];
        sample.stack.start = cpu.frame.sp;
        copied.clone_into(&mut sample.stack.bytes);
        Ok(Some(cpu))
    }
}
