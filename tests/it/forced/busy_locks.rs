//! Threads are read one after another, which must neither invent a deadlock nor hide one.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::*;

on_every_jdk!(busy_locks_are_no_deadlock);
fn busy_locks_are_no_deadlock(jdk: Jdk) {
    let app = jdk.start("turns:40");
    let mut with_owners = 0;
    for _ in 0..60 {
        let dump = app.rattach("threaddump --force").ok();
        assert!(
            !dump.contains("deadlock") && !dump.contains("without locks"),
            "{dump}"
        );
        with_owners += usize::from(
            dump.contains("Locked ownable synchronizers") && dump.contains("- waiting to lock"),
        );
    }
    assert!(
        with_owners >= 20,
        "only {with_owners} dumps showed contention"
    );
    app.rattach("analyze --force --check").ok();
}

on_every_jdk!(a_deadlock_among_busy_locks_is_found);
fn a_deadlock_among_busy_locks_is_found(jdk: Jdk) {
    let app = jdk.start("deadlock lock-deadlock turns:40");
    for _ in 0..20 {
        let dump = app.rattach("threaddump --force --json").json();
        assert_eq!(
            deadlocked(&dump),
            [["lock-a", "lock-b"], ["monitor-a", "monitor-b"]]
        );
    }
}

/// A wall-clock profiler wakes every thread with signals.
#[test]
fn a_deadlock_is_found_while_signals_wake_its_threads() {
    let app = Jdk::default().start("lock-deadlock");
    let tid = app.tid_of("lock-a").unwrap();
    let client = app.spawn_rattach("threaddump --force --json");
    let is_done = AtomicBool::new(false);
    let run = std::thread::scope(|scope| {
        // The JVM handles SIGPIPE by doing nothing, and the kernel prefers the thread whose id is
        // given.
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                kill(Pid::from_raw(tid), Signal::SIGPIPE).unwrap();
            }
        });
        let run = client.finish();
        is_done.store(true, Ordering::Relaxed);
        run
    });
    assert_eq!(deadlocked(&run.json()), [["lock-a", "lock-b"]]);
}
