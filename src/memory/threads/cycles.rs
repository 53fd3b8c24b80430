//! The threads that a reader of the dump could take for deadlocked.

use foldhash::HashMap;

use super::owners::HiddenLock;
use super::thread::JavaThread;
use crate::memory::heap::Object;

/// The indices of the threads in cycles of locks.
///
/// Threads that were read at different moments can claim the same lock, and a reader may believe
/// any of them. So every claim counts, and a thread between two cycles is included.
pub fn members(threads: &[JavaThread], hidden_locks: &[HiddenLock]) -> Vec<usize> {
    // The nodes are the threads, and after them the locks that are waited for.
    let mut lock_nodes = HashMap::default();
    let mut edges = Vec::new();
    for (waiter, thread) in threads.iter().enumerate() {
        if let Some(lock) = thread.wanted_lock() {
            let unused = threads.len() + lock_nodes.len();
            edges.push((waiter, *lock_nodes.entry(lock.address).or_insert(unused)));
        }
    }
    let mut add_claim = |owner: usize, lock: &Object| {
        if let Some(&node) = lock_nodes.get(&lock.address) {
            edges.push((node, owner));
        }
    };
    for (owner, thread) in threads.iter().enumerate() {
        for lock in thread.held_monitors() {
            add_claim(owner, lock);
        }
    }
    for lock in hidden_locks {
        add_claim(lock.owner, &lock.object);
    }

    let node_count = threads.len() + lock_nodes.len();
    let reversed: Vec<_> = edges.iter().map(|&(from, to)| (to, from)).collect();
    let is_after_cycle = reached_from_cycles(node_count, &edges);
    let is_before_cycle = reached_from_cycles(node_count, &reversed);
    (0..threads.len())
        .filter(|&thread| is_after_cycle[thread] && is_before_cycle[thread])
        .collect()
}

/// Which nodes are left when those that no edge leads to are removed, again and again.
fn reached_from_cycles(node_count: usize, edges: &[(usize, usize)]) -> Vec<bool> {
    let mut successors = vec![Vec::new(); node_count];
    let mut incoming = vec![0usize; node_count];
    for &(from, to) in edges {
        successors[from].push(to);
        incoming[to] += 1;
    }
    let mut removable: Vec<_> = (0..node_count)
        .filter(|&node| incoming[node] == 0)
        .collect();
    while let Some(node) = removable.pop() {
        for &next in &successors[node] {
            incoming[next] -= 1;
            if incoming[next] == 0 {
                removable.push(next);
            }
        }
    }
    incoming.into_iter().map(|count| count > 0).collect()
}
