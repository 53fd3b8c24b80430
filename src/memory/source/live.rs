//! A running process. Apart from `instant`, only this part of the reader knows `/proc` and ptrace.

use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::untouched::{AddressSpace, Origin};
use super::{CaptureRequest, CapturedThread, MappedFile, Source};
use crate::error::Error;
use crate::memory::fault::Fault;
use crate::memory::layout::{self, LoadedLibrary};
use crate::memory::pages::Memory;
use crate::process::pagemap::{PAGE, Pagemap};
use crate::process::{Identity, Process, Status};
use crate::sys::capture::Capture;
use crate::sys::wait::Deadline;

pub struct LiveSource {
    process: Arc<Process>,
    /// The status at the start of the reading.
    status: Status,
    /// `/proc/<pid>/mem`, which stays with the process even if its pid is reused.
    memory: File,
    /// Our tid for each nid. The two differ if the JVM is in a container.
    outer_tids: OnceLock<HashMap<u32, u32>>,
    /// If this is set, a read maps no page of a file into the process.
    files: Option<(AddressSpace, Pagemap)>,
}

/// The libraries that a process has loaded, or none if its memory is closed to us.
pub fn loaded_libraries(process: &Process, status: &Status) -> Vec<LoadedLibrary> {
    let Ok(file) = open_memory(process, status) else {
        return Vec::new();
    };
    let read = |address, buffer: &mut [u8]| read_at(&file, address, buffer);
    let memory = Memory::new(&read, Deadline::after(None));
    layout::loaded_libraries(&memory, &read_auxv(process, status))
}

impl LiveSource {
    pub fn open(process: Arc<Process>) -> Result<Self, Error> {
        let status = process.status()?;
        let memory = open_memory(&process, &status)?;
        Ok(Self {
            process,
            status,
            memory,
            outer_tids: OnceLock::new(),
            files: None,
        })
    }

    /// Has [`Source::read`] take the pages that the process has not written from their files.
    pub fn sparing(mut self, space: AddressSpace) -> Result<Self, Error> {
        self.files = Some((space, Pagemap::open(&self.process, &self.status)?));
        Ok(self)
    }

    /// The process's `/proc/<pid>/mem`.
    pub fn file(&self) -> &File {
        &self.memory
    }

    fn read_from_file(&self, address: u64, buffer: &mut [u8]) -> Option<Result<(), Fault>> {
        let (space, pagemap) = self.files.as_ref()?;
        let is_of_file = matches!(space.origin_at(address)?, Origin::File(_));
        if !is_of_file || address % PAGE + buffer.len() as u64 > PAGE {
            return None;
        }
        let [page] = pagemap.states(address).ok()?;
        if page.is_own() {
            return None;
        }
        space.read_unwritten(address, buffer)
    }

    /// The id by which we know a thread. The nid comes from the JVM's memory and may be a lie, so
    /// the answer is always checked against the kernel's list of the JVM's threads.
    fn outer_tid(&self, nid: u32) -> Option<u32> {
        let shares_our_namespace = self.status.inner_pid == self.process.pid();
        if shares_our_namespace && self.nid_of(nid) == Some(nid) {
            return Some(nid);
        }
        let outer_tids = self.outer_tids.get_or_init(|| self.list_outer_tids());
        let tid = *outer_tids.get(&nid)?;
        (self.nid_of(tid)? == nid).then_some(tid)
    }

    fn list_outer_tids(&self) -> HashMap<u32, u32> {
        let mut outer_tids = HashMap::default();
        for tid in self.process.task_ids() {
            if let Some(nid) = self.nid_of(tid) {
                outer_tids.insert(nid, tid);
            }
        }
        outer_tids
    }

    fn nid_of(&self, tid: u32) -> Option<u32> {
        Some(self.process.task_status(tid).ok()?.inner_tid)
    }
}

impl Source for LiveSource {
    fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// ptrace gives the registers of this machine, even if the JVM runs in an emulator.
    fn machine(&self) -> u16 {
        match std::env::consts::ARCH {
            "x86_64" => libc::EM_X86_64,
            "aarch64" => libc::EM_AARCH64,
            _ => libc::EM_NONE,
        }
    }

    fn auxv(&self) -> Vec<u8> {
        read_auxv(&self.process, &self.status)
    }

    fn mapped_files(&self) -> Result<Vec<MappedFile>, Error> {
        self.process.mapped_files(&self.status)
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        match self.read_from_file(address, buffer) {
            Some(read) => read,
            None => read_at(&self.memory, address, buffer),
        }
    }

    /// This takes one system call. That call goes by pid, so a reading that uses it must end with
    /// [`Source::has_exited`].
    fn read_batch(&self, reads: &mut [(u64, &mut [u8])]) -> Vec<bool> {
        let mut remote = Vec::with_capacity(reads.len());
        let mut local = Vec::with_capacity(reads.len());
        for (address, buffer) in reads.iter_mut() {
            remote.push(RemoteIoVec {
                base: *address as usize,
                len: buffer.len(),
            });
            local.push(IoSliceMut::new(buffer));
        }
        let pid = Pid::from_raw(self.pid() as i32);
        // The call stops at the first bad address, and seccomp may forbid it altogether. Whatever
        // it has not delivered is read piece by piece.
        let delivered = process_vm_readv(pid, &mut local, &remote).unwrap_or(0);
        let mut requested = 0;
        let mut filled = Vec::with_capacity(reads.len());
        for (address, buffer) in reads {
            requested += buffer.len();
            filled.push(requested <= delivered || self.read(*address, buffer).is_ok());
        }
        filled
    }

    fn capture_thread(&self, request: CaptureRequest) -> Result<Option<CapturedThread>, Fault> {
        let mut capture = Capture {
            tid: self.outer_tid(request.nid).ok_or(Fault::ThreadEnded)?,
            memory: &self.memory,
            state_address: request.state_address,
            busy_state: request.native_state,
            copy: request.copy,
        };
        let mut outcome = capture.run();
        if matches!(outcome, Err(Errno::EPERM)) {
            // Root without CAP_SYS_PTRACE may trace only as the JVM's user.
            let identity = Identity::of(&self.process, &self.status);
            outcome = identity.run(|| capture.run()).unwrap_or(outcome);
        }
        match outcome {
            Ok(captured) => Ok(Some(captured)),
            Err(Errno::EBUSY | Errno::ECANCELED) => Ok(None),
            Err(Errno::ESRCH) => Err(Fault::ThreadEnded),
            Err(Errno::EFAULT) => Err(Fault::Unmapped),
            Err(Errno::ETIMEDOUT) => Err(Fault::DidNotStop),
            Err(_) => Err(Fault::CannotStop),
        }
    }

    fn has_thread(&self, nid: u32) -> bool {
        self.outer_tid(nid).is_some()
    }

    fn thread_name(&self, nid: u32) -> Option<String> {
        self.process.task_name(self.outer_tid(nid)?)
    }

    fn switches_if_asleep(&self, nid: u32) -> Option<u64> {
        let status = self.process.task_status(self.outer_tid(nid)?).ok()?;
        (!status.running).then_some(status.context_switches)
    }

    fn begin_reading(&mut self) -> Result<(), Error> {
        self.status = self.process.status()?;
        self.outer_tids = OnceLock::new();
        Ok(())
    }

    fn can_change(&self) -> bool {
        !self.status.stopped
    }

    fn has_exited(&self) -> bool {
        matches!(self.process.status(), Err(Error::Exited { .. }))
    }
}

fn open_memory(process: &Process, status: &Status) -> Result<File, Error> {
    match process.open_guarded(status, &status.entry("mem"), OFlag::O_RDONLY) {
        Err(Error::Unreachable { .. } | Error::WrongUser { .. }) => Err(Error::PtraceDenied {
            pid: process.pid(),
            ptrace_scope: ptrace_scope(),
        }),
        opened => opened,
    }
}

fn read_at(memory: &File, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
    let outcome = memory.read_exact_at(buffer, address);
    outcome.map_err(|_| Fault::Unmapped)
}

fn read_auxv(process: &Process, status: &Status) -> Vec<u8> {
    let Ok(file) = process.open_guarded(status, &status.entry("auxv"), OFlag::O_RDONLY) else {
        return Vec::new();
    };
    let mut auxv = vec![0; 1024];
    let length = file.read_at(&mut auxv, 0).unwrap_or(0);
    auxv.truncate(length);
    auxv
}

/// Yama's level, if it restricts ptrace.
fn ptrace_scope() -> Option<u8> {
    let text = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?;
    let level = text.trim().parse().ok()?;
    (level > 0).then_some(level)
}
