//! What can be said of a dump only once all of it has been read.

use super::Builder;
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::{
    WITH_SOME_VIRTUAL_THREADS, WITH_VIRTUAL_THREADS, WITHOUT_LOCKS, is_from_memory,
};
use crate::snapshot::{Coverage, Snapshot};

/// How much of earlier dumps is kept at most.
const INHERITANCE_LIMIT_BYTES: usize = 4 << 20;

impl Builder {
    /// Gives the dump, unless it has no threads, and is ready for the next.
    pub fn finish(&mut self) -> Option<Snapshot> {
        self.end_thread();
        let mut dump = std::mem::take(self);
        // The next dump will have mostly the same frames and stacks.
        let inherited_bytes = dump.inherited_bytes + dump.usage.kept_bytes;
        if inherited_bytes <= INHERITANCE_LIMIT_BYTES {
            self.interner = std::mem::take(&mut dump.interner);
            self.inherited_bytes = inherited_bytes;
        }
        dump.into_snapshot()
    }

    fn into_snapshot(mut self) -> Option<Snapshot> {
        self.snapshot.incomplete |= self.is_cut || self.lacks_its_end();
        if self.is_report_alone {
            self.report.add_waiters(&mut self.snapshot.threads);
        }
        // Only the lines under it tell a labelled header from a line of a log.
        let has_state = self
            .snapshot
            .threads
            .iter()
            .any(|thread| thread.state.is_some());
        let is_mistaken = self.style.is_labelled() && self.usage.frames == 0
            || self.style == Style::Console && !has_state;
        if self.snapshot.threads.is_empty() || is_mistaken {
            return None;
        }
        self.give_to_owners();
        // The locks that the report adds must not count as a sign that the dump shows locks.
        let mut coverage = self.coverage();
        if coverage.monitors && self.snapshot.unread_locks.is_none() {
            self.snapshot.unread_locks = self.gap_in_locks(coverage.lock_owners);
        }
        coverage.monitors &= self.snapshot.unread_locks.is_none();
        self.snapshot.coverage = coverage;

        let report = std::mem::take(&mut self.report);
        let has_report = report.is_open() || report.has_ended();
        self.snapshot.reported_deadlocks = report.apply(&mut self.snapshot.threads);
        if self.has_lost_class || has_report {
            self.restore_classes();
        }
        if let Some(crash) = &mut self.snapshot.crash {
            crash.find_thread(&self.snapshot.threads);
        }
        Some(self.snapshot)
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
        let shows_owners = self.lists_synchronizers
            || self.style.names_owners()
            || self.is_report_alone
            || is_forced;
        let would_show_locks = matches!(self.style, Style::HotSpot | Style::Hadoop)
            && !self.is_from_debugger
            || self.style.names_owners()
            || self.is_report_alone;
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
