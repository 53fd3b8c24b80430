//! What `watch` adds to a bundle, and the bundle of a JVM that has gone.

use std::path::Path;
use std::time::SystemTime;

use super::gather::Evidence;
use super::{Bundle, CollectOptions, pack};
use crate::error::Result;
use crate::inspect::Inspector;
use crate::inspect::vitals::Observation;
use crate::snapshot::{Trigger, Vitals};
use crate::sys::pending_file::PendingFile;

/// An alarm, and what led up to it.
pub struct Incident {
    pub trigger: Trigger,
    /// The latest observations, the oldest first.
    pub observations: Vec<Observation>,
}

impl Incident {
    /// The last observation stands in for vital signs that could not be taken.
    pub(super) fn add_to(self, evidence: &mut Evidence) {
        let last = self.observations.last().map(|last| last.vitals.clone());
        evidence.vitals = Some(Vitals {
            trigger: Some(self.trigger),
            pid: evidence.pid,
            ..evidence.vitals.take().or(last).unwrap_or_default()
        });
        evidence.observations = self.observations;
    }
}

/// A JVM's settings, read while it lives. They are needed to redact what it leaves behind.
pub struct Settings(Evidence);

impl Settings {
    pub fn read(inspector: &Inspector) -> Result<Self> {
        let mut evidence = Evidence::begin(&inspector.client.preflight()?);
        evidence.properties = inspector.forced_properties().ok();
        Ok(Self(evidence))
    }

    /// Writes the bundle of the JVM after its end.
    pub fn write_bundle(
        self,
        inspector: &Inspector,
        path: &Path,
        incident: Incident,
        crash_report: Option<String>,
    ) -> Result<Bundle> {
        let client = &inspector.client;
        let _untidy = client.options.cancel.until_tidy();
        let output = PendingFile::create(path, false)?;
        let mut evidence = self.0;
        evidence.started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        evidence.crash_report = crash_report;
        incident.add_to(&mut evidence);
        pack(evidence, CollectOptions::default(), output, path, client)
    }
}
