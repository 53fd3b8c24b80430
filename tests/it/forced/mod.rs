//! Reading memory. The JVM's own dump is the oracle.

mod busy_locks;
pub mod cores;
pub mod heap_dump;
pub mod live_heap;
mod moving_heap;
mod stops;
pub mod virtual_threads;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::harness::*;

pub fn threads_in(dump: &Value) -> &[Value] {
    dump["threads"].as_array().unwrap()
}

pub fn frames_of(thread: &Value) -> Vec<&str> {
    let frames = thread["frames"].as_array().unwrap();
    frames.iter().map(|frame| frame.as_str().unwrap()).collect()
}

/// Every thread that waits, by id, with only what two dumps must agree on.
pub fn waiting(dump: &Value) -> BTreeMap<u64, Value> {
    const WOKEN_BY_COLLECTIONS: [&str; 3] = ["Reference Handler", "Finalizer", "Common-Cleaner"];
    let mut waiting = BTreeMap::new();
    for thread in threads_in(dump) {
        let is_waiting = thread["state"].is_string() && thread["state"] != "RUNNABLE";
        if is_waiting && !WOKEN_BY_COLLECTIONS.contains(&thread["name"].as_str().unwrap()) {
            waiting.insert(thread["id"].as_u64().unwrap(), comparable(thread));
        }
    }
    waiting
}

fn comparable(thread: &Value) -> Value {
    let mut thread = thread.clone();
    let locks = thread["locks"].as_array_mut().unwrap();
    locks.retain(|lock| !lock["frame"].is_null() || lock["relation"] != "holds");
    for lock in locks {
        // A collection between two dumps may move the lock.
        lock["id"].take();
        // Under a compiled wait() the JVM names the monitor only in the frame that locked it.
        if lock["relation"] != "holds" {
            lock["frame"].take();
        }
    }
    thread["cpu_millis"].take();
    thread.as_object_mut().unwrap().remove("truncated");
    thread
}

/// The id and the name of each Java thread.
fn java_threads(dump: &Value) -> BTreeSet<(u64, &str)> {
    let mut threads = BTreeSet::new();
    for thread in threads_in(dump) {
        if let Some(id) = thread["id"].as_u64() {
            threads.insert((id, thread["name"].as_str().unwrap()));
        }
    }
    threads
}

#[track_caller]
fn assert_agrees(app: &App, what: &str) {
    assert_agrees_through(|arguments| app.rattach(arguments), what);
}

/// `rattach` runs the binary on one JVM, wherever that is.
#[track_caller]
pub fn assert_agrees_through(rattach: impl Fn(&str) -> Run, what: &str) {
    let earlier = rattach("threaddump --json").json();
    let forced = rattach("threaddump --json --force").json();
    let own = rattach("threaddump --json").json();
    // The JVM starts and ends compiler threads as it likes.
    let before = java_threads(&earlier);
    let listed = java_threads(&forced);
    let after = java_threads(&own);
    let lost = &(&before & &after) - &listed;
    assert_eq!(lost, BTreeSet::new(), "{what}: lost");
    let invented = &listed - &(&before | &after);
    assert_eq!(invented, BTreeSet::new(), "{what}: invented");
    assert_eq!(listed.len(), threads_in(&forced).len(), "{what}: {forced}");

    let ours = waiting(&forced);
    let theirs = waiting(&own);
    assert!(theirs.len() > 15, "{what}");
    for (id, thread) in &theirs {
        assert_eq!(ours.get(id), Some(thread), "{what}");
    }
    assert_eq!(ours.len(), theirs.len(), "{what}: {ours:?}");
    assert_eq!(deadlocked(&forced), deadlocked(&own), "{what}");
}

pub const SCENES: &str = "states names deadlock mixed-deadlock lock-deadlock idle threads:2:1500";

on_every_jdk!(stacks_equal_the_jvms_in_every_mode);
fn stacks_equal_the_jvms_in_every_mode(jdk: Jdk) {
    let only = ["Threads", "Locks", "java.util.concurrent.*"]
        .map(|classes| format!("-XX:CompileCommand=compileonly,{classes}::*"))
        .join(" ");
    for mode in [
        "-Xmixed",
        "-Xint",
        "-Xcomp",
        &format!("-Xcomp -XX:-TieredCompilation {only}"),
    ] {
        let app = jdk.java().with(mode).start(SCENES);
        assert_agrees(&app, mode);
        assert_eq!(
            deadlocked(&app.rattach("analyze --force --json").json()).len(),
            3,
            "{mode}"
        );
        assert_has(&app.rattach("threaddump -F").ok(), "\nFound 3 deadlocks.\n");
        app.assert_unharmed();
    }
}

on_every_jdk!(stacks_equal_the_jvms_under_every_collector_and_layout);
fn stacks_equal_the_jvms_under_every_collector_and_layout(jdk: Jdk) {
    for (versions, options) in [
        (8..99, "-XX:+UseSerialGC -XX:-UseCompressedOops"),
        (
            8..99,
            "-XX:+UseParallelGC -XX:-UseCompressedClassPointers -Xshare:off",
        ),
        (8..99, "-XX:+UseG1GC -XX:HeapBaseMinAddress=40g"),
        (8..14, "-XX:+UseConcMarkSweepGC"),
        (
            11..99,
            "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -XX:-CompactStrings",
        ),
        (11..99, "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC"),
        (21..24, "-XX:+UseZGC -XX:+ZGenerational"),
        (17..99, "-XX:+UseShenandoahGC"),
        (25..99, "-XX:+UseCompactObjectHeaders"),
        (25..99, "-XX:+UseCompactObjectHeaders -XX:+UseZGC"),
        (
            25..99,
            "-XX:+UseCompactObjectHeaders -XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational",
        ),
    ] {
        if versions.contains(&jdk.version) {
            let app = jdk.java().with(options).start(SCENES);
            // Each collection leaves references that lead to where objects used to be.
            for _ in 0..3 {
                app.play("garbage:40");
                app.play("gc");
                assert_agrees(&app, options);
            }
        }
    }
}

on_jdks!(zgc_is_read_with_any_heap_size: 25, 27);
fn zgc_is_read_with_any_heap_size(jdk: Jdk) {
    for size in ["-Xmx512m", "-Xmx768m", "-Xmx3g", ""] {
        // The harness would choose a size of its own.
        let line = format!(
            "{} -XX:+UseZGC {size} -cp @/lib/fixture.jar Fixture {SCENES}",
            jdk.tool("java")
        );
        let app = jdk.java().spawn(&line).ready();
        app.play("garbage:40");
        app.play("gc");
        assert_agrees(&app, size);
    }
}

#[test]
#[ignore = "needs the JDK matrix"]
fn stacks_equal_the_jvms_on_jdk8u192() {
    assert_agrees(&Jdk::of("8u192").start(SCENES), "8u192");
}

/// This build's libjvm.so has its program headers at the end, where patchelf has put them.
#[test]
#[ignore = "needs the JDK matrix"]
fn stacks_equal_the_jvms_on_jdk9() {
    let app = Jdk::of(9).start(&format!("spin {SCENES}"));
    assert_agrees(&app, "9");
    assert_has(&app.rattach("threaddump --force").ok(), "Threads.burn(");
    assert_eq!(
        app.rattach("printflag --force MaxHeapSize").ok(),
        app.rattach("printflag MaxHeapSize").ok()
    );
}

on_every_jdk!(flags_equal_the_jvms);
fn flags_equal_the_jvms(jdk: Jdk) {
    for options in [
        "-XX:OnError=a -XX:OnError=b -Xmn33333k",
        "-XX:+UnlockDiagnosticVMOptions -XX:+UnlockExperimentalVMOptions",
    ] {
        let app = jdk.java().with(options).start("");
        app.rattach("setflag HeapDumpPath /dumps").ok();
        let forced = app.rattach("printflag --force --json").json();
        let own = app.rattach("printflag --json").json();
        let forced = forced["flags"].as_object().unwrap();
        let own = own["flags"].as_object().unwrap();
        for (name, flag) in own {
            assert_eq!(forced.get(name), Some(flag), "{name}");
        }
        assert_eq!(forced.len(), own.len());
    }
}

on_every_jdk!(a_stuck_safepoint_names_the_spinning_method);
fn a_stuck_safepoint_names_the_spinning_method(jdk: Jdk) {
    let app = jdk
        .java()
        .stallable()
        .with("-XX:+DisableAttachMechanism")
        .start("");
    app.stall_at_safepoint();
    for _ in 0..20 {
        let dump = app.rattach("threaddump --force --json").json();
        let staller = thread_named(&dump, "staller");
        let frames = frames_of(staller);
        let is_own = |frame: &&&str| !frame.starts_with("java.") && !frame.starts_with("jdk.");
        assert_has(frames.iter().find(is_own).unwrap(), "Pauses.countedLoop(");
        let outermost = frames.last().unwrap();
        assert!(outermost.starts_with("java.lang.Thread.run("), "{staller}");
        assert!(staller["truncated"].is_null(), "{staller}");
    }
    assert_has(
        &app.rattach("top --force --interval 200ms").ok(),
        "Pauses.countedLoop(",
    );
    app.release();
    app.assert_unharmed();
}

on_every_jdk!(a_thousand_dumps_of_a_busy_jvm_are_whole);
fn a_thousand_dumps_of_a_busy_jvm_are_whole(jdk: Jdk) {
    let app = jdk.start("churn");
    let jvm = rattach::Jvm::open(app.pid).unwrap();
    let lasting = ["main", "churn-classes", "churn-threads", "churn-locks"];
    let mut stacks = 0;
    let mut broken = Vec::new();
    for _ in 0..1000 {
        let dump = jvm.forced_threads().unwrap();
        let names = dump.threads.iter().map(|thread| thread.name.as_str());
        let found = names.filter(|name| lasting.contains(name)).count();
        assert_eq!(found, lasting.len(), "{dump:?}");
        for thread in &dump.threads {
            if !thread.name.starts_with("churn-") {
                continue;
            }
            stacks += 1;
            broken.extend(thread.truncated.clone());
            // A stack that claims to be whole must reach the start of its thread.
            let outermost = thread.frames.last().map(|frame| frame.method());
            assert!(
                thread.truncated.is_some()
                    || outermost.is_none_or(|method| method.starts_with("java.lang.Thread.")),
                "{thread:?}"
            );
        }
    }
    println!(
        "{} of {stacks} stacks were incomplete: {broken:?}",
        broken.len()
    );
    assert!(broken.len() * 100 <= stacks, "{broken:?}");
    app.assert_unharmed();
}

on_jdks!(a_mounted_virtual_thread_is_shown_on_its_carrier: 21, 25, 26, 27, next);
fn a_mounted_virtual_thread_is_shown_on_its_carrier(jdk: Jdk) {
    let app = jdk.start("virtual-spin");
    let dump = app.rattach("threaddump --force --json").json();
    let is_carrier = |thread: &&Value| !thread["carrying"].is_null();
    let frames = frames_of(threads_in(&dump).iter().find(is_carrier).unwrap());
    assert_has(frames[0], "Threads.burn(");
    assert_has(frames.last().unwrap(), "ForkJoinWorkerThread.run(");
}

#[test]
fn what_is_no_jvm_is_called_that() {
    rattach(&format!("{} threaddump --force", std::process::id())).fails(3, "not a JVM");
    let java = Jdk::default().java();
    let host = java
        .spawn(&format!("@/lib/myserver load={}", Jdk::default().libjvm()))
        .ready();
    host.rattach("threaddump -F").fails(3, "not running a JVM");
    host.rattach("printflag -F").fails(3, "not running a JVM");
}

#[test]
fn an_unknown_layout_is_refused() {
    let jdk = Jdk::default();
    let java = jdk.copy_with_libjvm(|library| {
        let name = b"_call_stub_return_address\0";
        let places: Vec<_> = memchr::memmem::find_iter(library, name).collect();
        for at in places {
            library[at + 1] = b'h';
        }
    });
    java.start("")
        .rattach("threaddump --force")
        .fails(5, "no StubRoutines::_call_stub_return_address");
}

on_every_jdk!(a_stripped_and_deleted_libjvm_is_read);
fn a_stripped_and_deleted_libjvm_is_read(jdk: Jdk) {
    let java = jdk.copy_with_libjvm(|_| {});
    java.sandbox()
        .run("find jdk -name libjvm.so -type f -exec strip --strip-all {} +")
        .ok();
    let app = java.start(SCENES);
    app.sandbox.run("find jdk -name libjvm.so -delete").ok();
    assert_has(
        &std::fs::read_to_string(format!("/proc/{}/maps", app.pid)).unwrap(),
        "libjvm.so (deleted)",
    );
    assert_agrees(&app, "stripped");
    app.assert_unharmed();
}

mod as_root {
    use super::*;

    on_matrix_jdks!(a_running_thread_in_a_container_is_read);
    fn a_running_thread_in_a_container_is_read(jdk: Jdk) {
        let app = jdk
            .java()
            .under(&container(TMP))
            .under(&user(1000))
            .start(&format!("spin {SCENES}"));
        assert_has(&app.rattach("threaddump --force").ok(), "Threads.burn(");
        assert_agrees(&app, "container");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_permission_error_names_the_capability() {
        Jdk::default()
            .java()
            .under(&user(1000))
            .start("")
            .rattach_under(&user(1001), "printflag --force")
            .fails(4, "CAP_SYS_PTRACE");
    }
}
