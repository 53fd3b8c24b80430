//! Finding the Java threads while they come and go.

use foldhash::HashSet;

use crate::memory::address::words;
use crate::memory::fault::{Failure, Fault};
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

const MOST_THREADS: usize = 1 << 20;
const ATTEMPTS: usize = 100;

/// The addresses of the `JavaThread`s, in the order of the JVM's own dump.
pub fn java_threads(vm: &Vm) -> Result<Vec<u64>, Failure> {
    match vm.tables.optional("ThreadsSMRSupport::_java_thread_list") {
        Some(current) => from_threads_list(vm, current),
        None => from_linked_list(vm),
    }
}

/// From JDK 10 on there is a `ThreadsList` (threadSMR.hpp). It never changes, but it is freed once
/// it has been replaced, so a copy counts only if the list is still the current one afterwards.
fn from_threads_list(vm: &Vm, current: Field) -> Result<Vec<u64>, Failure> {
    let length = vm.tables.field("ThreadsList::_length")?;
    let array = vm.tables.field("ThreadsList::_threads")?;
    let copy_if_current = || {
        let list = vm.memory.get_fresh(0, current).ok()?;
        let count = vm.memory.get_fresh(list, length).ok()? as usize;
        let start = vm.memory.get_fresh(list, array).ok()?;
        let mut bytes = vec![0; 8 * count.min(MOST_THREADS)];
        vm.source.read(start, &mut bytes).ok()?;
        let is_current = vm.memory.get_fresh(0, current) == Ok(list);
        (is_current && count > 0).then_some(bytes)
    };
    for _ in 0..ATTEMPTS {
        if let Some(bytes) = copy_if_current() {
            let mut seen = HashSet::default();
            let mut threads = Vec::new();
            for thread in words(&bytes) {
                if seen.insert(thread) {
                    threads.push(thread);
                }
            }
            return Ok(threads);
        }
    }
    Err(Failure::RestlessThreadList)
}

/// Older JDKs link the threads, newest first. A walk that a dying thread has led astray does not
/// reach the oldest, so the list is walked until it ends with the same thread twice.
fn from_linked_list(vm: &Vm) -> Result<Vec<u64>, Failure> {
    let first = vm.tables.field("Threads::_thread_list")?;
    let next = vm.tables.field("JavaThread::_next")?;
    let mut earlier_oldest = None;
    for _ in 0..ATTEMPTS {
        let Ok(mut threads) = follow_links(vm, first, next) else {
            continue;
        };
        let oldest = threads.last().copied();
        if oldest.is_some() && oldest == earlier_oldest {
            // Only JDK 8 dumps the newest thread first.
            if vm.version > 8 {
                threads.reverse();
            }
            return Ok(threads);
        }
        earlier_oldest = oldest;
    }
    Err(Failure::RestlessThreadList)
}

fn follow_links(vm: &Vm, first: Field, next: Field) -> Result<Vec<u64>, Fault> {
    let mut seen = HashSet::default();
    let mut threads = Vec::new();
    let mut thread = vm.memory.get_fresh(0, first)?;
    while thread != 0 && threads.len() < MOST_THREADS {
        if !seen.insert(thread) {
            break;
        }
        threads.push(thread);
        thread = vm.memory.get_fresh(thread, next)?;
    }
    Ok(threads)
}
