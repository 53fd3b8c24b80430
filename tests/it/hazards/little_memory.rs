//! JVMs that are short of heap or metaspace, and that an OutOfMemoryError would end.

use crate::collect::unpack;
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
