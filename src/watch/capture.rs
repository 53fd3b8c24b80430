//! The bundle that follows an alarm.

use std::path::Path;

use super::{Change, Health, Watcher};
use crate::collect::{self, Bundle, CollectOptions, Incident};
use crate::error::{Error, Result};
use crate::snapshot::Trigger;

impl Watcher<'_> {
    /// Writes a bundle that names `alarm`, and has the latest observations.
    ///
    /// After a crash or a kill it has those, the settings, and the JVM's own report, all redacted.
    /// That one can be written only once.
    pub fn collect(&mut self, alarm: &Change, path: &Path) -> Result<Bundle> {
        let mut message = alarm.message.clone();
        // This message quotes the report, which has not been redacted yet.
        if self.crash_report.is_some() {
            message = "the JVM has ended with a fatal error".into();
        }
        let incident = Incident {
            trigger: Trigger {
                event: alarm.state.name().into(),
                message,
            },
            observations: self.vitals.observations.iter().cloned().collect(),
        };
        if alarm.state.is_fatal() {
            let pid = self.inspector.client.pid();
            let settings = self.settings.take().ok_or(Error::Exited { pid })?;
            return settings.write_bundle(self.inspector, path, incident, self.crash_report.take());
        }
        let has_full_heap = self.vitals.last().is_some_and(|last| last.heap_stays_full);
        let options = CollectOptions {
            is_hung: self.is_silent(),
            histogram: alarm.state == Health::Heap || alarm.state == Health::Gc && has_full_heap,
            ..CollectOptions::default()
        };
        collect::collect(self.inspector, path, options, Some(incident))
    }
}
