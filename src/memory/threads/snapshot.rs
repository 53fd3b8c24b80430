//! A dump as the library's model. It equals what the parser makes of the dump's text.

use std::sync::Arc;

use foldhash::HashMap;

use super::ForcedDump;
use super::locks::Wait;
use super::thread::JavaThread;
use super::virtual_threads::Listed;
use crate::formats::thread_dump::settle_thread;
use crate::memory::heap::Object;
use crate::snapshot::{
    Coverage, Frame, Lock, LockRelation, Snapshot, Stack, Thread, ThreadKind, ThreadState,
};

impl ForcedDump {
    pub fn to_snapshot(&self) -> Snapshot {
        let mut shared = Shared::default();
        let mut threads = Vec::with_capacity(self.threads.len());
        for thread in &self.threads {
            threads.push(shared.thread(thread));
        }
        Snapshot {
            time: Some(self.timestamp()),
            vm: Some(self.title()),
            threads,
            coverage: Coverage {
                monitors: self.has_locks,
                lock_owners: self.has_locks,
                virtual_threads: self.virtual_threads == Listed::All,
                virtual_lock_owners: self.virtual_threads != Listed::None && self.has_locks,
                ..Coverage::default()
            },
            ..Snapshot::default()
        }
    }
}

/// Threads repeat each other, so each distinct stack and class is kept once.
#[derive(Default)]
struct Shared<'a> {
    stacks: HashMap<&'a [Frame], Stack>,
    classes: HashMap<&'a str, Arc<str>>,
}

impl<'a> Shared<'a> {
    fn thread(&mut self, java: &'a JavaThread) -> Thread {
        let object = java.object.as_ref();
        let state = match java.carrying() {
            Some(_) => Some(ThreadState::Runnable),
            None => java.status().map(|status| status.state),
        };
        let mut thread = Thread {
            name: java.name().to_owned(),
            id: object.map(|object| object.id),
            nid: (!java.is_virtual).then_some(java.nid.into()),
            kind: if java.is_virtual {
                ThreadKind::Virtual
            } else {
                ThreadKind::Platform
            },
            daemon: object.is_some_and(|object| object.daemon),
            state,
            carrying: java.carrying(),
            frames: self.stack(&java.trace.frames),
            truncated: java.trace.incomplete.map(|fault| fault.to_string()),
            locks: self.locks(java),
            ..Thread::default()
        };
        settle_thread(&mut thread);
        thread
    }

    fn stack(&mut self, frames: &'a [Frame]) -> Stack {
        let entry = self.stacks.entry(frames);
        entry.or_insert_with(|| frames.to_vec().into()).clone()
    }

    /// The locks in the order of their lines in the text.
    fn locks(&mut self, java: &'a JavaThread) -> Vec<Lock> {
        let mut locks = Vec::new();
        for range in java.frame_ranges() {
            if range.contains(&0)
                && let Some((wait, object)) = &java.locks.awaited
            {
                let relation = match wait {
                    Wait::Enter => LockRelation::Enters,
                    Wait::Notification => LockRelation::WaitsOn,
                    Wait::Park => LockRelation::ParksOn,
                };
                locks.push(self.lock(relation, object, Some(0)));
            }
            for (frame, object) in java.locks.locked_in(range) {
                locks.push(self.lock(LockRelation::Holds, object, Some(*frame)));
            }
        }
        for object in &java.synchronizers {
            locks.push(self.lock(LockRelation::Holds, object, None));
        }
        locks
    }

    fn lock(&mut self, relation: LockRelation, object: &'a Object, frame: Option<usize>) -> Lock {
        let class = self.classes.entry(&object.class);
        Lock {
            relation,
            id: format!("{:#018x}", object.address).into(),
            class: class
                .or_insert_with(|| object.class.as_str().into())
                .clone(),
            frame,
        }
    }
}
