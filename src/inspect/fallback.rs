//! Reading a JVM's memory when it cannot be asked.

use std::time::Duration;

use super::Inspector;
use super::threads::PlainDump;
use crate::attach::{Call, flags};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::flags::{Flag, FlagValue};
use crate::snapshot::Snapshot;

/// How long the JVM has to answer before its memory is tried.
const PATIENCE: Duration = Duration::from_secs(3);

/// An answer, and whether it came from the JVM's memory because the JVM could not give it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer<T> {
    /// What was asked for.
    pub value: T,
    /// Whether it was read from memory.
    pub from_memory: bool,
}

impl Inspector {
    pub fn threads_by_any_means(&self) -> Result<Answer<Snapshot>> {
        if let Some(value) = self.forced_threads_if_many() {
            return Ok(Answer {
                value,
                from_memory: true,
            });
        }
        self.ask_or_read(
            |call| Ok(PlainDump::take(call)?.snapshot),
            || self.forced_threads(),
        )
    }

    pub fn flags_by_any_means(&self) -> Result<Answer<Vec<Flag>>> {
        self.ask_or_read(Call::flags, || self.forced_flags())
    }

    pub fn flag_values_by_any_means(&self, names: &[String]) -> Result<Answer<Vec<FlagValue>>> {
        let ask = |call: &Call| call.flag_values(names);
        let read = || {
            let all = self.forced_flags()?;
            names
                .iter()
                .map(|name| Ok(flags::find(&all, name)?.value.clone()))
                .collect()
        };
        self.ask_or_read(ask, read)
    }

    /// Asks the JVM, and reads its memory if attach is impossible or goes unanswered.
    pub(super) fn ask_or_read<'a, T>(
        &'a self,
        ask: impl Fn(&Call<'a>) -> Result<T>,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Answer<T>> {
        let asked = |value| Answer {
            value,
            from_memory: false,
        };
        let attach = match ask(&self.client.call_within(PATIENCE).cautious()) {
            Ok(value) => return Ok(asked(value)),
            Err(error) => error,
        };
        if !attach.calls_for_memory() {
            return Err(attach);
        }
        let memory = match read() {
            Ok(value) => {
                self.note_memory_was_read(&attach);
                return Ok(Answer {
                    value,
                    from_memory: true,
                });
            }
            Err(unknown @ Error::UnknownFlag { .. }) => return Err(unknown),
            Err(error) => error,
        };
        if attach.kind() == ErrorKind::Timeout && self.client.options.timeout.is_none() {
            // Only the JVM can answer, so it gets all the time that it would have had.
            return ask(&self.client.call()).map(asked);
        }
        Err(Error::NoWayIn {
            attach: Box::new(attach),
            memory: Box::new(memory),
        })
    }

    pub fn note_memory_was_read(&self, why: &Error) {
        self.client
            .options
            .note(format_args!("{why}; read its memory instead"));
    }
}
