//! Where the search for live objects starts.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;
use super::catalog::Catalog;
use super::index::Index;
use crate::formats::hprof::tags::sub_record::*;

/// Objects are known by their index.
#[derive(Default)]
pub struct Roots {
    /// Permanent classes, and then threads. A path never needs to lead through one of these.
    pub anchors: Vec<u32>,
    /// What native code and the JVM itself hold.
    pub others: Vec<u32>,
    /// What counts only if nothing else reaches it, with the reference object that has it: soft
    /// and finalizable referents, and objects that merely have a monitor.
    pub lingering: Vec<(u32, Option<u32>)>,
    /// The ids of a thread and of one of its locals, sorted. A thread is taken to refer to those.
    locals: Vec<(u64, u64)>,
}

pub fn is_local(tag: u8) -> bool {
    matches!(
        tag,
        ROOT_JAVA_FRAME | ROOT_JNI_LOCAL | ROOT_NATIVE_STACK | ROOT_THREAD_BLOCK
    )
}

impl Roots {
    pub fn of(catalog: &Catalog, index: &mut Index, budget: &Budget) -> io::Result<Self> {
        let mut roots = Self::default();
        // The JDK's classes go first, so that its constants are settled before they are met again.
        let mut classes = Vec::new();
        for class in catalog.classes.0.values() {
            if catalog.is_permanent(class) {
                budget.push(&mut classes, (class.loader, class.id))?;
            }
        }
        classes.sort_unstable();
        for &(_, class) in &classes {
            if let Some(class) = index.get(class) {
                budget.push(&mut roots.anchors, class)?;
            }
        }

        let mut threads = HashMap::default();
        for root in &catalog.roots {
            if root.tag == ROOT_THREAD_OBJECT
                && let Some(thread) = index.get(root.id)
            {
                budget.take_entry::<(u32, u64)>()?;
                threads.insert(root.thread, root.id);
                budget.push(&mut roots.anchors, thread)?;
            }
        }
        for root in &catalog.roots {
            let Some(object) = index.get(root.id) else {
                continue;
            };
            match threads.get(&root.thread) {
                Some(&thread) if is_local(root.tag) => {
                    budget.push(&mut roots.locals, (thread, root.id))?
                }
                _ if root.tag == ROOT_MONITOR_USED => {
                    budget.push(&mut roots.lingering, (object, None))?
                }
                _ if root.tag == ROOT_THREAD_OBJECT => {}
                _ => budget.push(&mut roots.others, object)?,
            }
        }
        roots.locals.sort_unstable();
        Ok(roots)
    }

    pub fn locals_of(&self, thread: u64) -> &[(u64, u64)] {
        let start = self.locals.partition_point(|&(owner, _)| owner < thread);
        let end = self.locals.partition_point(|&(owner, _)| owner <= thread);
        &self.locals[start..end]
    }
}
