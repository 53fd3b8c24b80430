//! Reading a JVM's memory when it cannot be asked.

use std::time::Duration;

use crate::attach::Call;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::flags::{Flag, FlagValue};
use crate::jvm::Jvm;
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

impl Jvm {
    /// The threads of [`Jvm::threads`], or else of [`Jvm::forced_threads`].
    pub fn threads_by_any_means(&self) -> Result<Answer<Snapshot>> {
        self.ask_or_read(
            |call| Ok(call.plain_dump()?.snapshot),
            || self.forced_threads(),
        )
    }

    /// The flags of [`Jvm::flags`], or else of [`Jvm::forced_flags`].
    pub fn flags_by_any_means(&self) -> Result<Answer<Vec<Flag>>> {
        self.ask_or_read(Call::flags, || self.forced_flags())
    }

    /// The values of some flags, as [`Jvm::flag`] gives them, or else from memory.
    pub fn flag_values_by_any_means(&self, names: &[String]) -> Result<Answer<Vec<FlagValue>>> {
        let ask = |call: &Call| names.iter().map(|name| call.flag(name)).collect();
        let read = || {
            let flags = self.forced_flags()?;
            names
                .iter()
                .map(|name| Ok(Flag::find(&flags, name)?.value.clone()))
                .collect()
        };
        self.ask_or_read(ask, read)
    }

    /// Asks the JVM, and reads its memory if attach is impossible or goes unanswered.
    pub(crate) fn ask_or_read<'a, T>(
        &'a self,
        ask: impl Fn(&Call<'a>) -> Result<T>,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Answer<T>> {
        let error = match ask(&self.client.call_within(PATIENCE)) {
            Ok(value) => {
                return Ok(Answer {
                    value,
                    from_memory: false,
                });
            }
            // The caller has said to use a socket or fail.
            Err(error @ Error::NoSocket { .. }) => return Err(error),
            Err(error) if error.memory_would_answer() => error,
            Err(error) => return Err(error),
        };
        match read() {
            Ok(value) => {
                self.note_memory_was_read(&error);
                Ok(Answer {
                    value,
                    from_memory: true,
                })
            }
            Err(unknown @ Error::UnknownFlag { .. }) => Err(unknown),
            // Only the JVM can answer, so it gets all the time that it would have had.
            Err(_)
                if error.kind() == ErrorKind::Timeout && self.client.options.timeout.is_none() =>
            {
                Ok(Answer {
                    value: ask(&self.client.call().brief())?,
                    from_memory: false,
                })
            }
            Err(memory) => Err(Error::NoWayIn {
                attach: Box::new(error),
                memory: Box::new(memory),
            }),
        }
    }

    pub(crate) fn note_memory_was_read(&self, why: &Error) {
        self.client
            .options
            .note(format_args!("{why}; read its memory instead"));
    }
}
