//! Stopping a thread for its stack must never harm it, whatever happens to rattach meanwhile.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::harness::*;

/// More threads than cores, so that a tracer has to wait for them and can be caught at it.
const SPINNERS: &str = "spin spin spin spin";

#[test]
fn a_stopped_jvm_is_read_and_stays_stopped() {
    let app = Jdk::default().start("spin states");
    app.stop();
    let dump = app.rattach("threaddump --force").ok();
    assert!(
        dump.contains("Threads.burn(") && dump.contains("\"state-blocked\""),
        "{dump}"
    );
    until("it to be stopped again", || {
        app.threads().iter().all(|task| task.state == 'T')
    });
    app.signal(Signal::SIGCONT);
    app.assert_unharmed();
}

#[test]
fn killing_rattach_at_any_moment_leaves_the_jvm_running() {
    let app = Jdk::default().start("churn spin");
    let start = Instant::now();
    app.rattach("threaddump --force").ok();
    let whole = start.elapsed();
    for step in 0..100 {
        let client = app.spawn_rattach("threaddump --force");
        // The delay is the input here: it moves the kill through the dump.
        std::thread::sleep(whole * step / 100);
        drop(client);
        until("no thread to be stopped", || {
            app.threads()
                .iter()
                .all(|task| !matches!(task.state, 't' | 'T'))
        });
    }
    app.assert_unharmed();
}

fn is_traced(app: &App) -> bool {
    let tasks = Process::new(app.pid as i32).unwrap().tasks().unwrap();
    tasks
        .flatten()
        .any(|task| task.status().is_ok_and(|status| status.tracerpid != 0))
}

pub fn children(client: &Running) -> Vec<Pid> {
    let mut listed = String::new();
    let tasks = fs::read_dir(format!("/proc/{}/task", client.0.id()));
    for task in tasks.into_iter().flatten().flatten() {
        listed += &fs::read_to_string(task.path().join("children")).unwrap_or_default();
    }
    listed
        .split_whitespace()
        .map(|pid| Pid::from_raw(pid.parse().unwrap()))
        .collect()
}

/// Takes forced dumps until `halt` has caught one while it holds a thread, and gives that one,
/// still halted.
fn halted_while_holding(
    app: &App,
    wrapper: &str,
    halt: impl Fn(&Running),
    resume: impl Fn(&Running),
) -> Running {
    eventually("rattach to be caught holding a thread", || {
        let mut client = app
            .sandbox
            .spawn(&format!("{wrapper} rattach {} threaddump --force", app.pid));
        while client.0.try_wait().unwrap().is_none() {
            if children(&client).is_empty() {
                continue;
            }
            halt(&client);
            // A tracer that still runs lets go in far less time.
            let start = Instant::now();
            while is_traced(app) {
                let is_held = app.threads().iter().any(|task| task.state == 't');
                if is_held && start.elapsed() > Duration::from_millis(200) {
                    return Some(client);
                }
            }
            resume(&client);
        }
        None
    })
}

#[track_caller]
pub fn assert_released_in_time(app: &App) {
    let start = Instant::now();
    until("the thread to be released", || {
        !is_traced(app) && app.threads().iter().all(|task| task.state != 't')
    });
    assert!(
        start.elapsed() < Duration::from_secs(5),
        "{:?}",
        start.elapsed()
    );
    app.assert_unharmed();
}

#[track_caller]
fn assert_shows_every_spinner(dump: &str) {
    assert_eq!(
        dump.matches("at Threads.burn(").count(),
        SPINNERS.split(' ').count(),
        "{dump}"
    );
}

pub fn signal_family(client: &Running, signal: Signal) {
    client.signal(signal);
    for child in children(client) {
        // It may have ended by now.
        let _ = kill(child, signal);
    }
}

fn stopped_while_holding(app: &App) -> Running {
    let stop = |client: &Running| signal_family(client, Signal::SIGSTOP);
    halted_while_holding(app, "", stop, |client| {
        signal_family(client, Signal::SIGCONT)
    })
}

#[test]
fn stopping_rattach_and_its_children_leaves_the_jvm_running() {
    let app = Jdk::default().start(SPINNERS);
    let client = stopped_while_holding(&app);
    assert_released_in_time(&app);
    client.signal(Signal::SIGCONT);
    assert_shows_every_spinner(&client.finish().ok());
}

#[test]
fn a_stopped_tracer_dies_with_rattach() {
    let app = Jdk::default().start(SPINNERS);
    let client = stopped_while_holding(&app);
    let tracers = children(&client);
    drop(client);
    assert_released_in_time(&app);
    for tracer in tracers {
        let state = || {
            Process::new(tracer.as_raw())
                .and_then(|process| process.stat())
                .map(|stat| stat.state)
        };
        until("the tracer to end", || matches!(state(), Ok('Z') | Err(_)));
    }
}

#[test]
fn many_threads_of_one_program_can_dump_at_once() {
    let apps = [(); 2].map(|()| Jdk::default().start("spin"));
    std::thread::scope(|scope| {
        for pid in apps.iter().map(|app| app.pid) {
            scope.spawn(move || {
                let jvm = rattach::Jvm::open(pid).unwrap();
                for _ in 0..20 {
                    let mut dump = Vec::new();
                    jvm.forced_thread_dump(&mut dump).unwrap();
                    assert_has(&String::from_utf8(dump).unwrap(), "Threads.burn(");
                }
                assert_eq!(
                    fs::read_to_string("/proc/thread-self/children").unwrap(),
                    ""
                );
            });
        }
    });
}

#[test]
fn running_threads_are_read_on_an_old_kernel() {
    let app = Jdk::default().start(SPINNERS);
    assert_shows_every_spinner(
        &app.rattach_under("@/lib/deny 38", "threaddump --force")
            .ok(),
    );
    app.assert_unharmed();
}

on_jdks!(no_system_call_is_interrupted: 21);
fn no_system_call_is_interrupted(jdk: Jdk) {
    let app = jdk
        .java()
        .with("--add-opens java.base/sun.nio.ch=ALL-UNNAMED")
        .start("pollers");
    let jvm = rattach::Jvm::open(app.pid).unwrap();
    let mut whole = 0;
    for _ in 0..400 {
        for thread in jvm.forced_threads().unwrap().threads {
            let has_work = thread
                .frames
                .iter()
                .any(|frame| frame.method() == "Pollers.poll");
            whole += usize::from(has_work && thread.truncated.is_none());
        }
    }
    assert_eq!(app.play("interrupted-polls"), "0");
    assert!(
        whole >= 400 * 4 * 95 / 100,
        "only {whole} stacks were whole"
    );
    // The fixture does notice an interruption.
    app.stop();
    app.signal(Signal::SIGCONT);
    until("an interrupted call", || {
        app.play("interrupted-polls") != "0"
    });
}

/// A group of cgroup v2 that ends with the test.
struct Freezer(PathBuf);

impl Freezer {
    fn new() -> Self {
        let roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let root = roots
            .iter()
            .find(|root| root.join("cgroup.controllers").exists())
            .expect("cgroup v2");
        let group = root.join(format!("rattach-test-freezer-{}", std::process::id()));
        fs::create_dir(&group).unwrap();
        Self(group)
    }

    fn set_frozen(&self, is_frozen: bool) {
        fs::write(
            self.0.join("cgroup.freeze"),
            if is_frozen { "1" } else { "0" },
        )
        .unwrap();
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn freeze_while_holding() {
    let app = Jdk::default().start(SPINNERS);
    let freezer = Freezer::new();
    let join = format!(
        "sh -c 'echo $$ >{}/cgroup.procs && exec \"$@\"' sh",
        freezer.0.display()
    );
    let client = halted_while_holding(
        &app,
        &join,
        |_| freezer.set_frozen(true),
        |_| freezer.set_frozen(false),
    );
    assert_released_in_time(&app);
    freezer.set_frozen(false);
    assert_shows_every_spinner(&client.finish().ok());
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn running_threads_are_read_without_cap_sys_ptrace() {
        let app = Jdk::default().java().under(&user(1000)).start(SPINNERS);
        let dump = app.rattach_under(&docker_root(""), "threaddump --force");
        assert_shows_every_spinner(&dump.ok());
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn freezing_rattach_leaves_the_jvm_running() {
        freeze_while_holding();
    }
}
