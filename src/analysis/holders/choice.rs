//! Choosing the places where memory accumulates.

use std::cmp::Reverse;
use std::io;

use foldhash::{HashMap, HashSet};

use super::budget::Budget;
use super::heap::Heap;
use super::kinds::Role;
use super::structures::{ANY, Structure, Tally, structures};

/// A holder retains at least this share of the live bytes.
pub const LEAST_PERCENT: u64 = 3;
const MOST_HOLDERS: usize = 10;
/// A holder inside another is not named apart if the other is this many times as large.
const DWARFING_FACTOR: u64 = 4;

/// One object, or many like objects that no single one dominates.
pub struct Choice {
    /// The object, or one of the many.
    pub node: u32,
    /// How many like objects there are.
    pub count: u64,
    /// What it retains, apart from the holders inside it.
    pub bytes: u64,
    pub entries: u64,
    pub links: u64,
    /// Its elements, the kind that retains most first.
    pub elements: Vec<Tally>,
}

/// The holders, the largest first.
pub fn choose(heap: &Heap, budget: &Budget) -> io::Result<Vec<Choice>> {
    let least_bytes = (heap.live_bytes() * LEAST_PERCENT / 100).max(1);
    let mut all = structures(heap, least_bytes, budget)?;
    fold_like_siblings(&mut all, heap);

    // Going upwards, each structure becomes a holder or leaves its bytes to its parent.
    let mut found: Vec<Vec<Choice>> = all.iter().map(|_| Vec::new()).collect();
    for at in (1..all.len()).rev() {
        let structure = &all[at];
        if structure.is_absorbed {
            continue;
        }
        let (node, parent, bytes) = (structure.node, structure.parent, structure.bytes);
        let mut inside = std::mem::take(&mut found[at]);
        if bytes >= least_bytes {
            let mut choice = choice_of(structure);
            for dwarf in inside.extract_if(.., |inner| inner.bytes * DWARFING_FACTOR < bytes) {
                choice.bytes += dwarf.bytes;
            }
            inside.push(choice);
        } else if parent != 0 {
            all[parent].bytes += bytes;
            all[parent]
                .elements
                .entry((heap.shape(node).kind, ANY))
                .or_default()
                .add(node, bytes);
        }
        found[parent].append(&mut inside);
    }

    let mut choices = std::mem::take(&mut found[0]);
    for tally in all[0].elements.values() {
        if tally.bytes >= least_bytes {
            choices.push(Choice {
                node: tally.sample,
                count: tally.count,
                bytes: tally.bytes,
                entries: 0,
                links: 0,
                elements: Vec::new(),
            });
        }
    }
    choices.sort_unstable_by_key(|choice| (Reverse(choice.bytes), choice.node));
    choices.truncate(MOST_HOLDERS);
    Ok(choices)
}

fn choice_of(structure: &Structure) -> Choice {
    Choice {
        node: structure.node,
        count: 1,
        bytes: structure.bytes,
        entries: structure.entries,
        links: structure.links,
        elements: largest_first(structure.elements.values()),
    }
}

/// What a collection or an array alone holds, the kind that retains most first.
pub fn elements_of(heap: &Heap, container: u32, budget: &Budget) -> io::Result<Vec<Tally>> {
    let nodes = heap.retained.len();
    let mut parts = budget.filled(nodes.div_ceil(8), 0u8)?;
    let place = |node: u32| (node as usize / 8, 1 << (node % 8));
    let (byte, bit) = place(container);
    parts[byte] |= bit;
    let mut by_kind = HashMap::<u32, Tally>::default();
    for node in container + 1..nodes as u32 {
        let (byte, bit) = place(heap.dominators.of[node as usize]);
        if parts[byte] & bit == 0 {
            continue;
        }
        let shape = heap.shape(node);
        if shape.role.is_inner() {
            let (byte, bit) = place(node);
            parts[byte] |= bit;
        } else {
            let tally = by_kind.entry(shape.kind).or_default();
            tally.add(node, heap.retained[node as usize]);
        }
    }
    budget.free(parts);
    Ok(largest_first(by_kind.values()))
}

fn largest_first<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Vec<Tally> {
    let mut sorted: Vec<_> = tallies.copied().collect();
    sorted.sort_unstable_by_key(|tally| (Reverse(tally.bytes), tally.sample));
    sorted
}

/// Turns large objects into elements where they are some among many of their kind and size.
fn fold_like_siblings(all: &mut [Structure], heap: &Heap) {
    let mut considered = HashSet::default();
    for at in 1..all.len() {
        let (parent, shape) = (all[at].parent, heap.shape(all[at].node));
        all[at].is_absorbed |= all[parent].is_absorbed;
        if all[at].is_absorbed || !considered.insert((parent, shape.kind)) {
            continue;
        }
        let mut siblings = Vec::new();
        for (index, other) in all.iter().enumerate().skip(at) {
            if !other.is_absorbed
                && other.parent == parent
                && heap.shape(other.node).kind == shape.kind
            {
                siblings.push((heap.retained[other.node as usize], index));
            }
        }
        siblings.sort_unstable();

        let key = (shape.kind, ANY);
        let mut peers = all[parent].elements.get(&key).copied().unwrap_or_default();
        let mut folded = 0;
        for (count, &(bytes, sibling)) in (1..).zip(&siblings) {
            // One that dwarfs the smaller ones holds something that they do not.
            if peers.count > 0 && bytes > peers.typical_bytes() * DWARFING_FACTOR {
                peers = Tally::default();
            }
            peers.add(all[sibling].node, bytes);
            if peers.effective_count() >= many(shape.role, all[parent].role) {
                folded = count;
            }
        }
        for &(bytes, sibling) in &siblings[..folded] {
            all[sibling].is_absorbed = true;
            let node = all[sibling].node;
            all[parent].bytes += bytes;
            all[parent]
                .elements
                .entry(key)
                .or_default()
                .add(node, bytes);
        }
    }
}

/// How many objects of one kind are many. Two copies of a class are remarkable, whereas a few
/// threads or maps usually have nothing to do with each other.
fn many(role: Role, parent: Role) -> f64 {
    match role {
        Role::Class | Role::Loader => 1.8,
        Role::Thread => 3.5,
        _ if role == Role::Plain || parent.is_container() => 2.5,
        _ => 7.5,
    }
}
