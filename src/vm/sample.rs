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
use super::{Read, Vm};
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
        Ok(Self { vm, record_size: tables.size("JavaThread")? as usize, bounds, outer_tids: OnceCell::new() })
    }

    pub fn record(&self, thread: u64) -> Read<Record> {
        let mut record = Record(vec![0; self.record_size]);
        self.vm.memory.fresh(thread, &mut record.0).map(|()| record)
    }

    pub fn stack_range(&self, record: &Record) -> std::ops::Range<u64> {
        self.bounds.range(record)
    }

    /// Copies the stack of a thread that is outside Java code, into a buffer that is used again.
    pub fn copy_anchored(&self, record: &Record, stack: &mut Stack) -> Read<()> {
        self.bounds.copy(&self.vm.memory.file, record, 0, stack)
    }

    /// Whether a thread's stack is still as it was copied, as far as `end`, and its anchor too.
    pub fn is_unchanged(&self, thread: u64, record: &Record, stack: &Stack, end: u64, spare: &mut Vec<u8>) -> bool {
        let used = &stack.bytes[..stack.bytes.len().min(end.saturating_sub(stack.start) as usize)];
        spare.resize(used.len(), 0);
        let (memory, sp) = (&self.vm.memory, self.bounds.last_java_sp);
        memory.fresh(stack.start, spare).is_ok()
            && spare == used
            && memory.get_fresh(thread, Field { at: sp, size: 8 }) == Ok(record.word(sp))
    }

    /// Stops a thread for as long as it takes to copy its record, registers and stack.
    pub fn copy_stopped(&self, thread: u64, nid: u32, stack: &mut Stack) -> Read<(Record, Cpu)> {
        let tid = self.outer_tid(nid).ok_or("the thread has ended")?;
        // Whatever can be done beforehand is not done while the thread stands.
        stack.bytes.resize(64 << 10, 0);
        let (file, bounds, mut record) = (&self.vm.memory.file, self.bounds, Record(vec![0; self.record_size]));
        let mut stop = || {
            let copy = |registers: &ptrace::Registers| {
                let cpu = Cpu::of(registers);
                file.read_exact_at(&mut record.0, thread).map_err(|_| UNREADABLE)?;
                bounds.copy(file, &record, cpu.frame.sp, stack).map(|()| cpu)
            };
            ptrace::while_stopped(tid, STOP_TIMEOUT, copy)
        };
        let outcome = match stop() {
            // Root without CAP_SYS_PTRACE may trace its own user's processes only.
            Err(Errno::EPERM) => Identity::of(self.vm.process, &self.vm.status).run(stop).unwrap_or(Err(Errno::EPERM)),
            outcome => outcome,
        };
        match outcome {
            Ok(copied) => copied.map(|cpu| (record, cpu)),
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

    /// Copies from the anchor, with the return address below it, or else from `sp`.
    fn copy(self, file: &std::fs::File, record: &Record, sp: u64, stack: &mut Stack) -> Read<()> {
        let range = self.range(record);
        stack.start =
            Some(record.word(self.last_java_sp)).filter(|&anchor| anchor != 0).map_or(sp, |anchor| anchor.slot(-1));
        if stack.start != 0 && !range.contains(&stack.start) {
            return Err("the thread is not on its own stack");
        }
        stack.bytes.resize(if stack.start == 0 { 0 } else { (range.end - stack.start).min(STACK_LIMIT) as usize }, 0);
        file.read_exact_at(&mut stack.bytes, stack.start).map_err(|_| UNREADABLE)
    }
}
