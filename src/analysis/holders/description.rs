//! A chosen holder in words: the way to it, what it is, and what it is full of.

use std::io;

use super::Holder;
use super::budget::Budget;
use super::choice::{Choice, elements_of};
use super::heap::Heap;
use super::kinds::Role;
use super::paths::{Path, Step, path_beside, path_to, path_to_core};
use super::route::Namer;
use super::structures::Tally;
use super::subject::LEAST_LINKS;
use super::words::{grouped, size};

const HOPS_IN_TITLE: usize = 4;
const HOPS_IN_DETAIL: usize = 14;
const KINDS_SHOWN: usize = 3;
/// Below this size, what is inside one of many objects is not worth a line.
const LEAST_EXAMPLE_BYTES: u64 = 1000;

/// A choice with the paths that explain it.
pub struct Explained {
    choice: Choice,
    path: Path,
    /// Another way to one of many objects, which is why nothing dominates them.
    other_path: Option<Path>,
    /// The way to one of its elements, if it is no collection.
    element_path: Option<Path>,
    /// The way from one of its many objects to the bulk of that.
    example: Option<Path>,
    /// What that bulk is full of, if it is a collection of something else again.
    inner_elements: Option<String>,
    /// The way to the class that the path starts at, if that could be unloaded.
    class_path: Option<Path>,
}

impl Explained {
    pub fn new(heap: &Heap, choice: Choice, budget: &Budget) -> io::Result<Self> {
        let path = path_to(heap, choice.node);
        let main = choice.elements.first();
        let main = main.filter(|main| main.count > 1 && choice.links < LEAST_LINKS);
        let mut other_path = None;
        let mut sample = main.map(|main| main.sample);
        if choice.count > 1 {
            other_path = path_beside(heap, &path);
            sample = Some(choice.node);
        }
        let mut element_path = None;
        if let Some(main) = main
            && !heap.shape(choice.node).role.is_container()
        {
            let path = path_to(heap, main.sample);
            other_path = path_beside(heap, &path);
            element_path = Some(path);
        }
        let (mut example, mut inner_elements) = (None, None);
        if let Some(sample) = sample
            && heap.retained[sample as usize] >= LEAST_EXAMPLE_BYTES
        {
            let path = path_to_core(heap, sample);
            let core = path[path.len() - 1].node;
            if heap.shape(core).role.is_container() {
                let mut elements = elements_of(heap, core, budget)?;
                let kind = |node| heap.shape(node).kind;
                elements.retain(|tally| tally.count > 1 && kind(tally.sample) != kind(sample));
                inner_elements = full_of(heap, &elements, heap.retained[core as usize]);
            }
            example = Some(path).filter(|path| path.len() > 1);
        }
        let mut class_path = None;
        if path.len() > 1 && heap.shape(path[0].node).role == Role::Class {
            class_path = Some(path_to(heap, path[0].node)).filter(|path| path.len() > 1);
        }
        Ok(Self {
            inner_elements,
            other_path,
            element_path,
            choice,
            path,
            example,
            class_path,
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        let paths = self.side_paths().map(|(_, path, _)| path);
        paths
            .chain([&self.path])
            .flatten()
            .flat_map(|step| [step.node, step.next])
    }

    /// The other paths, each with its label and whether it starts at a root.
    fn side_paths(&self) -> impl Iterator<Item = (&'static str, &Path, bool)> {
        let all = [
            ("one is held by", &self.element_path, true),
            ("also held by", &self.other_path, true),
            ("inside one", &self.example, false),
            ("the class stays through", &self.class_path, true),
        ];
        all.into_iter()
            .filter_map(|(label, path, is_from_root)| Some((label, path.as_ref()?, is_from_root)))
    }

    pub fn describe(&self, namer: &Namer) -> Holder {
        let Self { choice, .. } = self;
        let heap = namer.heap;
        let (path, subject) = namer.subject(&self.path, Some(choice));
        let route = namer.route(path, true);
        let title = route.leading_to(&subject.text, HOPS_IN_TITLE);

        let mut details = Vec::new();
        let whole = route.leading_to(&subject.text, HOPS_IN_DETAIL);
        if whole != title {
            details.push(format!("path: {whole}"));
        }
        details.extend(namer.thread_local(&self.path));
        if let Some(elements) = full_of(heap, &choice.elements, choice.bytes) {
            details.push(format!("full of: {elements}"));
        }
        for (label, path, is_from_root) in self.side_paths() {
            let (path, subject) = namer.subject(path, None);
            let route = namer.route(path, is_from_root);
            let way = route.leading_to(&subject.text, HOPS_IN_DETAIL);
            details.push(format!("{label}: {way}"));
        }
        if let Some(elements) = &self.inner_elements {
            details.push(format!("one is full of: {elements}"));
        }
        // A class that an object dominates is one that could otherwise be unloaded.
        let is_of_loader =
            |step: &Step| matches!(namer.role(step.node), Role::Class | Role::Loader);
        if self.example.iter().flatten().any(is_of_loader) {
            details
                .push("these keep class loaders alive, with all their classes and statics".into());
        }
        Holder {
            bytes: choice.bytes,
            percent: (choice.bytes as f64 * 1000.0 / heap.live_bytes() as f64).round() / 10.0,
            description: title,
            class: heap.kind(subject.node).name.clone(),
            instances: subject.instances,
            entries: subject.entries,
            thread: route.thread.or(subject.thread),
            details,
        }
    }
}

/// The kinds of element that retain at least a tenth of these bytes.
fn full_of(heap: &Heap, elements: &[Tally], bytes: u64) -> Option<String> {
    let mut kinds = Vec::new();
    for tally in elements.iter().take(KINDS_SHOWN) {
        if tally.bytes >= bytes / 10 {
            let kind = heap.kind(tally.sample);
            let prefix = if kind.role == Role::Class {
                "class "
            } else {
                ""
            };
            kinds.push(format!(
                "{} {prefix}{} ({})",
                grouped(tally.count),
                kind.name,
                size(tally.bytes)
            ));
        }
    }
    (!kinds.is_empty()).then(|| kinds.join(", "))
}
