//! Thread dumps, as text and as a model.

use std::io::Write;

use super::{Jvm, jcmd};
use crate::attach::{Call, Request, decouple};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::thread_dump;
use crate::threads::{LockRelation, Snapshot};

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

impl Jvm {
    /// Writes the JVM's thread dump, byte for byte. A slow `out` does not hold up the JVM.
    pub fn thread_dump(&self, options: ThreadDumpOptions, mut out: impl Write + Send) -> Result<()> {
        let call = self.client.call();
        if options.virtual_threads && call.has_virtual_threads()? {
            let mut out = thread_dump::WriterLast::new(out);
            decouple(&mut out, |spool| self.all_threads(&call, spool))?;
            return out.finish().map_err(Error::Output);
        }
        call.stream(&call.thread_dump_request(options)?, &mut out)
    }

    /// A thread dump, parsed.
    pub fn threads(&self, options: ThreadDumpOptions) -> Result<Snapshot> {
        let call = self.client.call();
        let mut snapshot = thread_dump::parse_one(&call.bytes(&call.thread_dump_request(options)?)?);
        if options.virtual_threads {
            self.add_virtual_threads(&call, &mut snapshot)?;
        }
        Ok(snapshot)
    }

    /// A dump with all that an [`Analysis`](crate::Analysis) can use, at the least cost to the JVM.
    pub fn threads_for_analysis(&self) -> Result<Snapshot> {
        let call = self.client.call();
        let (_, ordinary) = call.dump_with_owners()?;
        let with_virtual = || {
            let mut snapshot = ordinary.clone();
            match self.add_virtual_threads(&call, &mut snapshot) {
                // The analysis says that they were not checked.
                Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Unattachable) => Ok(snapshot),
                outcome => outcome.map(|()| snapshot),
            }
        };
        let cycles = |snapshot: &Snapshot| snapshot.deadlocks().len();
        confirmed(cycles(&ordinary), with_virtual, cycles)
    }

    fn add_virtual_threads(&self, call: &Call, snapshot: &mut Snapshot) -> Result<()> {
        if snapshot.java_version().is_none_or(|version| version >= 19) && call.has_virtual_threads()? {
            snapshot.add_virtual_threads(thread_dump::parse_written(|parser| self.all_threads(call, parser))?);
        }
        Ok(())
    }

    /// The plain format, because a control character in a thread's name aborts the JSON one.
    pub(super) fn all_threads(&self, call: &Call, sink: impl Write + Send) -> Result<()> {
        let scratch = self.fifos(&["threads".into()])?;
        let line = jcmd::line("Thread.dump_to_file", &["-overwrite", "-format=plain", &scratch.path("threads")])?;
        scratch.receive(call, &line, vec![sink], |_| {})
    }
}

/// Takes a dump whose threads are seen one after another. Such a dump can show a cycle that never
/// was, so any beyond the `certain` ones must be there a second time.
pub(super) fn confirmed<T>(certain: usize, take: impl Fn() -> Result<T>, cycles: impl Fn(&T) -> usize) -> Result<T> {
    let first = take()?;
    let found = cycles(&first);
    if found <= certain {
        return Ok(first);
    }
    take().map(|second| if cycles(&second) < found { second } else { first })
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

    /// A dump as text and model. Finding lock owners pauses the JVM for a walk over its whole heap, so they
    /// are asked for only if a thread waits for such a lock.
    pub(super) fn dump_with_owners(&self) -> Result<(Vec<u8>, Snapshot)> {
        let take = |argument| {
            self.bytes(&Request::new("threaddump", &[argument])).map(|text| (thread_dump::parse_one(&text), text))
        };
        let (snapshot, text) = take("")?;
        let mut locks = snapshot.threads.iter().flat_map(|thread| &thread.locks);
        let (snapshot, text) = if locks.any(|lock| lock.relation == LockRelation::ParksOn && lock.is_contended()) {
            take("-l")?
        } else {
            (snapshot, text)
        };
        Ok((text, snapshot))
    }

    /// Whether the JVM has a command that lists its virtual threads. Fails if that command can crash it.
    pub(super) fn has_virtual_threads(&self) -> Result<bool> {
        match self.text("jcmd", &["help Thread.dump_to_file"]) {
            Err(Error::Refused { .. }) => return Ok(false),
            help => help?,
        };
        let reply = self.text("jcmd", &["VM.version"])?;
        let version = reply.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
        if crashes_listing_virtual_threads(version) {
            return Err(Error::UnsafeVirtualDump { pid: self.client.process.pid(), version: version.to_owned() });
        }
        Ok(true)
    }
}

/// JDK 25 walks the stack of a virtual thread that is being mounted (JDK-8364343). The fix came late in the early
/// access of 26. A version that cannot be read is not trusted either.
fn crashes_listing_virtual_threads(version: &str) -> bool {
    let feature = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    matches!(feature, "" | "25") || version.starts_with("26-ea")
}
