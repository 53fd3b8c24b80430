//! `dumpheap --force` gives one instant of a live JVM.

mod safety;

use super::heap_dump::oracle::assert_same_graph;
use crate::harness::hprof::{Hprof, Object};
use crate::harness::*;

/// A busy machine can make any pause long.
const PATIENT_DUMP: &str = "dumpheap --force --max-pause 60s --overwrite heap.hprof";
const LINKS: usize = 5000;

/// Each ring has all its links in order, and one place at most where its thread is.
#[track_caller]
pub fn assert_rings_are_whole(dump: &[u8], links: usize) {
    let dump = Hprof::parse(dump);
    dump.assert_closed();
    let heads = dump.static_field("Rings", "HEADS");
    let Object::ReferenceArray { elements, .. } = &dump.objects[&heads] else {
        panic!("HEADS is no array");
    };
    assert_eq!(elements.len(), 4);
    for &head in elements {
        let mut laps = Vec::new();
        let mut link = head;
        for index in 0..links {
            assert_eq!(dump.field(link, "index"), index as u64);
            laps.push(dump.field(link, "lap"));
            link = dump.field(link, "next");
        }
        assert_eq!(link, head);
        assert_fall_once_at_most(laps);
    }
}

#[track_caller]
fn assert_fall_once_at_most(mut laps: Vec<u64>) {
    laps.dedup();
    let first = laps[0];
    assert!(
        laps == [first] || laps == [first, first.wrapping_sub(1)],
        "{laps:?}"
    );
}

#[track_caller]
fn assert_dumps_whole_rings(app: &App) {
    let result = app.rattach(&format!("{PATIENT_DUMP} --json")).json();
    let dump = app.sandbox.read("heap.hprof");
    assert_eq!(result["bytes"], dump.len());
    assert!(result["pause_millis"].as_u64().unwrap() > 0);
    assert_rings_are_whole(&dump, LINKS);
}

on_jdks!(a_busy_heap_is_dumped_at_one_instant: 8, 17, 27);
fn a_busy_heap_is_dumped_at_one_instant(jdk: Jdk) {
    for collector in ["G1", "Parallel", "Serial"] {
        let java = jdk.java().with(&format!("-XX:+Use{collector}GC -Xmn16m"));
        let app = java.start(&format!("rings:{LINKS}"));
        assert_dumps_whole_rings(&app);
        assert!(!app.socket().exists());
        app.assert_unharmed();
    }
}

on_jdks!(a_quiet_heap_equals_the_jvms_own_dump: 8, 17, 21, 25);
fn a_quiet_heap_equals_the_jvms_own_dump(jdk: Jdk) {
    // These releases map objects of the class archive into G1's heap.
    let options = if jdk.version > 8 { "-XX:+UseG1GC" } else { "" };
    let app = jdk.java().with("-Xbatch").with(options).start("graph");
    let ours = Hprof::parse(&app.rattach("dumpheap --force -").ok_bytes());
    let own = Hprof::parse(&app.rattach("dumpheap -").ok_bytes());
    assert_same_graph(&ours, &own);
}

#[test]
fn more_can_change_than_waits_in_memory() {
    let app = Jdk::default().start("sweep:64");
    app.rattach(PATIENT_DUMP).ok();
    let dump = Hprof::parse(&app.sandbox.read("heap.hprof"));
    let array = dump.field(dump.static_field("Rings", "swept"), "array");
    let Object::PrimitiveArray { bytes, .. } = &dump.objects[&array] else {
        panic!("it is no array");
    };
    assert_eq!(bytes.len(), 64 << 20);
    let lap_in = |page: &[u8]| u64::from_be_bytes(*page.first_chunk().unwrap());
    assert_fall_once_at_most(bytes.chunks(4096).map(lap_in).collect());
}

#[test]
fn a_moment_is_found_between_full_collections() {
    for collector in ["G1", "Parallel", "Serial"] {
        let java = Jdk::default()
            .java()
            .with(&format!("-XX:+Use{collector}GC"));
        let app = java.start(&format!("heap:10 rings:{LINKS} full-gcs"));
        assert_dumps_whole_rings(&app);
    }
}
