//! Reading all virtual threads from a heap that goes on changing.
//!
//! No thread is stopped. A reading counts if its pages, or else a second reading, come out the same
//! again, and no collection has come since the thread was found. A collection ends a pass over the
//! containers, and the next pass reads only the threads that are still missing.

use foldhash::{HashMap, HashSet};

use super::containers::{Containers, MOST_THREADS};
use super::reading::{Decoder, Reading};
use super::states::States;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Collections, Objects};
use crate::memory::stack::Walker;
use crate::memory::vm::Vm;

/// Threads are read this many at a time. Neighbours share pages, which are then fetched once.
const BATCH: usize = 128;
/// The target decides how deep its stacks are, so their sum needs a limit.
const MOST_BYTES: usize = 2 << 30;

/// The virtual threads that were found, by their ids.
#[derive(Default)]
pub struct Found {
    pub readings: HashMap<u64, Box<Reading>>,
    /// Whether no thread can have been missed.
    pub is_complete: bool,
    bytes: usize,
}

pub struct Census<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    containers: Containers<'a>,
    states: States,
    continuation_offset: u64,
    walker: Walker<'a>,
    collections: Collections<'a>,
}

impl<'a> Census<'a> {
    /// Gives nothing if the JVM has never had a virtual thread.
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Option<Self>, Failure> {
        let Some(containers) = Containers::find(vm, objects)? else {
            return Ok(None);
        };
        let mut collections = Collections::new(vm)?;
        let klass = containers.virtual_thread_klass();
        let states = collections.read_between(objects, || States::read(objects, klass))?;
        // `Thread` has a field of the same name, which only a carrier uses.
        let continuation_offset = objects.classes.declared_offset(klass, "cont")?;
        Ok(Some(Self {
            continuation_offset: continuation_offset.ok_or(Fault::UnknownVirtualThread)?,
            vm,
            objects,
            containers,
            states,
            walker: Walker::new(vm, objects)?,
            collections,
        }))
    }

    pub fn walker(&self) -> &Walker<'a> {
        &self.walker
    }

    pub fn tracks_all_threads(&self) -> bool {
        self.containers.track_all_threads()
    }

    /// Whether any virtual thread is alive. One whose parent is virtual need not be looked for.
    pub fn finds_any(&mut self) -> Result<bool, Failure> {
        let containers = &self.containers;
        let objects = self.objects;
        self.collections.read_between(objects, || {
            let klass = containers.virtual_thread_klass();
            let is_virtual = |&thread: &u64| objects.klass(thread) == Ok(klass);
            Ok(containers.threads()?.iter().any(is_virtual))
        })
    }

    /// Reads the threads with these ids, or all.
    pub fn read(&mut self, wanted: Option<&HashSet<u64>>) -> Result<Found, Failure> {
        let mut found = Found::default();
        loop {
            let is_last_pass = self.collections.is_out_of_patience();
            self.collections.begin_period();
            let mut outcome = Err(Failure::RestlessHeap);
            if self.collections.began_calm() {
                outcome = self.make_pass(wanted, &mut found);
            }
            match outcome {
                Ok(()) => {
                    found.is_complete = true;
                    return Ok(found);
                }
                Err(failure @ (Failure::Source(_) | Failure::Fault(Fault::OutOfTime))) => {
                    return Err(failure);
                }
                Err(failure) if is_last_pass && found.readings.is_empty() => return Err(failure),
                Err(_) if is_last_pass => return Ok(found),
                Err(_) => {}
            }
            // The time between two collections may be short, so the next pass begins at its start.
            if self.has_collected() {
                self.collections.begin_period();
                self.collections.await_change();
            } else {
                std::thread::sleep(self.vm.deadline.next_pause());
            }
            self.walker.forget();
        }
    }

    fn make_pass(
        &mut self,
        wanted: Option<&HashSet<u64>>,
        found: &mut Found,
    ) -> Result<(), Failure> {
        let mut read_here = Vec::new();
        let outcome = self.visit_all(wanted, found, &mut read_here);
        if !self.objects.move_concurrently() {
            return outcome;
        }
        // Such a collector leaves an object's old copy readable. A thread that the containers still
        // have at the same address has not moved.
        self.vm.memory.begin_round();
        let present = self.addresses().unwrap_or_default();
        let known = found.readings.len();
        for (address, id) in read_here {
            if !present.contains(&address) {
                found.readings.remove(&id);
            }
        }
        if found.readings.len() < known && self.has_unread(&present, wanted, found) {
            return outcome.and(Err(Failure::RestlessHeap));
        }
        outcome
    }

    /// Whether a thread is missing that is not just newer than all that have been read.
    fn has_unread(&self, all: &HashSet<u64>, wanted: Option<&HashSet<u64>>, found: &Found) -> bool {
        let newest = found.readings.keys().max().copied().unwrap_or(u64::MAX);
        for &thread in all {
            match self.id_if_unread(thread, wanted, found) {
                Ok(Some(id)) if id > newest && wanted.is_none() && !self.has_collected() => {}
                Ok(None) => {}
                _ => return true,
            }
        }
        false
    }

    fn has_collected(&self) -> bool {
        !self.collections.end_period().is_calm
    }

    fn addresses(&self) -> Result<HashSet<u64>, Failure> {
        let mut seen = HashSet::default();
        let mut pending = self.containers.threads()?;
        while let Some(thread) = pending.pop() {
            if seen.len() < MOST_THREADS && seen.insert(thread) {
                self.containers.add_children(thread, &mut pending)?;
            }
        }
        Ok(seen)
    }

    /// Notes the address and the id of each thread that it adds in `read_here`.
    fn visit_all(
        &mut self,
        wanted: Option<&HashSet<u64>>,
        found: &mut Found,
        read_here: &mut Vec<(u64, u64)>,
    ) -> Result<(), Failure> {
        let mut seen = HashSet::default();
        let mut pending = self.containers.threads()?;
        found.readings.reserve(pending.len());
        while !pending.is_empty() && seen.len() < MOST_THREADS {
            self.vm.memory.ensure_in_time()?;
            self.vm.memory.begin_round();
            let round = self.vm.memory.round();
            let mut batch = Vec::with_capacity(BATCH);
            for thread in pending.split_off(pending.len().saturating_sub(BATCH)) {
                if seen.insert(thread) {
                    self.containers.add_children(thread, &mut pending)?;
                    batch.extend(self.id_if_unread(thread, wanted, found)?.map(|_| thread));
                }
            }
            let readings = self.read_batch(batch, round)?;
            if self.has_collected() {
                return Err(Failure::RestlessHeap);
            }
            for (address, reading) in readings {
                found.bytes += reading.name.len() + size_of_val(&reading.frames[..]);
                read_here.push((address, reading.id));
                found.readings.insert(reading.id, Box::new(reading));
            }
            if found.bytes > MOST_BYTES {
                return Err(Failure::too_large(self.vm.source.pid()));
            }
        }
        if self.has_collected() {
            return Err(Failure::RestlessHeap);
        }
        Ok(())
    }

    fn id_if_unread(
        &self,
        thread: u64,
        wanted: Option<&HashSet<u64>>,
        found: &Found,
    ) -> Result<Option<u64>, Fault> {
        let id = self.objects.number(thread, "tid", 8)?;
        let is_unread = self.objects.klass(thread)? == self.containers.virtual_thread_klass()
            && wanted.is_none_or(|wanted| wanted.contains(&id))
            && !found.readings.contains_key(&id);
        Ok(is_unread.then_some(id))
    }

    /// `round` is the round of the page cache in which the threads are first read.
    fn read_batch(&mut self, threads: Vec<u64>, round: u32) -> Result<Vec<(u64, Reading)>, Fault> {
        let mut decoder = Decoder {
            vm: self.vm,
            objects: self.objects,
            states: &self.states,
            continuation_offset: self.continuation_offset,
            walker: &mut self.walker,
        };
        let mut readings = Vec::with_capacity(threads.len());
        for thread in threads {
            readings.push((thread, decoder.read(thread)?));
        }
        let source = self.vm.source;
        if !source.can_change() {
            return Ok(readings);
        }
        let is_unchanged = self.vm.memory.confirm_round(round, source);
        let mut settled = Vec::with_capacity(readings.len());
        let mut restless = Vec::new();
        for (thread, earlier) in readings {
            let is_confirmed = if is_unchanged {
                earlier.is_whole()
            } else {
                decoder.read(thread)?.confirms(&earlier)
            };
            if is_confirmed {
                settled.push((thread, earlier));
            } else {
                restless.push(thread);
            }
        }
        for thread in restless {
            settled.push((thread, decoder.read_persistently(thread)?));
        }
        Ok(settled)
    }
}
