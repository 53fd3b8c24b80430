//! Virtual threads, which live on the heap except while a carrier runs them.
//!
//! `containers` finds them, `reading` decodes one, `census` reads all until each has held still,
//! and `merge` puts them among the platform threads. This file confirms their locks.

mod census;
mod containers;
mod merge;
mod reading;
mod states;

use foldhash::{HashMap, HashSet};

use super::confirm::{Confirmation, Confirmed};
use super::locks::Wait;
use super::reader::ThreadReader;
use super::thread::JavaThread;
use super::{cycles, list, owners};
use crate::memory::fault::Failure;
use crate::memory::heap::{Collections, Objects};
use crate::memory::vm::Vm;
use census::Census;

/// In how many further readings a cycle must stand, unchanged, to be a deadlock.
const CONFIRMATIONS: usize = 4;

/// Which virtual threads a dump lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    None,
    /// The JVM does not track them all, or its collections left no time to read them all.
    Some,
    All,
}

/// Whether the JVM has a virtual thread. No thread is stopped for this.
pub fn has_virtual_threads(vm: &Vm) -> Result<bool, Failure> {
    let objects = Objects::new(vm)?;
    match Census::new(vm, &objects)? {
        Some(mut census) => Ok(!census.tracks_all_threads() || census.finds_any()?),
        None => Ok(false),
    }
}

/// Reads the threads of both kinds.
pub fn read_all(reader: &mut ThreadReader) -> Result<(Confirmed, Listed), Failure> {
    let vm = reader.vm;
    let Some(mut census) = Census::new(vm, reader.objects)? else {
        return Ok((Confirmation::of_all(reader)?, Listed::All));
    };
    let mut collections = Collections::new(vm)?;
    collections.begin_period();
    let found = census.read(None)?;
    let mut confirmed = Confirmation::of_all(reader)?;
    let threads = &mut confirmed.threads;
    merge::add(reader, &mut census, threads, found.readings)?;

    let may_have_moved = !collections.end_period().is_calm || reader.objects.move_concurrently();
    let mut review = Review {
        reader,
        census: &mut census,
        collections,
    };
    if confirmed.has_locks {
        confirmed.has_locks = review.settle_locks(threads, may_have_moved)?;
    }
    for thread in threads.iter_mut() {
        thread.synchronizers.clear();
        if !confirmed.has_locks {
            thread.locks = Default::default();
        }
    }
    owners::add_hidden_locks(threads);
    let is_complete = found.is_complete && census.tracks_all_threads();
    Ok((
        confirmed,
        if is_complete {
            Listed::All
        } else {
            Listed::Some
        },
    ))
}

/// Reads a few threads again. Threads are read one after another, so busy locks can show a cycle
/// that never existed, and a lock that moves meanwhile can hide one that does.
struct Review<'r, 'a> {
    reader: &'r mut ThreadReader<'a>,
    census: &'r mut Census<'a>,
    collections: Collections<'a>,
}

impl Review<'_, '_> {
    /// Tells whether the locks can be trusted afterwards.
    fn settle_locks(
        &mut self,
        threads: &mut [JavaThread],
        may_have_moved: bool,
    ) -> Result<bool, Failure> {
        if may_have_moved && !self.renew_monitor_contenders(threads)? {
            return Ok(false);
        }
        let members = in_cycles(threads);
        if !members.iter().any(|&index| threads[index].is_virtual) {
            return Ok(true);
        }
        let mut stuck = members;
        for _ in 0..CONFIRMATIONS {
            std::thread::sleep(self.reader.vm.deadline.next_pause());
            let Some(again) = self.read_again(threads, &stuck)? else {
                return Ok(false);
            };
            let mut still = HashMap::default();
            for index in in_cycles(&again) {
                still.insert(again[index].id(), &again[index]);
            }
            stuck.retain(|&index| {
                let later = still.get(&threads[index].id());
                later.is_some_and(|later| has_same_wait(&threads[index], later))
            });
            if stuck.is_empty() {
                break;
            }
        }
        break_cycles(threads, &stuck);
        Ok(true)
    }

    /// A monitor is known by its address, so its waiters and its owner are read at one time.
    fn renew_monitor_contenders(&mut self, threads: &mut [JavaThread]) -> Result<bool, Failure> {
        let is_entering = |thread: &JavaThread| thread.wait() == Some(Wait::Enter);
        let mut classes = HashSet::default();
        for thread in threads.iter().filter(|thread| is_entering(thread)) {
            classes.extend(thread.wanted_lock().map(|lock| lock.class.clone()));
        }
        let mut contenders = Vec::new();
        for (index, thread) in threads.iter().enumerate() {
            let mut held = thread.held_monitors();
            if is_entering(thread) || held.any(|lock| classes.contains(&lock.class)) {
                contenders.push(index);
            }
        }
        if !contenders.iter().any(|&index| threads[index].is_virtual) {
            return Ok(true);
        }
        let Some(again) = self.read_again(threads, &contenders)? else {
            return Ok(false);
        };
        let mut by_id: HashMap<_, _> = again.into_iter().map(|new| (new.id(), new)).collect();
        for index in contenders {
            let known = &mut threads[index];
            // A platform thread that has run keeps the reading that has been confirmed.
            if let Some(new) = by_id.remove(&known.id())
                && (known.is_virtual || has_same_wait(known, &new))
            {
                *known = new;
            }
        }
        Ok(true)
    }

    /// Reads these threads between two collections. Gives nothing if there was no such time.
    fn read_again(
        &mut self,
        threads: &[JavaThread],
        indices: &[usize],
    ) -> Result<Option<Vec<JavaThread>>, Failure> {
        let vm = self.reader.vm;
        let mut ids = HashSet::default();
        let mut wanted = HashSet::default();
        for &index in indices {
            ids.extend(threads[index].id());
            wanted.insert(threads[index].address);
        }
        loop {
            let is_last_pass = self.collections.is_out_of_patience();
            self.collections.begin_period();
            let found = self.census.read(Some(&ids))?;
            let mut addresses = list::java_threads(vm)?;
            addresses.retain(|address| wanted.contains(address));
            let mut again = self.reader.read(&addresses)?;
            merge::add(self.reader, self.census, &mut again, found.readings)?;
            if found.is_complete && self.collections.end_period().is_calm {
                return Ok(Some(again));
            }
            if is_last_pass {
                return Ok(None);
            }
            self.collections.await_change();
        }
    }
}

/// Drops the wait of each virtual thread that is in a cycle and is not stuck. Another waiter then
/// names the owner of that lock, as of another moment, which can close a new cycle.
fn break_cycles(threads: &mut [JavaThread], stuck: &[usize]) {
    loop {
        let mut doubtful = in_cycles(threads);
        doubtful.retain(|&index| threads[index].is_virtual && stuck.binary_search(&index).is_err());
        if doubtful.is_empty() {
            return;
        }
        for index in doubtful {
            threads[index].locks.awaited = None;
        }
    }
}

fn in_cycles(threads: &[JavaThread]) -> Vec<usize> {
    let awaits_an_owner = |thread: &JavaThread| {
        thread.is_blocked()
            || thread.wait() == Some(Wait::Enter)
            || thread.blocker_owner().is_some()
    };
    if !threads.iter().any(awaits_an_owner) {
        return Vec::new();
    }
    cycles::members(threads, &owners::hidden_locks(threads))
}

fn has_same_wait(a: &JavaThread, b: &JavaThread) -> bool {
    a.wait() == b.wait()
        && a.blocker_owner() == b.blocker_owner()
        && a.pending_monitor == b.pending_monitor
        && a.trace.frames == b.trace.frames
}
