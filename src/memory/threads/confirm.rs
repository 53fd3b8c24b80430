//! Reading threads again until what the dump says about them can be trusted. Three things need
//! that:
//!
//! - What was read from the heap during a collection may be wrong, so it must come out the same in
//!   another collection.
//! - A lock is known by its address, so it must not have moved between the readings of its waiters
//!   and of its owner.
//! - Threads are read one after another, so busy locks can show a cycle that never existed.

use foldhash::{HashMap, HashSet};

use super::evidence::{Evidence, compare_and_update};
use super::locks::{Locks, Wait};
use super::reader::ThreadReader;
use super::thread::JavaThread;
use super::{cycles, list, owners};
use crate::memory::fault::Failure;

/// Its methods name threads by their indices in `threads`, in rising order.
pub struct Confirmation<'r, 'a> {
    reader: &'r mut ThreadReader<'a>,
    threads: Vec<JavaThread>,
    /// The key is the address of the `JavaThread`.
    evidence: HashMap<u64, Evidence>,
    /// The pattern from the latest pass that lay within one collection, or between two.
    lock_pattern: Vec<usize>,
}

pub struct Confirmed {
    /// The threads, with the locks that they own.
    pub threads: Vec<JavaThread>,
    /// Whether the locks could be confirmed. If not, no thread shows any.
    pub has_locks: bool,
}

impl<'r, 'a> Confirmation<'r, 'a> {
    /// Reads and confirms every platform thread.
    pub fn of_all(reader: &'r mut ThreadReader<'a>) -> Result<Confirmed, Failure> {
        let threads = reader.read(&list::java_threads(reader.vm)?)?;
        let confirmation = Self {
            reader,
            threads,
            evidence: HashMap::default(),
            lock_pattern: Vec::new(),
        };
        confirmation.run()
    }

    fn run(mut self) -> Result<Confirmed, Failure> {
        let mut was_last_pass = false;
        loop {
            let in_cycles = self.break_busy_cycles();
            let contenders = self.contenders(&in_cycles);
            let are_cycles_stuck = self.holds_for_all(&in_cycles, Evidence::is_stuck);
            let are_locks_settled = self.compare_addresses(&contenders) && are_cycles_stuck;
            let unconfirmed = self.indices_where(|_, thread| !thread.is_confirmed);
            if was_last_pass || are_locks_settled && unconfirmed.is_empty() {
                return Ok(self.finish(are_locks_settled));
            }
            self.await_next_pass(&unconfirmed);
            if !unconfirmed.is_empty() {
                self.reader.forget_doubtful_frames();
            }
            was_last_pass = self.reader.collections.is_out_of_patience();
            self.read_again(&[unconfirmed, contenders].concat(), &in_cycles)?;
        }
    }

    fn await_next_pass(&mut self, unconfirmed: &[usize]) {
        let was_in_collection = |&index: &usize| !self.threads[index].period.is_calm;
        if unconfirmed.iter().any(was_in_collection) {
            self.reader.collections.await_change();
        } else {
            std::thread::sleep(self.reader.vm.deadline.next_pause());
        }
    }

    /// Leaves out the locks of each thread that is in a cycle and has run. Gives the threads that
    /// are still in cycles.
    fn break_busy_cycles(&mut self) -> Vec<usize> {
        loop {
            let in_cycles = cycles::members(&self.threads, &owners::hidden_locks(&self.threads));
            let mut has_found_busy = false;
            for &index in &in_cycles {
                if self.threads[index].is_busy {
                    self.threads[index].locks = Locks::default();
                    has_found_busy = true;
                }
            }
            if !has_found_busy {
                return in_cycles;
            }
        }
    }

    /// The threads that have not been seen to run, and that wait for a lock or may own one that is
    /// waited for.
    fn contenders(&self, in_cycles: &[usize]) -> Vec<usize> {
        let mut wanted_classes = HashSet::default();
        for thread in &self.threads {
            wanted_classes.extend(contended_class(thread));
        }
        self.indices_where(|index, thread| {
            let mut held = thread.held_monitors();
            !thread.is_busy
                && (contended_class(thread).is_some()
                    || held.any(|lock| wanted_classes.contains(lock.class.as_str()))
                    || in_cycles.binary_search(&index).is_ok())
        })
    }

    /// Tells whether equal addresses in these threads mean the same lock, and remembers their
    /// pattern for the next pass.
    fn compare_addresses(&mut self, contenders: &[usize]) -> bool {
        let Some(&first) = contenders.first() else {
            return true;
        };
        let period = self.threads[first].period;
        let is_of_period = |&index: &usize| self.threads[index].period == period;
        let are_of_one_period = period.is_undivided() && contenders.iter().all(is_of_period);
        if are_of_one_period && period.is_calm && !self.reader.objects.move_concurrently() {
            return true;
        }
        if self.holds_for_all(contenders, |evidence| evidence.has_same_addresses) {
            return true;
        }
        if !are_of_one_period || !self.holds_for_all(contenders, |evidence| evidence.is_fresh) {
            return false;
        }
        // If every collection moves a lock, its address differs between any two readings. What
        // stays the same is which threads hold and await it, so that pattern is compared instead.
        let pattern = self.lock_pattern_of(contenders);
        let is_same_pattern = pattern == self.lock_pattern;
        self.lock_pattern = pattern;
        is_same_pattern
    }

    /// A number for each lock line of these threads. Lines with the same address get the same one.
    fn lock_pattern_of(&self, indices: &[usize]) -> Vec<usize> {
        let mut numbers = HashMap::default();
        let mut pattern = Vec::new();
        for &index in indices {
            for lock in self.threads[index].lock_objects() {
                let unused = numbers.len();
                pattern.push(*numbers.entry(lock.address).or_insert(unused));
            }
        }
        pattern
    }

    /// Makes one pass over some of the threads, and drops those that have ended.
    fn read_again(&mut self, indices: &[usize], in_cycles: &[usize]) -> Result<(), Failure> {
        let address_of = |&index: &usize| self.threads[index].address;
        let wanted: HashSet<_> = indices.iter().map(address_of).collect();
        let mut addresses = list::java_threads(self.reader.vm)?;
        addresses.retain(|address| wanted.contains(address));

        let switches_before = self.switches_if_asleep(in_cycles);
        let mut readings = HashMap::default();
        for reading in self.reader.read(&addresses)? {
            readings.insert((reading.address, reading.nid), reading);
        }
        let switches_after = self.switches_if_asleep(in_cycles);

        let earlier_evidence = std::mem::take(&mut self.evidence);
        for (index, mut thread) in std::mem::take(&mut self.threads).into_iter().enumerate() {
            if !wanted.contains(&thread.address) {
                self.threads.push(thread);
                continue;
            }
            let Some(reading) = readings.remove(&(thread.address, thread.nid)) else {
                continue;
            };
            let mut evidence = compare_and_update(&mut thread, reading);
            if let Ok(place) = in_cycles.binary_search(&index) {
                let earlier = earlier_evidence.get(&thread.address);
                let earlier_readings = earlier.map_or(0, |earlier| earlier.readings_in_cycle);
                evidence.readings_in_cycle = earlier_readings + u32::from(evidence.is_fresh);
                let before = switches_before[place];
                evidence.has_slept = before.is_some() && before == switches_after[place];
            }
            self.evidence.insert(thread.address, evidence);
            self.threads.push(thread);
        }
        Ok(())
    }

    fn switches_if_asleep(&self, indices: &[usize]) -> Vec<Option<u64>> {
        let source = self.reader.vm.source;
        let switches = |&index: &usize| source.switches_if_asleep(self.threads[index].nid);
        indices.iter().map(switches).collect()
    }

    /// Leaves out whatever is still in doubt.
    fn finish(mut self, are_locks_settled: bool) -> Confirmed {
        let may_hide_a_deadlock = |thread: &JavaThread| {
            !thread.is_confirmed && !thread.is_busy && !thread.trace.frames.is_empty()
        };
        let has_locks = are_locks_settled && !self.threads.iter().any(may_hide_a_deadlock);
        let mut threads = Vec::with_capacity(self.threads.len());
        for mut thread in std::mem::take(&mut self.threads) {
            if !has_locks || !thread.is_confirmed {
                thread.locks = Locks::default();
            }
            if !thread.is_confirmed && !self.evidence_of(&thread).has_same_name {
                thread.object = None;
            }
            if thread.object.is_none() {
                // A thread with neither an object nor a frame is only just starting or ending.
                if thread.is_confirmed && thread.trace.frames.is_empty() {
                    continue;
                }
                let Some(name) = self.reader.vm.source.thread_name(thread.nid) else {
                    continue;
                };
                thread.task_name = name;
            }
            threads.push(thread);
        }
        owners::add_hidden_locks(&mut threads);
        Confirmed { threads, has_locks }
    }

    fn indices_where(&self, test: impl Fn(usize, &JavaThread) -> bool) -> Vec<usize> {
        let indices = 0..self.threads.len();
        indices
            .filter(|&index| test(index, &self.threads[index]))
            .collect()
    }

    fn holds_for_all(&self, indices: &[usize], test: impl Fn(Evidence) -> bool) -> bool {
        let holds = |&index: &usize| test(self.evidence_of(&self.threads[index]));
        indices.iter().all(holds)
    }

    fn evidence_of(&self, thread: &JavaThread) -> Evidence {
        let evidence = self.evidence.get(&thread.address);
        evidence.copied().unwrap_or_default()
    }
}

/// The class of the lock that a thread waits for, if another thread may own that lock.
fn contended_class(thread: &JavaThread) -> Option<&str> {
    // Most parked threads wait for work, on something that has no owner.
    if thread.wait() == Some(Wait::Park) && thread.blocker_owner().is_none() {
        return None;
    }
    Some(&thread.wanted_lock()?.class)
}
