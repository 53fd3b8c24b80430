//! Heap dumps that are written from memory.

pub mod oracle;
mod running;

use std::fs::File;

use super::cores::{dumpable, gcore, on_core};
use crate::harness::hprof::Hprof;
use crate::harness::*;
use oracle::{assert_same_graph, labels};

const COLLECTORS: [&str; 3] = ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseSerialGC"];

/// Ways to lay objects out and to compile frames. A JDK ignores the options that it lacks.
const MODES: [&str; 5] = [
    "-XX:+UseCompactObjectHeaders -XX:-TieredCompilation",
    "-XX:-UseCompressedOops -XX:TieredStopAtLevel=1",
    "-XX:ObjectAlignmentInBytes=32 -XX:HeapBaseMinAddress=200g -XX:-UseCompactObjectHeaders",
    "-XX:-UseCompressedClassPointers -XX:-UseCompactObjectHeaders -Xshare:off",
    "",
];

/// Whether to try every collector in every mode, which takes minutes.
fn is_thorough() -> bool {
    std::env::var_os("RATTACH_EVERY_MODE").is_some()
}

/// `gcore` loses the stacks next to a guard page of Linux 6.13, so the JVM is shown an older kernel.
fn java(jdk: &Jdk) -> Launch {
    dumpable(jdk).under("@/lib/deny 38").with("-Xbatch")
}

fn dump_of_core(app: &App) -> Hprof {
    gcore(app);
    Hprof::parse(&on_core(app, "dumpheap -").ok_bytes())
}

fn compare(jdk: &Jdk, options: &str) {
    println!("with {options}");
    let scenes = if jdk.version >= 21 {
        "graph virtual-graph"
    } else {
        "graph"
    };
    let app = java(jdk).with(options).start(scenes);
    let ours = dump_of_core(&app);
    let own = Hprof::parse(&app.rattach("dumpheap -").ok_bytes());
    assert_same_graph(&ours, &own);
    let graphs = ours.static_field("Graphs", "<resolved_references>");
    assert_eq!(ours.class_name(graphs), "[Ljava/lang/Object;");
    let labels = labels(&ours);
    assert!(!labels.iter().any(|label| label.starts_with("dead")));
    for label in [
        "soft",
        "class value",
        "global handle",
        "local handle 0",
        "local handle 79",
        "operand",
        "locked",
    ] {
        assert!(labels.contains(&label.to_owned()), "no {label}");
    }
}

on_jdks!(a_dump_of_a_core_equals_the_jvms_own: 8, 9, 11, 17, 21, 25, 26, 27);
/// The collectors and the modes take turns, and the releases between which the spaces have changed
/// get every collector.
fn a_dump_of_a_core_equals_the_jvms_own(jdk: Jdk) {
    let turn = jdk.version as usize;
    for (index, collector) in COLLECTORS.into_iter().enumerate() {
        let has_turn = index == turn % COLLECTORS.len() || matches!(jdk.version, 8 | 17 | 27);
        for (number, mode) in MODES.into_iter().enumerate() {
            if is_thorough() || has_turn && number == (turn + 2 * index) % MODES.len() {
                compare(&jdk, &format!("{collector} {mode}"));
            }
        }
    }
}

on_jdks!(the_dump_of_a_core_is_a_file_that_jhat_reads: 21);
fn the_dump_of_a_core_is_a_file_that_jhat_reads(jdk: Jdk) {
    let app = java(&jdk).start("graph virtual-graph");
    gcore(&app);
    let written = on_core(&app, "dumpheap --json").json();
    let name = format!("core-{}.hprof", app.pid);
    let bytes = app.sandbox.read(&name);
    assert_eq!(written["bytes"], bytes.len());
    assert_jhat_reads(&app.sandbox, &name);
    on_core(&app, &format!("dumpheap {name}")).fails(2, "exists");
    on_core(&app, "dumpheap --all").fails(2, "only the reachable objects");

    on_core(&app, "dumpheap --redact plain.hprof.gz").ok();
    let redacted = Hprof::parse(&app.sandbox.run("zcat plain.hprof.gz").ok_bytes());
    assert_eq!(redacted.objects.len(), Hprof::parse(&bytes).objects.len());
    assert_eq!(redacted.static_field("Graphs", "staticLong"), 0);

    let core = File::options()
        .write(true)
        .open(app.sandbox.path("dump"))
        .unwrap();
    core.set_len(core.metadata().unwrap().len() / 2).unwrap();
    on_core(&app, "dumpheap cut.hprof").fails(2, "cut off");
    assert!(!app.sandbox.path("cut.hprof").exists());
}

/// jhat warns of each id that it cannot resolve.
pub fn assert_jhat_reads(sandbox: &Sandbox, dump: &str) {
    let run = sandbox.run(&format!(
        "{} -parseonly true {dump}",
        Jdk::of(8).tool("jhat")
    ));
    let report = run.ok() + &run.stderr;
    assert_has(&report, "Snapshot resolved");
    assert!(!report.contains("WARNING"), "{report:.2000}");
}

on_jdks!(a_concurrent_collector_is_refused_by_name: 11);
fn a_concurrent_collector_is_refused_by_name(jdk: Jdk) {
    let app = java(&jdk).with("-XX:+UseConcMarkSweepGC").start("");
    gcore(&app);
    on_core(&app, "dumpheap heap.hprof").fails(5, "it uses CMS");
    assert!(!app.sandbox.path("heap.hprof").exists());
}
