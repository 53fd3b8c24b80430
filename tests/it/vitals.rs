//! The vital signs at the top of a live `analyze`, and what follows from them.

use serde_json::Value;

use crate::harness::*;

const MIB: u64 = 1 << 20;

fn analyze(app: &App) -> Value {
    app.rattach("analyze --interval 150ms --json").json()
}

on_every_jdk!(resident_memory_is_split_into_its_parts);
fn resident_memory_is_split_into_its_parts(jdk: Jdk) {
    let app = jdk
        .java()
        .with("-Xmx600m")
        .start("heap:60 direct:40 threads:50 gc");
    let analysis = app
        .rattach("analyze --count 2 --interval 150ms --json")
        .json();
    assert_eq!(analysis["dumps"], 2);
    let vitals = &analysis["vitals"];
    for (key, least, most) in [
        ("heap_max", 600 * MIB, 601 * MIB),
        ("heap_used", 60 * MIB, 100 * MIB),
        ("heap_after_gc", 60 * MIB, 100 * MIB),
        ("heap_resident_bytes", 60 * MIB, 400 * MIB),
        ("direct_bytes", 40 * MIB, 41 * MIB),
        ("rss_bytes", 100 * MIB, 600 * MIB),
        ("metaspace_bytes", MIB / 16, 40 * MIB),
        ("code_bytes", MIB / 4, 20 * MIB),
        ("stack_bytes", MIB / 4, 40 * MIB),
        ("threads", 55, 200),
        ("open_files", 3, 30),
    ] {
        let figure = vitals[key].as_u64();
        assert!(
            figure.is_some_and(|figure| (least..most).contains(&figure)),
            "{key} in {vitals:#}"
        );
    }
    assert!(vitals["cpu_percent"].is_number() && vitals["gc_percent"].is_number());
    assert_no_problem(&analysis);
    app.assert_unharmed();
}

#[test]
fn collections_that_take_the_time_come_first() {
    let app = Jdk::default().start("heap:20 full-gcs");
    let text = first_finding(&app.rattach("analyze --json").json(), "gc", "problem");
    assert_has(&text, "System.gc()");
}

on_jdks!(a_full_heap_that_stalls_zgc_is_gc_thrash: 17, 25);
fn a_full_heap_that_stalls_zgc_is_gc_thrash(jdk: Jdk) {
    let app = jdk.java().with("-Xmx96m -XX:+UseZGC").start("");
    app.type_line("thrash");
    let analysis = eventually("the heap to fill", || {
        let analysis = app.rattach("analyze --json").json();
        let first = &analysis["findings"][0];
        (first["kind"] == "gc" && first["severity"] == "problem").then_some(analysis)
    });
    assert_has(&first_finding(&analysis, "gc", "problem"), "threads stall");
    assert!(analysis["vitals"]["rss_bytes"].as_u64().unwrap() < 200 * MIB);
}

#[test]
fn garbage_is_no_problem() {
    let app = Jdk::default()
        .java()
        .with("-Xmx200m")
        .start("heap:40 allocate");
    assert_no_problem(&analyze(&app));
}

#[test]
fn descriptors_that_run_out_are_a_problem() {
    let app = Jdk::default()
        .java()
        .under("prlimit --nofile=200")
        .start("open-files:180");
    let text = first_finding(&analyze(&app), "limit", "problem");
    assert_has(&text, "of 200 file descriptors");
}

#[test]
fn descriptors_above_the_limit_do_not_count_against_it() {
    let app = Jdk::default().start("open-files:180");
    let lower = format!("prlimit --pid {} --nofile=100", app.pid);
    app.sandbox.run(&lower).ok();
    let text = first_finding(&analyze(&app), "limit", "problem");
    assert_has(&text, "100 of 100 file descriptors");
}

on_jdks!(a_heap_that_has_not_filled_a_region_has_a_used_figure: 8, 17, 25);
fn a_heap_that_has_not_filled_a_region_has_a_used_figure(jdk: Jdk) {
    let options = "-Xmx512m -XX:+UseG1GC -XX:G1HeapRegionSize=32m -Xshare:off";
    let analysis = analyze(&jdk.java().with(options).start(""));
    let used = analysis["vitals"]["heap_used"].as_u64().unwrap();
    assert!((1..64 * MIB).contains(&used), "{used}");
}

on_jdks!(the_thread_that_holds_up_a_safepoint_is_named: 8, 17, 25);
fn the_thread_that_holds_up_a_safepoint_is_named(jdk: Jdk) {
    let app = jdk.java().stallable().start("idle");
    app.stall_at_safepoint();
    let analysis = app
        .rattach("analyze --force --interval 200ms --json")
        .json();
    let text = first_finding(&analysis, "safepoint", "problem");
    assert_has(&text, "keeps the JVM from a safepoint, in Pauses.");
    assert_eq!(items(&analysis["findings"][0]["threads"]).len(), 1);
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_container_that_is_full_or_too_small_is_a_problem() {
        let group =
            Cgroup::new("memory").limit(("memory.limit_in_bytes", "300M"), ("memory.max", "300M"));
        let app = Jdk::default()
            .java()
            .under(&group.wrapper())
            .with("-Xmx1g")
            .start("");
        let analysis = analyze(&app);
        assert_has(
            &first_finding(&analysis, "memory", "problem"),
            "past the container's limit",
        );
        assert_eq!(analysis["vitals"]["memory_limit"], 300 * MIB);

        let charged = analysis["vitals"]["memory_charged"].as_u64().unwrap();
        app.play(&format!("direct:{}", 275 - charged / MIB));
        let text = first_finding(&analyze(&app), "memory", "problem");
        assert_has(&text, "the container is 9");
        assert_has(&text, "is direct buffers");
    }

    #[test]
    #[ignore = "needs root"]
    fn threads_that_run_out_are_a_problem() {
        let group = Cgroup::new("pids");
        let app = Jdk::default()
            .java()
            .under(&group.wrapper())
            .start("threads:100");
        let limit = app.threads().len() + 10;
        group.set("pids.max", &limit.to_string());
        let text = first_finding(&analyze(&app), "limit", "problem");
        assert_has(&text, &format!("of {limit} threads are in use (pids.max"));
    }
}
