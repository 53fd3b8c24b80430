//! Sampling from memory, in bursts. Between two bursts the copies are decoded, and the choice of
//! threads is brought up to date.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::identify::second_nid;
use super::ledger::{Account, Ledger};
use super::tracer::Tracer;
use super::virtual_threads::VirtualThreads;
use super::{HIGHEST_RATE, ProfileOptions};
use crate::analysis::profile::{Code, Sighting, Tasks};
use crate::error::{Error, Result};
use crate::inspect::Inspector;
use crate::memory::{ProfileReader, ThreadPlace};
use crate::sys::burst::{Choice, Subject};

/// A burst must be short, because code can be freed before its samples are decoded.
const BURST: Duration = Duration::from_millis(100);
/// The first burst is shorter, so that the busy threads are soon found.
const FIRST_BURST: Duration = Duration::from_millis(20);
/// How many threads each tick of a profile of wall time copies.
const TURNS: usize = 8;
/// How many of the busiest threads get a last look if they have no sample.
const LAST_LOOKS: usize = 16;

pub struct Sampler<'a, 'b> {
    inspector: &'a Inspector,
    ledger: &'a mut Ledger<'b>,
    tracer: Tracer<'a>,
    places: HashMap<u32, ThreadPlace>,
    tasks: Tasks,
}

impl<'a, 'b> Sampler<'a, 'b> {
    pub fn new(
        inspector: &'a Inspector,
        ledger: &'a mut Ledger<'b>,
        reader: &ProfileReader,
        options: &ProfileOptions,
    ) -> Result<Self> {
        let period = Duration::from_secs(1) / options.rate.get().min(HIGHEST_RATE);
        let tracer = Tracer::new(&inspector.client.process, reader.layout, period)?;
        ledger.recording.from_memory = true;
        Ok(Self {
            inspector,
            ledger,
            tracer,
            places: HashMap::default(),
            tasks: Tasks::new(options.app.clone()),
        })
    }

    pub fn sample_cpu_time(&mut self, reader: &mut ProfileReader, length: Duration) -> Result<()> {
        self.ledger.choose_watched();
        self.identify(reader, |account| account.schedstat.is_some());
        while let Some(burst) = self.next_burst(length)? {
            let mut subjects = Vec::new();
            for account in self.ledger.accounts.values_mut() {
                if let (Some(subject), Some(schedstat)) = (&mut account.subject, &account.schedstat)
                {
                    subjects.push((subject, schedstat));
                }
            }
            self.tracer.run(Choice::OnCore(subjects), burst)?;
            self.count(reader, 1.0, |_, _, _| true);
            if self.ledger.update_watched() && self.ledger.can_afford_sweep() {
                self.ledger.sweep();
                self.ledger.choose_watched();
            }
            self.identify(reader, |account| account.schedstat.is_some());
        }
        self.settle(reader);
        self.look_at_unsampled(reader)
    }

    /// Every thread is looked at once. After that, those take turns that were last seen in a task
    /// or have run lately.
    pub fn sample_wall_time(&mut self, reader: &mut ProfileReader, length: Duration) -> Result<()> {
        let mut virtual_threads = VirtualThreads::new();
        self.identify(reader, |_| true);
        let mut unseen: HashSet<_> = self.ledger.accounts.keys().copied().collect();
        while self.next_burst(length)?.is_some() {
            let subjects = subjects(self.ledger, |account| unseen.contains(&account.thread.tid));
            self.tracer.run(Choice::Once(subjects), BURST)?;
            if self.tracer.bursts.glimpses().len() == 0 {
                break;
            }
            for (glimpse, _) in self.tracer.bursts.glimpses() {
                unseen.remove(&glimpse.tid);
            }
            self.count_tasks(reader, 0.0);
        }
        let mut counted_until = self.ledger.start;
        while let Some(burst) = self.next_burst(length)? {
            let is_due = |account: &Account| !account.is_idle || account.has_run_lately();
            let due = subjects(self.ledger, is_due);
            let subjects = due.len();
            self.tracer.run(Choice::InTurn(due, TURNS), burst)?;
            if subjects == 0 {
                counted_until = Instant::now();
            }
            let glimpses = self.tracer.bursts.glimpses().len();
            if glimpses > 0 {
                let time = std::mem::replace(&mut counted_until, Instant::now()).elapsed();
                self.count_tasks(
                    reader,
                    time.as_secs_f64() * subjects as f64 / glimpses as f64,
                );
            }
            if self.ledger.can_afford_sweep() {
                self.ledger.sweep();
            }
            self.identify(reader, |_| true);
            virtual_threads.sample(self.inspector, &mut self.tasks, &mut self.ledger.recording);
        }
        virtual_threads.finish(&mut self.ledger.recording);
        self.settle(reader);
        Ok(())
    }

    /// The length of the next burst, unless the time is up or the call has been cancelled.
    fn next_burst(&self, length: Duration) -> Result<Option<Duration>> {
        let client = &self.inspector.client;
        if client.process.has_exited() {
            return Err(Error::Exited { pid: client.pid() });
        }
        let elapsed = self.ledger.elapsed();
        if elapsed >= length || client.options.cancel.is_cancelled() {
            return Ok(None);
        }
        let burst = (elapsed / 2).clamp(FIRST_BURST, BURST);
        Ok(Some(burst.min(length - elapsed)))
    }

    fn count_tasks(&mut self, reader: &mut ProfileReader, weight: f64) {
        self.count(reader, weight, |tasks, seen, is_runnable| {
            tasks.is_in_task(&seen.frames, is_runnable && seen.code != Code::Vm)
        });
    }

    /// Decodes the last burst, and records the samples that are wanted.
    fn count(
        &mut self,
        reader: &mut ProfileReader,
        weight: f64,
        is_wanted: impl Fn(&mut Tasks, &Sighting, bool) -> bool,
    ) {
        reader.refresh();
        for (glimpse, stack) in self.tracer.bursts.glimpses() {
            let Some(account) = self.ledger.accounts.get_mut(&glimpse.tid) else {
                continue;
            };
            let sighting = reader.decode(glimpse, stack);
            if let Some(seen) = &sighting {
                account.is_idle = !is_wanted(&mut self.tasks, seen, glimpse.is_runnable);
            }
            if !account.is_idle && weight > 0.0 {
                let recording = &mut self.ledger.recording;
                recording.count(&mut account.thread, sighting, weight);
            }
        }
    }

    /// Finds out what the chosen threads are, as far as that is not known yet.
    fn identify(&mut self, reader: &mut ProfileReader, is_chosen: impl Fn(&Account) -> bool) {
        let process = self.ledger.process;
        let mut has_fresh_places = false;
        for account in self.ledger.accounts.values_mut() {
            if !is_chosen(account) {
                continue;
            }
            if !account.is_identified && account.ask_kernel(process) {
                let nid = account.thread.nid;
                if !self.places.contains_key(&nid) && !has_fresh_places {
                    self.places = reader.threads().unwrap_or_default();
                    has_fresh_places = true;
                }
                match self.places.get(&nid).cloned() {
                    Some(ThreadPlace { record, stack }) => {
                        account.subject = Some(Subject::new(account.thread.tid, record, stack));
                        account.settle_as_java();
                    }
                    None => account.settle_as_native(nid < second_nid(self.places.keys().copied())),
                }
            }
            if account.thread.has_kernel_name
                && let Some(subject) = &account.subject
                && let Some((name, state)) = reader.name_and_state(subject.record)
            {
                account.thread.name = name;
                account.thread.state = state;
                account.thread.has_kernel_name = false;
                account.settle_as_java();
            }
            if account.thread.code != Code::Java && !account.thread.has_kernel_name {
                account.subject = None;
            }
        }
    }

    /// Takes the final CPU times.
    fn settle(&mut self, reader: &mut ProfileReader) {
        self.ledger.sweep();
        self.identify(reader, |account| !account.thread.cpu.is_zero());
    }

    /// On a crowded machine a short profile can miss even a thread that never rests.
    fn look_at_unsampled(&mut self, reader: &mut ProfileReader) -> Result<()> {
        let mut unsampled = Vec::new();
        for Account { thread, .. } in self.ledger.accounts.values() {
            if thread.code == Code::Java && thread.weights.is_empty() && !thread.cpu.is_zero() {
                unsampled.push((Reverse(thread.cpu), thread.tid));
            }
        }
        unsampled.sort_unstable();
        unsampled.truncate(LAST_LOOKS);
        let is_chosen = |account: &Account| unsampled.iter().any(|it| it.1 == account.thread.tid);
        let choice = Choice::Once(subjects(self.ledger, is_chosen));
        self.tracer.run(choice, BURST)?;
        self.count(reader, 1.0, |_, seen, _| seen.code == Code::Java);
        Ok(())
    }
}

/// The chosen Java threads, in an order that lasts.
fn subjects<'a>(ledger: &'a Ledger, is_chosen: impl Fn(&Account) -> bool) -> Vec<&'a Subject> {
    let mut subjects = Vec::new();
    for account in ledger.accounts.values() {
        if is_chosen(account) {
            subjects.extend(&account.subject);
        }
    }
    subjects.sort_unstable_by_key(|subject| subject.tid);
    subjects
}
