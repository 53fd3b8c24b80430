//! `collect`, and the bundles that it writes.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::*;

/// The files of a bundle, by name.
pub fn unpack(path: impl AsRef<Path>) -> BTreeMap<String, String> {
    let file = std::fs::File::open(path).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    let mut files = BTreeMap::new();
    for entry in archive.entries().unwrap() {
        let mut entry = entry.unwrap();
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        let path = entry.path().unwrap();
        let name = path.file_name().unwrap().to_str().unwrap();
        files.insert(name.into(), String::from_utf8_lossy(&content).into());
    }
    files
}

/// The names of the timed steps in the manifest that had this outcome.
fn steps(files: &BTreeMap<String, String>, outcome: &str) -> Vec<String> {
    let manifest: Value = serde_json::from_str(&files["manifest.json"]).unwrap();
    let mut names = Vec::new();
    for step in items(&manifest["steps"]) {
        if step["outcome"] == outcome && step["millis"].is_u64() {
            names.push(step["name"].as_str().unwrap().to_owned());
        }
    }
    names
}

on_every_jdk!(a_bundle_has_everything_and_costs_no_gc);
fn a_bundle_has_everything_and_costs_no_gc(jdk: Jdk) {
    let app = jdk
        .java()
        .with("-Xmx512m -XX:+UseSerialGC -XX:NativeMemoryTracking=summary")
        .start("spin lock-deadlock blocker:5");
    let result = app.rattach("collect --histogram --json").json();
    let path = result["path"].as_str().unwrap();
    assert_eq!(std::fs::metadata(path).unwrap().mode() & 0o777, 0o600);
    let files = unpack(path);
    for (name, content) in [
        ("threads-1.txt", "Full thread dump"),
        ("threads-3.txt", "Locked ownable"),
        ("hot-threads.txt", "Threads.burn("),
        ("analysis.txt", "blocks 5 threads"),
        ("analysis.html", "wait for each other"),
        ("flags.txt", "-XX:MaxHeapSize=536870912"),
        ("properties.txt", "os.name=Linux"),
        ("command-line.txt", "-Xmx512m\n"),
        ("histogram.txt", "Total "),
        ("gc.json", "\"full_gcs\": 0"),
        ("counters.txt", "sun.gc.collector.0.invocations="),
        ("native-memory.txt", "Java Heap"),
        ("status.txt", "VmRSS"),
        ("limits.txt", "Max open files"),
        ("cgroup.txt", "== memory.stat\n"),
    ] {
        assert_has(&files[name], content);
    }
    let lacking: &[&str] = match jdk.version {
        8 => &["virtual-threads", "vm-info"],
        _ => &["virtual-threads"],
    };
    assert_eq!(steps(&files, "skipped"), lacking);
    assert_eq!(steps(&files, "failed").len(), 0);
    assert_eq!(app.rattach("stat --json").json()["full_gcs"], 0);
    if jdk.version > 8 {
        assert_has(&files["vm-info.txt"], "Heap:");
        assert_has(&files["vm-info.txt"], "CPU:");
    }

    let analysis = rattach(&format!("analyze {path} --json")).json();
    assert_eq!(analysis["dumps"], 3);
    assert_eq!(deadlocked(&analysis), vec![vec!["lock-a", "lock-b"]]);
    assert_eq!(
        rattach(&format!("analyze {path}")).ok(),
        files["analysis.txt"]
    );
    app.rattach(&format!("collect -o {path}"))
        .fails(2, "exists");
    app.assert_unharmed();
}

#[test]
fn an_unredacted_heap_dump_comes_with_a_warning() {
    let app = Jdk::default().start("");
    assert_has(
        &app.rattach("collect --heap --no-redact -o b.tar.gz").stderr,
        "secrets included",
    );
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert!(files["heap.hprof"].starts_with("JAVA PROFILE"));
    assert_has(&files["manifest.json"], "\"redacted\": false");
    assert_eq!(
        app.sandbox.run("rattach analyze b.tar.gz --json").json()["dumps"],
        3
    );
}

#[test]
fn a_jvm_that_does_not_answer_is_asked_once() {
    let app = Jdk::default().java().stallable().start("");
    app.rattach("printflag MaxHeapSize").ok();
    app.stall_at_safepoint();
    app.rattach("collect -o b.tar.gz --timeout 2").ok();
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert_eq!(steps(&files, "failed"), ["threads-1"]);
    assert_has(&files["threads-3.txt"], "Pauses.countedLoop(");
    assert_has(&files["hot-threads.txt"], "staller");
    assert_has(&files["flags.txt"], "-XX:+UseSerialGC");
    app.release();
    app.assert_attaches("");
}

on_jdks!(the_heap_of_a_jvm_that_cannot_answer_comes_from_memory: 21);
fn the_heap_of_a_jvm_that_cannot_answer_comes_from_memory(jdk: Jdk) {
    let closed = || jdk.java().with("-XX:+DisableAttachMechanism");
    let app = closed().start("secrets");
    let run = app.rattach("collect --heap -o b.tar.gz");
    run.ok();
    assert_has(&run.stderr, "paused the JVM for");
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert!(files["heap.hprof"].starts_with("JAVA PROFILE"));
    assert!(!files["heap.hprof"].contains("S3CR3T"));
    assert!(steps(&files, "ok").contains(&"heap-from-memory".into()));

    let app = closed().with("-XX:+UseZGC").start("");
    let run = app.rattach("collect --heap -o b.tar.gz");
    assert_eq!(run.code, 5);
    assert_has(&run.stderr, "it uses ZGC");
    assert!(unpack(app.sandbox.path("b.tar.gz")).contains_key("threads-3.txt"));
}

#[test]
fn death_and_ctrl_c_keep_what_was_gathered() {
    for interrupted in [true, false] {
        let app = Jdk::default().start("");
        let mut client = app.spawn_rattach("collect -v -o b.tar.gz");
        let mut progress = client.stderr_lines();
        for _ in 0..2 {
            assert!(progress.any(|line| line.contains("sent threaddump")));
        }
        if interrupted {
            client.signal(Signal::SIGINT)
        } else {
            app.kill()
        }
        let run = client.finish();
        assert_eq!(run.code, if interrupted { 130 } else { 7 });
        assert_eq!(
            run.stdout().trim(),
            app.sandbox.path("b.tar.gz").to_str().unwrap()
        );
        let files = unpack(app.sandbox.path("b.tar.gz"));
        assert!(files.contains_key("threads-1.txt"));
        assert!(files.contains_key("analysis.html"));
        assert!(steps(&files, "skipped").contains(&"histogram".into()));
    }
}

#[test]
fn a_bundle_of_format_1_opens() {
    let analysis = rattach(concat!(
        "analyze --json ",
        env!("CARGO_MANIFEST_DIR"),
        "/fixtures/dumps/bundle-1.tar.gz"
    ))
    .json();
    assert_eq!(analysis["dumps"], 3);
    assert_eq!(analysis["virtual_threads"], 2);
    assert_eq!(deadlocked(&analysis), [["virtual-a", "virtual-b"]]);
}

#[test]
fn ctrl_c_ends_the_packing_of_a_heap() {
    let app = Jdk::default()
        .java()
        .with("-Xmx1g")
        .start("small-objects:200");
    let client = app.spawn_rattach("collect --heap -o b.tar.gz");
    let descriptors = format!("/proc/{}/fd", client.0.id());
    let sizes = || {
        std::fs::read_dir(&descriptors)
            .unwrap()
            .filter_map(|file| Some(file.ok()?.path().metadata().ok()?.len()))
    };
    // The dump and the bundle are both open once the packing has begun.
    until("the packing", || {
        sizes().any(|size| size > 200 << 20) && sizes().filter(|&size| size > 1 << 20).count() == 2
    });
    client.signal(Signal::SIGINT);
    assert_eq!(client.finish().code, 130);
    let files = unpack(app.sandbox.path("b.tar.gz"));
    assert!(files.contains_key("threads-3.txt"));
    assert!(!files.contains_key("heap.hprof"));
    assert!(steps(&files, "skipped").contains(&"heap".into()));
}

on_jdks!(steady_virtual_threads_do_not_grow: 21, 27);
fn steady_virtual_threads_do_not_grow(jdk: Jdk) {
    let app = jdk.start("virtual:300");
    app.rattach("collect -o b.tar.gz").ok();
    let analysis = &unpack(app.sandbox.path("b.tar.gz"))["analysis.txt"];
    assert!(analysis.contains("300 virtual"), "{analysis}");
    assert!(!analysis.contains("grew"), "{analysis}");
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn limits_are_found_above_the_jvms_group_and_through_its_mounts() {
        let pod =
            Cgroup::new("memory").limit(("memory.limit_in_bytes", "2G"), ("memory.max", "2G"));
        let _ = std::fs::write(pod.0.join("cgroup.subtree_control"), "+memory");
        let container = Cgroup::under(&pod.0);
        let app = Jdk::default().java().under(&container.wrapper()).start("");
        let without_cgroups = "unshare -m sh -c 'umount -R /sys/fs/cgroup && exec \"$@\"' sh";
        for (wrapper, name) in [("", "host.tar.gz"), (without_cgroups, "sidecar.tar.gz")] {
            app.rattach_under(wrapper, &format!("collect -o {name}"))
                .ok();
            assert_has(
                &unpack(app.sandbox.path(name))["cgroup.txt"],
                "\n2147483648\n",
            );
        }
    }
}
