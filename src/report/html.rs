//! The analysis as one page that needs nothing else. The template escapes all text, and the script builds
//! elements without ever parsing markup.

use std::hash::Hash;
use std::io;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::analysis::{Analysis, bucket, pool_key, pools};
use crate::snapshot::{Frame, Lock, LockRelation, ThreadState};

const SCRIPT: &str = include_str!("page.js");

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    analysis: &'a Analysis,
    subject: &'a str,
    extent: String,
    data: Data<'a>,
    /// The page's Content-Security-Policy lets only the script with this hash run.
    script_hash: String,
}

/// What `page.js` draws from. Frames and stacks are listed once, and referred to by their place.
#[derive(Default, Serialize)]
struct Data<'a> {
    frames: Vec<(&'a str, &'a str, bool)>,
    stacks: Vec<Vec<usize>>,
    threads: Vec<Row>,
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

impl Analysis {
    /// Writes the page, headed by `subject`.
    pub fn write_html(&self, subject: &str, mut out: impl io::Write) -> io::Result<()> {
        let script_hash = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
        Page {
            analysis: self,
            subject,
            extent: self.extent(),
            data: self.page_data(),
            script_hash,
        }
        .write_into(&mut out)?;
        out.flush()
    }

    fn page_data(&self) -> Data<'_> {
        let mut data = Data::default();
        let (mut frames, mut stacks) = (HashMap::default(), HashMap::default());
        for (thread, &owner) in self.last.threads.iter().zip(&self.blocked_by) {
            let stack = place(&mut stacks, &thread.frames, &mut data.stacks, || {
                let frame_place = |frame| {
                    place(&mut frames, frame, &mut data.frames, || {
                        (Frame::method(frame), frame.location(), frame.is_jdk())
                    })
                };
                thread.frames.iter().map(frame_place).collect()
            });
            let locks = thread
                .locks
                .iter()
                .map(|lock| (lock.frame, lock_line(lock)))
                .collect();
            data.threads.push(Row {
                name: thread.label(),
                pool: String::new(),
                state: thread.state,
                stack,
                owner,
                locks,
            });
        }
        // The picture folds the threads that wait for the same one.
        let waiters = self
            .last
            .threads
            .iter()
            .enumerate()
            .filter(|(index, _)| self.blocked_by[*index].is_some());
        for alike in bucket(waiters, |(index, thread)| {
            (self.blocked_by[*index], pool_key(&thread.name))
        }) {
            let name = &pools(alike.iter().map(|(_, thread)| *thread))[0].name;
            alike
                .iter()
                .for_each(|(index, _)| data.threads[*index].pool.clone_from(name));
        }
        data
    }
}

fn place<K: Eq + Hash, V>(
    places: &mut HashMap<K, usize>,
    key: K,
    list: &mut Vec<V>,
    make: impl FnOnce() -> V,
) -> usize {
    *places.entry(key).or_insert_with(|| {
        list.push(make());
        list.len() - 1
    })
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
