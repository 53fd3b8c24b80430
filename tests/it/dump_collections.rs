//! Directories and archives of dumps.

use std::io::{Cursor, Write};
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use crate::dump_files::{DUMP, gzip};
use crate::harness::*;

fn dump(time: &str, threads: usize) -> String {
    let mut text = format!("{time}\nFull thread dump VM (17+1):\n\n");
    for id in 0..threads {
        text += &format!(
            "\"leak-{id}\" #{id} prio=5 tid=0x1 nid=0x{id:x} runnable\n\tat a.B.run(B.java:1)\n\n"
        );
    }
    text + "JNI global refs: 1\n"
}

/// The names sort against the times.
fn series() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("series/a.txt", dump("2026-03-01 10:01:30", 12).into()),
        (
            "series/b.gz",
            gzip(dump("2026-03-01 10:00:10", 5).as_bytes()),
        ),
        ("series/c.txt", dump("2026-03-01 10:00:00", 2).into()),
        ("series/notes.md", "It hangs.\n".into()),
    ]
}

fn zip(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn sandbox_with(files: &[(&str, Vec<u8>)]) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("series")).unwrap();
    for (name, bytes) in files {
        sandbox.write(name, bytes);
    }
    sandbox
}

fn counts(analysis: &Value) -> Value {
    json!([
        analysis["dumps"],
        analysis["threads"],
        analysis["incomplete"]
    ])
}

#[test]
fn dumps_are_ordered_by_their_times_and_other_files_are_named() {
    let sandbox = sandbox_with(&series());
    sandbox.write("a.zip", zip(&series()));
    sandbox.run("tar cf a.tar series").ok();
    sandbox.run("tar --format=pax -czf a.tgz series").ok();
    sandbox.run("tar czf nested.tgz a.zip").ok();
    for input in [
        "series",
        "a.zip",
        "- <a.zip",
        "a.tar",
        "a.tgz",
        "- <a.tgz",
        "nested.tgz",
    ] {
        let run = sandbox.run(&format!("sh -c 'rattach analyze --json {input}'"));
        assert_has(&run.stderr, "series/notes.md (no thread dump)");
        let analysis = run.json();
        assert_eq!(counts(&analysis), json!([3, 12, false]), "{input}");
        assert_eq!(analysis["growing_pools"].as_array().unwrap().len(), 1);
    }
    let named = sandbox.run("rattach analyze --json series/a.txt series/b.gz series/c.txt");
    assert_eq!(counts(&named.json()), json!([3, 12, false]));
    let wrong = sandbox.run("rattach analyze series/a.txt series/notes.md");
    wrong.fails(2, "notes.md holds no thread dump");
}

#[test]
fn dumps_without_times_are_ordered_by_the_numbers_in_their_names() {
    let files = [
        ("series/10", dump("", 3).into()),
        ("series/9", dump("", 1).into()),
    ];
    let sandbox = sandbox_with(&files);
    assert_eq!(
        sandbox.run("rattach analyze series --json").json()["threads"],
        3
    );
    let given = sandbox.run("rattach analyze series/10 series/9 --json");
    assert_eq!(given.json()["threads"], 1);
}

#[test]
fn links_and_fifos_among_dumps_are_passed_over() {
    let sandbox = sandbox_with(&series());
    sandbox.write("outside", DUMP);
    symlink("../outside", sandbox.path("series/link")).unwrap();
    symlink("..", sandbox.path("series/loop")).unwrap();
    sandbox.run("mkfifo series/fifo").ok();
    sandbox.run("tar cf a.tar series").ok();
    for input in ["series", "a.tar"] {
        let run = sandbox.run(&format!("rattach analyze --json --check {input}"));
        for note in [
            "link (a link)",
            "loop (a link)",
            "fifo (not a regular file)",
        ] {
            assert_has(&run.stderr, note);
        }
        assert_eq!(run.json()["dumps"], 3);
    }
}

#[test]
fn check_does_not_pass_over_a_dump_that_is_unread_or_cut_away() {
    let sandbox = sandbox_with(&series());
    sandbox.run("tar cf a.tar series/c.txt series/a.txt").ok();
    for end in [1100, 2000] {
        sandbox.write("cut.tar", &sandbox.read("a.tar")[..end]);
        let run = sandbox.run("rattach analyze --check cut.tar");
        assert_eq!(run.code, 1);
        assert_has(&run.stderr, "cut off");
    }
    sandbox.write(
        "series/old",
        include_str!("../../fixtures/dumps/forms/jrockit.txt"),
    );
    let run = sandbox.run("rattach analyze --check series");
    assert_eq!(run.code, 1);
    assert_has(&run.stderr, "old (a dump of JRockit");
    sandbox.write("series/old", b"\x1f\x8b is no gzip header");
    let run = sandbox.run("rattach analyze --check series");
    assert_eq!(run.code, 1);
    assert_has(&run.stderr, "old (not readable)");
}

#[test]
fn an_unpacked_bundle_reads_as_the_bundle_does() {
    let sandbox = sandbox_with(&[]);
    sandbox.write(
        "a.tgz",
        include_bytes!("../../fixtures/dumps/bundle-1.tar.gz"),
    );
    sandbox.run("tar xf a.tgz -C series").ok();
    let run = sandbox.run("rattach analyze series --json");
    assert_eq!(run.stderr, "");
    assert_eq!(
        run.json(),
        sandbox.run("rattach analyze a.tgz --json").json()
    );
}

#[test]
fn an_archive_that_unpacks_without_end_is_refused() {
    let zeros = gzip(&vec![0; 4 << 20]).repeat(500);
    let sandbox = sandbox_with(&[("a.zip", zip(&[("zeros.gz", zeros)]))]);
    let run = sandbox.run("prlimit --as=512000000 rattach analyze a.zip");
    run.fails(2, "zeros.gz: the archive unpacks to over the limit");

    let mut nested = zip(&[("dump", DUMP.into())]);
    for _ in 0..3 {
        nested = zip(&[("inner.zip", nested)]);
    }
    sandbox.write("nested.zip", nested);
    let run = sandbox.run("rattach analyze nested.zip");
    assert_eq!(run.code, 2);
    assert_has(&run.stderr, "inner.zip/inner.zip (nested too deeply)");
}
