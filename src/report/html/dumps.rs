//! The dumps and findings as `page/dumps.js` reads them. Whatever recurs is listed once, and
//! referred to by its index.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::Serialize;

use super::cards::{Card, Finder, with_cards};
use super::stacks::Stacks;
use crate::analysis::{Analysis, Identity, Standing, identity};
use crate::report::escape_controls;
use crate::snapshot::{Frame, LockRelation, Snapshot, Stack, Thread, ThreadKind};

/// The default of `-XX:MaxJavaStackTraceDepth`, at which a dump ends a stack without a word.
const JVM_DEPTH_LIMIT: usize = 1024;

#[derive(Default, Serialize)]
pub struct Data<'a> {
    #[serde(flatten)]
    stacks: Stacks<'a>,
    /// For each stack, the frame that says best where it is.
    places: Vec<i64>,
    texts: Vec<String>,
    /// Each thread's id, nid and kind, however many dumps it is in.
    lives: Vec<(Option<u64>, Option<u64>, usize)>,
    pub dumps: Vec<Dump<'a>>,
    findings: Vec<Card>,
    #[serde(skip)]
    pub text_indexes: HashMap<Cow<'a, str>, usize>,
    #[serde(skip)]
    stack_indexes: HashMap<&'a Stack, usize>,
    /// Threads of one dump that nothing tells apart are told apart by their order.
    #[serde(skip)]
    life_indexes: HashMap<(Identity<'a>, usize), usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dump<'a> {
    pub number: usize,
    time: Option<&'a str>,
    gaps: Vec<String>,
    lists_virtual: bool,
    pub rows: Vec<Row>,
}

/// One thread in one dump. It is written as an array, which takes a third of the room.
pub struct Row {
    pub life: usize,
    pub name: usize,
    stack: usize,
    state: usize,
    flags: u8,
    stuck_for: usize,
    cpu: i64,
    cpu_used: i64,
    owner: i64,
    awaits: usize,
    cut: usize,
    /// Each lock's verb and name, and the depth of its frame.
    locks: Vec<(usize, usize, i64)>,
}

impl Serialize for Row {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = (
            self.life,
            self.name,
            self.stack,
            self.state,
            self.flags,
            self.stuck_for,
            self.cpu,
            self.cpu_used,
            self.owner,
            self.awaits,
            self.cut,
            &self.locks,
        );
        fields.serialize(serializer)
    }
}

impl<'a> Data<'a> {
    pub fn of(analysis: &'a Analysis) -> Self {
        let mut data = Self::default();
        data.text("");
        for dump in analysis.history.iter() {
            data.add_dump(dump.number, &dump.snapshot, &dump.standings, analysis);
        }
        data.add_dump(
            analysis.dumps,
            &analysis.last,
            &analysis.standings,
            analysis,
        );
        let mut finder = Finder::default();
        for finding in with_cards(analysis) {
            let card = finder.card(finding, &data, analysis.dumps);
            data.findings.push(card);
        }
        data
    }

    fn add_dump(
        &mut self,
        number: usize,
        snapshot: &'a Snapshot,
        standings: &[Standing],
        analysis: &Analysis,
    ) {
        let mut rows = Vec::with_capacity(standings.len());
        let mut namesakes: HashMap<Identity, usize> = HashMap::default();
        for (thread, standing) in snapshot.threads.iter().zip(standings) {
            let order = namesakes.entry(identity(thread)).or_default();
            *order += 1;
            let is_at_cut = snapshot.incomplete && rows.len() + 1 == standings.len();
            let locks = self.locks(thread);
            let state = thread.state.map(|state| state.to_string());
            rows.push(Row {
                life: self.life(thread, *order),
                name: self.text(thread.label()),
                stack: self.stack(&thread.frames, analysis),
                state: self.text(state.unwrap_or_default()),
                flags: u8::from(standing.is_idle)
                    | u8::from(standing.is_deadlocked) << 1
                    | u8::from(thread.daemon) << 2,
                stuck_for: standing.stuck_for,
                cpu: hundredths(thread.cpu_millis),
                cpu_used: hundredths(standing.cpu_used),
                owner: or_minus_one(standing.wait.map(|wait| wait.owner)),
                awaits: standing.wait.map_or(0, |wait| locks[wait.lock].1),
                cut: self.text(cut(thread, is_at_cut)),
                locks,
            });
        }
        self.dumps.push(Dump {
            number,
            time: snapshot.time.as_deref(),
            gaps: gaps(snapshot),
            lists_virtual: snapshot.coverage.virtual_threads,
            rows,
        });
    }

    fn text(&mut self, text: impl Into<Cow<'a, str>>) -> usize {
        let entry = self.text_indexes.entry(text.into());
        *entry.or_insert_with_key(|text| {
            self.texts.push(escape_controls(text, &[]));
            self.texts.len() - 1
        })
    }

    fn life(&mut self, thread: &'a Thread, order: usize) -> usize {
        let kind = self.text(match thread.kind {
            ThreadKind::Platform => "",
            ThreadKind::Virtual => "virtual",
            ThreadKind::Vm => "the JVM's own",
        });
        let entry = self.life_indexes.entry((identity(thread), order));
        *entry.or_insert_with(|| {
            self.lives.push((thread.id, thread.nid, kind));
            self.lives.len() - 1
        })
    }

    fn stack(&mut self, stack: &'a Stack, analysis: &Analysis) -> usize {
        *self.stack_indexes.entry(stack).or_insert_with(|| {
            let mut index_of = |frame: &'a Frame| {
                let is_own = || analysis.app.has(frame);
                self.stacks.frame(frame.method(), frame.location(), is_own)
            };
            let frames = stack.iter().map(&mut index_of).collect();
            let place = analysis.app.telling_place(stack).map(index_of);
            self.places.push(or_minus_one(place));
            self.stacks.add(frames)
        })
    }

    fn locks(&mut self, thread: &Thread) -> Vec<(usize, usize, i64)> {
        let mut locks = Vec::with_capacity(thread.locks.len());
        for lock in &thread.locks {
            let verb = self.text(match lock.relation {
                LockRelation::Holds => "holds",
                LockRelation::Enters => "waits to lock",
                LockRelation::WaitsOn => "waits on",
                LockRelation::ParksOn => "is parked on",
                LockRelation::AwaitsClass => "waits for",
            });
            let depth = lock.frame.filter(|&depth| depth < thread.frames.len());
            locks.push((verb, self.text(lock.to_string()), or_minus_one(depth)));
        }
        locks
    }
}

/// What a dump lacks that could hide a deadlock.
pub fn gaps(snapshot: &Snapshot) -> Vec<String> {
    let mut gaps = Vec::new();
    if snapshot.incomplete {
        gaps.push("This dump is cut off, so threads may be missing, and a deadlock with them.");
    }
    if !snapshot.coverage.monitors && !snapshot.is_crash_report && !snapshot.threads.is_empty() {
        gaps.push("The locks of this dump were not checked, so a deadlock would not show.");
    }
    gaps.into_iter().map(String::from).collect()
}

/// Why a stack is not whole, or nothing.
fn cut(thread: &Thread, is_at_cut: bool) -> Cow<'static, str> {
    match &thread.truncated {
        Some(reason) => format!("The stack is cut here: {reason}.").into(),
        None if is_at_cut => "The dump ends with this thread, so frames may be missing.".into(),
        None if thread.frames.len() == JVM_DEPTH_LIMIT => {
            "The JVM prints 1,024 frames at most, so the outer ones may be missing.".into()
        }
        None => "".into(),
    }
}

fn hundredths(millis: Option<f64>) -> i64 {
    millis.map_or(-1, |millis| (millis * 100.0).round() as i64)
}

fn or_minus_one(index: Option<usize>) -> i64 {
    index.map_or(-1, |index| index as i64)
}
