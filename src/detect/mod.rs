//! What can be learned about a JVM from outside, without attaching.

mod counters;
pub mod discover;
mod launch;
pub mod safepoint;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use counters::CounterFile;
#[cfg(feature = "bundle")]
pub use launch::read as read_launch;

use crate::error::{Error, ErrorKind, Result};
use crate::formats::launch::Launch;
use crate::formats::perfdata::Counters;
use crate::formats::size::parse_size;
use crate::process::{MappedFile, Process, Status, TargetFs};

/// HotSpot's own threads.
pub const VM_THREAD: &str = "VM Thread";
pub const SIGNAL_THREAD: &str = "Signal Dispatcher";
pub const LISTENER_THREAD: &str = "Attach Listener";

/// A memory map of up to this much text costs less to read than a handshake takes.
const SHORT_MAP_BYTES: u64 = 40 << 10;

/// A process this young may be about to become a JVM, even if nothing shows it yet.
const YOUNG: Duration = Duration::from_secs(1);

pub fn is_young(process: &Process) -> bool {
    process.age().is_ok_and(|age| age < YOUNG)
}

/// The mapped files that tell what a process is.
#[derive(Debug)]
pub struct Libraries {
    pub libjvm: Option<MappedFile>,
    pub counters: Option<MappedFile>,
    pub launcher: bool,
    openj9: bool,
}

impl Libraries {
    pub fn of(process: &Process, status: &Status) -> Result<Self> {
        Ok(Self::among(&process.mapped_files(status)?, status))
    }

    fn among(files: &[MappedFile], status: &Status) -> Self {
        let find =
            |wanted: &dyn Fn(&MappedFile) -> bool| files.iter().find(|file| wanted(file)).cloned();
        Self {
            libjvm: find(&|file| file.name() == "libjvm.so"),
            counters: find(&|file| counters::is_counter_file(&file.path, status.inner_pid)),
            launcher: find(&|file| file.name() == "libjli.so").is_some(),
            openj9: find(&|file| file.name().starts_with("libj9vm")).is_some(),
        }
    }

    /// Only JDK 8 keeps libjvm.so under a directory named for the architecture: `lib/amd64/server`.
    fn is_jdk8(&self) -> bool {
        self.libjvm
            .as_ref()
            .and_then(|libjvm| libjvm.path.ancestors().nth(3))
            .is_some_and(|dir| dir.ends_with("lib"))
    }
}

/// The evidence about one process at one moment. Whatever we may not read is simply missing.
#[derive(Debug)]
pub struct Runtime {
    /// Missing also where the threads are proof enough and the map is long.
    pub libraries: Option<Libraries>,
    pub counters: Option<Counters>,
    pub launch: Launch,
    vm_thread: Option<u32>,
}

impl Runtime {
    pub fn inspect(process: &Process, status: &Status, target: Option<&TargetFs>) -> Self {
        let short_map = process
            .mapped_files_within(status, SHORT_MAP_BYTES)
            .ok()
            .flatten();
        let libraries = short_map.map(|files| Libraries::among(&files, status));
        let is_ruled_out = libraries
            .as_ref()
            .is_some_and(|found| found.libjvm.is_none() && found.counters.is_none());
        let vm_thread = (!is_ruled_out && status.catches_like_a_jvm)
            .then(|| process.task_named(VM_THREAD))
            .flatten();
        let libraries = libraries.or_else(|| {
            vm_thread
                .is_none()
                .then(|| Libraries::of(process, status).ok())
                .flatten()
        });

        if is_ruled_out {
            return Self {
                libraries,
                counters: None,
                launch: Launch::default(),
                vm_thread,
            };
        }

        let mut launch = launch::read(process, status, target);
        let file = target.and_then(|target| match &libraries {
            Some(libraries) => CounterFile::mapped(target, libraries).ok(),
            None => CounterFile::search(target, &temp_dirs(&launch)),
        });
        let counters = file.and_then(|file| file.read().ok());
        // Only the counters show the options of an embedded JVM. They may be cut off, so they rank lowest.
        let published = counters
            .as_ref()
            .and_then(|counters| counters.text("java.rt.vmArgs"))
            .unwrap_or_default();
        launch
            .options
            .splice(..0, published.split_whitespace().map(str::to_owned));
        Self {
            libraries,
            counters,
            launch,
            vm_thread,
        }
    }

    /// Fails unless this is a HotSpot JVM, running or about to.
    pub fn ensure_hotspot(&self, process: &Process, status: &Status) -> Result<()> {
        let pid = process.pid();
        match &self.libraries {
            Some(found) if found.openj9 => Err(Error::OpenJ9 { pid }),
            _ if self.vm_thread.is_some() || self.counters.is_some() => Ok(()),
            Some(found) if found.libjvm.is_some() && found.launcher => Ok(()),
            Some(found) if found.libjvm.is_some() => Err(Error::NoVm { pid }),
            // Old JDK 8 builds do not name their threads, so say what keeps us from looking closer.
            None if status.name == "java" => Libraries::of(process, status).map(drop),
            _ => Err(Error::NotJvm {
                pid,
                name: status.name.clone(),
                children: Vec::new(),
            }),
        }
    }

    /// Whether SIGQUIT would reach HotSpot's handler, and not end the process.
    pub fn handles_quit(&self, process: &Process, status: &Status) -> bool {
        // Where the kernel shows no handlers, only time proves that the JVM has come as far as installing its own.
        if !status.catches_quit || !status.shows_handlers && is_young(process) {
            return false;
        }
        if let Some(vm_thread) = self.vm_thread {
            let mut younger = process
                .task_ids()
                .skip_while(|&tid| tid != vm_thread)
                .skip(1);
            if younger.any(|tid| process.task_is_named(tid, SIGNAL_THREAD)) {
                return true;
            }
        }
        // Old JDK 8 builds do not name their threads, and a later JDK may name them otherwise. A JVM without -Xrs
        // has installed its handler once it has started.
        if status.threads <= 1 || self.launch.reduces_signals() {
            return false;
        }
        match (&self.counters, &self.libraries) {
            (Some(counters), _) => counters.started,
            // The java launcher installs no handler of its own, and JDK 8 installs its handler last of all.
            (None, Some(found)) => {
                status.shows_handlers && found.launcher && (found.is_jdk8() || !is_young(process))
            }
            (None, None) => false,
        }
    }

    /// Whether there is a sign of a JVM on its way up.
    pub fn is_starting(&self) -> bool {
        match &self.counters {
            Some(counters) => !counters.started,
            None => {
                self.libraries.as_ref().is_some_and(|found| found.launcher)
                    && !self.launch.reduces_signals()
            }
        }
    }

    /// The size of a new Java thread's stack, or an upper bound of the default.
    pub fn thread_stack_size(&self) -> u64 {
        let given = self.launch.value("-Xss").and_then(parse_size);
        let in_kilobytes = self
            .launch
            .value("-XX:ThreadStackSize=")
            .and_then(parse_size)
            .map(|size| size << 10);
        given
            .max(in_kilobytes)
            .and_then(|size| u64::try_from(size).ok())
            .unwrap_or(2 << 20)
    }

    pub fn attach_is_disabled(&self) -> bool {
        match self.counter_text("sun.rt.jvmCapabilities") {
            Some(capabilities) => capabilities.starts_with('0'),
            None => self.launch.enables("DisableAttachMechanism"),
        }
    }

    /// The Java version: from the counters, the JDK's `release` file, or at least its layout.
    pub fn version(&self, target: Option<&TargetFs>) -> Option<String> {
        let published = self
            .counter_text("java.property.java.version")
            .map(str::to_owned);
        let by_layout = || {
            self.libraries
                .as_ref()
                .filter(|found| found.is_jdk8())
                .map(|_| "1.8".to_owned())
        };
        published
            .or_else(|| self.released_version(target?))
            .or_else(by_layout)
    }

    fn released_version(&self, target: &TargetFs) -> Option<String> {
        let libjvm = self
            .libraries
            .as_ref()
            .and_then(|found| found.libjvm.as_ref());
        let part_of_jdk = libjvm
            .map(|libjvm| libjvm.path.clone())
            .or_else(|| target.link("exe").ok())?;
        target
            .inner_path(&part_of_jdk)
            .ancestors()
            .skip(2)
            .take(4)
            .find_map(|home| {
                let release = target.read(&home.join("release"), 64 << 10)?;
                let text = String::from_utf8_lossy(&release);
                text.lines().find_map(|line| {
                    Some(
                        line.strip_prefix("JAVA_VERSION=")?
                            .trim_matches('"')
                            .to_owned(),
                    )
                })
            })
    }

    /// The main class or jar, or for an embedded JVM the name of its host.
    pub fn main(&self, status: &Status) -> String {
        let command = self
            .counter_text("sun.rt.javaCommand")
            .filter(|command| !command.is_empty());
        // The counter joins the words without quoting, so the command line knows better where the first one ends.
        let given = self
            .launch
            .main
            .as_deref()
            .filter(|main| command.is_none_or(|command| command.contains(main)));
        given
            .or_else(|| command?.split(' ').next())
            .unwrap_or(&status.name)
            .to_owned()
    }

    fn counter_text(&self, name: &str) -> Option<&str> {
        self.counters
            .as_ref()?
            .text(name)
            .filter(|text| !text.is_empty())
    }
}

/// The JVM's counters as they are now, if it publishes any.
pub fn counters_of(target: &TargetFs) -> Option<Counters> {
    Runtime::inspect(target.process, &target.status, Some(target)).counters
}

/// Calls `visit` for every HotSpot JVM that we can see. A process that is odd or vanishes is passed over.
pub fn each_jvm(
    mut visit: impl FnMut(&Process, &Status, Option<&TargetFs>, &Runtime),
) -> Result<()> {
    // The cheapest tests come first, since most processes are not JVMs.
    for process in Process::with_many_threads()? {
        if let Some(status) = process
            .status()
            .ok()
            .filter(|status| status.catches_like_a_jvm)
        {
            let target = TargetFs::new(&process, status.clone()).ok();
            let runtime = Runtime::inspect(&process, &status, target.as_ref());
            // A permission error means a process called java that we may not look into.
            if runtime
                .ensure_hotspot(&process, &status)
                .map_or_else(|error| error.kind() == ErrorKind::Permission, |()| true)
            {
                visit(&process, &status, target.as_ref(), &runtime);
            }
        }
    }
    Ok(())
}

/// The JVMs that a wrapper script has started, directly or through a few more wrappers.
pub fn jvms_below(wrapper: u32) -> Vec<u32> {
    let parent = |&pid: &u32| Some(Process::open_listed(pid).ok()?.status().ok()?.parent);
    let mut pids = Vec::new();
    let _ = each_jvm(|process, status, _, _| {
        if std::iter::successors(Some(status.parent), parent)
            .take(3)
            .any(|ancestor| ancestor == wrapper)
        {
            pids.push(process.pid());
        }
    });
    pids
}

/// Where the JVM may keep its socket and counters. It ignores an alternative that it cannot use or does not know.
pub fn temp_dirs(launch: &Launch) -> Vec<PathBuf> {
    let alternative = launch
        .value("-XX:AltTempDir=")
        .map(Path::new)
        .filter(|dir| dir.is_absolute());
    alternative
        .into_iter()
        .chain([Path::new("/tmp")])
        .map(Path::to_owned)
        .collect()
}
