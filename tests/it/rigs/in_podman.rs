//! The host and sidecar recipes, on a JVM with a read-only root and limits on memory and pids.

use std::fs;
use std::path::Path;
use std::time::Duration;

use procfs::process::Process;

use super::pod::{APP_MEMORY, APP_PIDS, PTRACING_ROOT, Pod, SAME_USER};
use super::{GRACE, assert_whole_hprof, pause};
use crate::collect::unpack;
use crate::harness::*;

/// Where rattach runs. Either way its working directory is the sandbox's `evidence`, which the JVM
/// cannot see.
#[derive(Clone, Copy)]
enum Caller {
    Host,
    Sidecar(&'static str),
}

impl Caller {
    fn run(self, pod: &Pod, app: &App, arguments: &str) -> Run {
        match self {
            Self::Host => app.rattach_under("env -C evidence", arguments),
            Self::Sidecar(options) => pod
                .spawn_sidecar(options, &format!("Fixture {arguments}"))
                .finish(),
        }
    }
}

/// Each command gets a new container, so that each makes the first attach.
fn assert_every_command_works(pod: &Pod, caller: Caller, java_options: &str) {
    let first_attach = |scenes: &str, arguments: &str| {
        let app = pod.start(&format!("-XX:MaxHeapFreeRatio=83 {java_options}"), scenes);
        let status = Process::new(app.pid as i32).unwrap().status().unwrap();
        assert_eq!(status.seccomp, Some(2));
        assert_eq!(status.capeff, 0);
        assert!(!app.socket().exists());
        let output = caller.run(pod, &app, arguments).ok();
        app.assert_unharmed();
        (app, output)
    };
    assert_has(&first_attach("", "threaddump").1, "Fixture.main");
    assert_eq!(
        first_attach("", "printflag MaxHeapFreeRatio --value").1,
        "83\n"
    );

    let (app, _) = first_attach("heap:12", "dumpheap heap.hprof");
    assert_whole_hprof(&pod.sandbox().read("evidence/heap.hprof"), 12_000_000);
    assert_eq!(app.path("/dev/shm").read_dir().unwrap().count(), 0);

    let (app, _) = first_attach("", "setflag HeapDumpPath /tmp/oom.hprof");
    assert_eq!(
        app.rattach("printflag HeapDumpPath --value").ok(),
        "/tmp/oom.hprof\n"
    );

    pod.sandbox().run("cp lib/agent.jar evidence").ok();
    assert_has(
        &first_attach("", "load agent.jar a=1").0.log(),
        "java agent got [a=1]",
    );
}

on_jdks!(every_command_works_from_the_host: 8, "8u192", 9, 11, 17, 21, 25, 26, 27);
fn every_command_works_from_the_host(jdk: Jdk) {
    assert_every_command_works(&Pod::new(&jdk), Caller::Host, "")
}

on_jdks!(every_command_works_from_a_sidecar_of_the_same_user: 8, 17, 25, 27);
fn every_command_works_from_a_sidecar_of_the_same_user(jdk: Jdk) {
    assert_every_command_works(&Pod::sharing_pids(&jdk), Caller::Sidecar(SAME_USER), "")
}

on_jdks!(every_command_works_from_a_root_sidecar: 8, 17, 25, 27);
fn every_command_works_from_a_root_sidecar(jdk: Jdk) {
    // The harness never picks these collectors by itself.
    let collector = match jdk.version {
        8 => "ConcMarkSweep",
        25 => "Shenandoah",
        _ => "Z",
    };
    let options = format!("-XX:+Use{collector}GC");
    assert_every_command_works(
        &Pod::sharing_pids(&jdk),
        Caller::Sidecar(PTRACING_ROOT),
        &options,
    );
}

#[test]
#[ignore = "needs podman"]
fn pid_1_of_a_pod_is_not_taken_for_the_jvm() {
    let pod = Pod::sharing_pids(&Jdk::of(21));
    let app = pod.start("", "");
    pod.spawn_sidecar(PTRACING_ROOT, "1 threaddump")
        .finish()
        .fails(3, "not a JVM");
    assert_has(&pod.spawn_sidecar(SAME_USER, "ps").finish().ok(), "Fixture");
    app.assert_unharmed();
}

#[test]
#[ignore = "needs podman"]
fn a_watching_sidecar_collects_the_memory_limit() {
    let pod = Pod::sharing_pids(&Jdk::of(21));
    let app = pod.start("", "deadlock");
    for options in [SAME_USER, PTRACING_ROOT] {
        for command in [
            "collect",
            "watch --heap 90 --deadlock --interval 200ms --max 1 -o /evidence",
        ] {
            pod.spawn_sidecar(options, &format!("--wait 5m Fixture {command}"))
                .finish()
                .ok();
            let bundle = pod
                .sandbox()
                .path("evidence")
                .join(&pod.sandbox().list("evidence")[0]);
            let files = unpack(&bundle);
            assert_has(&files["cgroup.txt"], &format!("\n{APP_MEMORY}\n"));
            assert_has(&files["analysis.txt"], "Deadlock:");
            fs::remove_file(bundle).unwrap();
        }
    }
    app.assert_unharmed();
}

on_jdks!(a_jvm_at_the_pids_limit_is_refused_and_lives: 8, 27);
fn a_jvm_at_the_pids_limit_is_refused_and_lives(jdk: Jdk) {
    let pod = Pod::sharing_pids(&jdk);
    let app = pod.start("", "all-threads");
    for caller in [
        Caller::Host,
        Caller::Sidecar(SAME_USER),
        Caller::Sidecar(PTRACING_ROOT),
    ] {
        caller
            .run(&pod, &app, "threaddump")
            .fails(5, &format!("of {APP_PIDS} threads are in use"));
    }
    let analysis = Caller::Sidecar(PTRACING_ROOT).run(&pod, &app, "analyze");
    assert_has(&analysis.ok(), "leaked-");
    assert_has(&analysis.stderr, "read its memory instead");
    app.assert_unharmed();
}

#[test]
#[ignore = "needs podman"]
fn a_heap_that_is_larger_than_the_containers_tmp_leaves_it() {
    let pod = Pod::sharing_pids(&Jdk::of(25));
    let app = pod.start("", "heap:100");
    let assert_arrived = |run: Run, name: &str| {
        run.ok();
        assert_whole_hprof(
            &fs::read(pod.sandbox().path("evidence").join(name)).unwrap(),
            100_000_000,
        );
    };
    assert_arrived(
        Caller::Host.run(&pod, &app, "dumpheap host.hprof"),
        "host.hprof",
    );
    for (options, name) in [(SAME_USER, "user.hprof"), (PTRACING_ROOT, "root.hprof")] {
        let run = Caller::Sidecar(options).run(&pod, &app, &format!("dumpheap {name}"));
        // Nothing ends a sidecar that version 1 has frozen, so there the JVM must not wait for one.
        if Path::new("/sys/fs/cgroup/freezer").exists() {
            run.fails(7, "could be frozen by cgroup v1");
        } else {
            assert_arrived(run, name);
        }
    }
    app.assert_unharmed();
}

/// A JVM whose dump takes a while, and the pause of a twin on the host that writes its own dump to
/// a disk.
fn with_slow_dump(pod: &Pod, jdk: &Jdk, heap: &str) -> (App, Duration) {
    let options = "-Xlog:gc,gc+start";
    let scenes = format!("{heap} ticker");
    let twin = jdk.java().with(options).start(&scenes);
    twin.rattach("jcmd GC.heap_dump @/own.hprof").ok();
    let own_need = pause(&twin.play("longest-pause"));
    (pod.start(options, &scenes), own_need)
}

#[track_caller]
fn assert_pause_was_within(app: &App, own_need: Duration) {
    let paused = pause(&app.play("longest-pause"));
    println!("paused for {paused:?}; its own dump takes {own_need:?}");
    assert!(paused < own_need + GRACE);
}

on_jdks!(a_sidecar_that_is_killed_leaves_the_jvm_running: 17, 25);
fn a_sidecar_that_is_killed_leaves_the_jvm_running(jdk: Jdk) {
    let pod = Pod::sharing_pids(&jdk).with_empty_volume();
    let (app, own_need) = with_slow_dump(&pod, &jdk, "small-objects:100");
    let collections = || app.log().matches("Heap Dump Initiated GC").count() as u64;
    let megabytes_written = || Process::new(app.pid as i32).unwrap().io().unwrap().wchar >> 20;
    let moments: [(&str, &dyn Fn() -> u64, u64); 2] = [
        ("the collection before the dump", &collections, 1),
        ("the dump to flow", &megabytes_written, 2),
    ];
    for (moment, progress, step) in moments {
        let before = progress();
        let mut sidecar = pod.spawn_sidecar(SAME_USER, "Fixture dumpheap heap.hprof");
        until(moment, || {
            assert!(
                sidecar.0.try_wait().unwrap().is_none(),
                "it ended before {moment}:\n{}",
                app.log()
            );
            progress() >= before + step
        });
        pod.kill_sidecar();
        assert_eq!(sidecar.finish().code, 137);
        assert_pause_was_within(&app, own_need);
        // The listener answers only when the dump has ended.
        app.rattach("printflag MaxHeapSize").ok();
        assert_pause_was_within(&app, own_need);
    }
    assert_eq!(pod.sandbox().list("evidence"), [""; 0]);
    Caller::Sidecar(SAME_USER)
        .run(&pod, &app, "dumpheap heap.hprof")
        .ok();
    app.assert_unharmed();
    assert_eq!(pod.sandbox().list("scratch"), [""; 0]);
}

on_jdks!(a_throttled_sidecar_does_not_prolong_the_pause: 17, 27);
fn a_throttled_sidecar_does_not_prolong_the_pause(jdk: Jdk) {
    let pod = Pod::sharing_pids(&jdk).with_empty_volume();
    let (app, own_need) = with_slow_dump(&pod, &jdk, "heap:150");
    let run = pod
        .spawn_sidecar(
            &format!("{SAME_USER} --cpus 0.05"),
            "-v Fixture dumpheap heap.hprof",
        )
        .finish();
    assert_pause_was_within(&app, own_need);
    run.ok();
    assert_has(&run.stderr, "the JVM writes a file in /scratch");
    assert_whole_hprof(&pod.sandbox().read("evidence/heap.hprof"), 150_000_000);
    app.assert_unharmed();
}
