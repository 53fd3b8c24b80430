//! Names and locks are on the heap, where collectors move them while they are read.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{java_threads, threads_in, waiting};
use crate::harness::*;

/// The 20 MB are allocated before the threads start. So each collection that frees some of them
/// moves the threads' objects.
const SCENES: &str = "heap:20 gc states deadlock mixed-deadlock lock-deadlock";

/// The threads of the scenes. Before JDK 11 a lambda's class is numbered from a word that
/// collections overwrite.
fn still_threads(dump: &Value) -> BTreeMap<u64, Value> {
    let mut threads = waiting(dump);
    threads.retain(|_, thread| {
        !["allocator", "collector"].contains(&thread["name"].as_str().unwrap())
    });
    for thread in threads.values_mut() {
        for frame in thread["frames"].as_array_mut().unwrap() {
            if frame.as_str().unwrap().contains("$$Lambda$") {
                frame.take();
            }
        }
    }
    threads
}

fn names(dump: &Value) -> Vec<(u64, &str)> {
    java_threads(dump)
        .into_iter()
        .filter(|(_, name)| !name.contains("CompilerThread"))
        .collect()
}

fn assert_read_while_moving(jdk: &Jdk, options: &str) {
    let app = jdk.java().with(options).start(SCENES);
    let own = app.rattach("threaddump --json").json();
    assert_eq!(deadlocked(&own).len(), 3, "{options}");
    app.play("full-gcs");
    app.play("allocate");
    let with_collector = app.rattach("threaddump --json").json();
    for _ in 0..8 {
        let forced = app.rattach("threaddump --force --json").json();
        assert_eq!(deadlocked(&forced), deadlocked(&own), "{options}");
        assert_eq!(still_threads(&forced), still_threads(&own), "{options}");
        assert_eq!(names(&forced), names(&with_collector), "{options}");
        for thread in threads_in(&forced) {
            assert!(thread["carrying"].is_null(), "{forced}");
        }
    }
}

on_every_jdk!(deadlocks_are_found_in_back_to_back_full_collections);
fn deadlocks_are_found_in_back_to_back_full_collections(jdk: Jdk) {
    for collector in ["Serial", "Parallel", "G1"] {
        assert_read_while_moving(&jdk, &format!("-XX:+Use{collector}GC"));
    }
}

on_every_jdk!(threads_are_right_while_a_concurrent_collector_moves_them);
fn threads_are_right_while_a_concurrent_collector_moves_them(jdk: Jdk) {
    for (versions, options) in [
        (8..14, "-XX:+UseConcMarkSweepGC"),
        (
            11..99,
            "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC -XX:ZFragmentationLimit=0",
        ),
        (
            17..99,
            "-XX:+UseShenandoahGC -XX:ShenandoahGCHeuristics=compact",
        ),
    ] {
        if versions.contains(&jdk.version) {
            assert_read_while_moving(&jdk, options);
        }
    }
}

#[test]
fn a_jvm_that_stands_in_a_collection_is_read_without_locks() {
    let app = Jdk::default().start(&format!("{SCENES} full-gcs"));
    let dump = eventually("it to be stopped in a collection", || {
        app.stop();
        let dump = app.rattach("threaddump --force").ok();
        app.signal(Signal::SIGCONT);
        app.play("ping");
        (!dump.contains("Found 3 deadlocks.")).then_some(dump)
    });
    assert_has(&dump, "\nFull thread dump read from memory without locks (");
    assert_has(&dump, "\tat Locks.lockBoth(");
    assert!(
        !dump.contains("\t- ") && !dump.contains("deadlock:"),
        "{dump}"
    );
}
