//! What can be said of a dump only once all of it has been read.

use foldhash::{HashMap, HashSet};

use super::Builder;
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::stack_line::Owner;
use crate::formats::thread_dump::writer_last::WRITER_CLASS;
use crate::formats::thread_dump::{
    WITH_SOME_VIRTUAL_THREADS, WITH_VIRTUAL_THREADS, WITHOUT_LOCKS, is_from_memory,
};
use crate::snapshot::{Coverage, Frame, Lock, Snapshot, Thread};

impl Builder {
    /// Gives the dump, unless it has no threads.
    pub fn finish(mut self) -> Option<Snapshot> {
        self.end_thread();
        if self.snapshot.threads.is_empty() {
            return None;
        }
        let owned = std::mem::take(&mut self.owned);
        give_to_owners(owned, &mut self.snapshot.threads);
        self.snapshot.incomplete = self.is_cut || self.report.is_open() || self.lacks_its_end();
        // The locks that the report adds must not count as a sign that the dump shows locks.
        self.snapshot.coverage = self.coverage();
        self.snapshot.reported_deadlocks = self.report.apply(&mut self.snapshot.threads);
        Some(self.snapshot)
    }

    fn lacks_its_end(&self) -> bool {
        if self.style == Style::Plain {
            return !self.ends_in_blank_line || self.lacks_its_writer();
        }
        let version = self.snapshot.java_version();
        let expects_end_marker = self.style.has_end_marker()
            && !self.is_from_debugger
            && version.is_none_or(|version| version > 5);
        expects_end_marker && !(self.has_ended && self.has_banner)
    }

    /// `Thread.dump_to_file` lists the thread that runs it too, and rattach puts that one last.
    fn lacks_its_writer(&self) -> bool {
        let has_preamble = self.snapshot.time.is_some() && self.snapshot.vm.is_some();
        let is_writers = |frame: &Frame| frame.method().starts_with(WRITER_CLASS);
        has_preamble && !self.interner.frames().iter().any(is_writers)
    }

    fn coverage(&self) -> Coverage {
        let snapshot = &self.snapshot;
        let is_forced = is_from_memory(snapshot);
        let banner = snapshot.vm.as_deref().unwrap_or_default();
        let locks_were_unreadable = is_forced && banner.contains(WITHOUT_LOCKS);
        let has_all_virtual = is_forced && banner.contains(WITH_VIRTUAL_THREADS);
        let has_some_virtual = is_forced && banner.contains(WITH_SOME_VIRTUAL_THREADS);

        let has_locks = snapshot
            .threads
            .iter()
            .any(|thread| !thread.locks.is_empty());
        let would_show_locks =
            matches!(self.style, Style::HotSpot | Style::Management) && !self.is_from_debugger;
        let shows_owners = self.lists_synchronizers || self.style == Style::Management || is_forced;
        let is_hotspots_own = self.style == Style::HotSpot && !is_forced && !self.is_from_debugger;
        let version = snapshot.java_version();
        Coverage {
            monitors: (has_locks || would_show_locks) && !locks_were_unreadable,
            lock_owners: shows_owners && !locks_were_unreadable,
            class_initialisation: is_hotspots_own && version.is_none_or(|version| version >= 17),
            virtual_threads: matches!(self.style, Style::Plain | Style::Json) || has_all_virtual,
            virtual_lock_owners: (has_all_virtual || has_some_virtual) && !locks_were_unreadable,
        }
    }
}

/// Gives each lock to the owner that a waiter has named, unless some thread holds it already.
fn give_to_owners(owned: Vec<(Owner, Lock)>, threads: &mut [Thread]) {
    if owned.is_empty() {
        return;
    }
    let mut indexes = HashMap::default();
    let mut held = HashSet::default();
    for (index, thread) in threads.iter().enumerate() {
        indexes.insert(Owner::Name(thread.name.clone()), index);
        if let Some(id) = thread.id {
            indexes.insert(Owner::Id(id), index);
        }
        for lock in thread.locks.iter().filter(|lock| lock.is_held()) {
            held.insert(lock.id.clone());
        }
    }
    for (owner, lock) in owned {
        let Some(&index) = indexes.get(&owner) else {
            continue;
        };
        if held.insert(lock.id.clone()) {
            threads[index].locks.push(lock);
        }
    }
}
