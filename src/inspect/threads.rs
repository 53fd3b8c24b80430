//! Thread dumps, as text and as a model.

use std::io::Write;

use super::Inspector;
use super::fallback::Answer;
use super::forced::write_dump;
use crate::attach::capabilities::Capabilities;
use crate::attach::operations::ThreadDumpOptions;
use crate::attach::{Call, decouple};
use crate::error::{Error, Result};
use crate::formats::thread_dump::{WriterLast, parse_one};
use crate::snapshot::Snapshot;
use crate::transfer::dump_all_threads;

/// A JVM prints about two frames a microsecond at its safepoint, and half as many on a busy
/// machine.
const BRIEF_DUMP_FRAMES: usize = 40_000;
/// A JVM with fewer threads would need unusually deep stacks to have that many frames.
const FEW_THREADS: u32 = 250;

/// An ordinary dump, as text and as a model.
pub struct PlainDump {
    pub text: String,
    pub snapshot: Snapshot,
}

impl PlainDump {
    pub fn take(call: &Call) -> Result<Self> {
        Ok(Self::parse(call.text("threaddump", &[])?))
    }

    pub fn parse(text: String) -> Self {
        Self {
            snapshot: parse_one(text.as_bytes()),
            text,
        }
    }
}

impl Inspector {
    pub fn thread_dump(
        &self,
        options: ThreadDumpOptions,
        mut out: impl Write + Send,
    ) -> Result<()> {
        if options.force {
            return write_dump(&self.forced_dump(options)?, out);
        }
        let call = self.client.call();
        if options.virtual_threads {
            match Capabilities::of(&call).lists_virtual_threads() {
                Ok(true) => {
                    let mut out = WriterLast::new(out);
                    decouple(&self.client.options.cancel, &mut out, |spool| {
                        dump_all_threads(&call, spool)
                    })?;
                    return out.finish().map_err(Error::Output);
                }
                Ok(false) => {}
                Err(risk @ Error::UnsafeVirtualDump { .. }) => {
                    return self.dump_in_place_of_command(risk, out);
                }
                Err(error) => return Err(error),
            }
        }
        call.stream(&call.thread_dump_request(options)?, &mut out)
    }

    pub fn threads(&self, options: ThreadDumpOptions) -> Result<Snapshot> {
        if options.force {
            return Ok(self.forced_dump(options)?.to_snapshot());
        }
        let call = self.client.call();
        let request = call.thread_dump_request(options)?;
        let mut snapshot = parse_one(&call.bytes(&request)?);
        if options.virtual_threads {
            self.add_virtual_threads(&call, &mut snapshot)?;
        }
        Ok(snapshot)
    }

    /// The threads from memory, if they have so many frames that the JVM would pause long to print
    /// them.
    pub fn forced_threads_if_many(&self) -> Option<Snapshot> {
        if self.client.process.status().ok()?.threads <= FEW_THREADS {
            return None;
        }
        let snapshot = self.forced_threads().ok()?;
        let frames: usize = snapshot
            .threads
            .iter()
            .map(|thread| thread.frames.len())
            .sum();
        if frames <= BRIEF_DUMP_FRAMES {
            return None;
        }
        self.client.options.note(format_args!(
            "printing its {frames} frames could pause JVM {} for more than 50 ms; read its memory instead",
            self.client.pid()
        ));
        Some(snapshot)
    }

    /// A dump with all that an analysis can use, at the least cost to the JVM.
    pub fn threads_for_analysis(&self) -> Result<Answer<Snapshot>> {
        let follow_up = self.client.call();
        if let Some(mut value) = self.forced_threads_if_many() {
            self.try_to_add_virtual_threads(&follow_up, &mut value)?;
            return Ok(Answer {
                value,
                from_memory: true,
            });
        }
        let ask = |call: &Call| {
            let mut snapshot = self
                .with_owners(&follow_up, PlainDump::take(call)?)
                .snapshot;
            self.try_to_add_virtual_threads(&follow_up, &mut snapshot)?;
            Ok(snapshot)
        };
        self.ask_or_read(ask, || self.forced_threads_for_analysis())
    }

    /// The ordinary dump is good as it is, and the analysis says what was not checked.
    fn try_to_add_virtual_threads(&self, call: &Call, ordinary: &mut Snapshot) -> Result<()> {
        match self.add_virtual_threads(call, ordinary) {
            Ok(()) | Err(Error::UnsafeVirtualDump { .. }) => {}
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => self.note_virtual_threads_left_out(&error),
        }
        Ok(())
    }
}
