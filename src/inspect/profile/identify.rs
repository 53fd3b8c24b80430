//! Telling what each thread of the kernel's list is.

use super::ledger::Account;
use crate::analysis::profile::Code;
use crate::process::Process;

impl Account {
    /// Takes the kernel's name and nid for the thread. Fails if it has ended.
    pub fn ask_kernel(&mut self, process: &Process) -> bool {
        let Ok(status) = process.task_status(self.thread.tid) else {
            return false;
        };
        self.is_identified = true;
        self.thread.nid = status.inner_tid;
        self.thread.name = status.name;
        true
    }

    /// Settles the kind of a thread that runs no Java code. `has_early_nid` says that it was started
    /// before any Java thread but `main`.
    pub fn settle_as_native(&mut self, has_early_nid: bool) {
        let thread = &mut self.thread;
        // JDK 8 does not name its own threads for the kernel. It starts those of the collector and
        // the VM thread, which runs the collections, first (thread.cpp).
        let unnamed = if has_early_nid {
            Code::Gc
        } else {
            Code::Native
        };
        thread.code = Code::of_thread(&thread.name).unwrap_or(unnamed);
    }

    /// Settles the kind of a Java thread by its name. The compilers' threads are such threads too.
    pub fn settle_as_java(&mut self) {
        let is_compiler = Code::of_thread(&self.thread.name) == Some(Code::Jit);
        self.thread.code = if is_compiler { Code::Jit } else { Code::Java };
    }
}

/// The nid of the first Java thread that was started after `main`.
pub fn second_nid(java_nids: impl Iterator<Item = u32>) -> u32 {
    let mut nids: Vec<_> = java_nids.collect();
    nids.sort_unstable();
    nids.get(1).copied().unwrap_or(0)
}
