//! `dumpheap` and `inspectheap`.

use std::io::Read;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use crate::harness::*;

#[track_caller]
pub fn assert_hprof(dump: &[u8], at_least: usize) {
    assert!(dump.starts_with(b"JAVA PROFILE 1.0.2\0"));
    assert!(dump.ends_with(&[0x2c, 0, 0, 0, 0, 0, 0, 0, 0]));
    assert!(dump.len() > at_least);
}

pub fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut dump = Vec::new();
    flate2::read::GzDecoder::new(packed)
        .read_to_end(&mut dump)
        .unwrap();
    dump
}

on_every_jdk!(a_dump_arrives_where_the_caller_asked);
fn a_dump_arrives_where_the_caller_asked(jdk: Jdk) {
    let app = jdk
        .java()
        .under("env -C /")
        .with("-Xmn200m")
        .start("heap:8 garbage:50");

    let result = app.rattach("dumpheap 'a b=c.hprof' --json").json();
    let file = app.sandbox.path("a b=c.hprof").metadata().unwrap();
    assert_eq!(
        result["path"].as_str(),
        app.sandbox.path("a b=c.hprof").to_str()
    );
    assert_eq!(result["bytes"], file.len());
    assert_eq!(file.mode() & 0o777, 0o600);
    assert!(
        file.blocks() * 512 < file.len() + (4 << 20),
        "space that was set aside for the garbage is still taken"
    );
    assert_hprof(&app.sandbox.read("a b=c.hprof"), 8 << 20);

    app.rattach("dumpheap packed.gz -all").ok();
    assert_hprof(&gunzip(&app.sandbox.read("packed.gz")), 8 << 20);
    assert_hprof(&app.rattach("dumpheap -").bytes, 8 << 20);
    assert_hprof(&gunzip(&app.rattach("dumpheap - --gzip").bytes), 8 << 20);
    assert_has(
        &app.rattach("dumpheap").ok(),
        &format!("/Fixture-{}-20", app.pid),
    );
    app.assert_unharmed();
}

#[test]
fn existing_files_survive() {
    let app = Jdk::default().start("");
    app.sandbox.write("old", "precious");
    app.sandbox.run("ln -s old link").ok();
    app.rattach("dumpheap old").fails(2, "--overwrite");
    app.rattach("dumpheap link --overwrite")
        .fails(2, "not a regular file");
    app.rattach("dumpheap no/dir/x").fails(2, "No such file");
    app.rattach("dumpheap lib").fails(2, "not a regular file");
    assert_eq!(app.sandbox.read_text("old"), "precious");
    assert!(!app.socket().exists(), "the JVM was bothered for nothing");
    app.rattach("dumpheap old --overwrite").ok();
    assert_hprof(&app.sandbox.read("old"), 0);
    assert_eq!(app.sandbox.list(""), ["lib", "link", "old"]);
}

on_every_jdk!(only_a_live_dump_collects);
fn only_a_live_dump_collects(jdk: Jdk) {
    let app = jdk.java().with("-XX:+UseSerialGC").start("");
    for (command, total) in [
        ("dumpheap a --all", 0),
        ("inspectheap -all", 0),
        ("dumpheap b -live", 1),
        ("inspectheap", 2),
    ] {
        app.rattach(command).ok();
        assert_eq!(
            app.rattach("stat --json").json()["full_gcs"],
            total,
            "{command}"
        );
    }
}

on_every_jdk!(an_unread_dump_does_not_pause_the_jvm);
fn an_unread_dump_does_not_pause_the_jvm(jdk: Jdk) {
    let app = jdk.start("heap:20");
    let mut unread = app.spawn_rattach("dumpheap -");
    unread.await_output();
    app.play("gc");
    app.assert_attaches("");
    assert!(unread.finish().bytes.len() > 20 << 20);
}

on_matrix_jdks!(an_independent_reader_opens_the_dump);
fn an_independent_reader_opens_the_dump(jdk: Jdk) {
    // Enough GC threads for JDK 25 to write three parts.
    let app = jdk
        .java()
        .with("-XX:+UseG1GC -XX:ParallelGCThreads=8")
        .start("heap:30");
    app.rattach("dumpheap heap.hprof.gz").ok();
    app.sandbox.run("gunzip heap.hprof.gz").ok();
    let jhat = format!("{} -parseonly true heap.hprof", Jdk::of(8).tool("jhat"));
    let report = app.sandbox.run(&jhat).ok();
    assert_has(&report, "Snapshot resolved.");
    let (_, rest) = report.split_once("Resolving ").unwrap();
    let objects: usize = rest.split(' ').next().unwrap().parse().unwrap();
    assert!(objects > 30 * 1024, "{objects}");
}

on_every_jdk!(histograms_are_typed_and_rank_growth);
fn histograms_are_typed_and_rank_growth(jdk: Jdk) {
    let app = jdk.start("heap:20 leak");
    let classes = &app.rattach("inspectheap --top 2 --json").json()["classes"];
    assert_eq!(items(classes).len(), 2);
    assert_eq!(classes[0]["name"], "byte[]");
    assert!(classes[0]["bytes"].as_u64().unwrap() > 20_000_000);
    assert!(classes[0]["instances"].as_u64().unwrap() > 20_000);
    let grown = app.rattach("inspectheap --diff 1 --top 1").ok();
    let row = grown.lines().nth(1).expect(&grown);
    assert!(row.trim_start().starts_with('+'), "{grown}");
    assert!(row.ends_with(" long[]"), "{grown}");
}

#[test]
fn the_stand_in_of_a_killed_client_goes_with_the_next_dump() {
    let app = Jdk::default().start("");
    for name in [".rattach-part-killed", ".rattach-part-active"] {
        std::fs::write(app.sandbox.path(name), "half a dump").unwrap();
    }
    let active = std::fs::File::open(app.sandbox.path(".rattach-part-active")).unwrap();
    active.lock().unwrap();
    app.rattach("dumpheap heap.hprof").ok();
    assert_eq!(
        app.sandbox.list(""),
        [".rattach-part-active", "heap.hprof", "lib"]
    );
}

mod as_root {
    use super::*;

    /// A container whose only writable place is a 4 MB /tmp, and whatever `mounts` adds.
    fn cramped(jdk: &Jdk, mounts: &str) -> Launch {
        let java = jdk.java();
        java.sandbox().subdir("volume");
        java.under(&container(&format!("--size 4194304 {TMP} {mounts}")))
            .under(&user(1000))
    }

    on_matrix_jdks!(a_large_heap_leaves_a_cramped_container);
    fn a_large_heap_leaves_a_cramped_container(jdk: Jdk) {
        let mut app = cramped(&jdk, "").start("heap:200");
        if jdk.version == 8 {
            app.rattach("dumpheap heap.hprof").fails(7, "no room");
            app.assert_unharmed();
            app = cramped(&jdk, "--bind @/volume /mnt").start("heap:200");
        }
        app.rattach("dumpheap heap.hprof").ok();
        assert_hprof(&app.sandbox.read("heap.hprof"), 200_000_000);
        assert_eq!(app.sandbox.path("heap.hprof").metadata().unwrap().uid(), 0);
        assert!(app.sandbox.list("volume").is_empty());
        app.assert_unharmed();
    }

    #[test]
    #[ignore = "needs root"]
    fn a_volume_with_data_gets_no_dump_unless_it_is_named() {
        let java = cramped(&Jdk::of(8), "--bind @/volume /mnt");
        java.sandbox().write("volume/orders.db", "");
        let app = java.start("heap:20");
        app.rattach("dumpheap heap.hprof")
            .fails(7, "setflag HeapDumpPath");
        app.rattach("setflag HeapDumpPath /mnt/oom.hprof").ok();
        app.rattach("dumpheap heap.hprof").ok();
        assert_eq!(app.sandbox.list("volume"), ["orders.db"]);
    }

    on_matrix_jdks!(a_full_disk_keeps_the_old_file_and_leaves_nothing);
    fn a_full_disk_keeps_the_old_file_and_leaves_nothing(jdk: Jdk) {
        let app = cramped(&jdk, "--bind @/volume /mnt").start("heap:100 gc");
        for (size, cause) in [("10m", "no room"), ("85m", "No space left")] {
            let script = format!(
                "mount -t tmpfs -o size={size} none /mnt; echo old >/mnt/x; \"$@\"; code=$?; ls -A /mnt; cat /mnt/x; exit $code"
            );
            let run = app.rattach_under(
                &format!("unshare -m sh -c '{script}' sh"),
                "dumpheap /mnt/x --overwrite",
            );
            assert_eq!(run.fails(7, cause).stdout(), "x\nold\n");
            app.assert_attaches("");
            assert!(app.sandbox.list("volume").is_empty());
        }
    }

    on_matrix_jdks!(a_dump_that_is_cut_off_leaves_nothing_and_no_paused_jvm);
    fn a_dump_that_is_cut_off_leaves_nothing_and_no_paused_jvm(jdk: Jdk) {
        // The stall holds the dump just before its safepoint, which is the worst moment to lose the
        // reader.
        for signal in [Some(Signal::SIGINT), Some(Signal::SIGKILL), None] {
            let app = cramped(&jdk, "--bind @/ @/")
                .stallable()
                .start("heap:20 stall");
            let client = app.spawn_rattach("dumpheap heap.hprof");
            app.await_pending_safepoint();
            assert_eq!(app.leftovers().len(), 2, "a directory and its marker");
            match signal {
                Some(signal) => {
                    client.signal(signal);
                    assert_eq!(client.finish().code, 128 + signal as i32);
                    app.release();
                    until("the keeper", || app.leftovers().is_empty());
                    app.assert_attaches("");
                }
                None => {
                    app.kill();
                    client.finish().fails(7, "died");
                }
            }
            assert_eq!(app.sandbox.list(""), ["lib", "release", "volume"]);
        }
    }
}
