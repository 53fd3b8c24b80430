//! The commands that choose their own means: they cause no long pause, and read memory when attach
//! fails.

use crate::collect::unpack;
use crate::harness::*;

on_every_jdk!(a_large_heap_is_not_walked_unasked);
/// A pause cannot be timed reliably on a loaded machine, so this looks at what the JVM was asked to
/// do in one.
fn a_large_heap_is_not_walked_unasked(jdk: Jdk) {
    let app = jdk
        .java()
        .with("-Xmx1g")
        .start("small-objects:100 lock-deadlock");
    app.rattach("collect -o b.tar.gz").ok();
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert!(!files.contains_key("histogram.txt"));
    assert_has(
        &files["manifest.json"],
        "could pause the JVM for more than 50 ms",
    );

    // After a walk for the owners of locks, the JVM writes this section for every thread.
    let sections = |dump: &str| dump.matches("Locked ownable synchronizers").count();
    assert_has(
        &files["threads-1.txt"],
        "Locked ownable synchronizers:\n\t- <0x",
    );
    assert_eq!(sections(&files["threads-1.txt"]), 3);
    assert!(sections(&app.rattach("threaddump -l").ok()) > 5);

    let analysis = app.rattach("-v analyze --count 1 --json");
    assert_eq!(deadlocked(&analysis.json()), [["lock-a", "lock-b"]]);
    assert_eq!(analysis.stderr.matches("sent threaddump").count(), 1);
}

#[test]
fn a_small_heap_gets_its_histogram() {
    let app = Jdk::default().java().with("-Xmx20m").start("");
    app.rattach("collect -o b.tar.gz").ok();
    assert_has(
        &unpack(app.sandbox.path("b.tar.gz"))["histogram.txt"],
        "Total ",
    );
}

#[test]
fn a_jvm_with_attach_disabled_is_read() {
    let app = Jdk::default()
        .java()
        .with("-XX:+DisableAttachMechanism")
        .start("lock-deadlock");
    crate::hazards::assert_is_read_instead(&app);
    let analysis = app.rattach("analyze --json").json();
    assert_eq!(analysis["from_memory"], true);
    assert_eq!(deadlocked(&analysis), vec![vec!["lock-a", "lock-b"]]);
}

#[test]
fn a_jvm_that_does_not_answer_is_read() {
    let app = Jdk::default().java().stallable().start("");
    app.rattach("printflag MaxHeapSize").ok();
    app.stall_at_safepoint();
    let run = app.rattach("analyze");
    assert_has(&run.ok(), "Pauses.countedLoop(");
    assert_has(&run.stderr, "read its memory instead");
}

#[test]
#[ignore = "needs the JDK matrix"]
fn no_dump_waits_for_ever_on_jdk21() {
    let app = Jdk::of(21).java().stallable().start("");
    app.rattach("printflag MaxHeapSize").ok();
    app.stall_at_safepoint();
    let clients = [
        "threaddump -l -e",
        "threaddump --virtual",
        "dumpheap heap.hprof",
    ]
    .map(|line| app.spawn_rattach(line));
    for client in clients {
        client.finish().fails(6, "timed out after 30");
    }
}

#[test]
fn many_deep_stacks_are_read_and_not_printed_at_a_safepoint() {
    let app = Jdk::default().start("threads:300:5");
    assert_has(&app.rattach("-v analyze").stderr, "sent threaddump");
    app.play("threads:300:200");
    for command in ["analyze", "collect -o b.tar.gz"] {
        let run = app.rattach(&format!("-v {command}"));
        run.ok();
        assert_has(&run.stderr, "frames could pause JVM");
        assert!(!run.stderr.contains("sent threaddump"), "{}", run.stderr);
    }
    assert_has(
        &unpack(app.sandbox.path("b.tar.gz"))["threads-3.txt"],
        "Fixture.main",
    );
}
