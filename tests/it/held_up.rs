//! Heap dumps during which rattach is killed, stopped, frozen or throttled. The application must
//! run on.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::harness::*;
use crate::heap::assert_hprof;

/// Starts a dump that a stalled JVM holds just before its safepoint, which is the worst moment to
/// lose a reader.
fn dump_at_the_brink(app: &App, wrapper: &str) -> Running {
    let client = app.sandbox.spawn(&format!(
        "{wrapper} rattach {} dumpheap heap.hprof",
        app.pid
    ));
    app.await_pending_safepoint();
    client
}

fn signal_all(family: &[Pid], signal: Signal) {
    for &pid in family {
        let _ = kill(pid, signal);
    }
}

fn killed_with_all_its_children(app: App) {
    let client = dump_at_the_brink(&app, "");
    let family = client.family();
    // Stopped first, so that none of them tidies up after another.
    signal_all(&family, Signal::SIGSTOP);
    signal_all(&family, Signal::SIGKILL);
    assert_eq!(client.finish().code, 137);
    let is_gone = |pid: &Pid| fs::read_link(format!("/proc/{pid}/exe")).is_err();
    until("them to die", || family.iter().all(is_gone));
    app.release();
    app.play("gc");

    assert_ne!(app.leftovers(), [""; 0]);
    // Another test's client may be removing the directory at this moment.
    until("the next call to tidy up", || {
        app.rattach("printflag MaxHeapSize").ok();
        app.leftovers().is_empty()
    });
    app.assert_unharmed();
    assert!(!app.sandbox.path("heap.hprof").exists());
}

on_every_jdk!(killing_every_process_of_ours_releases_the_jvm);
fn killing_every_process_of_ours_releases_the_jvm(jdk: Jdk) {
    killed_with_all_its_children(jdk.java().stallable().start("heap:20 stall"))
}

on_every_jdk!(a_dump_goes_on_while_rattach_is_stopped);
fn a_dump_goes_on_while_rattach_is_stopped(jdk: Jdk) {
    let app = jdk.java().stallable().start("heap:20 stall");
    let client = dump_at_the_brink(&app, "");
    // This is what Ctrl-Z reaches.
    client.signal(Signal::SIGSTOP);
    app.release();
    app.play("gc");
    client.signal(Signal::SIGCONT);
    client.finish().ok();
    assert_hprof(&app.sandbox.read("heap.hprof"), 20_000_000);
    app.assert_unharmed();
}

on_jdks!(stopped_readers_are_killed: 11, 17, 25, 27);
fn stopped_readers_are_killed(jdk: Jdk) {
    let app = jdk.java().stallable().start("heap:20 stall");
    let client = dump_at_the_brink(&app, "");
    let family = client.family();
    signal_all(&family, Signal::SIGSTOP);
    app.release();
    app.play("gc");
    signal_all(&family, Signal::SIGCONT);
    client.finish().fails(7, "given up so that JVM");
    app.assert_attaches("");
}

mod as_root {
    use super::*;

    fn in_container(jdk: &Jdk, mounts: &str) -> Launch {
        jdk.java()
            .under(&container(&format!("{mounts} --bind @/ @/")))
            .under(&user(1000))
    }

    on_matrix_jdks!(killing_every_process_of_ours_releases_a_jvm_in_a_container);
    fn killing_every_process_of_ours_releases_a_jvm_in_a_container(jdk: Jdk) {
        killed_with_all_its_children(in_container(&jdk, TMP).stallable().start("heap:20 stall"))
    }

    #[test]
    #[ignore = "needs root"]
    fn a_reader_in_a_container_has_no_rights_and_no_files() {
        let app = in_container(&Jdk::of(25), TMP).stallable().start("stall");
        let client = dump_at_the_brink(&app, "");
        let status = |pid: &Pid| Process::new(pid.as_raw()).unwrap().status().unwrap();
        let mut readers = client.family();
        readers.retain(|pid| status(pid).nspid.unwrap().len() > 1);
        assert!(readers.len() >= 2);
        for pid in &readers {
            assert_eq!(status(pid).euid, 65534);
            assert_eq!(status(pid).capprm, 0);
            assert!(!fs::exists(format!("/proc/{pid}/root/etc")).unwrap());
        }
        app.release();
        client.finish().ok();
    }

    #[test]
    #[ignore = "needs root"]
    fn a_jvm_that_cannot_or_must_not_see_the_readers_writes_a_file() {
        let jdk = Jdk::of(25);
        let libraries = format!("env LD_LIBRARY_PATH={}/lib", jdk.home.display());
        let without_proc = in_container(&jdk, &format!("{TMP} --tmpfs /proc")).under(&libraries);
        let with_ptrace = jdk
            .java()
            .under(&container(TMP))
            .under(&docker_root(",+sys_ptrace"));
        for java in [without_proc, with_ptrace] {
            let app = java.start("heap:20");
            assert_has(
                &app.rattach("-v dumpheap heap.hprof").stderr,
                "the JVM writes a file in",
            );
            assert_hprof(&app.sandbox.read("heap.hprof"), 20_000_000);
            app.assert_unharmed();
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn the_risk_of_a_freeze_is_taken_only_when_told() {
        let cramped = container(&format!("--size 4194304 {TMP}"));
        let app = Jdk::of(17).java().under(&cramped).start("heap:20");
        let is_version_1 = fs::exists("/sys/fs/cgroup/freezer").unwrap();
        let group = if is_version_1 {
            Cgroup::new("freezer")
        } else {
            Cgroup::new("pids")
        };
        let careful = app.rattach_under(&group.wrapper(), "dumpheap careful.hprof");
        assert_eq!(careful.code, if is_version_1 { 7 } else { 0 });
        assert_eq!(careful.stderr.contains("--risk-freeze"), is_version_1);
        app.rattach_under(&group.wrapper(), "dumpheap heap.hprof --risk-freeze")
            .ok();
        assert_hprof(
            &fs::read(app.sandbox.path("heap.hprof")).unwrap(),
            20_000_000,
        );
    }

    fn throttle(group: Cgroup, micros: u32) -> Cgroup {
        group.limit(
            ("cpu.cfs_quota_us", &micros.to_string()),
            ("cpu.max", &format!("{micros} 100000")),
        )
    }

    on_jdks!(a_throttled_rattach_lets_the_jvm_write_a_file: 17, 25);
    fn a_throttled_rattach_lets_the_jvm_write_a_file(jdk: Jdk) {
        let app = jdk.start("heap:20");
        let group = throttle(Cgroup::new("cpu"), 20_000);
        let run = app.rattach_under(&group.wrapper(), "-v dumpheap heap.hprof");
        assert_has(&run.stderr, "limited to less than one core");
        assert_hprof(&app.sandbox.read("heap.hprof"), 20_000_000);
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn readers_that_are_throttled_midway_give_up() {
        let app = Jdk::of(17)
            .java()
            .with("-Xmx1g")
            .stallable()
            .start("heap:600 stall");
        let group = Cgroup::new("cpu");
        let client = dump_at_the_brink(&app, &group.wrapper());
        let group = throttle(group, 1000);
        app.release();
        app.play("gc");
        let _group = throttle(group, 100_000);
        client.finish().fails(7, "given up so that JVM");
        app.assert_attaches("");
    }

    on_jdks!(a_frozen_rattach_holds_no_jvm: 17, 25);
    fn a_frozen_rattach_holds_no_jvm(jdk: Jdk) {
        let app = jdk.java().stallable().start("heap:20 stall");
        let is_version_1 = fs::exists("/sys/fs/cgroup/freezer").unwrap();
        let (control, frozen, thawed, code) = if is_version_1 {
            ("freezer.state", "FROZEN", "THAWED", 0)
        } else {
            ("cgroup.freeze", "1", "0", 7)
        };
        let group = if is_version_1 {
            Cgroup::new("freezer")
        } else {
            Cgroup::under("/sys/fs/cgroup".as_ref())
        };
        let client = dump_at_the_brink(&app, &group.wrapper());
        group.set(control, frozen);
        app.release();
        app.play("gc");
        group.set(control, thawed);
        assert_eq!(client.finish().code, code);
        app.assert_attaches("");
    }
}
