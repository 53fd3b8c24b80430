//! Heap dumps that are written from memory.

pub mod oracle;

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

on_jdks!(a_dump_of_a_core_equals_the_jvms_own: 8, "8u192", 9, 11, 17, 21, 25, 26, 27);
/// Each JDK gets each collector, and the modes take turns.
fn a_dump_of_a_core_equals_the_jvms_own(jdk: Jdk) {
    let is_thorough = std::env::var_os("RATTACH_EVERY_MODE").is_some();
    for (index, collector) in COLLECTORS.into_iter().enumerate() {
        for (number, mode) in MODES.into_iter().enumerate() {
            if is_thorough || number == (jdk.version as usize + 2 * index) % MODES.len() {
                compare(&jdk, &format!("{collector} {mode}"));
            }
        }
    }
}
