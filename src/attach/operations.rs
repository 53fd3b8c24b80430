//! The operations that are one request and one reply.

use std::collections::BTreeMap;
use std::io::Write;

use super::capabilities::Capabilities;
use super::{Call, Request};
use crate::error::{Error, Result};
use crate::formats::flags::FlagValue;
use crate::formats::heap_usage::HeapUsage;
use crate::formats::histogram::Histogram;
use crate::formats::properties;

/// Which objects a heap dump or histogram covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objects {
    /// Those that survive a full GC, which the JVM runs first.
    #[default]
    Live,
    /// Garbage too, with no GC.
    All,
}

impl Objects {
    pub(crate) fn argument(self) -> &'static str {
        match self {
            Self::Live => "-live",
            Self::All => "-all",
        }
    }
}

/// How a thread dump is taken, and what it includes besides the stacks.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ThreadDumpOptions {
    /// The owners of `java.util.concurrent` locks. The JVM walks its heap to find them.
    pub locks: bool,
    /// Each thread's allocation and class counts, on JDK 11 and later.
    pub extended: bool,
    /// Virtual threads too. On JDK 21 and later the text is then that of `Thread.dump_to_file`.
    /// That command can crash JDK 25, so there they are read from the JVM's memory.
    pub virtual_threads: bool,
    /// Read the JVM's memory instead of asking it. The owners of locks then always show, and
    /// `extended` cannot be had.
    ///
    /// This sends no signal and writes nothing to the JVM's memory. A thread that is running Java
    /// code is stopped, alone, for as long as it takes to copy its stack.
    pub force: bool,
}

impl Call<'_> {
    /// The request for an ordinary thread dump.
    pub fn thread_dump_request(&self, options: ThreadDumpOptions) -> Result<Request<'static>> {
        let argument = match (options.locks, options.extended) {
            (false, false) => "",
            (false, true) => "-e",
            // JDK 8 knows only a plain "-l".
            (true, true) if Capabilities::of(self).has_extended_dumps()? => "-l -e",
            (true, _) => "-l",
        };
        Ok(Request::new("threaddump", &[argument]))
    }

    pub fn write_histogram(&self, objects: Objects, out: &mut (impl Write + Send)) -> Result<()> {
        self.stream(&Request::new("inspectheap", &[objects.argument()]), out)
    }

    pub fn histogram(&self, objects: Objects) -> Result<Histogram> {
        Ok(Histogram::parse(
            &self.text("inspectheap", &[objects.argument()])?,
        ))
    }

    pub fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(properties::parse(&self.text("properties", &[])?))
    }

    pub fn agent_properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(properties::parse(&self.text("agentProperties", &[])?))
    }

    pub fn data_dump(&self) -> Result<()> {
        if self.flag("ReduceSignalUsage")? == FlagValue::Bool(true) {
            let reason = "a JVM that runs with -Xrs ignores it".into();
            return Err(Error::Refused {
                operation: "datadump".into(),
                reason,
            });
        }
        self.text("datadump", &[])?;
        Ok(())
    }

    /// The bytes in use on the heap, garbage included, or else an upper bound. Asking needs no
    /// safepoint.
    pub fn heap_used(&self) -> Result<u64> {
        match self.heap_usage()? {
            Some(usage) => Ok(usage.used),
            None => Ok(self.client.process.status()?.private_memory),
        }
    }

    /// How full the heap is, unless the JVM cannot tell. Asking needs no safepoint and runs no Java
    /// code.
    pub fn heap_usage(&self) -> Result<Option<HeapUsage>> {
        match self.brief().text("jcmd", &["GC.heap_info"]) {
            // Old JDK 8 builds lack the command.
            Err(Error::Refused { .. }) => Ok(None),
            info => Ok(HeapUsage::parse(&info?)),
        }
    }

    pub fn max_heap_size(&self) -> Result<Option<u64>> {
        match self.flag("MaxHeapSize")? {
            FlagValue::Integer(bytes) => Ok(bytes.try_into().ok()),
            _ => Ok(None),
        }
    }
}
