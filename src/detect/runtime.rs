//! The evidence that a process is a HotSpot JVM, and what state it is in.

use std::path::Path;

use nix::sys::signal::Signal::{SIGFPE, SIGQUIT, SIGSEGV, SIGUSR2, SIGXFSZ};

use super::{CounterFile, Libraries, SIGNAL_THREAD, VM_THREAD, is_young, launch};
use crate::error::{Error, Result};
use crate::formats::launch::Launch;
use crate::formats::perfdata::Counters;
use crate::formats::size::parse_size;
use crate::process::{Process, Status, TargetFs};
use crate::snapshot::JavaVersion;

/// The largest default stack size of a Java thread on any architecture.
const DEFAULT_STACK_BYTES: u64 = 2 << 20;
const RELEASE_FILE_LIMIT: u64 = 64 << 10;

/// The evidence about one process at one moment. Whatever we may not read is simply missing.
#[derive(Debug, Default)]
pub struct Runtime {
    /// These are missing also where the memory map is long and the threads are proof enough.
    pub libraries: Option<Libraries>,
    pub counters: Option<Counters>,
    pub launch: Launch,
    vm_thread: Option<u32>,
}

/// Whether a process handles faults and one of two rarer signals, as every JVM and few other
/// programs do.
pub(super) fn catches_like_a_jvm(status: &Status) -> bool {
    let catches = |signal| status.may_catch(signal);
    catches(SIGSEGV) && catches(SIGFPE) && (catches(SIGXFSZ) || catches(SIGUSR2))
}

impl Runtime {
    pub fn inspect(process: &Process, status: &Status, target: Option<&TargetFs>) -> Self {
        let mut runtime = Self {
            libraries: Libraries::if_quick(process, status),
            ..Self::default()
        };
        if runtime
            .libraries
            .as_ref()
            .is_some_and(Libraries::rule_out_hotspot)
        {
            return runtime;
        }
        if catches_like_a_jvm(status) {
            runtime.vm_thread = process.task_named(VM_THREAD);
        }
        if runtime.libraries.is_none() && runtime.vm_thread.is_none() {
            runtime.libraries = Libraries::of(process, status).ok();
        }
        runtime.launch = launch::read(process, status, target);
        runtime.counters = target.and_then(|target| runtime.read_counters(target));

        // Only the counters show the options of an embedded JVM. They may be cut off, so they rank
        // lowest.
        let published = runtime.counter_text("java.rt.vmArgs").unwrap_or_default();
        let published: Vec<_> = published.split_whitespace().map(str::to_owned).collect();
        runtime.launch.options.splice(..0, published);
        runtime
    }

    fn read_counters(&self, target: &TargetFs) -> Option<Counters> {
        let file = match &self.libraries {
            Some(libraries) => CounterFile::mapped(target, libraries).ok()?,
            None => CounterFile::search(target, &launch::temp_dirs(&self.launch))?,
        };
        file.read().ok()
    }

    /// Fails unless this is a HotSpot JVM, running or about to.
    pub fn ensure_hotspot(&self, process: &Process, status: &Status) -> Result<()> {
        let pid = process.pid();
        match &self.libraries {
            Some(found) if found.openj9 => Err(Error::OpenJ9 { pid }),
            _ if self.vm_thread.is_some() || self.counters.is_some() => Ok(()),
            Some(found) if found.libjvm.is_some() && found.launcher => Ok(()),
            Some(found) if found.libjvm.is_some() => Err(Error::NoVm { pid }),
            // It may be an old JDK 8, so the error says what keeps us from looking closer.
            None if status.name == "java" => Libraries::of(process, status).map(drop),
            _ => Err(Error::NotJvm {
                pid,
                name: status.name.clone(),
                children: Vec::new(),
            }),
        }
    }

    /// Whether HotSpot has come as far as installing its handler for SIGQUIT.
    pub fn handles_quit(&self, process: &Process, status: &Status) -> bool {
        if !status.may_catch(SIGQUIT) {
            return false;
        }
        // Where the kernel shows no handlers, only time proves that the JVM has installed one.
        if !status.shows_handlers() && is_young(process) {
            return false;
        }
        if self.has_signal_thread(process) {
            return true;
        }
        // The threads may have no names, or names that we do not know. A JVM without -Xrs has
        // installed its handler once it has started.
        if status.threads <= 1 || self.launch.reduces_signals() {
            return false;
        }
        if let Some(counters) = &self.counters {
            return counters.started;
        }
        // The java launcher installs no handler of its own, and JDK 8 installs its handler last of
        // all.
        let Some(found) = &self.libraries else {
            return false;
        };
        status.shows_handlers() && found.launcher && (found.is_jdk8() || !is_young(process))
    }

    /// The Signal Dispatcher starts after the VM thread.
    fn has_signal_thread(&self, process: &Process) -> bool {
        let Some(vm_thread) = self.vm_thread else {
            return false;
        };
        let mut younger = process
            .task_ids()
            .skip_while(|&tid| tid != vm_thread)
            .skip(1);
        younger.any(|tid| process.task_is_named(tid, SIGNAL_THREAD))
    }

    /// Whether there is a sign of a JVM on its way up.
    pub fn is_starting(&self) -> bool {
        if let Some(counters) = &self.counters {
            return !counters.started;
        }
        let has_launcher = self.libraries.as_ref().is_some_and(|found| found.launcher);
        has_launcher && !self.launch.reduces_signals()
    }

    /// The size of a new Java thread's stack, or an upper bound of it.
    pub fn thread_stack_size(&self) -> u64 {
        let size = |option| u64::try_from(parse_size(self.launch.value(option)?)?).ok();
        let from_kilobytes = size("-XX:ThreadStackSize=").map(|size| size.saturating_mul(1024));
        size("-Xss")
            .max(from_kilobytes)
            .unwrap_or(DEFAULT_STACK_BYTES)
    }

    pub fn attach_is_disabled(&self) -> bool {
        // The first character of this counter says whether attach is supported
        // (runtimeService.cpp).
        match self.counter_text("sun.rt.jvmCapabilities") {
            Some(capabilities) => capabilities.starts_with('0'),
            None => self.launch.enables("DisableAttachMechanism"),
        }
    }

    /// The Java version: from the counters, the JDK's `release` file, or at least its layout.
    pub fn version(&self, target: Option<&TargetFs>) -> Option<JavaVersion> {
        if let Some(published) = self.counter_text("java.property.java.version") {
            return JavaVersion::parse(published);
        }
        if let Some(released) = target.and_then(|target| self.released_version(target)) {
            return Some(released);
        }
        if self.libraries.as_ref()?.is_jdk8() {
            JavaVersion::parse("1.8")
        } else {
            None
        }
    }

    fn released_version(&self, target: &TargetFs) -> Option<JavaVersion> {
        let libjvm = self
            .libraries
            .as_ref()
            .and_then(|found| found.libjvm.as_ref());
        let part_of_jdk = match libjvm {
            Some(libjvm) => target.inner_path(&libjvm.path),
            None => target.inner_path(&target.link("exe").ok()?),
        };
        // The file is at most five levels up: jre/lib/amd64/server/libjvm.so.
        let mut homes = part_of_jdk.ancestors().skip(2).take(4);
        homes.find_map(|home| version_in_release_file(target, home))
    }

    /// The main class or jar, or for an embedded JVM the name of its host.
    pub fn main(&self, status: &Status) -> String {
        let main = match (
            self.launch.main.as_deref(),
            self.counter_text("sun.rt.javaCommand"),
        ) {
            // The counter joins the words without quoting, so the command line knows better where
            // the first one ends.
            (Some(given), Some(published)) if published.contains(given) => given,
            (_, Some(published)) => published.split(' ').next().unwrap_or_default(),
            (Some(given), None) => given,
            (None, None) => &status.name,
        };
        main.to_owned()
    }

    fn counter_text(&self, name: &str) -> Option<&str> {
        self.counters
            .as_ref()?
            .text(name)
            .filter(|text| !text.is_empty())
    }
}

fn version_in_release_file(target: &TargetFs, home: &Path) -> Option<JavaVersion> {
    let release = target.read(&home.join("release"), RELEASE_FILE_LIMIT)?;
    let text = String::from_utf8_lossy(&release);
    let quoted = text
        .lines()
        .find_map(|line| line.strip_prefix("JAVA_VERSION="))?;
    JavaVersion::parse(quoted.trim_matches('"'))
}
