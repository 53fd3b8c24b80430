//! `dumpheap --force` harms no JVM, and works on one that cannot dump itself.

use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use nix::sys::signal::Signal;
use procfs::process::Process;

use super::PATIENT_DUMP;
use crate::command_line::TERMINAL;
use crate::forced::stops::{assert_released_in_time, children, signal_family};
use crate::harness::*;
use crate::heap::{assert_hprof, gunzip};

const DUMP: &str = "dumpheap --force --overwrite heap.hprof";

#[test]
fn a_long_timeout_is_not_begun_again() {
    let app = Jdk::default().start("long-select");
    let tid = eventually("the thread", || app.tid_of("long-select"));
    let entry = |name| std::fs::read_to_string(format!("/proc/{tid}/{name}")).unwrap();
    until("it to wait", || entry("syscall").contains(" 0x927c0 "));
    let before = entry("schedstat");
    app.rattach(PATIENT_DUMP).ok();
    assert_eq!(entry("schedstat"), before);
}

on_jdks!(what_cannot_be_dumped_is_refused_before_any_pause: 21);
fn what_cannot_be_dumped_is_refused_before_any_pause(jdk: Jdk) {
    // A pause would end in another error.
    let dump = "dumpheap --force --max-pause 1us heap.hprof";
    let app = jdk.java().with("-XX:+UseZGC").start("");
    app.rattach(dump).fails(5, "it uses ZGC");
    let app = jdk.start("heap:50");
    app.rattach(&format!("{dump} --timeout 5ms"))
        .fails(6, "timed out");
    assert_eq!(app.sandbox.list(""), ["lib"]);
}

#[test]
fn a_stopped_jvm_stays_stopped_and_takes_no_more_memory() {
    let java = Jdk::default().java().with("-Xms500m");
    let app = java.start("heap:5 threads:20");
    app.stop();
    let memory = || {
        let status = Process::new(app.pid as i32).unwrap().status().unwrap();
        (status.rssanon, status.rssfile, status.vmpte)
    };
    let before = memory();
    app.rattach("dumpheap heap.hprof")
        .fails(5, "`dumpheap --force`");
    app.rattach(DUMP).ok();
    assert_hprof(&app.sandbox.read("heap.hprof"), 5_000_000);
    until("it to be stopped again", || {
        app.threads().iter().all(|task| task.state == 'T')
    });
    assert_eq!(memory(), before);
    app.signal(Signal::SIGCONT);
    app.assert_unharmed();
}

#[test]
fn a_hung_jvm_that_is_closed_to_attach_is_dumped_in_every_form() {
    let java = Jdk::default().java().with("-XX:+DisableAttachMechanism");
    let app = java.stallable().start("heap:3");
    app.stall_at_safepoint();
    let run = app.rattach(DUMP);
    assert_has(&run.ok(), "heap.hprof");
    assert_has(&run.stderr, "paused the JVM for ");
    assert_hprof(&app.sandbox.read("heap.hprof"), 3_000_000);
    let mode = app.sandbox.path("heap.hprof").metadata().unwrap().mode();
    assert_eq!(mode & 0o777, 0o600);

    app.rattach("dumpheap --force heap.hprof.gz").ok();
    assert_hprof(&gunzip(&app.sandbox.read("heap.hprof.gz")), 3_000_000);
    let redacted = app.rattach("dumpheap --force --redact -");
    redacted.ok();
    assert_hprof(&redacted.bytes, 3_000_000);
    assert!(redacted.bytes.iter().filter(|&&byte| byte != 0).count() < 1_500_000);
    let run = app.rattach_under("@/lib/deny 38", "dumpheap --force -");
    run.ok();
    assert_hprof(&run.bytes, 3_000_000);
    assert_eq!(
        app.sandbox.list(""),
        ["heap.hprof", "heap.hprof.gz", "lib", "release"]
    );
}

on_jdks!(no_system_call_is_interrupted: 21);
fn no_system_call_is_interrupted(jdk: Jdk) {
    let java = jdk
        .java()
        .with("--add-opens java.base/sun.nio.ch=ALL-UNNAMED");
    let app = java.start("pollers");
    for _ in 0..3 {
        app.rattach(PATIENT_DUMP).ok();
        // These limits end the pause while the threads are being stopped, and just after.
        for limit in ["100us", "1ms"] {
            let run = app.rattach(&format!("dumpheap --force --max-pause {limit} short.hprof"));
            run.fails(6, "needs a pause of more than");
        }
    }
    assert_eq!(app.play("interrupted-polls"), "0");
    assert_eq!(app.sandbox.list(""), ["heap.hprof", "lib"]);
    app.assert_unharmed();
}

#[test]
fn killing_rattach_at_any_moment_leaves_nothing() {
    let app = Jdk::default().start("heap:10 spin");
    let start = Instant::now();
    app.rattach("dumpheap --force --max-pause 1ms heap.hprof")
        .fails(6, "--max-pause");
    let until_the_pause = start.elapsed();
    for step in 0..12 {
        let client = app.spawn_rattach(DUMP);
        // The delay is the input here: it moves the kill through the dump.
        std::thread::sleep(until_the_pause * step / 8);
        drop(client);
        assert_released_in_time(&app);
        let _ = std::fs::remove_file(app.sandbox.path("heap.hprof"));
        assert_eq!(app.sandbox.list(""), ["lib"]);
    }
}

/// Starts dumps until one has been stopped, with its helper, while it holds the JVM.
fn stopped_in_the_pause(app: &App, limit: &str) -> Running {
    let main_is_held = || app.stat().state == 't';
    eventually("rattach to be caught in its pause", || {
        let mut client = app.spawn_rattach(&format!("{DUMP} --max-pause {limit}"));
        while client.0.try_wait().unwrap().is_none() {
            if !main_is_held() {
                continue;
            }
            signal_family(&client, Signal::SIGSTOP);
            let helpers = children(&client);
            let is_stopped = |pid: i32| {
                let stat = Process::new(pid).and_then(|process| process.stat());
                stat.map_or(true, |stat| matches!(stat.state, 'T' | 'Z'))
            };
            until("the stop", || {
                helpers.iter().all(|pid| is_stopped(pid.as_raw()))
            });
            return (!helpers.is_empty() && main_is_held()).then_some(client);
        }
        None
    })
}

#[test]
fn the_limit_holds_when_rattach_is_stopped() {
    let app = Jdk::default().start("heap:100");
    let client = stopped_in_the_pause(&app, "1s");
    let mut modes = Vec::new();
    for entry in std::fs::read_dir(format!("/proc/{}/fd", client.0.id())).unwrap() {
        let file = entry.unwrap().path().metadata().unwrap();
        if file.is_file() && file.nlink() == 0 {
            modes.push(file.mode() & 0o777);
        }
    }
    assert_eq!(modes, [0o600, 0o600], "the copy and the dump");
    assert_released_in_time(&app);
    client.signal(Signal::SIGCONT);
    client.finish().fails(6, "was released");
    assert!(!app.sandbox.path("heap.hprof").exists());
}

#[test]
fn a_terminal_is_told_of_the_pause_of_the_jvms_own_dump() {
    let app = Jdk::default().start("");
    let shown = app.rattach_under(TERMINAL, "dumpheap own.hprof").ok();
    assert_has(&shown, "will pause for roughly 0.1 s; `dumpheap --force`");
    assert_eq!(app.rattach("dumpheap quiet.hprof").stderr, "");
    app.rattach("dumpheap --max-pause 1s").fails(2, "--force");
    app.rattach("dumpheap --force --all").fails(2, "--all");
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root and the JDK matrix"]
    fn on_jdk8_a_full_container_at_its_thread_limit_is_dumped() {
        let pids = Cgroup::new("pids");
        pids.set("pids.max", "60");
        let java = Jdk::of(8).java().under(&pids.wrapper());
        let java = java.under(&container(&format!("--size 4194304 {TMP}")));
        let app = java.under(&user(1000)).start("heap:10");
        app.rattach("dumpheap heap.hprof")
            .fails(7, "`dumpheap --force`");
        app.play("all-threads");
        // Without CAP_SYS_PTRACE, root traces as the JVM's user.
        for wrapper in [String::new(), docker_root("")] {
            app.rattach_under(&wrapper, DUMP).ok();
            assert_hprof(&app.sandbox.read("heap.hprof"), 10_000_000);
        }
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn a_full_disk_is_found_before_any_pause() {
        let app = Jdk::default().start("heap:30");
        let script =
            "mount -t tmpfs -o size=10m none /mnt; \"$@\"; code=$?; ls -A /mnt; exit $code";
        // A pause would end in another error.
        let run = app.rattach_under(
            &format!("unshare -m sh -c '{script}' sh"),
            "dumpheap --force --max-pause 1us /mnt/heap.hprof",
        );
        assert_eq!(run.fails(7, "no room").stdout(), "");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_freezer_that_could_prolong_the_pause_is_refused() {
        let app = Jdk::default().start("");
        let version_1 = std::path::Path::new("/sys/fs/cgroup/freezer");
        let group = version_1.exists().then(|| Cgroup::under(version_1));
        let wrapper = group.as_ref().map(Cgroup::wrapper).unwrap_or_default();
        if group.is_some() {
            app.rattach_under(&wrapper, DUMP).fails(1, "--risk-freeze");
        }
        app.rattach_under(&wrapper, &format!("{DUMP} --risk-freeze"))
            .ok();
    }
}
