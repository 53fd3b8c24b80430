//! JVMs that are short of heap or metaspace, and that an OutOfMemoryError would end.

use crate::collect::unpack;
use crate::counters::unreadable;
use crate::harness::*;

const FRAGILE: &str = "-XX:+ExitOnOutOfMemoryError -XX:+UseSerialGC -XX:-UseTLAB -Xms64m -Xmx64m";

#[track_caller]
fn assert_runs_no_java(app: &App, cause: &str) {
    app.rattach("properties").fails(5, cause);
    app.rattach("load lib/agent.jar").fails(5, cause);
    app.rattach("analyze").ok();
    app.rattach("collect -o b.tar.gz").ok();
    assert_has(
        &unpack(app.sandbox.path("b.tar.gz"))["threads-1.txt"],
        "Fixture.main",
    );
    app.assert_unharmed();
}

on_every_jdk!(no_java_runs_on_a_nearly_full_heap);
fn no_java_runs_on_a_nearly_full_heap(jdk: Jdk) {
    let app = jdk.java().with(FRAGILE).start("nearly-all-heap:600");
    app.assert_attaches("");
    assert_runs_no_java(&app, "its heap is full");
}

on_every_jdk!(no_java_runs_in_a_nearly_full_metaspace);
fn no_java_runs_in_a_nearly_full_metaspace(jdk: Jdk) {
    // JDK 8 and 11 refuse a limit under twice this size.
    let small_start = if jdk.version <= 11 {
        "-XX:InitialBootClassLoaderMetaspaceSize=1m"
    } else {
        ""
    };
    let java = || {
        jdk.java()
            .with(FRAGILE)
            .with("-Xshare:off")
            .with(small_start)
    };
    let roomy = java().with("-XX:MaxMetaspaceSize=64m").start("gc");
    assert_has(&roomy.rattach("properties").ok(), "java.version");

    let counters = rattach::Jvm::open(roomy.pid).unwrap().counters().unwrap();
    let limit = counters.number("sun.gc.metaspace.capacity").unwrap() + (1 << 20);
    let app = java()
        .with(&format!("-XX:MaxMetaspaceSize={limit}"))
        .start("");
    assert_runs_no_java(&app, "of metaspace are in use");
}

on_every_jdk!(a_full_heap_that_would_end_the_jvm_costs_no_signal);
fn a_full_heap_that_would_end_the_jvm_costs_no_signal(jdk: Jdk) {
    for counters in ["", "-XX:+PerfDisableSharedMem"] {
        let app = jdk
            .java()
            .with(FRAGILE)
            .with(counters)
            .start("nearly-all-heap:100");
        app.assert_refuses("", 5, "its heap is full");
        super::assert_is_read_instead(&app);
        assert!(!app.socket().exists());
    }
}

#[test]
fn a_full_heap_is_collected_only_for_those_who_must_attach() {
    for collector in ["Serial", "Parallel", "G1"] {
        let options = format!("-Xmx64m -XX:+Use{collector}GC -XX:-UseGCOverheadLimit");
        let app = Jdk::default().java().with(&options).start("");
        app.type_line("all-heap:16");
        app.await_log("heap is full");
        let full_gcs = || app.rattach("stat --json").json()["full_gcs"].clone();
        let before = full_gcs();
        assert_has(&app.rattach("doctor").ok(), "an attach may fail");
        assert_has(&app.rattach("analyze").stderr, "read its memory instead");
        assert_eq!(full_gcs(), before, "{collector}");
    }
}

on_jdks!(a_heap_that_has_filled_since_the_last_collection_costs_no_signal: 25, 26, 27);
fn a_heap_that_has_filled_since_the_last_collection_costs_no_signal(jdk: Jdk) {
    let app = jdk
        .java()
        .with(FRAGILE)
        .start("nearly-all-heap:6000 all-eden:150");
    app.assert_refuses("", 5, "its heap is full");
}

/// A JVM that has filled its heap with arrays of this length, and has a command for the next
/// OutOfMemoryError. It gives the heap back when it is next spoken to.
fn at_its_last_byte(java: Launch, options: &str, length: u32) -> App {
    let java = java.with("-Xmx32m -XX:-UseGCOverheadLimit -XX:OnOutOfMemoryError=true");
    let app = java.with(options).start("");
    app.type_line(&format!("all-heap:{length}"));
    app.await_log("heap is full");
    app
}

on_jdks!(a_full_heap_is_seen_without_counters: 8, 11, 21, 27, next);
fn a_full_heap_is_seen_without_counters(jdk: Jdk) {
    for collector in ["Serial", "Parallel", "G1"] {
        let options = format!("-XX:+Use{collector}GC -XX:-UsePerfData");
        let app = at_its_last_byte(jdk.java(), &options, 1024);
        assert_has(&app.rattach("analyze").stderr, "read its memory instead");
        app.assert_refuses("", 5, "its heap is full");
        assert!(!app.socket().exists(), "{collector}");
    }
}

on_jdks!(regions_that_large_arrays_have_wasted_are_no_room: 8, 17, 27);
fn regions_that_large_arrays_have_wasted_are_no_room(jdk: Jdk) {
    let app = at_its_last_byte(jdk.java(), "-XX:+UseG1GC", 94_000);
    let stats = app.rattach("stat --json").json();
    assert!(stats["heap_used"].as_u64().unwrap() < 28 << 20, "{stats}");
    app.assert_refuses("", 5, "its heap is full");
}

on_jdks!(a_heap_that_cannot_be_seen_is_judged_by_its_signs: 17, 25);
fn a_heap_that_cannot_be_seen_is_judged_by_its_signs(jdk: Jdk) {
    let hidden = "-XX:+UseSerialGC -XX:-UsePerfData";
    let app = at_its_last_byte(unreadable(&jdk), hidden, 16);
    app.assert_refuses("", 5, "the heap cannot be seen: collections took");
    assert_has(&app.rattach("--signal threaddump").ok(), "Fixture.main");

    let healthy = unreadable(&jdk).with(FRAGILE).with(hidden).start("");
    healthy.assert_attaches("");
}

on_jdks!(a_full_old_generation_is_a_sign_if_eden_cannot_be_seen: 25);
fn a_full_old_generation_is_a_sign_if_eden_cannot_be_seen(jdk: Jdk) {
    let java = unreadable(&jdk).with(FRAGILE);
    let app = java.start("nearly-all-heap:6000 all-eden:150");
    app.assert_refuses("", 5, "its old generation is full");
}
