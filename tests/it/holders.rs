//! `inspectheap --holders`, and `analyze` on a heap dump.

use serde_json::Value;

use crate::forced::cores::{dumpable, gcore, on_core};
use crate::harness::*;

const LEAKS: &str =
    "leak-static:60 leak-thread-local:6 leak-sessions:2 leak-loaders:3 leak-local:100";

fn descriptions(result: &Value) -> Vec<&str> {
    let holders = items(&result["heap"]["holders"]).iter();
    holders
        .map(|holder| holder["description"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn holder<'a>(result: &'a Value, part: &str) -> &'a Value {
    let all = descriptions(result);
    let Some(at) = all
        .iter()
        .position(|description| description.contains(part))
    else {
        panic!("no {part:?} in {all:#?}");
    };
    &result["heap"]["holders"][at]
}

#[track_caller]
fn assert_near(found: &Value, expected: u64) {
    let found = found.as_u64().unwrap();
    assert!(
        found.abs_diff(expected) < expected / 50,
        "{found} is not about {expected}"
    );
}

#[track_caller]
fn assert_finds_the_leaks(result: &Value) {
    let map = "static Leaks.RECENT: ConcurrentHashMap of 60,000 entries";
    assert_eq!(descriptions(result)[0], map);
    let parcels = holder(result, " > ThreadLocal > LinkedList of 6,000 Parcel");
    assert_eq!(
        parcels["details"][0],
        "the ThreadLocal is static Leaks.PARCELS"
    );
    holder(result, "2,000 Session");
    holder(result, ": 100,000 linked Link");
    let plugins = holder(result, "3 Plugin");
    assert_near(&plugins["bytes"], 3_020_000);
    assert_has(&plugins["details"].to_string(), "keep class loaders alive");
}

/// The JVM's own sum of the sizes of its live objects.
fn live_bytes(app: &App) -> u64 {
    let histogram = app.rattach("inspectheap --json").json();
    let classes = items(&histogram["classes"]).iter();
    classes.map(|class| class["bytes"].as_u64().unwrap()).sum()
}

on_every_jdk!(each_leak_is_named_with_its_path);
fn each_leak_is_named_with_its_path(jdk: Jdk) {
    let app = jdk.start(LEAKS);
    let result = app.rattach("inspectheap --holders --json").json();
    assert_finds_the_leaks(&result);
    let finding = &result["findings"][1];
    assert_eq!(finding["kind"], "holder");
    assert_eq!(finding["severity"], "note");
    assert_eq!(finding["threads"][0], "courier");
    assert_has(
        finding["title"].as_str().unwrap(),
        " MB  thread \"courier\" > ThreadLocal",
    );
    assert_eq!(app.sandbox.list(""), ["lib"]);
    app.assert_unharmed();
}

#[test]
fn a_thread_that_dwarfs_the_others_is_named_apart() {
    let app = Jdk::default().start("leak-workers:40 leak-thread-local:6");
    let result = app.rattach("inspectheap --holders --json").json();
    holder(
        &result,
        "thread \"courier\" > ThreadLocal > LinkedList of 6,000 Parcel",
    );
    assert_near(&holder(&result, " Thread")["bytes"], 12_050_000);
}

#[test]
fn a_collection_of_collections_names_what_they_hold() {
    let app = Jdk::default().start("leak-nested:5");
    let result = app.rattach("inspectheap --holders --json").json();
    for (field, class) in [("BY_DEPOT", "Parcel"), ("BY_TENANT", "Session")] {
        let details = holder(&result, field)["details"].to_string();
        assert_has(&details, &format!("one is full of: 1,000 Leaks${class} ("));
    }
}

#[test]
fn a_chain_of_arrays_is_counted() {
    let app = Jdk::default().start("leak-chunks:20");
    let result = app.rattach("inspectheap --holders --json").json();
    holder(&result, "20,000 linked Object[]");
}

on_jdks!(sizes_are_those_of_the_heap: 8, 25);
fn sizes_are_those_of_the_heap(jdk: Jdk) {
    for layout in [
        "-XX:-UseCompressedOops",
        "-XX:-UseCompressedClassPointers",
        "-XX:+UseCompactObjectHeaders -XX:ObjectAlignmentInBytes=16",
        "-XX:+UseCompactObjectHeaders -XX:+UseZGC",
    ] {
        let java = jdk
            .java()
            .with("-XX:+IgnoreUnrecognizedVMOptions -Xshare:off");
        let app = java.with(layout).start("leak-static:80");
        let result = app.rattach("inspectheap --holders --json").json();
        assert_near(&result["heap"]["live_bytes"], live_bytes(&app));
    }
}

on_jdks!(a_file_is_read_however_it_was_saved: 25);
fn a_file_is_read_however_it_was_saved(jdk: Jdk) {
    let app = jdk.start(LEAKS);
    let sandbox = &app.sandbox;
    app.rattach("dumpheap plain").ok();
    app.rattach("dumpheap one-member.gz").ok();
    app.rattach("jcmd GC.heap_dump -gz=1 @/many-members.gz")
        .ok();
    app.rattach("dumpheap redacted --redact").ok();
    for line in [
        "rattach analyze plain --json",
        "rattach analyze one-member.gz --json",
        "rattach analyze redacted --json",
        "sh -c 'cat many-members.gz | rattach analyze - --json'",
    ] {
        assert_finds_the_leaks(&sandbox.run(line).json());
    }

    let text = sandbox.run("rattach analyze plain --html page.html").ok();
    assert!(text.starts_with("The heap has "), "{text}");
    assert_has(
        &text,
        " 11 MB  static Leaks.RECENT: ConcurrentHashMap of 60,000 entries\n",
    );
    assert!(!text.contains("Not checked"), "{text}");
    assert_has(
        &sandbox.read_text("page.html"),
        "LinkedList of 6,000 Parcel",
    );
    sandbox
        .run("rattach analyze plain --check")
        .fails(1, "no deadlock was looked for");

    for (name, cause) in [
        ("plain", "before its end record"),
        ("one-member.gz", "cut off"),
    ] {
        let whole = sandbox.read(name);
        sandbox.write("cut", &whole[..whole.len() / 2]);
        assert_eq!(
            sandbox.run("rattach analyze cut").fails(1, cause).stdout(),
            ""
        );
    }
    let mut damaged = sandbox.read("plain");
    let middle = damaged.len() / 2;
    damaged[middle..][..4000].fill(0x55);
    sandbox.write("damaged", damaged);
    sandbox
        .run("rattach analyze damaged")
        .fails(1, "the heap dump is malformed");
}

#[test]
fn a_directory_or_an_archive_gives_its_newest_heap_dump() {
    let app = Jdk::default().start("");
    let sandbox = &app.sandbox;
    sandbox.run("mkdir dumps").ok();
    app.rattach("dumpheap dumps/old.hprof").ok();
    let app = Jdk::default().start("leak-static:60");
    let new = sandbox.path("dumps/new.hprof");
    app.rattach(&format!("dumpheap {}", new.display())).ok();
    sandbox.run("tar cf dumps.tar dumps").ok();
    for input in ["dumps", "dumps.tar"] {
        let run = sandbox.run(&format!("rattach analyze {input} --json"));
        holder(&run.json(), "static Leaks.RECENT");
        assert_has(&run.stderr, "dumps/new.hprof");
    }
    sandbox.run("rm dumps/old.hprof").ok();
    sandbox.run("truncate -s 1M dumps/new.hprof").ok();
    sandbox
        .run("rattach analyze dumps")
        .fails(1, "before its end record");
}

#[test]
fn a_bundle_gives_its_threads_and_its_holders() {
    let app = Jdk::default().start(&format!("deadlock garbage:5 {LEAKS}"));
    app.rattach("collect --heap -o b.tar.gz").ok();
    let result = app.sandbox.run("rattach analyze b.tar.gz --json").json();
    assert_eq!(result["findings"][0]["kind"], "deadlock");
    assert_finds_the_leaks(&result);
    holder(&result, "a thread that runs Threads.");

    let whole = app.sandbox.read("b.tar.gz");
    app.sandbox
        .write("cut.tar.gz", &whole[..whole.len() - 100_000]);
    let text = app.sandbox.run("rattach analyze cut.tar.gz").ok();
    assert_has(&text, "wait for each other");
    assert_has(&text, "Not checked: who holds the memory: ");
}

on_jdks!(a_heap_that_ran_out_has_a_culprit: 8, 27);
fn a_heap_that_ran_out_has_a_culprit(jdk: Jdk) {
    let options = "-Xmx24m -XX:+HeapDumpOnOutOfMemoryError -XX:HeapDumpPath=oom.hprof";
    let app = jdk.java().with("-XX:+UseSerialGC").with(options).start("");
    app.type_line("leak-static:1000");
    app.await_log("Heap dump file created");
    let result = app.sandbox.run("rattach analyze oom.hprof --json").json();
    assert_eq!(result["heap"]["out_of_memory"], true);
    assert_eq!(result["findings"][0]["severity"], "problem");
    assert_has(
        descriptions(&result)[0],
        "static Leaks.RECENT: ConcurrentHashMap of ",
    );
}

on_jdks!(the_jvm_dumps_only_a_heap_that_cannot_be_read: 21);
fn the_jvm_dumps_only_a_heap_that_cannot_be_read(jdk: Jdk) {
    let app = jdk.start(LEAKS);
    let result = app.rattach("inspectheap --holders --top 2 --json").json();
    assert!(result["pause_millis"].is_u64());
    assert_eq!(descriptions(&result).len(), 2);
    app.rattach("inspectheap --holders --top 0")
        .fails(2, "--top 0");
    app.rattach("dumpheap -F heap.hprof").ok();
    assert!(!app.socket().exists());

    let app = jdk.java().with("-XX:+UseZGC").start(LEAKS);
    app.rattach("inspectheap --holders --force").fails(5, "ZGC");
    app.rattach("inspectheap --holders --max-pause 1s")
        .fails(5, "ZGC");
    assert!(!app.socket().exists());
    let run = app.rattach("inspectheap --holders --json");
    assert_finds_the_leaks(&run.json());
    assert_has(&run.stderr, "the JVM writes the heap dump itself");
    app.assert_unharmed();
}

on_jdks!(a_gcore_has_the_same_holders: 21);
fn a_gcore_has_the_same_holders(jdk: Jdk) {
    let app = dumpable(&jdk).start(LEAKS);
    gcore(&app);
    assert_finds_the_leaks(&on_core(&app, "inspectheap --holders --json").json());
    on_core(&app, "inspectheap").fails(2, "does not work on a core");
}

mod as_root {
    use super::*;

    #[test]
    fn the_limit_of_a_container_is_kept() {
        let app = Jdk::default().start("leak-local:2000");
        app.rattach("dumpheap heap.hprof").ok();
        let group =
            Cgroup::new("memory").limit(("memory.limit_in_bytes", "40M"), ("memory.max", "40M"));
        let line = format!("{} rattach analyze heap.hprof", group.wrapper());
        app.sandbox
            .run(&line)
            .fails(1, "too large to analyse here: that takes at least");
    }
}
