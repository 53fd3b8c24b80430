//! A short path from a root to an object, found backwards.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::heap::Heap;
use super::kinds::Role;
use super::roots::is_local;
use super::search::ROOT;
use crate::formats::hprof::Root;
use crate::formats::hprof::tags::sub_record::ROOT_THREAD_OBJECT;

/// After this many objects the search gives up, and the tree of the first search is followed.
const MOST_VISITED: usize = 100_000;
/// Of a longer path, the middle is left out.
const MOST_STEPS: usize = 40;

/// By how many steps a path from a static may be longer than others, and still be the better
/// answer. A local is often just passing by.
const THREAD_FIELD_COST: u32 = 2;
const PASSING_COST: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub node: u32,
    /// The node that it refers to. That is the next step's, unless some are left out.
    pub next: u32,
}

/// From the first object to the last, whose `next` is itself.
pub type Path = Vec<Step>;

/// The best path to a node.
pub fn path_to(heap: &Heap, node: u32) -> Path {
    search(heap, node, None).unwrap_or_else(|| along_the_tree(heap, node))
}

/// A path that does not end as this one does.
pub fn path_beside(heap: &Heap, path: &Path) -> Option<Path> {
    let [.., referrer, last] = path[..] else {
        return None;
    };
    search(heap, last.node, Some(referrer.node))
}

/// The way down the dominators from a node to the innermost object that has most of what it
/// retains. A step may skip objects.
pub fn path_to_core(heap: &Heap, node: u32) -> Path {
    let half = heap.retained[node as usize] / 2;
    let mut nodes = vec![node];
    let mut core = node;
    for next in node + 1..heap.retained.len() as u32 {
        if heap.dominators.of[next as usize] == core && heap.retained[next as usize] > half {
            if heap.shape(next).kind == heap.shape(core).kind || nodes.len() == MOST_STEPS {
                break;
            }
            core = next;
            nodes.push(core);
        }
    }
    shortened(heap, nodes.into_iter().rev())
}

/// The record of a thread that lives.
pub fn thread_root(heap: &Heap, node: u32) -> Option<Root> {
    heap.roots_at(node)
        .find(|root| root.tag == ROOT_THREAD_OBJECT)
}

/// The record by which a thread has a node on its stack.
pub fn local_root(heap: &Heap, thread: Root, node: u32) -> Option<Root> {
    let locals = heap
        .roots_at(node)
        .filter(|root| is_local(root.tag) && root.thread == thread.thread);
    // The outermost frame has had it longest.
    locals.max_by_key(|root| root.detail)
}

fn search(heap: &Heap, goal: u32, avoided: Option<u32>) -> Option<Path> {
    // A loader's own classes refer to it, and do not explain why it stays.
    let stops_at_any_class = !matches!(heap.shape(goal).role, Role::Class | Role::Loader);
    let mut next_of = HashMap::from_iter([(goal, goal)]);
    let mut queue = VecDeque::from([(goal, 0)]);
    let mut best: Option<(u32, u32)> = None;
    while let Some((node, depth)) = queue.pop_front() {
        if best.is_some_and(|(cost, _)| depth >= cost) {
            break;
        }
        let next = next_of[&node];
        let mut cost = None;
        if heap.shape(node).role == Role::Class
            && stops_at_any_class
            && heap.shape(next).role != Role::Loader
        {
            cost = Some(depth);
        } else if let Some(thread) = thread_root(heap, node) {
            let is_local = local_root(heap, thread, next).is_some();
            cost = Some(
                depth
                    + if is_local {
                        PASSING_COST
                    } else {
                        THREAD_FIELD_COST
                    },
            );
        } else {
            for referrer in heap.referrers(node).take(MOST_VISITED - next_of.len()) {
                if referrer == ROOT {
                    let is_class = heap.shape(node).role == Role::Class;
                    cost = Some(depth + if is_class { 0 } else { PASSING_COST });
                } else if Some(referrer) != avoided && !next_of.contains_key(&referrer) {
                    next_of.insert(referrer, node);
                    queue.push_back((referrer, depth + 1));
                }
            }
        }
        if let Some(cost) = cost
            && best.is_none_or(|(best, _)| cost < best)
        {
            best = Some((cost, node));
        }
    }

    let (_, mut node) = best?;
    let mut nodes = vec![node];
    while node != goal {
        node = next_of[&node];
        nodes.push(node);
    }
    Some(shortened(heap, nodes.into_iter().rev()))
}

fn along_the_tree(heap: &Heap, goal: u32) -> Path {
    let parent = |&node: &u32| Some(heap.parent(node)).filter(|&parent| parent != ROOT);
    shortened(heap, std::iter::successors(Some(goal), parent))
}

/// Makes a path of nodes that come last first. A run of one kind becomes one step.
fn shortened(heap: &Heap, nodes: impl Iterator<Item = u32>) -> Path {
    let mut path = Path::new();
    let mut next = None;
    for node in nodes {
        let is_in_run = next.is_some_and(|next| heap.shape(next).kind == heap.shape(node).kind);
        if !is_in_run || heap.shape(node).role == Role::Thread {
            if path.len() == MOST_STEPS {
                path.remove(MOST_STEPS / 2);
            }
            path.push(Step {
                node,
                next: next.unwrap_or(node),
            });
        }
        next = Some(node);
    }
    path.reverse();
    path
}
