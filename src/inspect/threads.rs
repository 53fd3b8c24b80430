//! Thread dumps, as text and as a model.

use std::io::Write;

use crate::attach::{Call, Request, decouple};
use crate::error::{Error, Result};
use crate::formats::thread_dump;
use crate::jvm::Jvm;
use crate::snapshot::Snapshot;

/// What a thread dump includes besides the stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadDumpOptions {
    /// The owners of `java.util.concurrent` locks. The JVM walks its heap to find them.
    pub locks: bool,
    /// Each thread's allocation and class counts, on JDK 11 and later.
    pub extended: bool,
    /// Virtual threads too. On JDK 21 and later the text is then that of `Thread.dump_to_file`. That command can
    /// crash JDK 25, so there the call fails instead.
    pub virtual_threads: bool,
}

/// An ordinary dump, as text and as a model.
pub(crate) struct PlainDump {
    pub text: String,
    pub snapshot: Snapshot,
}

impl Jvm {
    /// Writes the JVM's thread dump, byte for byte. A slow `out` does not hold up the JVM.
    pub fn thread_dump(
        &self,
        options: ThreadDumpOptions,
        mut out: impl Write + Send,
    ) -> Result<()> {
        let call = self.client.call().brief();
        if options.virtual_threads && call.has_virtual_threads()? {
            let mut out = thread_dump::WriterLast::new(out);
            decouple(&mut out, |spool| self.all_threads(&call, spool))?;
            return out.finish().map_err(Error::Output);
        }
        call.stream(&call.thread_dump_request(options)?, &mut out)
    }

    /// A thread dump, parsed.
    pub fn threads(&self, options: ThreadDumpOptions) -> Result<Snapshot> {
        let call = self.client.call().brief();
        let mut snapshot =
            thread_dump::parse_one(&call.bytes(&call.thread_dump_request(options)?)?);
        if options.virtual_threads {
            self.add_virtual_threads(&call, &mut snapshot)?;
        }
        Ok(snapshot)
    }

    /// A dump with all that an [`Analysis`](crate::Analysis) can use, at the least cost to the JVM.
    ///
    /// If attach is impossible or goes unanswered, this is a [forced dump](Jvm::forced_threads).
    pub fn threads_for_analysis(&self) -> Result<Snapshot> {
        let call = self.client.call().brief();
        let ask = |first: &Call| {
            let mut snapshot = self.with_owners(&call, first.plain_dump()?).snapshot;
            // The ordinary dump is good as it is, and the analysis says what was not checked.
            match self.add_virtual_threads(&call, &mut snapshot) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Ok(()) | Err(Error::UnsafeVirtualDump { .. }) => {}
                Err(error) => self
                    .client
                    .options
                    .note(format_args!("virtual threads are left out: {error}")),
            }
            Ok(snapshot)
        };
        Ok(self.ask_or_read(ask, || self.forced_threads())?.value)
    }
}

impl PlainDump {
    pub fn parse(text: String) -> Self {
        Self {
            snapshot: thread_dump::parse_one(text.as_bytes()),
            text,
        }
    }
}

impl Call<'_> {
    fn thread_dump_request(&self, options: ThreadDumpOptions) -> Result<Request<'static>> {
        let argument = match (options.locks, options.extended) {
            (false, false) => "",
            (false, true) => "-e",
            // JDK 8 knows only a plain "-l".
            (true, true) if self.text("jcmd", &["help Thread.print"])?.contains("-e :") => "-l -e",
            (true, _) => "-l",
        };
        Ok(Request::new("threaddump", &[argument]))
    }

    pub(crate) fn plain_dump(&self) -> Result<PlainDump> {
        self.text("threaddump", &[]).map(PlainDump::parse)
    }
}
