//! Immediate dominators, by the Semi-NCA algorithm of Georgiadis.
//!
//! Most objects have one referrer, which is their dominator, so only the others cost any search.

use std::io;

use super::budget::Budget;
use super::search::Edge;

pub struct Dominators {
    /// The immediate dominator of each node, which has a lower number.
    pub of: Vec<u32>,
    /// The edges of the search tree that do not come from a dominator, sorted.
    pub tree_edges: Vec<Edge>,
}

/// `parents` is the tree of a depth-first search, and `cross_edges` are all other edges, sorted.
pub fn dominators(
    mut parents: Vec<u32>,
    cross_edges: &[Edge],
    budget: &Budget,
) -> io::Result<Dominators> {
    let mut scratch = Vec::new();
    budget.reserve(&mut scratch, parents.len())?;
    scratch.extend(parents.iter().map(|&parent| (parent, parent)));
    let tree_edges = find_semidominators(&mut parents, cross_edges, &mut scratch, budget)?;
    climb_to_dominators(&mut parents, &tree_edges, &mut scratch);
    budget.free(scratch);
    Ok(Dominators {
        of: parents,
        tree_edges,
    })
}

/// Replaces each parent by the node's semidominator, and gives the tree's edges where these differ.
/// `links` has an ancestor of each node, and the least semidominator on the way to it.
fn find_semidominators(
    parents: &mut [u32],
    cross_edges: &[Edge],
    links: &mut [(u32, u32)],
    budget: &Budget,
) -> io::Result<Vec<Edge>> {
    let mut tree_edges = Vec::new();
    for edges in cross_edges.chunk_by(|a, b| a.to() == b.to()).rev() {
        let node = edges[0].to();
        let parent = parents[node as usize];
        let mut semi = parent;
        for edge in edges {
            let mut at = edge.from();
            semi = semi.min(at);
            while at > node {
                let (mut ancestor, mut least) = links[at as usize];
                // Halving the path needs no stack, unlike compressing it.
                if ancestor > node {
                    let above = links[ancestor as usize];
                    (ancestor, least) = (above.0, least.min(above.1));
                    links[at as usize] = (ancestor, least);
                }
                semi = semi.min(least);
                at = ancestor;
            }
        }
        if semi != parent {
            links[node as usize].1 = semi;
            parents[node as usize] = semi;
            budget.push(&mut tree_edges, Edge::new(parent, node))?;
        }
    }
    tree_edges.reverse();
    Ok(tree_edges)
}

/// Replaces each semidominator by the dominator, which is the parent's nearest dominator that is
/// not after it. Climbing step by step would take quadratic time on a list whose items are shared,
/// so `jumps` gets each node's depth and a skew-binary jump (Myers, 1983).
fn climb_to_dominators(semis: &mut [u32], tree_edges: &[Edge], jumps: &mut [(u32, u32)]) {
    let Some(last) = tree_edges.last() else {
        return;
    };
    let mut next_edge = 0;
    jumps[0] = (0, 0);
    for node in 1..=last.to() as usize {
        let semi = semis[node];
        let mut dominator = semi;
        if tree_edges[next_edge].to() as usize == node {
            dominator = tree_edges[next_edge].from();
            next_edge += 1;
            while dominator > semi {
                let (_, jump) = jumps[dominator as usize];
                dominator = if jump >= semi {
                    jump
                } else {
                    semis[dominator as usize]
                };
            }
            semis[node] = dominator;
        }
        let (depth, jump) = jumps[dominator as usize];
        let (jump_depth, next_jump) = jumps[jump as usize];
        let is_even = depth - jump_depth == jump_depth - jumps[next_jump as usize].0;
        jumps[node] = (depth + 1, if is_even { next_jump } else { dominator });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::graph::Graph;
    use super::super::roots::Roots;
    use super::super::search::{DEAD, ROOT, search};
    use super::*;
    use crate::formats::for_any;

    const OBJECTS: u32 = 24;

    fn reached(edges: &[(u32, u32)], roots: &[u32], without: u32) -> Vec<u32> {
        let mut reached = Vec::new();
        let mut pending = roots.to_vec();
        while let Some(object) = pending.pop() {
            if object != without && !reached.contains(&object) {
                reached.push(object);
                pending.extend(
                    edges
                        .iter()
                        .filter(|edge| edge.0 == object)
                        .map(|edge| edge.1),
                );
            }
        }
        reached
    }

    #[test]
    fn a_dominator_is_an_object_without_which_another_would_be_garbage() {
        let edges = prop::collection::vec((0..OBJECTS, 0..OBJECTS), 20..60);
        for_any((edges, 0..3usize), |(edges, anchors)| {
            let budget = Budget::new(1 << 20);
            let mut graph = Graph::new(OBJECTS as usize, &budget).unwrap();
            for object in 0..OBJECTS {
                for edge in edges.iter().filter(|edge| edge.0 == object) {
                    graph.refer_to(Some(edge.1), &budget).unwrap();
                }
                graph.end_object(object, &budget).unwrap();
            }
            let all_roots = &[0, 1, 2][..=anchors];
            let mut roots = Roots::default();
            roots.anchors = all_roots[..anchors].to_vec();
            roots.others = all_roots[anchors..].to_vec();
            let searched = search(graph, &roots, &budget).unwrap();
            let dominators = dominators(searched.parents, &searched.cross_edges, &budget).unwrap();

            let live = reached(&edges, all_roots, DEAD);
            for removed in 0..OBJECTS {
                let survivors = reached(&edges, all_roots, removed);
                for &object in &live {
                    let mut node = searched.node_of[object as usize];
                    while node != ROOT && node != searched.node_of[removed as usize] {
                        node = dominators.of[node as usize];
                    }
                    assert_eq!(node == ROOT, survivors.contains(&object));
                }
            }
        });
    }
}
