//! What stays running: `watch`, and a program that calls the library.

use std::io::sink;
use std::time::Duration;

use procfs::process::Process;
use rattach::{Jvm, ThreadDumpOptions, WatchOptions};

use crate::harness::{App, Jdk, Running};
use crate::measure::{Line, median, megabytes, timed};
use crate::table::{alone, millis};

pub fn watch() {
    let jdk = Jdk::of(17);
    let app = jdk.start("");
    cost_of_the_command(&jdk, &app);
    growth_over_heartbeats(&app);
}

fn cost_of_the_command(jdk: &Jdk, app: &App) {
    let line = format!("rattach PID watch -o {}", app.sandbox.path("").display());
    let watcher = Running::start(Line::new(&line, jdk, app.pid).command());
    let period = Duration::from_secs(31);
    std::thread::sleep(period);
    let process = Process::new(watcher.0.id() as i32).unwrap();
    let used = Duration::from_nanos(process.schedstat().unwrap().sum_exec_runtime);
    let percent = 100.0 * used.div_duration_f64(period);
    let peak = megabytes(process.status().unwrap().vmhwm.unwrap());
    alone(
        "`watch` for 31 s at the default interval, start included",
        format!("{percent:.4}% of a core, {peak}"),
    );
}

fn growth_over_heartbeats(app: &App) {
    let jvm = Jvm::open(app.pid).unwrap();
    let mut options = WatchOptions::default();
    options.interval = Duration::from_micros(200);
    let mut watcher = jvm.watch(options).unwrap();
    let own = Process::myself().unwrap();
    let memory = || own.status().unwrap().rssanon.unwrap() as i64;
    let descriptors = || own.fd_count().unwrap() as i64;
    for _ in 0..1000 {
        watcher.observe().unwrap();
    }
    let memory_before = memory();
    let descriptors_before = descriptors();
    for _ in 0..100_000 {
        watcher.observe().unwrap();
    }
    let growth = format!(
        "{} kB, {} descriptors",
        memory() - memory_before,
        descriptors() - descriptors_before
    );
    alone("Growth over 100,000 heartbeats", growth);
}

pub fn calls() {
    for (size, scenes, rounds) in [
        ("20 threads", "", 201),
        ("2,000 threads", "threads:2000:34", 21),
    ] {
        let app = Jdk::of(17).start(scenes);
        let jvm = Jvm::open(app.pid).unwrap();
        let plain = ThreadDumpOptions::default;
        let calls: [(&str, &dyn Fn() -> bool); 6] = [
            ("flag", &|| jvm.flag("MaxHeapSize").is_ok()),
            ("stats", &|| jvm.stats().is_ok()),
            ("thread_dump", &|| jvm.thread_dump(plain(), sink()).is_ok()),
            ("threads", &|| jvm.threads(plain()).is_ok()),
            ("forced_thread_dump", &|| {
                jvm.forced_thread_dump(sink()).is_ok()
            }),
            ("list_jvms", &|| rattach::list_jvms().is_ok()),
        ];
        for (name, call) in calls {
            let time = median(rounds, || timed(|| assert!(call())));
            alone(format!("`{name}`, {size}"), millis(time));
        }
    }
}
