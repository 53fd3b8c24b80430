//! Reading threads again until what the dump says about them can be trusted. Three things need that:
//!
//! - What was read from the heap during a collection may be wrong, so it must come out the same in another.
//! - A lock is known by its address, so its waiters and its owner must have been read without a move in between.
//! - Threads are read one after another, so busy locks can show a cycle that never was.

use foldhash::{HashMap, HashSet};

use super::reader::Reader;
use super::threads::{JavaThread, Locks, Wait};
use super::{cycles, owners};
use crate::error::Result;

/// A deadlocked thread may still be woken, by a timer or by a profiler's signals. Its cycle then counts once it has
/// been the same in this many readings in a row.
const READINGS_OF_A_WAKEFUL_CYCLE: u32 = 32;

/// What the readings so far have shown about one thread.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// Whether the last two readings gave the same name.
    has_same_name: bool,
    /// Whether the last pass gave a confirmed reading.
    is_fresh: bool,
    /// Whether the last two readings found its locks at the same addresses.
    has_same_addresses: bool,
    /// Whether it was off the CPU from before the last pass until after it.
    has_slept: bool,
    readings_in_cycle: u32,
}

pub struct Confirmation<'r, 'a> {
    reader: &'r mut Reader<'a>,
    threads: Vec<JavaThread>,
    /// By the address of the `JavaThread`.
    evidence: HashMap<u64, Evidence>,
    /// From the latest pass that lay within one collection, or between two.
    lock_pattern: Vec<usize>,
}

/// The threads, with the locks that they own.
pub struct Confirmed {
    pub threads: Vec<JavaThread>,
    /// If not, no thread shows any.
    pub has_locks: bool,
}

impl<'r, 'a> Confirmation<'r, 'a> {
    pub fn new(reader: &'r mut Reader<'a>, threads: Vec<JavaThread>) -> Self {
        Self {
            reader,
            threads,
            evidence: HashMap::default(),
            lock_pattern: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Confirmed> {
        let mut was_last_pass = false;
        loop {
            let in_cycles = self.break_busy_cycles();
            let contenders = self.contenders(&in_cycles);
            let are_locks_settled = self.have_comparable_addresses(&contenders)
                && in_cycles.iter().all(|&index| self.is_stuck(index));
            let unconfirmed: Vec<_> = (0..self.threads.len())
                .filter(|&index| !self.threads[index].is_confirmed)
                .collect();
            if was_last_pass || are_locks_settled && unconfirmed.is_empty() {
                return Ok(self.finish(are_locks_settled));
            }
            if unconfirmed
                .iter()
                .any(|&index| !self.threads[index].period.is_calm)
            {
                self.reader.collections.await_change();
            } else {
                std::thread::sleep(self.reader.vm.deadline.next_pause());
            }
            if !unconfirmed.is_empty() {
                self.reader.forget_doubtful_frames();
            }
            was_last_pass = self.reader.collections.is_out_of_patience();
            self.read_again(&[unconfirmed, contenders].concat(), &in_cycles)?;
        }
    }

    /// Leaves out the locks of each thread that is in a cycle and has run. Gives the threads still in cycles.
    fn break_busy_cycles(&mut self) -> Vec<usize> {
        loop {
            let in_cycles = cycles::members(&self.threads, &owners::hidden_locks(&self.threads));
            if in_cycles.iter().all(|&index| !self.threads[index].is_busy) {
                return in_cycles;
            }
            for index in in_cycles {
                if self.threads[index].is_busy {
                    self.threads[index].locks = Locks::default();
                }
            }
        }
    }

    /// The threads that have not been seen to run, and that wait for a lock or may own one that is waited for.
    fn contenders(&self, in_cycles: &[usize]) -> Vec<usize> {
        // Most parked threads wait for work, on something that has no owner.
        let contended = |thread: &JavaThread| {
            let is_parked = matches!(thread.locks.awaited, Some((Wait::Park, _)));
            thread.wanted_lock().is_some() && (!is_parked || thread.blocker_owner().is_some())
        };
        let waiters = self.threads.iter().filter(|thread| contended(thread));
        let classes: HashSet<_> = waiters
            .filter_map(JavaThread::wanted_lock)
            .map(|lock| &lock.class)
            .collect();
        let is_contender = |&index: &usize| {
            let thread = &self.threads[index];
            !thread.is_busy
                && (contended(thread)
                    || thread
                        .held_monitors()
                        .any(|lock| classes.contains(&lock.class))
                    || in_cycles.binary_search(&index).is_ok())
        };
        (0..self.threads.len()).filter(is_contender).collect()
    }

    fn have_comparable_addresses(&mut self, contenders: &[usize]) -> bool {
        let period = |&index: &usize| self.threads[index].period;
        let Some(first) = contenders.first().map(period) else {
            return true;
        };
        let are_of_one_period =
            first.is_undivided() && contenders.iter().all(|index| period(index) == first);
        if are_of_one_period && first.is_calm && !self.reader.objects.move_concurrently()
            || contenders
                .iter()
                .all(|&index| self.evidence_of(index).has_same_addresses)
        {
            return true;
        }
        if !are_of_one_period
            || !contenders
                .iter()
                .all(|&index| self.evidence_of(index).is_fresh)
        {
            return false;
        }
        // Locks that every collection moves are never where they were, but the same lines name the same lock.
        let mut numbers = HashMap::default();
        let mut pattern = Vec::new();
        for lock in contenders
            .iter()
            .flat_map(|&index| self.threads[index].lock_objects())
        {
            let unused = numbers.len();
            pattern.push(*numbers.entry(lock.address).or_insert(unused));
        }
        std::mem::replace(&mut self.lock_pattern, pattern) == self.lock_pattern
    }

    fn is_stuck(&self, index: usize) -> bool {
        let evidence = self.evidence_of(index);
        evidence.is_fresh
            && (evidence.has_slept || evidence.readings_in_cycle >= READINGS_OF_A_WAKEFUL_CYCLE)
    }

    fn evidence_of(&self, index: usize) -> Evidence {
        self.evidence
            .get(&self.threads[index].address)
            .copied()
            .unwrap_or_default()
    }

    /// One pass over some of the threads. Those that have ended are dropped.
    fn read_again(&mut self, indices: &[usize], in_cycles: &[usize]) -> Result<()> {
        let wanted: HashSet<_> = indices
            .iter()
            .map(|&index| self.threads[index].address)
            .collect();
        let mut addresses = self.reader.vm.thread_list()?;
        addresses.retain(|address| wanted.contains(address));

        let switches = |this: &Self| -> Vec<_> {
            in_cycles
                .iter()
                .map(|&index| {
                    this.reader
                        .sampler
                        .switches_if_asleep(this.threads[index].nid)
                })
                .collect()
        };
        let before = switches(self);
        let mut readings: HashMap<_, _> = self
            .reader
            .read(&addresses)?
            .into_iter()
            .map(|thread| (thread.address, thread))
            .collect();
        let after = switches(self);

        let earlier_evidence = std::mem::take(&mut self.evidence);
        for (index, mut thread) in std::mem::take(&mut self.threads).into_iter().enumerate() {
            if wanted.contains(&thread.address) {
                let Some(reading) = readings
                    .remove(&thread.address)
                    .filter(|reading| reading.nid == thread.nid)
                else {
                    continue;
                };
                let mut evidence = compare_and_update(&mut thread, reading);
                if let Ok(place) = in_cycles.binary_search(&index) {
                    let earlier = earlier_evidence
                        .get(&thread.address)
                        .map_or(0, |earlier| earlier.readings_in_cycle);
                    evidence.readings_in_cycle = earlier + u32::from(evidence.is_fresh);
                    evidence.has_slept = before[place].is_some() && before[place] == after[place];
                }
                self.evidence.insert(thread.address, evidence);
            }
            self.threads.push(thread);
        }
        Ok(())
    }

    /// Leaves out whatever is still in doubt.
    fn finish(mut self, are_locks_settled: bool) -> Confirmed {
        let may_be_stuck = |thread: &JavaThread| !thread.is_busy && !thread.trace.frames.is_empty();
        let has_locks = are_locks_settled
            && self
                .threads
                .iter()
                .all(|thread| thread.is_confirmed || !may_be_stuck(thread));
        for index in 0..self.threads.len() {
            let has_same_name = self.evidence_of(index).has_same_name;
            let thread = &mut self.threads[index];
            if !has_locks || !thread.is_confirmed {
                thread.locks = Locks::default();
            }
            if !thread.is_confirmed && !has_same_name {
                thread.object = None;
            }
        }
        self.threads.retain_mut(|thread| {
            if thread.object.is_some() {
                return true;
            }
            // A thread without an object or a frame is only just starting or ending.
            let is_in_passing = thread.is_confirmed && thread.trace.frames.is_empty();
            let Some(name) = self.reader.sampler.task_name(thread.nid) else {
                return false;
            };
            thread.task_name = name;
            !is_in_passing
        });
        let hidden_locks = owners::hidden_locks(&self.threads);
        owners::show(&mut self.threads, hidden_locks);
        Confirmed {
            threads: self.threads,
            has_locks,
        }
    }
}

/// Keeps the better of two readings of a thread in `known`.
fn compare_and_update(known: &mut JavaThread, mut new: JavaThread) -> Evidence {
    let has_same_name = identity(known).is_some() && identity(known) == identity(&new);
    let has_same_locks = have_same_locks(known, &new);
    let has_moved =
        (known.last_java_sp, known.pending_monitor) != (new.last_java_sp, new.pending_monitor);
    if known.is_confirmed
        && !new.is_confirmed
        && !has_moved
        && known.trace.frames.len() == new.trace.frames.len()
    {
        // Only its locks are in question.
        new.trace.frames.clone_from(&known.trace.frames);
    }
    // Two collections do not go wrong in the same way.
    let is_independent = known.is_confirmed || new.period.is_after(known.period);
    if is_independent
        && known.is_legible
        && new.is_legible
        && has_same_locks
        && have_same_words(known, &new)
    {
        new.is_confirmed = true;
    }
    new.is_busy |=
        known.is_busy || has_moved || known.is_confirmed && new.is_confirmed && !has_same_locks;
    if new.is_busy && !new.is_confirmed && has_same_name && (is_independent || new.period.is_calm) {
        // A thread that runs on between collections would never read the same twice.
        (new.locks, new.is_confirmed) = (Locks::default(), true);
        known.is_busy = true;
        if !known.is_confirmed {
            *known = new;
        }
        return Evidence::default();
    }
    let is_fresh = new.is_confirmed;
    let has_same_addresses = is_fresh && known.lock_objects().eq(new.lock_objects());
    if new.is_confirmed || !known.is_confirmed && (new.is_legible || !known.is_legible) {
        *known = new;
    } else {
        known.is_busy = new.is_busy;
    }
    Evidence {
        has_same_name,
        is_fresh,
        has_same_addresses,
        ..Evidence::default()
    }
}

fn identity(thread: &JavaThread) -> Option<(u64, &str)> {
    thread
        .object
        .as_ref()
        .map(|object| (object.id, &*object.name))
}

/// Addresses do not count, since a collection may have come between the readings.
fn have_same_locks(a: &JavaThread, b: &JavaThread) -> bool {
    let wait = |thread: &JavaThread| {
        (
            thread.locks.awaited.as_ref().map(|(wait, _)| *wait),
            thread.blocker_owner(),
        )
    };
    wait(a) == wait(b)
        && a.lock_objects()
            .map(|lock| &lock.class)
            .eq(b.lock_objects().map(|lock| &lock.class))
}

/// Whether the header and the frames read the same.
fn have_same_words(a: &JavaThread, b: &JavaThread) -> bool {
    let header = |thread: &JavaThread| {
        thread.object.as_ref().map(|object| {
            (
                object.daemon,
                object.priority,
                object.status,
                object.carrying,
            )
        })
    };
    identity(a) == identity(b) && header(a) == header(b) && a.trace.frames == b.trace.frames
}
