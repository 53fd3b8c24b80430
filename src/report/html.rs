//! The analysis as one page. The template escapes all text, and the script builds elements without
//! ever parsing markup.

use std::io;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Report, vitals};
use crate::analysis::{Analysis, Severity, bucket, pool_key, pools};
use crate::snapshot::{Frame, Lock, LockRelation, Stack, ThreadState};

const SCRIPT: &str = include_str!("page.js");

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    analysis: &'a Analysis,
    subject: &'a str,
    extent: String,
    has_threads: bool,
    vitals: Vec<(&'static str, String)>,
    verdict: Option<&'static str>,
    looked_for: String,
    data: Data<'a>,
    /// The page's Content-Security-Policy lets only the script with this hash run.
    script_hash: String,
}

/// What `page.js` draws from. Frames and stacks are listed once, and referred to by their index.
#[derive(Default, Serialize)]
struct Data<'a> {
    /// Each frame's method and location, and whether it is not the application's.
    frames: Vec<(&'a str, &'a str, bool)>,
    stacks: Vec<Vec<usize>>,
    threads: Vec<Row>,
    #[serde(skip)]
    frame_indexes: HashMap<&'a Frame, usize>,
    #[serde(skip)]
    stack_indexes: HashMap<&'a Stack, usize>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    pool: String,
    state: Option<ThreadState>,
    stack: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<usize>,
    /// The frame that each lock is shown under, and its line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locks: Vec<(Option<usize>, String)>,
}

impl Report<'_> {
    /// Writes the report as one page that needs no other file, headed by `subject`.
    pub fn write_html(&self, subject: &str, mut out: impl io::Write) -> io::Result<()> {
        let page = Page {
            analysis: self.analysis,
            subject,
            extent: self.extent(),
            has_threads: self.has_threads(),
            vitals: self
                .analysis
                .vitals
                .as_ref()
                .map(vitals::rows)
                .unwrap_or_default(),
            verdict: self.verdict(),
            looked_for: self.looked_for().join(" "),
            data: Data::of(self.analysis),
            script_hash: BASE64_STANDARD.encode(Sha256::digest(SCRIPT)),
        };
        page.write_into(&mut out)?;
        out.flush()
    }
}

impl<'a> Data<'a> {
    fn of(analysis: &'a Analysis) -> Self {
        let mut data = Self::default();
        for (thread, &owner) in analysis.last.threads.iter().zip(&analysis.blocked_by) {
            let stack = data.stack_index(&thread.frames, analysis);
            let locks = thread.locks.iter();
            data.threads.push(Row {
                name: thread.label(),
                pool: String::new(),
                state: thread.state,
                stack,
                owner,
                locks: locks.map(|lock| (lock.frame, lock_line(lock))).collect(),
            });
        }
        data.name_pools(analysis);
        data
    }

    /// The index of a stack, which is listed now if it is new.
    fn stack_index(&mut self, stack: &'a Stack, analysis: &Analysis) -> usize {
        if let Some(&index) = self.stack_indexes.get(stack) {
            return index;
        }
        let mut frames = Vec::with_capacity(stack.len());
        for frame in stack {
            frames.push(self.frame_index(frame, analysis));
        }
        self.stack_indexes.insert(stack, self.stacks.len());
        self.stacks.push(frames);
        self.stacks.len() - 1
    }

    /// The index of a frame, which is listed now if it is new.
    fn frame_index(&mut self, frame: &'a Frame, analysis: &Analysis) -> usize {
        let next = self.frames.len();
        let index = *self.frame_indexes.entry(frame).or_insert(next);
        if index == next {
            let entry = (frame.method(), frame.location(), !analysis.app.has(frame));
            self.frames.push(entry);
        }
        index
    }

    /// Names each waiter's pool, so that the picture can fold those that wait for the same thread.
    fn name_pools(&mut self, analysis: &Analysis) {
        let threads = &analysis.last.threads;
        let waiters = (0..threads.len()).filter(|&index| analysis.blocked_by[index].is_some());
        let key = |&index: &usize| (analysis.blocked_by[index], pool_key(&threads[index].name));
        for alike in bucket(waiters, key) {
            let pools = pools(alike.iter().map(|&index| &threads[index]));
            for index in alike {
                self.threads[index].pool.clone_from(&pools[0].name);
            }
        }
    }
}

fn lock_line(lock: &Lock) -> String {
    let verb = match lock.relation {
        LockRelation::Holds => "holds",
        LockRelation::Enters => "waits to lock",
        LockRelation::WaitsOn => "waits on",
        LockRelation::ParksOn => "is parked on",
        LockRelation::AwaitsClass => "waits for",
    };
    format!("{verb} {lock}")
}
