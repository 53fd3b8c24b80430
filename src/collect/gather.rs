//! What is gathered, and in which order.

use std::collections::BTreeMap;
use std::fs::File;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::sequence::Sequence;
use super::{CollectOptions, Outcome, Step, cgroups};
use crate::analysis::profile::Recording;
use crate::attach::operations::Objects;
use crate::attach::{Call, Preflight};
use crate::detect::read_launch;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::formats::launch::Launch;
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::formats::text;
use crate::formats::thread_dump::parse_one;
use crate::inspect::cpu::CpuSample;
use crate::inspect::profile::ProfileOptions;
use crate::inspect::threads::PlainDump;
use crate::inspect::vitals::{Observation, Totals};
use crate::inspect::{Inspector, owners};
use crate::snapshot::{HotThread, Vitals};
use crate::transfer::heap;

const DUMPS: u32 = 3;
const DUMP_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_PROFILE: Duration = Duration::from_millis(250);
const PROFILE_RATE: NonZeroU32 = NonZeroU32::new(250).unwrap();

const STEP_LIMIT: Duration = Duration::from_secs(5);
/// For steps that walk the heap or all virtual threads.
const LONG_STEP_LIMIT: Duration = Duration::from_secs(30);
const HEAP_DUMP_LIMIT: Duration = Duration::from_secs(30 * 60);
const HEAP_STEP: &str = "heap";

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
    pub stats: Option<Stats>,
    pub dumps: Vec<String>,
    pub virtual_threads: Option<String>,
    pub hot_threads: Option<Vec<HotThread>>,
    pub profile: Option<Recording>,
    pub vm_info: Option<String>,
    pub vitals: Option<Vitals>,
    /// What `watch` saw before it raised its alarm, the oldest first.
    pub observations: Vec<Observation>,
    /// The text of the JVM's `hs_err` file.
    pub crash_report: Option<String>,
    /// Files that hold nothing but figures and class names.
    pub figures: Vec<(&'static str, String)>,
    pub heap: Option<File>,
}

/// What needs no answer comes first, and the stacks next, since the JVM may not last.
pub fn gather(
    inspector: &Inspector,
    options: CollectOptions,
    spool_dir: &Path,
) -> Result<Evidence> {
    let client = &inspector.client;
    let preflight = client.preflight()?;
    let mut run = Sequence::new(client, options);
    let mut evidence = Evidence::begin(&preflight);

    evidence.add_process_figures(&mut run, &preflight);
    evidence.counters = run.step("counters", || inspector.counters());
    if let Some(counters) = &evidence.counters {
        evidence.stats = Some(client.memory.present_stats(counters));
    }
    // Asking for the properties runs Java code in the JVM, which reading them spares it.
    evidence.properties = run.attempt("properties-from-memory", || inspector.forced_properties());
    let lack_of_stacks = evidence.add_threads(&mut run, inspector);
    if evidence.properties.is_none() {
        evidence.properties = run.ask("properties", STEP_LIMIT, |call| call.properties());
    }
    evidence.flags = run.ask_or_read(
        "flags",
        STEP_LIMIT,
        |call| call.flags(),
        || inspector.forced_flags(),
    );
    evidence.vm_info = run.ask("vm-info", STEP_LIMIT, |call| {
        call.text("jcmd", &["VM.info"])
    });
    evidence.add_memory_figures(&mut run, options);
    let mut lack_of_heap = None;
    if options.heap {
        lack_of_heap = evidence.add_heap(&mut run, spool_dir);
    }

    evidence.steps = run.steps;
    evidence.shortfall = run.ended_by.or(lack_of_stacks).or(lack_of_heap);
    Ok(evidence)
}

impl Evidence {
    pub fn begin(preflight: &Preflight) -> Self {
        let Preflight {
            process, status, ..
        } = preflight;
        Self {
            pid: process.pid(),
            main: preflight.main(),
            version: preflight.version().map(|version| version.to_string()),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            // This leaves out the options in the counters, where a value with a space falls apart
            // and could pass as harmless.
            launch: read_launch(process, status, preflight.target_fs().ok()),
            environment: process.environment(status).unwrap_or_default(),
            ..Self::default()
        }
    }

    fn add_process_figures(&mut self, run: &mut Sequence, preflight: &Preflight) {
        for name in ["status", "limits"] {
            let read = || preflight.process.read(&preflight.status.entry(name));
            if let Some(file) = run.step(name, read) {
                self.figures
                    .push((name, String::from_utf8_lossy(&file).into_owned()));
            }
        }
        if let Some(figures) = run.step("cgroup", || cgroups::figures(preflight.target_fs()?)) {
            self.figures.push(("cgroup", figures));
        }
    }

    /// Gives the reason if there are no stacks.
    fn add_threads(&mut self, run: &mut Sequence, inspector: &Inspector) -> Option<Error> {
        let process = &inspector.client.process;
        let ask = |call: &Call| Ok(inspector.with_owners(call, PlainDump::take(call)?).text);
        let read = || {
            let mut bytes = Vec::new();
            inspector.forced_thread_dump(&mut bytes)?;
            Ok(text(&bytes).into_owned())
        };
        let has_many_frames = !run.is_silent && inspector.forced_threads_if_many().is_some();
        let cpu = CpuSample::take(process);
        let start = Totals::take(inspector);
        let mut due = Instant::now();
        for number in 1..=DUMPS {
            if number == DUMPS {
                self.profile = run.attempt("profile", || profile_until(inspector, due));
            }
            run.sleep_until(due);
            due = Instant::now() + DUMP_INTERVAL;
            let name = format!("threads-{number}");
            let dump = if has_many_frames {
                run.step(&format!("{name}-from-memory"), read)
            } else {
                run.ask_or_read(&name, STEP_LIMIT, ask, read)
            };
            self.dumps.extend(dump);
        }
        let mut lack_of_stacks = None;
        if self.dumps.is_empty() {
            lack_of_stacks = run.last_failure.take();
        } else if let Some(why) = &run.silenced_by {
            inspector.note_memory_was_read(why);
        }

        self.hot_threads = run.step("hot-threads", || Ok(cpu.busy_since(process)));
        let last_dump = self.dumps.last().map_or("", String::as_str);
        let ordinary = parse_one(last_dump.as_bytes());
        let has_answered = !run.is_silent;
        self.vitals = run.step("vitals", || {
            inspector.vitals(&start?, &ordinary, has_answered)
        });
        let call = (!run.is_silent).then(|| run.call(LONG_STEP_LIMIT));
        let list = || inspector.virtual_threads_text(call.as_ref(), &ordinary);
        self.virtual_threads = run.step("virtual-threads", list);
        lack_of_stacks
    }

    fn add_memory_figures(&mut self, run: &mut Sequence, options: CollectOptions) {
        let native_memory = |call: &Call| call.text("jcmd", &["VM.native_memory summary"]);
        if let Some(figures) = run.ask("native-memory", STEP_LIMIT, native_memory) {
            self.figures.push(("native-memory", figures));
        }
        let histogram = |call: &Call| {
            if !options.histogram {
                owners::ensure_brief_heap_walk(call)?;
            }
            call.text("jcmd", &["GC.class_histogram -all"])
        };
        if let Some(figures) = run.ask("histogram", LONG_STEP_LIMIT, histogram) {
            self.figures.push(("histogram", figures));
        }
    }

    /// Gives the reason if there is no heap dump.
    fn add_heap(&mut self, run: &mut Sequence, spool_dir: &Path) -> Option<Error> {
        let dump = |call: Call, force| {
            let options = heap::HeapDumpOptions {
                objects: Objects::All,
                force,
                ..Default::default()
            };
            heap::to_unnamed_file(call, spool_dir, options)
        };
        let unasked = run.call(HEAP_DUMP_LIMIT);
        let (ask, read) = (|call: &Call| dump(*call, false), || dump(unasked, true));
        run.last_failure = None;
        self.heap = run.ask_or_read(HEAP_STEP, HEAP_DUMP_LIMIT, ask, read);
        if self.heap.is_some() {
            return None;
        }
        run.last_failure.take().or(run.silenced_by.take())
    }

    /// Leaves the heap dump out, so that the rest can still be written.
    pub fn abandon_heap(&mut self, cause: Error) {
        self.heap = None;
        let is_of_heap = |step: &&mut Step| step.name.starts_with(HEAP_STEP);
        if let Some(step) = self.steps.iter_mut().rfind(is_of_heap) {
            step.outcome = Outcome::Skipped;
            step.reason = Some(cause.to_string());
        }
        self.shortfall = Some(cause);
    }
}

/// A profile in the time between two dumps, which would otherwise be spent asleep.
fn profile_until(inspector: &Inspector, due: Instant) -> Result<Recording> {
    let time = due.saturating_duration_since(Instant::now());
    inspector.record(&ProfileOptions {
        duration: time.max(SHORTEST_PROFILE),
        rate: PROFILE_RATE,
        force: true,
        ..ProfileOptions::default()
    })
}
