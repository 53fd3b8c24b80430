//! Threads that are stopped between safepoints, where no oop map tells what they hold.

use std::collections::BTreeSet;

use super::{COLLECTORS, MODES, is_thorough};
use crate::harness::hprof::{Hprof, Object};
use crate::harness::*;

fn forced_dump(app: &App) -> Hprof {
    let dump = Hprof::parse(&app.rattach("dumpheap --force -").ok_bytes());
    dump.assert_closed();
    dump
}

fn assert_nothing_is_lost(dump: &Hprof, virtual_threads: usize) {
    let held = dump.instances_of("Runners$Held").into_iter();
    let labels: BTreeSet<_> = held.map(|id| dump.text(dump.field(id, "label"))).collect();
    assert_eq!(labels.len(), 2 + virtual_threads, "{labels:?}");
    let is_summed = |object: &Object| matches!(object, Object::PrimitiveArray { bytes, .. } if bytes.len() == 8 * 12_345);
    assert!(dump.objects.values().any(is_summed));

    let mut numbers = BTreeSet::new();
    let mut unfinished = 0;
    for link in dump.instances_of("Runners$Link") {
        let [number, previous, payload] =
            ["number", "previous", "payload"].map(|name| dump.field(link, name));
        assert!(previous == 0 || dump.class_name(previous) == "Runners$Link");
        assert!(payload == 0 || dump.class_name(payload) == "[10");
        let is_linked = match previous {
            0 => number % 500 == 0,
            _ => dump.field(previous, "number") + 1 == number,
        };
        unfinished += usize::from(!is_linked || payload == 0);
        numbers.insert(number);
    }
    // A stale register may also hold the link that was in its constructor at a collection.
    assert!(unfinished <= 2, "{unfinished}");
    // The whole chain is garbage once the next number is known to begin a new one.
    let latest = dump.static_field("Runners", "linked");
    if latest % 500 != 499 {
        let lost = (latest - latest % 500..=latest).find(|number| !numbers.contains(number));
        assert_eq!(lost, None, "the latest is {latest}");
    }
}

on_jdks!(what_only_a_running_thread_holds_is_kept: 8, 17, 25, 27);
fn what_only_a_running_thread_holds_is_kept(jdk: Jdk) {
    let virtual_threads = if jdk.version >= 21 { 20 } else { 0 };
    for (number, mode) in MODES.into_iter().chain(["-Xint"]).enumerate() {
        if !is_thorough() && number != jdk.version as usize % MODES.len() {
            continue;
        }
        let collector = COLLECTORS[(jdk.version as usize + number) % COLLECTORS.len()];
        println!("with {collector} {mode}");
        let java = jdk
            .java()
            .under("nice -n 5")
            .with("-Xmx64m -XX:+IgnoreUnrecognizedVMOptions");
        let app = java
            .with(collector)
            .with(mode)
            .start(&format!("runners:{virtual_threads}"));
        for _ in 0..if is_thorough() { 20 } else { 3 } {
            assert_nothing_is_lost(&forced_dump(&app), virtual_threads);
        }
    }
}

on_jdks!(a_number_that_points_at_a_header_in_an_array_is_no_object: 17);
fn a_number_that_points_at_a_header_in_an_array_is_no_object(jdk: Jdk) {
    let app = jdk.java().with("-XX:-UseCompressedOops").start("forgery");
    assert_eq!(forced_dump(&app).instances_of("Runners$Forged"), [0; 0]);
}
