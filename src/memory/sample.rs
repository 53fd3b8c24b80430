//! Copying a thread's record and stack so that the two agree.

use std::cell::OnceCell;

use foldhash::HashMap;
use nix::errno::Errno;

use super::pages::{Address, UNREADABLE};
use super::stack::Stack;
use super::tables::Field;
use super::x86_64::Cpu;
use super::{Read, Vm, Why};
use crate::error::Result;
use crate::process::Identity;
use crate::sys::capture::Capture;

/// More than the deepest stack that a JVM prints, and little enough to copy in well under a millisecond.
const STACK_LIMIT: u64 = 512 << 10;
/// More than most stacks need.
const USUAL_STACK: usize = 64 << 10;
pub const CANNOT_STOP: &str = "it is running, and ptrace may not stop it: is a debugger attached, or ptrace forbidden by seccomp?";
pub const DID_NOT_STOP: &str = "it is running, and did not stop in time";
const OFF_OWN_STACK: &str = "the thread is not on its own stack";

/// A copy of the VM's record of a Java thread.
#[derive(Clone, Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn get(&self, field: Field) -> u64 {
        let mut bytes = [0; 8];
        if let Some(found) = self
            .0
            .get(field.at as usize..)
            .and_then(|rest| rest.get(..field.size))
        {
            bytes[..field.size].copy_from_slice(found);
        }
        u64::from_le_bytes(bytes)
    }

    pub fn word(&self, offset: u64) -> u64 {
        self.get(Field {
            at: offset,
            size: 8,
        })
    }
}

/// One thread as it was copied. Its buffers are used again for the next.
#[derive(Default)]
pub struct Sample {
    pub address: u64,
    pub record: Record,
    pub nid: u32,
    pub stack: Stack,
    /// Whether the record could be read. If not, the thread has ended.
    pub exists: bool,
    /// Why there is no stack.
    pub failure: Option<Why>,
    /// The registers, if the thread was stopped for the copy.
    pub cpu: Option<Cpu>,
    again: Vec<u8>,
}

/// Where in a record to find its stack.
#[derive(Clone, Copy)]
struct Bounds {
    last_java_sp: u64,
    base: Field,
    size: Field,
}

pub struct Sampler<'a> {
    vm: &'a Vm<'a>,
    record_size: usize,
    bounds: Bounds,
    os_thread: Field,
    nid: u64,
    state: Field,
    in_java: u64,
    in_native: u64,
    /// Where the stack of a stopped thread is copied to.
    stack_buffer: Vec<u8>,
    /// Our id for each of the JVM's own, in a container.
    outer_tids: OnceCell<HashMap<u32, u32>>,
}

impl<'a> Sampler<'a> {
    pub fn new(vm: &'a Vm<'a>) -> Result<Self> {
        let tables = &vm.tables;
        let bounds = Bounds {
            last_java_sp: tables
                .field("JavaThread::_anchor")?
                .at
                .plus(tables.field("JavaFrameAnchor::_last_Java_sp")?.at),
            base: tables.field("JavaThread::_stack_base|Thread::_stack_base")?,
            size: tables.field("JavaThread::_stack_size|Thread::_stack_size")?,
        };
        Ok(Self {
            vm,
            record_size: tables.size("JavaThread")? as usize,
            bounds,
            os_thread: tables.field("JavaThread::_osthread|Thread::_osthread")?,
            nid: tables.field("OSThread::_thread_id")?.at,
            state: tables.field("JavaThread::_thread_state|Thread::_thread_state")?,
            in_java: tables.constant("_thread_in_Java")?,
            in_native: tables.constant("_thread_in_native")?,
            stack_buffer: Vec::new(),
            outer_tids: OnceCell::new(),
        })
    }

    pub fn stack_range(&self, record: &Record) -> std::ops::Range<u64> {
        self.bounds.range(record)
    }

    /// Copies threads while they run, each from its anchor to `margin` bytes short of the base of its stack.
    pub fn copy(&self, samples: &mut [Sample], margin: u64) {
        let memory = &self.vm.memory;
        samples
            .iter_mut()
            .for_each(|sample| sample.record.0.resize(self.record_size, 0));
        let found = memory.fresh_batch(
            samples
                .iter_mut()
                .map(|sample| (sample.address, &mut *sample.record.0)),
        );
        for (sample, found) in samples.iter_mut().zip(found) {
            (sample.exists, sample.cpu) = (found, None);
            sample.failure = self
                .bounds
                .frame(&sample.record, margin, &mut sample.stack)
                .err();
        }
        let mut nids = vec![[0; 4]; samples.len()];
        let filled =
            memory.fresh_batch(samples.iter_mut().zip(&mut nids).flat_map(|(sample, nid)| {
                [
                    (
                        sample.record.get(self.os_thread).plus(self.nid),
                        &mut nid[..],
                    ),
                    (sample.stack.start, &mut *sample.stack.bytes),
                ]
            }));
        for ((sample, nid), &[has_nid, has_stack]) in
            samples.iter_mut().zip(nids).zip(filled.as_chunks().0)
        {
            (sample.nid, sample.exists) = (u32::from_le_bytes(nid), sample.exists && has_nid);
            sample.failure = sample.failure.or((!has_stack).then_some(UNREADABLE));
        }
    }

    /// Tells for each thread whether it still has the same anchor, and the same stack up to the address in `ends`.
    pub fn are_unchanged(
        &self,
        samples: &mut [Sample],
        ends: impl Iterator<Item = u64>,
    ) -> Vec<bool> {
        let sp = self.bounds.last_java_sp;
        let filled = self
            .vm
            .memory
            .fresh_batch(samples.iter_mut().zip(ends).flat_map(|(sample, end)| {
                sample.again.resize(
                    8 + sample
                        .stack
                        .bytes
                        .len()
                        .min(end.saturating_sub(sample.stack.start) as usize),
                    0,
                );
                let (anchor, stack) = sample.again.split_at_mut(8);
                [
                    (sample.stack.start, stack),
                    (sample.address.plus(sp), anchor),
                ]
            }));
        let is_same = |(sample, filled): (&Sample, &[bool; 2])| {
            let (anchor, stack) = sample.again.split_at(8);
            *filled == [true; 2]
                && anchor == sample.record.word(sp).to_le_bytes()
                && sample.stack.bytes.starts_with(stack)
        };
        samples
            .iter()
            .zip(filled.as_chunks().0)
            .map(is_same)
            .collect()
    }

    pub fn is_in_java(&self, record: &Record) -> bool {
        record.get(self.state) == self.in_java
    }

    /// Copies a thread again, and stops it for as long as that takes. A thread in native code is never stopped,
    /// because that would make calls such as `epoll_wait` fail with EINTR.
    pub fn copy_stopped(&mut self, sample: &mut Sample) {
        if sample.record.get(self.state) == self.in_native {
            return;
        }
        match self.stop_and_copy(sample) {
            Ok(Some(cpu)) => (sample.cpu, sample.failure) = (Some(cpu), None),
            Ok(None) => self.copy(std::slice::from_mut(sample), 0),
            Err(why) => sample.failure = Some(why),
        }
    }

    /// Gives nothing if the thread was not held after all, and another attempt may succeed.
    fn stop_and_copy(&mut self, sample: &mut Sample) -> Read<Option<Cpu>> {
        if self.stack_buffer.is_empty() {
            self.stack_buffer = vec![0; STACK_LIMIT as usize];
            // The buffer's page faults are taken now, and not while a thread stands.
            self.stack_buffer[..USUAL_STACK].fill(1);
        }
        let mut capture = Capture {
            tid: self.outer_tid(sample.nid).ok_or("the thread has ended")?,
            memory: &self.vm.memory.file,
            state_address: sample.address.plus(self.state.at),
            busy_state: self.in_native as u32,
            stack_range: self.bounds.range(&sample.record),
            stack: &mut self.stack_buffer,
            record_address: sample.address,
            record: &mut sample.record.0,
        };
        let mut outcome = capture.run();
        if matches!(outcome, Err(Errno::EPERM)) {
            // Root without CAP_SYS_PTRACE may trace its own user's processes only.
            outcome = Identity::of(self.vm.process, &self.vm.status)
                .run(|| capture.run())
                .unwrap_or(outcome);
        }
        let captured = match outcome {
            Ok(captured) => captured,
            Err(Errno::EBUSY | Errno::ECANCELED) => return Ok(None),
            Err(Errno::ESRCH) => return Err("the thread has ended"),
            Err(Errno::EFAULT) => return Err(UNREADABLE),
            Err(Errno::ETIMEDOUT) => return Err(DID_NOT_STOP),
            Err(_) => return Err(CANNOT_STOP),
        };
        self.vm
            .longest_stop
            .set(captured.stood.max(self.vm.longest_stop.get()));
        if captured.stack_length == 0 {
            return Err(OFF_OWN_STACK);
        }
        let cpu = Cpu::of(&captured.registers);
        sample.stack.start = cpu.frame.sp;
        sample.stack.bytes.clear();
        sample
            .stack
            .bytes
            .extend_from_slice(&self.stack_buffer[..captured.stack_length]);
        Ok(Some(cpu))
    }

    pub fn task_name(&self, nid: u32) -> Option<String> {
        self.vm.process.task_name(self.outer_tid(nid)?)
    }

    /// How often a thread has left the CPU, unless it is running or ready to. A thread that gives the same number
    /// twice has not run in between.
    pub fn switches_if_asleep(&self, nid: u32) -> Option<u64> {
        let status = self.vm.process.task_status(self.outer_tid(nid)?).ok()?;
        (!status.running).then_some(status.context_switches)
    }

    /// The id by which we know a thread. It is always checked to be the JVM's, whatever the JVM's memory says.
    pub fn outer_tid(&self, nid: u32) -> Option<u32> {
        let process = self.vm.process;
        let inner = |tid| process.task_status(tid).ok().map(|status| status.inner_tid);
        if self.vm.status.inner_pid == process.pid() && inner(nid) == Some(nid) {
            return Some(nid);
        }
        let known = self.outer_tids.get_or_init(|| {
            process
                .task_ids()
                .filter_map(|tid| Some((inner(tid)?, tid)))
                .collect()
        });
        known
            .get(&nid)
            .copied()
            .filter(|&tid| inner(tid) == Some(nid))
    }
}

impl Bounds {
    fn range(self, record: &Record) -> std::ops::Range<u64> {
        record.get(self.base).saturating_sub(record.get(self.size))..record.get(self.base)
    }

    /// Sizes `stack` for a copy from the anchor, with the return address below it.
    fn frame(self, record: &Record, margin: u64, stack: &mut Stack) -> Read<()> {
        let (range, anchor) = (self.range(record), record.word(self.last_java_sp));
        stack.start = anchor.saturating_sub(8);
        if !range.contains(&stack.start) {
            stack.bytes.clear();
            return if anchor == 0 {
                Ok(())
            } else {
                Err(OFF_OWN_STACK)
            };
        }
        stack.bytes.resize(
            (range.end - stack.start)
                .saturating_sub(margin)
                .min(STACK_LIMIT) as usize,
            0,
        );
        Ok(())
    }
}
