//! The depth-first search from the roots. It turns the graph into a tree and the edges beside it.

use std::io;

use super::budget::Budget;
use super::graph::{END, Graph};
use super::roots::Roots;

/// The node that stands for all roots together. The others are the live objects, numbered in the
/// order of the search.
pub const ROOT: u32 = 0;
/// In place of the node of an object that nothing keeps alive.
pub const DEAD: u32 = u32::MAX;

const VISITED: u8 = 1;
/// The object is known to have no dominator, so further edges to it change nothing.
const SETTLED: u8 = 2;

/// An edge, which sorts by the node that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge(u64);

impl Edge {
    #[inline(always)]
    pub fn new(from: u32, to: u32) -> Self {
        Self(u64::from(to) << 32 | u64::from(from))
    }

    #[inline(always)]
    pub fn from(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn to(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Those of the sorted edges that lead to a node.
    pub fn all_to(edges: &[Edge], node: u32) -> impl Iterator<Item = Edge> {
        let start = edges.partition_point(|edge| edge.to() < node);
        edges[start..]
            .iter()
            .copied()
            .take_while(move |edge| edge.to() == node)
    }
}

pub struct Searched {
    /// The node of each object in the index.
    pub node_of: Vec<u32>,
    pub parents: Vec<u32>,
    /// The edges that are not in the tree, sorted.
    pub cross_edges: Vec<Edge>,
    /// The edges from soft and final references to what only they reach, sorted.
    pub lingering: Vec<Edge>,
}

struct Search<'a> {
    /// The cursor of a visited object is replaced by its node.
    graph: Graph,
    /// Two bits for each object.
    states: Vec<u8>,
    parents: Vec<u32>,
    cross_edges: Vec<Edge>,
    /// The nodes that have references left, with their cursors.
    stack: Vec<(u32, u32)>,
    budget: &'a Budget,
}

pub fn search(graph: Graph, roots: &Roots, budget: &Budget) -> io::Result<Searched> {
    let objects = graph.cursors.len();
    let mut search = Search {
        graph,
        states: budget.filled(objects.div_ceil(4), 0)?,
        parents: Vec::new(),
        cross_edges: Vec::new(),
        stack: Vec::new(),
        budget,
    };
    budget.reserve(&mut search.parents, objects + 1)?;
    search.parents.push(ROOT);
    for &anchor in &roots.anchors {
        search.mark(anchor, SETTLED);
    }
    for &root in roots.anchors.iter().chain(&roots.others) {
        search.descend(root, ROOT)?;
    }
    let lingering = search.add_lingering(roots)?;

    for object in 0..objects {
        if search.state(object as u32) & VISITED == 0 {
            search.graph.cursors[object] = DEAD;
        }
    }
    budget.free(search.graph.targets);
    budget.free(search.states);
    budget.free(search.stack);
    search.cross_edges.sort_unstable();
    Ok(Searched {
        node_of: search.graph.cursors,
        parents: search.parents,
        cross_edges: search.cross_edges,
        lingering,
    })
}

impl Search<'_> {
    /// Visits all that a root reaches. Edges to nodes before `first_counted` are left out.
    fn descend(&mut self, root: u32, first_counted: u32) -> io::Result<()> {
        let first_node = self.parents.len() as u32;
        let (mut node, mut cursor) = (ROOT, Graph::cursor_at(root));
        loop {
            if cursor == END {
                let Some(resumed) = self.stack.pop() else {
                    return Ok(());
                };
                (node, cursor) = resumed;
            }
            let (object, rest) = self.graph.advance(cursor);
            cursor = rest;
            let state = self.state(object);
            if state & SETTLED != 0 && node != ROOT {
                continue;
            }
            if state & VISITED != 0 {
                let target = self.graph.cursors[object as usize];
                if target != node && target >= first_counted {
                    self.budget
                        .push(&mut self.cross_edges, Edge::new(node, target))?;
                    if target < first_node {
                        self.mark(object, SETTLED);
                    }
                }
                continue;
            }
            if cursor != END {
                self.budget.push(&mut self.stack, (node, cursor))?;
            }
            self.mark(object, VISITED);
            self.parents.push(node);
            node = self.parents.len() as u32 - 1;
            cursor = std::mem::replace(&mut self.graph.cursors[object as usize], node);
        }
    }

    /// Makes roots of the lingering objects. They take nothing away from a strong holder.
    fn add_lingering(&mut self, roots: &Roots) -> io::Result<Vec<Edge>> {
        // A reference may itself only linger. Deeper nests than this count as garbage.
        const ROUNDS: usize = 4;
        let first_lingering = self.parents.len() as u32;
        let mut edges = Vec::new();
        for _ in 0..ROUNDS {
            for &(object, reference) in &roots.lingering {
                let is_visited = |object| self.state(object) & VISITED != 0;
                if is_visited(object) || !reference.is_none_or(is_visited) {
                    continue;
                }
                if let Some(reference) = reference {
                    let edge = Edge::new(
                        self.graph.cursors[reference as usize],
                        self.parents.len() as u32,
                    );
                    self.budget.push(&mut edges, edge)?;
                }
                self.descend(object, first_lingering)?;
            }
        }
        Ok(edges)
    }

    #[inline(always)]
    fn state(&self, object: u32) -> u8 {
        self.states[object as usize / 4] >> (object % 4 * 2) & (VISITED | SETTLED)
    }

    #[inline(always)]
    fn mark(&mut self, object: u32, state: u8) {
        self.states[object as usize / 4] |= state << (object % 4 * 2);
    }
}
