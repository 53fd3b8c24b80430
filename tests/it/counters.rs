//! Counters that no file shows, and heap figures that the counters lack.

use serde_json::Value;

use crate::collect::unpack;
use crate::discovery::listed;
use crate::harness::*;
use crate::watch::Watch;

const NO_FILE: &str = "-XX:+PerfDisableSharedMem";
const NO_COUNTERS: &str = "-XX:-UsePerfData";

/// A JDK whose tables lack the heap, so that its memory tells us as little as if it were closed.
pub fn unreadable(jdk: &Jdk) -> Launch {
    jdk.copy_with_libjvm(|library| {
        let places: Vec<_> = memchr::memmem::find_iter(library, b"_collectedHeap\0").collect();
        for at in places {
            library[at + 1] = b'k';
        }
    })
}

fn bytes(figures: &Value, key: &str) -> u64 {
    let Some(bytes) = figures[key].as_u64() else {
        panic!("no {key} in {figures}");
    };
    bytes
}

fn is_stale(stats: &Value, key: &str) -> bool {
    items(&stats["as_of_last_gc"]).contains(&key.into())
}

/// The sum of the sizes beside the word "used" in the heap's part of `GC.heap_info`.
fn told_heap_used(app: &App) -> u64 {
    let info = app.rattach("jcmd GC.heap_info").ok();
    let heap = info.split("Metaspace").next().unwrap();
    let mut total = 0;
    for phrase in heap.split([',', '\n']) {
        let Some((before, after)) = phrase.split_once("used") else {
            continue;
        };
        let size = after.split_whitespace().next().unwrap_or(before.trim());
        for (unit, shift) in [('K', 10), ('M', 20)] {
            if let Some(number) = size.strip_suffix(unit) {
                total += number.parse::<u64>().unwrap() << shift;
            }
        }
    }
    total
}

on_every_jdk!(the_heap_is_the_present_one_under_every_collector);
fn the_heap_is_the_present_one_under_every_collector(jdk: Jdk) {
    let mut collectors = vec!["-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseG1GC"];
    if jdk.version >= 11 {
        collectors.push("-XX:+UnlockExperimentalVMOptions -XX:+UseZGC");
    }
    if jdk.version >= 17 {
        collectors.push("-XX:+UseShenandoahGC");
    }
    if jdk.version == 21 {
        collectors.push("-XX:+UseZGC -XX:+ZGenerational");
    }
    for collector in collectors {
        let java = jdk.java().with(NO_FILE).with("-Xms256m -Xmx1g");
        let app = java.with(collector).start("gc heap:20");
        assert!(bytes(&app.rattach("stat --json").json(), "classes") > 300);
        assert!(!app.socket().exists(), "{collector}");
        // G1 counts whole regions, and the counters of others follow within a tenth of a second.
        until(collector, || {
            let told = told_heap_used(&app);
            let stats = app.rattach("stat --json").json();
            assert!(!is_stale(&stats, "heap_used"), "{collector}: {stats}");
            assert!(is_stale(&stats, "metaspace_percent"));
            let is_near = |figures| bytes(figures, "heap_used").abs_diff(told) < 3 << 20;
            told > 20 << 20 && is_near(&stats) && is_near(&listed(&app, ""))
        });
    }
}

on_every_jdk!(counters_without_a_file_come_from_memory);
fn counters_without_a_file_come_from_memory(jdk: Jdk) {
    let deleted = jdk.start("gc");
    deleted.stop();
    let from_file = deleted.rattach("jcmd PerfCounter.print").ok();
    std::fs::remove_file(deleted.counter_file()).unwrap();
    assert_eq!(deleted.rattach("jcmd PerfCounter.print").ok(), from_file);

    let unshared = jdk.java().with(NO_FILE).start("gc");
    unshared.stop();
    for app in [deleted, unshared] {
        assert!(bytes(&app.rattach("stat --json").json(), "full_gcs") > 0);
        let jvm = listed(&app, "");
        assert!(bytes(&jvm, "heap_used") < bytes(&jvm, "heap_max"));
        let counters = rattach::Jvm::open(app.pid).unwrap().counters().unwrap();
        let version = counters.text("java.property.java.version").unwrap();
        assert_eq!(jvm["version"], version);
    }
}

#[test]
fn a_bundle_has_the_counters_from_memory() {
    let app = Jdk::default().java().with(NO_FILE).start("gc");
    app.rattach("collect -o b.tar.gz").ok();
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert_has(&files["counters.txt"], "sun.gc.collector.1.invocations=1");
    assert_has(&files["gc.json"], "\"full_gcs\": 1");
}

on_every_jdk!(without_counters_the_jvm_is_asked_for_its_heap);
fn without_counters_the_jvm_is_asked_for_its_heap(jdk: Jdk) {
    for java in [jdk.java().with(NO_COUNTERS), unreadable(&jdk).with(NO_FILE)] {
        let app = java.with("-Xmx512m").start("heap:20");
        assert!(listed(&app, "")["heap_used"].is_null());
        assert!(!app.socket().exists());
        let stats = app.rattach("stat --json").json();
        assert_eq!(bytes(&stats, "heap_used"), told_heap_used(&app));
        assert_eq!(bytes(&stats, "heap_max"), 512 << 20);
        assert!((20 << 20..=512 << 20).contains(&bytes(&stats, "heap_committed")));
        assert!(stats["young_gcs"].is_null() && stats["classes"].is_null());
    }
}

on_jdks!(a_stale_heap_is_asked_for_or_marked: 25, 27);
fn a_stale_heap_is_asked_for_or_marked(jdk: Jdk) {
    let java = unreadable(&jdk).with("-XX:+UseSerialGC -Xms256m");
    let app = java.start("gc heap:20");
    assert!(listed(&app, "")["heap_used"].is_null());
    let stats = app.rattach("stat --json").json();
    assert!(!is_stale(&stats, "heap_used"));
    assert_eq!(bytes(&stats, "heap_used"), told_heap_used(&app));

    app.stop();
    assert!(is_stale(&app.rattach("stat --json").json(), "heap_used"));
    assert_has(&app.rattach("stat").ok(), "M* ");
}

on_jdks!(a_leak_is_seen_without_a_counter_file: 8, 21, 27);
fn a_leak_is_seen_without_a_counter_file(jdk: Jdk) {
    for (counters, collector) in [
        (NO_FILE, "Serial"),
        (NO_COUNTERS, "Serial"),
        (NO_COUNTERS, "G1"),
    ] {
        let options = format!("{counters} -XX:+Use{collector}GC -Xms200m -Xmx200m");
        let app = jdk.java().with(&options).start("heap:20 allocate");
        // The CPU alarm is the clock: it takes as many intervals as one about garbage would.
        let watch = Watch::of(&app, "--heap 50 --cpu 0.1");
        watch.next("cpu");
        watch.next("collected");
        app.play("heap:90");
        let alarm = watch.next("heap");
        assert_has(alarm["message"].as_str().unwrap(), "% full after GC");
    }
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_uid_without_a_name_has_counters() {
        let app = Jdk::default().java().under(&user(54_321)).start("gc");
        assert_eq!(app.rattach("stat --json").json()["full_gcs"], 1);
        assert!(listed(&app, "")["heap_used"].is_u64());
        assert!(!app.socket().exists());
    }
}
