//! Who holds the memory in a heap dump.
//!
//! The dump is read twice (`catalog`, `references`) to give a graph. A `search` from the roots and
//! its `dominators` give what each object retains (`heap`). The top of that tree is folded into
//! `structures`, of which a few are chosen (`choice`) and put into words (`description`). Nothing
//! recurses, and all that grows is charged to a `budget`.

mod budget;
mod catalog;
mod choice;
mod contents;
mod description;
mod dominators;
mod graph;
mod heap;
mod index;
mod kinds;
mod paths;
mod references;
mod roots;
mod route;
mod search;
mod shapes;
mod structures;
mod subject;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use std::io;

use serde::Serialize;

pub(crate) use choice::LEAST_PERCENT;

use super::{Analysis, Finding, FindingKind, Severity};
use crate::formats::hprof::tags::sub_record::ROOT_THREAD_OBJECT;
use crate::formats::hprof::{Reader, Source};
use budget::Budget;
use contents::Contents;
use description::Explained;
use heap::Heap;
use route::Namer;

/// In a heap that has run out, a holder of this share is taken for a cause.
const GUILTY_PERCENT: f64 = 20.0;

/// The few objects that retain most of a heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holders {
    /// What the reachable objects take on the heap.
    pub live_bytes: u64,
    /// How many they are.
    pub live_objects: u64,
    /// What the other objects in the dump take.
    pub garbage_bytes: u64,
    /// Whether a thread was throwing an `OutOfMemoryError`.
    pub out_of_memory: bool,
    /// The largest first. No byte counts for two of them.
    pub holders: Vec<Holder>,
}

/// One object, or many like objects, and what would be freed with them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// What it retains, apart from other holders inside it.
    pub bytes: u64,
    /// That share of the live bytes.
    pub percent: f64,
    /// Its path from a root and what it is, in one line.
    pub description: String,
    /// Its class.
    pub class: String,
    /// How many like objects it consists of.
    pub instances: u64,
    /// Its size, if it is one of the JDK's collections or an array of objects.
    pub entries: Option<u64>,
    /// The name of the thread that holds it.
    pub thread: Option<String>,
    /// What it is full of and how else it is held, a line each.
    pub details: Vec<String>,
}

impl Holders {
    /// Analyses a plain HPROF file. Fails with `OutOfMemory` instead of taking more than
    /// `memory_limit`, and with `InvalidData` if the file is damaged.
    pub(crate) fn of(dump: &mut dyn Source, memory_limit: u64) -> io::Result<Self> {
        let budget = Budget::new(memory_limit);
        let mut reader = Reader::new(dump)?;
        let heap = Heap::read(&mut reader, &budget)?;
        let mut explained = Vec::new();
        for choice in choice::choose(&heap, &budget)? {
            explained.push(Explained::new(&heap, choice, &budget)?);
        }
        let ids = heap.ids(explained.iter().flat_map(Explained::nodes));

        // Each round learns of the objects that the next needs: a thread, its name, the letters.
        let mut contents = Contents::new(&heap.catalog);
        let holders = loop {
            let namer = Namer {
                heap: &heap,
                ids: &ids,
                contents: &contents,
            };
            let holders = explained.iter().map(|one| one.describe(&namer)).collect();
            if !contents.fetch(&mut reader)? {
                break holders;
            }
        };
        Ok(Self {
            live_bytes: heap.live_bytes(),
            live_objects: heap.retained.len() as u64 - 1,
            garbage_bytes: heap.garbage_bytes,
            out_of_memory: is_out_of_memory(&heap),
            holders,
        })
    }

    /// A finding for each holder. Every heap has holders, so they are notes unless it has run out.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for holder in &self.holders {
            let is_guilty = self.out_of_memory && holder.percent >= GUILTY_PERCENT;
            let severity = if is_guilty {
                Severity::Problem
            } else {
                Severity::Note
            };
            let size = words::size(holder.bytes);
            let title = format!("{:.0}%  {size}  {}", holder.percent, holder.description);
            let mut finding =
                Finding::new(FindingKind::Holder, severity, title, holder.details.clone());
            finding.threads.extend(holder.thread.clone());
            findings.push(finding);
        }
        findings
    }
}

impl Analysis {
    /// Adds the holders of the same JVM's heap, and their findings.
    pub fn add_holders(&mut self, heap: Holders) {
        // With a heap dump alone, nobody expects to hear of threads.
        if self.dumps == 0 {
            self.unchecked.clear();
        }
        self.findings.extend(heap.findings());
        self.findings.sort_by_key(|finding| finding.severity);
        self.heap = Some(heap);
    }
}

/// HotSpot puts a frame of the error's constructor on the thread that ran out (heapDumper.cpp).
fn is_out_of_memory(heap: &Heap) -> bool {
    let catalog = &heap.catalog;
    let mut threads = catalog
        .roots
        .iter()
        .filter(|root| root.tag == ROOT_THREAD_OBJECT);
    threads.any(|thread| {
        catalog
            .trace(thread.detail)
            .next()
            .is_some_and(|(class, _)| class == "java.lang.OutOfMemoryError")
    })
}
