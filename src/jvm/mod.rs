//! The library's face: one thin method for each operation.

mod files;
mod flags;
mod threads;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use crate::attach::doctor::{self, Diagnosis};
use crate::attach::operations::Objects;
use crate::attach::{Client, await_attachable};
use crate::detect::discover::Target;
use crate::error::Result;
use crate::formats::histogram::Histogram;
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::inspect::Inspector;
use crate::options::Options;
use crate::watch::{WatchOptions, Watcher};

/// A running JVM.
///
/// The handle stays with one process even if its pid is reused. It keeps no connection, and may be
/// shared between threads. `Ok` from any method means that the operation worked and that its output
/// is whole.
#[derive(Debug)]
pub struct Jvm {
    pub(crate) inspector: Inspector,
}

impl Jvm {
    /// Finds the process, with default options. Nothing is sent to it before the first operation.
    pub fn open(target: impl Into<Target>) -> Result<Self> {
        Self::open_with(&target.into(), Options::default())
    }

    /// Like [`Jvm::open`], with options.
    pub fn open_with(target: &Target, options: Options) -> Result<Self> {
        let inspector = Inspector::new(Client::open(target, options)?);
        Ok(Self { inspector })
    }

    /// Waits up to `limit` for the target to appear and become attachable.
    ///
    /// A process that exists is returned even if it never does, and the first operation then says
    /// why.
    pub fn wait_for(target: &Target, options: Options, limit: Duration) -> Result<Self> {
        let inspector = Inspector::new(await_attachable(target, &options, limit)?);
        Ok(Self { inspector })
    }

    /// The process id, in our pid namespace.
    pub fn pid(&self) -> u32 {
        self.client().pid()
    }

    /// The main class or jar, or the program that embeds the JVM.
    pub fn main(&self) -> Result<String> {
        Ok(self.client().preflight()?.main())
    }

    /// Runs the checks that precede an attach. Writes no file, and runs no signal handler in the
    /// JVM.
    pub fn doctor(&self) -> Diagnosis {
        doctor::diagnose(self.client())
    }

    /// Every counter that the JVM keeps, from its file or else its memory. Needs no attach, and
    /// works on a JVM that is stuck.
    pub fn counters(&self) -> Result<Counters> {
        self.inspector.counters()
    }

    /// Heap, GC, class and thread figures from the [counters](Jvm::counters).
    ///
    /// It attaches only for heap figures that neither they nor the JVM's memory give.
    pub fn stats(&self) -> Result<Stats> {
        self.inspector.stats()
    }

    /// Writes the class histogram as the JVM prints it.
    pub fn inspect_heap(&self, objects: Objects, mut out: impl Write + Send) -> Result<()> {
        self.client()
            .open_ended_call()
            .write_histogram(objects, &mut out)
    }

    /// The class histogram.
    pub fn histogram(&self, objects: Objects) -> Result<Histogram> {
        self.client().open_ended_call().histogram(objects)
    }

    /// The system properties.
    pub fn properties(&self) -> Result<BTreeMap<String, String>> {
        self.client().call().properties()
    }

    /// The properties that the JVM keeps for tools, such as its command line and JMX address.
    pub fn agent_properties(&self) -> Result<BTreeMap<String, String>> {
        self.client().call().agent_properties()
    }

    /// Runs a diagnostic command and writes its output. Paths are the JVM's.
    ///
    /// `command` goes as it is, so it may be a whole line. Each of `arguments` arrives as one word.
    pub fn jcmd(
        &self,
        command: &str,
        arguments: &[&str],
        mut out: impl Write + Send,
    ) -> Result<()> {
        self.client()
            .open_ended_call()
            .jcmd(command, arguments, &mut out)
    }

    /// Starts to watch. Fails if the JVM lacks something that the options need, or can be neither
    /// attached nor read.
    pub fn watch(&self, options: WatchOptions) -> Result<Watcher<'_>> {
        Watcher::start(&self.inspector, options)
    }

    /// Sleeps for `length`, and fails as soon as the JVM exits.
    pub fn sleep(&self, length: Duration) -> Result<()> {
        self.client().sleep(length)
    }

    pub(crate) fn client(&self) -> &Client {
        &self.inspector.client
    }
}
