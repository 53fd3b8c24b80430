//! The live objects of a dump, with what each retains.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;
use super::catalog::Catalog;
use super::dominators::{Dominators, dominators};
use super::index::Index;
use super::kinds::{Kind, Kinds};
use super::references::References;
use super::roots::Roots;
use super::search::{DEAD, Edge, ROOT, search};
use super::shapes::{Shape, measure};
use crate::formats::hprof::{Reader, Root, damaged};

/// Besides the index, every object takes this much at the peak.
const LEAST_BYTES_PER_OBJECT: usize = 22;

/// Objects are known by their node.
pub struct Heap {
    pub catalog: Catalog,
    pub kinds: Kinds,
    pub dominators: Dominators,
    /// The bytes that would be freed with each node.
    pub retained: Vec<u64>,
    pub garbage_bytes: u64,
    shapes: Vec<Shape>,
    shape_of: Vec<u32>,
    cross_edges: Vec<Edge>,
    lingering: Vec<Edge>,
    /// The dump's roots with their nodes, sorted by those.
    roots: Vec<(u32, Root)>,
    index: Index,
    node_of: Vec<u32>,
}

impl Heap {
    pub fn read(reader: &mut Reader, budget: &Budget) -> io::Result<Self> {
        let (catalog, mut index) = Catalog::read(reader, budget)?;
        if catalog.classes.0.is_empty() {
            return Err(damaged("it has no classes".into()));
        }
        budget.expect(index.count() * LEAST_BYTES_PER_OBJECT)?;
        let mut roots = Roots::of(&catalog, &mut index, budget)?;
        let mut found = References::read(reader, &catalog, &mut index, &mut roots, budget)?;
        measure(&mut found.shapes, &found.shape_of, &index, budget)?;
        let searched = search(found.graph, &roots, budget)?;

        let mut shape_of = budget.filled(searched.parents.len(), 0)?;
        let mut garbage_bytes = 0;
        for (&node, &shape) in searched.node_of.iter().zip(&found.shape_of) {
            if node == DEAD {
                garbage_bytes += found.shapes[shape as usize].bytes;
            } else {
                shape_of[node as usize] = shape;
            }
        }
        budget.free(found.shape_of);

        let dominators = dominators(searched.parents, &searched.cross_edges, budget)?;
        let mut retained = budget.filled(shape_of.len(), 0)?;
        for node in (1..shape_of.len()).rev() {
            retained[node] += found.shapes[shape_of[node] as usize].bytes;
            retained[dominators.of[node] as usize] += retained[node];
        }

        let mut roots = Vec::new();
        for &root in &catalog.roots {
            if let Some(object) = index.get(root.id) {
                budget.push(&mut roots, (searched.node_of[object as usize], root))?;
            }
        }
        roots.sort_unstable_by_key(|&(node, _)| node);
        Ok(Self {
            catalog,
            kinds: found.kinds,
            dominators,
            retained,
            garbage_bytes,
            shapes: found.shapes,
            shape_of,
            cross_edges: searched.cross_edges,
            lingering: searched.lingering,
            roots,
            index,
            node_of: searched.node_of,
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.retained[ROOT as usize]
    }

    #[inline(always)]
    pub fn shape(&self, node: u32) -> &Shape {
        &self.shapes[self.shape_of[node as usize] as usize]
    }

    pub fn kind(&self, node: u32) -> &Kind {
        &self.kinds.list[self.shape(node).kind as usize]
    }

    /// The node through which the search came to this one, or the reference by which it lingers.
    /// It has a lower number.
    pub fn parent(&self, node: u32) -> u32 {
        let mut edges = Edge::all_to(&self.lingering, node)
            .chain(Edge::all_to(&self.dominators.tree_edges, node));
        edges
            .next()
            .map_or(self.dominators.of[node as usize], Edge::from)
    }

    /// The nodes that refer to this one. Of an object without a dominator, some may be missing.
    pub fn referrers(&self, node: u32) -> impl Iterator<Item = u32> {
        let others = Edge::all_to(&self.cross_edges, node).map(Edge::from);
        [self.parent(node)].into_iter().chain(others)
    }

    /// The dump's records of roots for a node.
    pub fn roots_at(&self, node: u32) -> impl Iterator<Item = Root> {
        let start = self.roots.partition_point(|&(at, _)| at < node);
        let roots = self.roots[start..]
            .iter()
            .take_while(move |&&(at, _)| at == node);
        roots.map(|&(_, root)| root)
    }

    /// The ids of a few nodes. This goes through all objects.
    pub fn ids(&self, nodes: impl Iterator<Item = u32>) -> HashMap<u32, u64> {
        const FILTER_SIZE: usize = 1 << 14;
        let mut may_be_wanted = vec![false; FILTER_SIZE];
        let mut ids = HashMap::default();
        for node in nodes {
            may_be_wanted[node as usize % FILTER_SIZE] = true;
            ids.insert(node, 0);
        }
        self.index.for_each(|object, id| {
            let node = self.node_of[object];
            if may_be_wanted[node as usize % FILTER_SIZE]
                && let Some(wanted) = ids.get_mut(&node)
            {
                *wanted = id;
            }
        });
        ids
    }
}
