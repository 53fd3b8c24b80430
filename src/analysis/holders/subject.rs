//! The object at the end of a path in words, such as `LinkedList of 150,000 Parcel`.

use super::choice::Choice;
use super::kinds::{Role, THREAD_LOCAL_MAP};
use super::paths::{Step, thread_root};
use super::route::Namer;
use super::structures::Tally;
use super::words::{grouped, size};

/// With this many objects of its own kind, a holder is a chain or a tree of them.
pub const LEAST_LINKS: u64 = 8;

/// Where the JDK's collections keep their size, and else their array.
const SIZE_FIELDS: [&str; 4] = ["size", "elementCount", "count", "baseCount"];
const ARRAY_FIELDS: [&str; 6] = ["elementData", "elements", "queue", "array", "items", "a"];
/// These have a node at their head that is no entry.
const WITH_EMPTY_HEAD: [&str; 3] = [
    "ConcurrentLinkedQueue",
    "ConcurrentSkipListMap",
    "LinkedBlockingQueue",
];

/// What is at the end of a path.
#[derive(Default)]
pub struct Subject {
    pub node: u32,
    pub text: String,
    pub instances: u64,
    pub entries: Option<u64>,
    pub thread: Option<String>,
}

impl Namer<'_> {
    /// What a path leads to, and the path as far as that. The inside of a collection stands for the
    /// collection: a thread that is at work in one keeps it from dominating its own nodes.
    pub fn subject<'p>(&self, path: &'p [Step], choice: Option<&Choice>) -> (&'p [Step], Subject) {
        let last = path.len() - 1;
        let mut outer = last;
        while self.is_inside(path, outer)
            && (choice.is_none_or(|choice| choice.count == 1)
                || self.role(path[outer].node).is_inner())
        {
            outer -= 1;
        }
        let node = path[outer].node;
        let name = self.short_name(node);
        let mut subject = Subject {
            node,
            text: name.into(),
            instances: 1,
            ..Subject::default()
        };
        let main = choice.and_then(|choice| choice.elements.first());
        let collection = path[outer..]
            .iter()
            .rfind(|step| self.role(step.node).is_collection());

        if let Some(choice) = choice
            && choice.count > 1
            && outer == last
        {
            subject.instances = choice.count;
            subject.text = self.many(node, choice.count);
        } else if let Some(collection) = collection {
            let nodes = choice.map_or(0, |choice| {
                if choice.count > 1 {
                    choice.count
                } else {
                    choice.entries
                }
            });
            subject.entries = self.entries(collection.node, nodes);
            if let Some(entries) = subject.entries {
                let is_map = self.role(collection.node) == Role::Map && !name.contains("Set");
                let items = self.items(entries, main.filter(|_| !is_map));
                subject.text = format!("{name} of {} {items}", grouped(entries));
            }
        } else if let Some(choice) = choice
            && choice.links >= LEAST_LINKS
        {
            subject.text = format!("{} linked {name}", grouped(choice.links));
        } else if self.heap.shape(node).is_array {
            self.describe_array(&mut subject, main);
        } else {
            if let Some(root) = thread_root(self.heap, node) {
                (subject.text, subject.thread) = self.thread(node, root);
            } else if self.role(node) == Role::Class {
                subject.text = format!("class {}", self.heap.kind(node).name);
            }
            if let (Some(choice), Some(main)) = (choice, main)
                && main.count > 1
                && main.bytes > choice.bytes / 4
            {
                subject.text += &format!(" with {}", self.many(main.sample, main.count));
            }
        }
        (&path[..=outer], subject)
    }

    fn describe_array(&self, subject: &mut Subject, main: Option<&Tally>) {
        if self.role(subject.node) == Role::PrimitiveArray {
            subject.text += &format!(" of {}", size(self.heap.shape(subject.node).bytes));
        } else if let Some((entries, _)) = self.contents.elements(self.id(subject.node)) {
            subject.entries = Some(entries);
            subject.text += &format!(" of {} {}", grouped(entries), self.items(entries, main));
        }
    }

    fn many(&self, sample: u32, count: u64) -> String {
        match self.role(sample) {
            Role::Class => format!(
                "{} copies of class {}",
                grouped(count),
                self.heap.kind(sample).name
            ),
            _ => format!("{} {}", grouped(count), self.short_name(sample)),
        }
    }

    /// The class of a collection's items, if nearly all have the same.
    fn items(&self, entries: u64, main: Option<&Tally>) -> &str {
        match main {
            Some(main) if main.count.abs_diff(entries) <= entries / 10 => {
                self.short_name(main.sample)
            }
            _ if entries == 1 => "entry",
            _ => "entries",
        }
    }

    /// The size of a collection that dominates this many nodes. A redacted dump has zeros for its
    /// size, but still has the nodes and the array.
    fn entries(&self, collection: u32, nodes: u64) -> Option<u64> {
        let (id, contents) = (self.id(collection), self.contents);
        let mut size = SIZE_FIELDS
            .iter()
            .find_map(|name| contents.integer(id, name))
            .unwrap_or(0);
        // A ConcurrentHashMap spreads its count over cells once threads contend for it.
        if let Some((_, cells)) = contents
            .reference(id, "counterCells")
            .and_then(|cells| contents.elements(cells))
        {
            for &cell in cells {
                size = size.saturating_add(contents.integer(cell, "value").unwrap_or(0));
            }
        }
        if size > 0 {
            return Some(size as u64);
        }
        if nodes > 0 {
            return Some(nodes - u64::from(WITH_EMPTY_HEAD.contains(&self.short_name(collection))));
        }
        let array = ARRAY_FIELDS
            .iter()
            .find_map(|name| contents.reference(id, name))?;
        Some(contents.elements(array)?.0)
    }

    /// Names the static that has the ThreadLocal on a path.
    pub fn thread_local(&self, path: &[Step]) -> Option<String> {
        let is_entry = |step: &&Step| {
            self.role(step.node) == Role::Entry
                && self.heap.kind(step.node).name.starts_with(THREAD_LOCAL_MAP)
        };
        let entry = path.iter().find(is_entry)?;
        let local = self.contents.reference(self.id(entry.node), "referent")?;
        let catalog = &self.heap.catalog;
        let mut statics = Vec::new();
        for &class in catalog.classes.0.keys() {
            if let Some(field) = self.contents.field_to(class, local) {
                statics.push(format!(
                    "the ThreadLocal is static {}.{field}",
                    catalog.class_name(class)
                ));
            }
        }
        statics.into_iter().min()
    }
}
