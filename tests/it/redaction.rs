//! `dumpheap --redact`, and the heap dump in a bundle.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};

use crate::harness::*;
use crate::heap::{assert_hprof, gunzip};

/// Where the fixture plants a secret. The first two are a static and an instance field of 8 bytes.
const PLACES: [&str; 7] = ["s", "n", "letters", "bytes", "literal", "thread", "unused"];

/// The places whose secret is in a dump, in any encoding.
fn secrets_in(dump: &[u8]) -> BTreeSet<&'static str> {
    let mut narrow = dump.to_vec();
    narrow.retain(|&byte| byte != 0);
    let mut found = BTreeSet::new();
    for place in PLACES {
        if memchr::memmem::find(&narrow, format!("S3CR3T-{place}").as_bytes()).is_some() {
            found.insert(place);
        }
    }
    found
}

/// How many objects jhat finds in a dump, in which it must miss no name.
fn objects_in(app: &App, dump: &str) -> usize {
    let jhat = format!("{} -parseonly true {dump}", Jdk::of(8).tool("jhat"));
    let report = app.sandbox.run(&jhat).ok();
    assert_has(&report, "Snapshot resolved.");
    assert!(!report.contains("Name not found"), "{report:.2000}");
    let (_, rest) = report.split_once("Resolving ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

on_jdks!(a_redacted_dump_has_the_objects_and_no_secret: 8, 17, 27);
fn a_redacted_dump_has_the_objects_and_no_secret(jdk: Jdk) {
    let java = jdk.java().with("-XX:+UseG1GC -XX:ParallelGCThreads=8");
    let app = java.start("secrets heap:4");
    assert_eq!(
        app.rattach("dumpheap plain --json").json()["redacted"],
        false
    );
    assert_eq!(secrets_in(&app.sandbox.read("plain")), PLACES.into());

    let result = app.rattach("dumpheap redacted --redact --json").json();
    let redacted = app.sandbox.read("redacted");
    assert_eq!(result["redacted"], true);
    assert_eq!(result["bytes"], redacted.len());
    let streamed = gunzip(&app.rattach("dumpheap - --redact --gzip").bytes);
    for dump in [redacted, streamed] {
        assert_hprof(&dump, 4 << 20);
        assert_eq!(secrets_in(&dump), [].into());
    }
    assert!(objects_in(&app, "redacted").abs_diff(objects_in(&app, "plain")) < 200);
    assert_eq!(app.sandbox.list(""), ["lib", "plain", "redacted"]);
    app.assert_unharmed();
}

#[test]
fn the_heap_in_a_bundle_is_redacted() {
    let app = Jdk::default().start("secrets");
    let collected = app.rattach("collect --heap -o b.tar.gz");
    collected.ok();
    assert_eq!(collected.stderr, "");
    app.sandbox.run("tar xf b.tar.gz").ok();
    let dump = app.sandbox.read("b/heap.hprof");
    assert_hprof(&dump, 0);
    assert_eq!(secrets_in(&dump), [].into());
    assert_has(
        &app.sandbox.read_text("b/manifest.json"),
        "\"redacted\": true",
    );
}

on_jdks!(a_staged_dump_goes_even_if_all_of_rattach_is_killed: 8);
fn a_staged_dump_goes_even_if_all_of_rattach_is_killed(jdk: Jdk) {
    let app = jdk.java().with("-Xmx1g").start("small-objects:150");
    let client = app.spawn_rattach("dumpheap x --redact");
    let descriptors = format!("/proc/{}/fd", app.pid);
    until("the JVM to write a file that has no name", || {
        let files = std::fs::read_dir(&descriptors).unwrap().flatten();
        let mut paths = files.flat_map(|file| file.path().read_link());
        paths.any(|path| path.ends_with("heap.hprof (deleted)"))
    });
    for pid in client.family().into_iter().rev() {
        let _ = kill(pid, Signal::SIGKILL);
    }
    client.finish();
    app.play("ping");
    assert_eq!(app.leftovers().len(), 2, "a directory and its marker");
    for name in app.leftovers() {
        let path = app.path("/tmp").join(name);
        if !path.is_symlink() {
            for entry in path.read_dir().unwrap() {
                assert!(!entry.unwrap().path().exists(), "a file is left");
            }
        }
    }
    app.rattach("printflag MaxHeapSize").ok();
    assert_eq!(app.sandbox.list(""), ["lib"]);
    app.assert_unharmed();
}
