//! The sequence of steps.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::{CollectOptions, Outcome, Step};
use crate::attach::Call;
use crate::detect::read_launch;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::formats::launch::Launch;
use crate::formats::perfdata::Counters;
use crate::formats::thread_dump::parse_one;
use crate::formats::{properties, text};
use crate::inspect::cpu::HotThread;
use crate::jvm::{Jvm, Objects};
use crate::process::TargetFs;
use crate::sys::wait;

const DUMPS: u32 = 3;
const DUMP_INTERVAL: Duration = Duration::from_secs(1);

const STEP_LIMIT: Duration = Duration::from_secs(5);
/// For steps that walk the heap or all virtual threads.
const LONG_STEP_LIMIT: Duration = Duration::from_secs(30);
const HEAP_DUMP_LIMIT: Duration = Duration::from_secs(30 * 60);

const CGROUP_LIMITS: &[&str] = &[
    "memory.max",
    "memory.high",
    "memory.limit_in_bytes",
    "cpu.max",
    "cpu.cfs_quota_us",
    "pids.max",
];
const CGROUP_FILES: &[&str] = &[
    "memory.current",
    "memory.max",
    "memory.high",
    "memory.peak",
    "memory.events",
    "memory.pressure",
    "memory.usage_in_bytes",
    "memory.limit_in_bytes",
    "memory.failcnt",
    "memory.oom_control",
    "memory.stat",
    "cpu.max",
    "cpu.pressure",
    "cpu.cfs_quota_us",
    "cpu.cfs_period_us",
    "cpu.stat",
    "pids.current",
    "pids.max",
];

/// What has been gathered, secrets and all.
#[derive(Default)]
pub struct Evidence {
    pub pid: u32,
    pub main: String,
    pub version: Option<String>,
    pub started: String,
    pub steps: Vec<Step>,
    pub shortfall: Option<Error>,
    pub launch: Launch,
    pub environment: Vec<String>,
    pub properties: Option<BTreeMap<String, String>>,
    pub flags: Option<Vec<Flag>>,
    pub counters: Option<Counters>,
    pub dumps: Vec<String>,
    pub virtual_threads: Option<String>,
    pub hot_threads: Option<Vec<HotThread>>,
    pub vm_info: Option<String>,
    /// Files that hold nothing but figures and class names.
    pub figures: Vec<(&'static str, String)>,
    pub heap: Option<File>,
}

impl Evidence {
    /// Leaves the heap dump out after Ctrl-C, so that the rest can be written at once.
    pub fn abandon_heap(&mut self) {
        (self.heap, self.shortfall) = (None, Some(Error::Interrupted));
        if let Some(step) = self.steps.iter_mut().find(|step| step.name == "heap") {
            (step.outcome, step.reason) = (Outcome::Skipped, Some(Error::Interrupted.to_string()));
        }
    }
}

struct Sequence<'a> {
    jvm: &'a Jvm,
    steps: Vec<Step>,
    /// Whether the JVM has failed to answer, so that it is not asked again.
    is_silent: bool,
    silenced_by: Option<Error>,
    ended_by: Option<Error>,
    last_failure: Option<Error>,
}

pub fn gather(jvm: &Jvm, options: CollectOptions, spool_dir: &Path) -> Result<Evidence> {
    let (process, preflight) = (jvm.process(), jvm.preflight()?);
    let mut found = Evidence {
        pid: jvm.pid(),
        main: preflight.runtime().main(&preflight.status),
        version: preflight.runtime().version(preflight.target_fs().ok()),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        // Without the options from the counters, where a value with a space falls apart and could pass as harmless.
        launch: read_launch(process, &preflight.status, preflight.target_fs().ok()),
        environment: process.environment(&preflight.status).unwrap_or_default(),
        ..Evidence::default()
    };
    let mut run = Sequence {
        jvm,
        steps: Vec::new(),
        is_silent: options.is_hung,
        silenced_by: None,
        ended_by: None,
        last_failure: None,
    };

    // What needs no answer comes first, and the stacks next, since the JVM may not last.
    for name in ["status", "limits"] {
        let file = run.step(name, || process.read(&preflight.status.entry(name)));
        found
            .figures
            .extend(file.map(|file| (name, String::from_utf8_lossy(&file).into_owned())));
    }
    found.figures.extend(
        run.step("cgroup", || cgroup_figures(preflight.target_fs()?))
            .map(|figures| ("cgroup", figures)),
    );
    found.counters = run.step("counters", || jvm.counters());
    found.properties = run
        .ask("properties", STEP_LIMIT, |call| {
            call.text("properties", &[])
        })
        .map(|reply| properties::parse(&reply));
    let cpu = jvm.cpu_sample();
    let mut due = Instant::now();
    for number in 1..=DUMPS {
        run.sleep_until(due);
        due = Instant::now() + DUMP_INTERVAL;
        let name = format!("threads-{number}");
        let asked = (!run.is_silent).then(|| {
            run.ask(&name, STEP_LIMIT, |call| {
                Ok(jvm.with_owners(call, call.plain_dump()?))
            })
        });
        let dump = asked.flatten().map(|dump| dump.text);
        found.dumps.extend(dump.or_else(|| {
            run.step(&format!("{name}-from-memory"), || {
                written(|out| jvm.forced_thread_dump(out))
            })
        }));
    }
    if let Some(why) = run.silenced_by.take().filter(|_| !found.dumps.is_empty()) {
        jvm.note_memory_was_read(&why);
    }
    let lacks_stacks = run.last_failure.take().filter(|_| found.dumps.is_empty());
    found.hot_threads = run.step("hot-threads", || Ok(jvm.busy_since(&cpu)));
    found.virtual_threads = run.ask("virtual-threads", LONG_STEP_LIMIT, |call| {
        call.text("jcmd", &["help Thread.dump_to_file"])?;
        call.has_virtual_threads()?;
        jvm.virtual_threads_text(
            call,
            &parse_one(found.dumps.last().map_or(b"", |dump| dump.as_bytes())),
        )
    });
    found.flags = (!run.is_silent)
        .then(|| run.ask("flags", STEP_LIMIT, |call| call.flags()))
        .flatten()
        .or_else(|| run.step("flags-from-memory", || jvm.forced_flags()));
    found.vm_info = run.ask("vm-info", STEP_LIMIT, |call| {
        call.text("jcmd", &["VM.info"])
    });
    let native_memory = run.ask("native-memory", STEP_LIMIT, |call| {
        call.text("jcmd", &["VM.native_memory summary"])
    });
    found
        .figures
        .extend(native_memory.map(|figures| ("native-memory", figures)));
    let histogram = run.ask("histogram", LONG_STEP_LIMIT, |call| {
        if !options.histogram {
            call.ensure_brief_heap_walk()?;
        }
        call.text("jcmd", &["GC.class_histogram -all"])
    });
    found
        .figures
        .extend(histogram.map(|figures| ("histogram", figures)));
    if options.heap {
        found.heap = run.ask("heap", HEAP_DUMP_LIMIT, |call| {
            jvm.heap_in_file(*call, spool_dir, Objects::All)
        });
    }
    (found.steps, found.shortfall) = (run.steps, run.ended_by.or(lacks_stacks));
    Ok(found)
}

/// The control files of the process's own groups, and the limits of the groups above them.
fn cgroup_figures(target: &TargetFs) -> Result<String> {
    let mut figures = String::new();
    for controller in ["memory", "cpu", "pids"] {
        for (levels_up, group) in target.cgroups(controller).iter().enumerate() {
            let has_limit = CGROUP_LIMITS
                .iter()
                .any(|name| group.number(name).is_some_and(|limit| limit < 1 << 62));
            if levels_up > 0 && !has_limit {
                continue;
            }
            for name in CGROUP_FILES
                .iter()
                .filter(|name| name.split('.').next() == Some(controller))
            {
                if let Some(text) = group.text(name) {
                    figures += &format!("== {}{name}\n{text}", "../".repeat(levels_up));
                }
            }
        }
    }
    if figures.is_empty() {
        return Err(Error::System {
            action: "read its cgroup".into(),
            cause: io::Error::other("no mount shows it"),
        });
    }
    Ok(figures)
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<String> {
    let mut bytes = Vec::new();
    write(&mut bytes).map(|()| text(&bytes).into_owned())
}

impl Sequence<'_> {
    /// A step that needs an answer from the JVM.
    fn ask<T>(
        &mut self,
        name: &str,
        limit: Duration,
        work: impl FnOnce(&Call) -> Result<T>,
    ) -> Option<T> {
        if self.is_silent && self.ended_by.is_none() {
            return self.skip(name, "the JVM does not answer".into());
        }
        let call = self.jvm.client.call_within(limit);
        self.step(name, || work(&call))
    }

    fn step<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        if let Some(reason) = &self.ended_by {
            return self.skip(name, reason.to_string());
        }
        let start = Instant::now();
        let result = wait::check_interrupt().and_then(|()| work());
        let outcome = match &result {
            Ok(_) => Outcome::Ok,
            Err(Error::NoCounters { .. } | Error::Interrupted) => Outcome::Skipped,
            Err(Error::UnsafeVirtualDump { .. } | Error::WouldPause { .. }) => Outcome::Skipped,
            Err(error) if crate::attach::verdict::is_not_offered(error) => Outcome::Skipped,
            Err(_) => Outcome::Failed,
        };
        let millis = start.elapsed().as_millis() as u64;
        self.steps.push(Step {
            name: name.to_owned(),
            outcome,
            millis,
            reason: result.as_ref().err().map(Error::to_string),
        });
        result.map_err(|error| self.learn_from(error)).ok()
    }

    fn learn_from(&mut self, error: Error) {
        match error {
            Error::Exited { pid } | Error::Died { pid } => {
                self.ended_by = Some(Error::Died { pid })
            }
            Error::Interrupted => self.ended_by = Some(error),
            error if error.memory_would_answer() => {
                (self.is_silent, self.silenced_by) = (true, Some(error))
            }
            error => self.last_failure = Some(error),
        }
    }

    fn skip<T>(&mut self, name: &str, reason: String) -> Option<T> {
        self.steps.push(Step {
            name: name.to_owned(),
            outcome: Outcome::Skipped,
            millis: 0,
            reason: Some(reason),
        });
        None
    }

    fn sleep_until(&mut self, due: Instant) {
        if let Some(Err(error)) = self.ended_by.is_none().then(|| {
            self.jvm
                .sleep(due.saturating_duration_since(Instant::now()))
        }) {
            self.learn_from(error);
        }
    }
}
