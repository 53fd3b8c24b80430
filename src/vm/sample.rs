//! Copying a thread's record and stack so that the two agree.

use std::cell::OnceCell;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use foldhash::HashMap;
use nix::errno::Errno;

use super::memory::{Address, UNREADABLE};
use super::stack::Stack;
use super::tables::Field;
use super::x86_64::Cpu;
use super::{Read, Vm, Why};
use crate::error::Result;
use crate::process::Identity;
use crate::sys::ptrace;

/// More than the deepest stack that a JVM prints, and little enough to copy in well under a millisecond.
const STACK_LIMIT: u64 = 512 << 10;
/// A thread that waits for a core stops only once it gets one.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
pub const CANNOT_STOP: &str =
    "it is running, and ptrace may not stop it: is a debugger attached, or ptrace forbidden by seccomp?";
pub const DID_NOT_STOP: &str = "it is running, and did not stop in time";

/// A copy of the VM's record of a Java thread.
#[derive(Clone, Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn get(&self, field: Field) -> u64 {
        let mut bytes = [0; 8];
        if let Some(found) = self.0.get(field.at as usize..).and_then(|rest| rest.get(..field.size)) {
            bytes[..field.size].copy_from_slice(found);
        }
        u64::from_le_bytes(bytes)
    }

    pub fn word(&self, offset: u64) -> u64 {
        self.get(Field { at: offset, size: 8 })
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
            outer_tids: OnceCell::new(),
        })
    }

    pub fn stack_range(&self, record: &Record) -> std::ops::Range<u64> {
        self.bounds.range(record)
    }

    /// Copies threads while they run, each from its anchor to `margin` bytes short of the base of its stack.
    pub fn copy(&self, samples: &mut [Sample], margin: u64) {
        let memory = &self.vm.memory;
        samples.iter_mut().for_each(|sample| sample.record.0.resize(self.record_size, 0));
        let found = memory.fresh_batch(samples.iter_mut().map(|sample| (sample.address, &mut *sample.record.0)));
        for (sample, found) in samples.iter_mut().zip(found) {
            (sample.exists, sample.cpu) = (found, None);
            sample.failure = self.bounds.frame(&sample.record, 0, margin, &mut sample.stack).err();
        }
        let mut nids = vec![[0; 4]; samples.len()];
        let filled = memory.fresh_batch(samples.iter_mut().zip(&mut nids).flat_map(|(sample, nid)| {
            [
                (sample.record.get(self.os_thread).plus(self.nid), &mut nid[..]),
                (sample.stack.start, &mut *sample.stack.bytes),
            ]
        }));
        for ((sample, nid), &[has_nid, has_stack]) in samples.iter_mut().zip(nids).zip(filled.as_chunks().0) {
            (sample.nid, sample.exists) = (u32::from_le_bytes(nid), sample.exists && has_nid);
            sample.failure = sample.failure.or((!has_stack).then_some(UNREADABLE));
        }
    }

    /// Tells for each thread whether it still has the same anchor, and the same stack up to the address in `ends`.
    pub fn are_unchanged(&self, samples: &mut [Sample], ends: impl Iterator<Item = u64>) -> Vec<bool> {
        let sp = self.bounds.last_java_sp;
        let filled = self.vm.memory.fresh_batch(samples.iter_mut().zip(ends).flat_map(|(sample, end)| {
            sample.again.resize(8 + sample.stack.bytes.len().min(end.saturating_sub(sample.stack.start) as usize), 0);
            let (anchor, stack) = sample.again.split_at_mut(8);
            [(sample.stack.start, stack), (sample.address.plus(sp), anchor)]
        }));
        let is_same = |(sample, filled): (&Sample, &[bool; 2])| {
            let (anchor, stack) = sample.again.split_at(8);
            *filled == [true; 2]
                && anchor == sample.record.word(sp).to_le_bytes()
                && sample.stack.bytes.starts_with(stack)
        };
        samples.iter().zip(filled.as_chunks().0).map(is_same).collect()
    }

    /// Copies a thread again, and stops it for as long as that takes.
    pub fn copy_stopped(&self, sample: &mut Sample) {
        let copied = self.stop_and_copy(sample.address, sample.nid, &mut sample.record, &mut sample.stack);
        (sample.cpu, sample.failure) = (copied.ok(), copied.err());
    }

    fn stop_and_copy(&self, thread: u64, nid: u32, record: &mut Record, stack: &mut Stack) -> Read<Cpu> {
        let tid = self.outer_tid(nid).ok_or("the thread has ended")?;
        // Whatever can be done beforehand is not done while the thread stands.
        stack.bytes.resize(64 << 10, 0);
        let (file, bounds) = (&self.vm.memory.file, self.bounds);
        let mut stop = || {
            let copy = |registers: &ptrace::Registers| {
                let cpu = Cpu::of(registers);
                file.read_exact_at(&mut record.0, thread).map_err(|_| UNREADABLE)?;
                bounds.frame(record, cpu.frame.sp, 0, stack)?;
                file.read_exact_at(&mut stack.bytes, stack.start).map(|()| cpu).map_err(|_| UNREADABLE)
            };
            ptrace::while_stopped(tid, STOP_TIMEOUT, copy)
        };
        let outcome = match stop() {
            // Root without CAP_SYS_PTRACE may trace its own user's processes only.
            Err(Errno::EPERM) => Identity::of(self.vm.process, &self.vm.status).run(stop).unwrap_or(Err(Errno::EPERM)),
            outcome => outcome,
        };
        match outcome {
            Ok((copied, stood)) => {
                self.vm.longest_stop.set(stood.max(self.vm.longest_stop.get()));
                copied
            }
            Err(Errno::ESRCH) => Err("the thread has ended"),
            Err(Errno::ETIMEDOUT) => Err(DID_NOT_STOP),
            Err(_) => Err(CANNOT_STOP),
        }
    }

    /// The id by which we know a thread. It is always checked to be the JVM's, whatever the JVM's memory says.
    pub fn outer_tid(&self, nid: u32) -> Option<u32> {
        let process = self.vm.process;
        let inner = |tid| process.task_status(tid).ok().map(|status| status.inner_tid);
        if self.vm.status.inner_pid == process.pid() && inner(nid) == Some(nid) {
            return Some(nid);
        }
        let known =
            self.outer_tids.get_or_init(|| process.task_ids().filter_map(|tid| Some((inner(tid)?, tid))).collect());
        known.get(&nid).copied().filter(|&tid| inner(tid) == Some(nid))
    }
}

impl Bounds {
    fn range(self, record: &Record) -> std::ops::Range<u64> {
        record.get(self.base).saturating_sub(record.get(self.size))..record.get(self.base)
    }

    /// Sizes `stack` for a copy from the anchor, with the return address below it, or else from `sp`.
    fn frame(self, record: &Record, sp: u64, margin: u64, stack: &mut Stack) -> Read<()> {
        let range = self.range(record);
        stack.start =
            Some(record.word(self.last_java_sp)).filter(|&anchor| anchor != 0).map_or(sp, |anchor| anchor.slot(-1));
        let length =
            range.contains(&stack.start).then(|| (range.end - stack.start).saturating_sub(margin).min(STACK_LIMIT));
        stack.bytes.resize(length.unwrap_or(0) as usize, 0);
        if length.is_some() || stack.start == 0 { Ok(()) } else { Err("the thread is not on its own stack") }
    }
}
