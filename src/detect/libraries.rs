//! The mapped files that tell what a process is.

use super::counters::is_counter_file;
use crate::error::Result;
use crate::process::{MappedFile, Process, Status};

/// A memory map of up to this much text costs less to read than a handshake takes.
const SHORT_MAP_BYTES: u64 = 40 << 10;

#[derive(Debug, Default)]
pub struct Libraries {
    pub libjvm: Option<MappedFile>,
    pub counters: Option<MappedFile>,
    /// Whether it has the library of the JDK's own launchers.
    pub launcher: bool,
    pub(super) openj9: bool,
}

impl Libraries {
    pub fn of(process: &Process, status: &Status) -> Result<Self> {
        Ok(Self::among(process.mapped_files(status)?, status))
    }

    /// Gives `None` if the memory map is long, or closed to us.
    pub(super) fn if_quick(process: &Process, status: &Status) -> Option<Self> {
        let files = process
            .mapped_files_within(status, SHORT_MAP_BYTES)
            .ok()??;
        Some(Self::among(files, status))
    }

    fn among(files: Vec<MappedFile>, status: &Status) -> Self {
        let mut found = Self::default();
        for file in files {
            found.launcher |= file.name() == "libjli.so";
            found.openj9 |= file.name().starts_with("libj9vm");
            if file.name() == "libjvm.so" {
                found.libjvm.get_or_insert(file);
            } else if is_counter_file(&file.path, status.inner_pid) {
                found.counters.get_or_insert(file);
            }
        }
        found
    }

    pub(super) fn rule_out_hotspot(&self) -> bool {
        self.libjvm.is_none() && self.counters.is_none()
    }

    /// Only JDK 8 keeps libjvm.so under a directory named for the architecture: `lib/amd64/server`.
    pub(super) fn is_jdk8(&self) -> bool {
        let Some(libjvm) = &self.libjvm else {
            return false;
        };
        libjvm
            .path
            .ancestors()
            .nth(3)
            .is_some_and(|dir| dir.ends_with("lib"))
    }
}
