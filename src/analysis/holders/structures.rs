//! The top of the dominator tree, folded into a few structures.
//!
//! Each object that retains a large share begins a structure, unless it is a mere part of the one
//! above it: a collection's table and nodes, or the next link of a chain. The small objects that
//! hang from a structure are its elements, and are tallied by kind.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;
use super::heap::Heap;
use super::kinds::Role;
use super::search::ROOT;
use crate::snapshot::is_jdk_code;

/// A kind that comes this often on one path makes a chain of that path.
const REPEATS_IN_A_CHAIN: usize = 16;
const DEEPEST_NESTING: usize = 200;
/// The mark of an element, and of all that it dominates. Other nodes have that of their structure.
const IN_ELEMENT: u16 = u16::MAX;

pub const ANY: u32 = u32::MAX;

/// Objects of one kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    /// What they retain together.
    pub bytes: u64,
    squared_bytes: f64,
    /// One of them, drawn with a chance that follows what it retains.
    pub sample: u32,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, node: u32, bytes: u64) {
        self.count += 1;
        self.bytes += bytes;
        self.squared_bytes += bytes as f64 * bytes as f64;
        // The draw follows from the node, so that one dump always gives one answer.
        let draw = fastrand::Rng::with_seed(node.into()).u64(..);
        if (u128::from(draw) * u128::from(self.bytes)) >> 64 < u128::from(bytes) {
            self.sample = node;
        }
    }

    /// What the object retains that an average byte belongs to.
    pub fn typical_bytes(&self) -> u64 {
        (self.squared_bytes / self.bytes as f64) as u64
    }

    /// How many objects of equal size would spread the bytes as evenly.
    pub fn effective_count(&self) -> f64 {
        self.bytes as f64 * self.bytes as f64 / self.squared_bytes
    }
}

pub struct Structure {
    pub node: u32,
    /// The index of the structure above it, which is lower. The first is the root, and its own.
    pub parent: usize,
    pub role: Role,
    /// What it retains apart from the structures below it.
    pub bytes: u64,
    /// How many nodes for entries it has, and how many objects of its own kind.
    pub entries: u64,
    pub links: u64,
    /// By their kind, and by the kind of their referrer or [`ANY`].
    pub elements: HashMap<(u32, u32), Tally>,
    /// Whether it has become a part of its parent.
    pub is_absorbed: bool,
    kind: u32,
    /// The kinds that it consists of, if it is a chain of several.
    link_kinds: Vec<u32>,
}

impl Structure {
    fn new(node: u32, parent: usize, kind: u32, role: Role) -> Self {
        Self {
            node,
            parent,
            role,
            bytes: 0,
            entries: 0,
            links: 0,
            elements: HashMap::default(),
            is_absorbed: false,
            kind,
            link_kinds: Vec::new(),
        }
    }

    #[inline(always)]
    fn has_part(&self, kind: u32, role: Role, dominator: u32) -> bool {
        if !self.link_kinds.is_empty() {
            return role.is_inner() || role == Role::ObjectArray || self.link_kinds.contains(&kind);
        }
        match role {
            Role::Entry | Role::Part => self.role.is_container(),
            Role::ObjectArray => self.role.is_collection() && dominator == self.node,
            Role::Plain => kind == self.kind,
            _ => false,
        }
    }
}

/// The structures of the objects that retain at least `least_bytes`.
pub fn structures(heap: &Heap, least_bytes: u64, budget: &Budget) -> io::Result<Vec<Structure>> {
    let mut all = vec![Structure::new(ROOT, 0, ANY, Role::Plain)];
    let mut marks = budget.filled(heap.retained.len(), IN_ELEMENT)?;
    marks[ROOT as usize] = 0;
    for node in 1..marks.len() as u32 {
        let dominator = heap.dominators.of[node as usize];
        if marks[dominator as usize] == IN_ELEMENT {
            continue;
        }
        let mut at = surviving(&all, marks[dominator as usize].into());
        let shape = heap.shape(node);
        if !all[at].has_part(shape.kind, shape.role, dominator) {
            let retained = heap.retained[node as usize];
            if retained < least_bytes {
                let via = if at == 0 {
                    referrer_kind(heap, node)
                } else {
                    ANY
                };
                let tally = all[at].elements.entry((shape.kind, via)).or_default();
                if tally.count == 0 {
                    budget.take_entry::<((u32, u32), Tally)>()?;
                }
                tally.add(node, retained);
                all[at].bytes += retained;
                continue;
            }
            at = begin(&mut all, Structure::new(node, at, shape.kind, shape.role));
        }
        marks[node as usize] = at as u16;
        let structure = &mut all[at];
        structure.bytes += shape.bytes;
        structure.entries += u64::from(shape.role == Role::Entry);
        structure.links += u64::from(shape.kind == structure.kind);
    }
    budget.free(marks);
    for at in 0..all.len() {
        all[at].parent = surviving(&all, all[at].parent);
    }
    Ok(all)
}

/// Strings, arrays and lists that nothing dominates have all sorts of purposes, so only those with
/// like referrers are alike.
fn referrer_kind(heap: &Heap, node: u32) -> u32 {
    let kind = heap.kind(node);
    let is_common = match kind.role {
        Role::Plain => is_jdk_code(&kind.name),
        Role::Map | Role::List | Role::ObjectArray | Role::PrimitiveArray => true,
        _ => false,
    };
    if !is_common {
        return ANY;
    }
    match heap.parent(node) {
        ROOT => ANY,
        parent => heap.shape(parent).kind,
    }
}

/// The structure that this one is, or has become a part of.
#[inline(always)]
fn surviving(all: &[Structure], mut at: usize) -> usize {
    while all[at].is_absorbed {
        at = all[at].parent;
    }
    at
}

/// Adds a structure, unless it turns out to continue a chain. Gives the index that its node has.
#[cold]
fn begin(all: &mut Vec<Structure>, new: Structure) -> usize {
    let mut ancestors = Vec::new();
    let mut at = new.parent;
    while at != 0 {
        ancestors.push(at);
        at = surviving(all, all[at].parent);
    }
    let is_alike = |&at: &usize| all[at].kind == new.kind;
    if ancestors.iter().filter(|at| is_alike(at)).count() >= REPEATS_IN_A_CHAIN
        && let Some(first) = ancestors.iter().rposition(is_alike)
    {
        let chain = ancestors[first];
        all[chain].link_kinds.push(new.kind);
        for &link in &ancestors[..first] {
            absorb(all, chain, link);
        }
        return chain;
    }
    if ancestors.len() >= DEEPEST_NESTING || all.len() >= IN_ELEMENT.into() {
        // From here on this kind is a part, so that no node of it comes this slow way again.
        all[new.parent].link_kinds.push(new.kind);
        return new.parent;
    }
    all.push(new);
    all.len() - 1
}

fn absorb(all: &mut [Structure], chain: usize, link: usize) {
    let (before, rest) = all.split_at_mut(link);
    let (chain, link) = (&mut before[chain], &mut rest[0]);
    link.is_absorbed = true;
    chain.bytes += link.bytes;
    if link.kind == chain.kind {
        chain.links += link.links;
    }
    for &kind in link.link_kinds.iter().chain([&link.kind]) {
        if !chain.link_kinds.contains(&kind) {
            chain.link_kinds.push(kind);
        }
    }
    for (kind, tally) in link.elements.drain() {
        let sum = chain.elements.entry(kind).or_default();
        if tally.bytes > sum.bytes {
            sum.sample = tally.sample;
        }
        sum.count += tally.count;
        sum.bytes += tally.bytes;
        sum.squared_bytes += tally.squared_bytes;
    }
}
