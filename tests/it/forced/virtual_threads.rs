//! Virtual threads from memory. `Thread.dump_to_file` on a quiet JVM is the oracle.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{cores, frames_of, threads_in};
use crate::command_line::TERMINAL;
use crate::harness::*;

/// Before JDK 24 each thread that waits inside `synchronized` keeps a carrier.
pub const CARRIERS: &str = "-Djdk.virtualThreadScheduler.parallelism=10";
const FORCED: &str = "threaddump --force --virtual --json";

fn virtual_threads(dump: &Value) -> BTreeMap<u64, &Value> {
    let mut found = BTreeMap::new();
    for thread in threads_in(dump) {
        if thread["kind"] == "virtual" {
            let earlier = found.insert(thread["id"].as_u64().unwrap(), thread);
            assert_eq!(earlier, None);
        }
    }
    found
}

/// A frame without its module, which the two dumps write in different places.
fn plain(frame: &str) -> String {
    let (method, place) = frame.split_once('(').unwrap();
    let [method, place] = [method, place].map(|part| part.rsplit('/').next().unwrap());
    format!("{method}({place}")
}

/// The threads of `Thread.dump_to_file` that are virtual, as its JSON has them.
fn oracle(rattach: impl Fn(&str) -> Run, read: impl Fn(&str) -> Vec<u8>) -> BTreeMap<u64, Value> {
    rattach("jcmd Thread.dump_to_file -overwrite -format=json @/all").ok();
    let all: Value = serde_json::from_slice(&read("all")).unwrap();
    let platform = rattach("threaddump --json").json();
    let mut found = BTreeMap::new();
    for container in items(&all["threadDump"]["threadContainers"]) {
        for thread in items(&container["threads"]) {
            let id: u64 = thread["tid"].to_string().trim_matches('"').parse().unwrap();
            if !threads_in(&platform).iter().any(|known| known["id"] == id) {
                found.insert(id, thread.clone());
            }
        }
    }
    found
}

/// Each lock of a thread as its relation and the end of its class.
fn locks_of(dump: &Value, name: &str) -> Vec<String> {
    let mut locks = Vec::new();
    for lock in items(&thread_named(dump, name)["locks"]) {
        let class = lock["class"].as_str().unwrap().rsplit('$').next().unwrap();
        locks.push(format!("{} {class}", lock["relation"].as_str().unwrap()));
    }
    locks
}

fn assert_equals_oracle(app: &App) {
    assert_equals_oracle_through(
        |arguments| app.rattach(arguments),
        |name| app.sandbox.read(name),
    );
}

/// `rattach` runs the binary on one JVM, wherever that is, and `read` reads a file in its
/// directory.
pub fn assert_equals_oracle_through(rattach: impl Fn(&str) -> Run, read: impl Fn(&str) -> Vec<u8>) {
    // The oracle comes second, because the JVM changes the chunks that it walks.
    let dump = rattach(FORCED).json();
    let ours = virtual_threads(&dump);
    let theirs = oracle(&rattach, read);
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    assert_eq!(ours.len(), 17);
    for (id, thread) in ours {
        let expected = &theirs[&id];
        assert_eq!(thread["name"], expected["name"]);
        assert_eq!(thread["truncated"], Value::Null, "{thread:#}");
        let frames = items(&expected["stack"]).iter();
        assert_eq!(
            Vec::from_iter(frames_of(thread).into_iter().map(plain)),
            Vec::from_iter(frames.map(|frame| plain(frame.as_str().unwrap()))),
        );
        if expected["state"].is_string() {
            assert_eq!(thread["state"], expected["state"], "{thread:#}");
        }
    }
    for round in ["cold", "warm"] {
        let locks = |name| locks_of(&dump, &format!("{round}-{name}"));
        assert_eq!(locks("holder"), ["holds Wanted", "holds Outer"]);
        assert_eq!(locks("blocked"), ["enters Wanted", "holds Outer"]);
        assert_eq!(locks("waiter"), ["waits_on Signal", "holds Inner"]);
        assert_eq!(locks("parker"), ["parks_on NonfairSync"]);
        assert_eq!(locks("owner"), ["holds NonfairSync"]);
        let first_lock = |name| &thread_named(&dump, &format!("{round}-{name}"))["locks"][0]["id"];
        assert_eq!(first_lock("holder"), first_lock("blocked"));
        assert_eq!(first_lock("owner"), first_lock("parker"));
    }
}

fn assert_reads_before_and_after_collections(jdk: &Jdk, options: &str) {
    println!("{options}");
    let java = jdk.java().with(CARRIERS).with("--enable-preview");
    let app = java.with(options).start("virtual-waits");
    assert_equals_oracle(&app);
    app.play("gc");
    assert_equals_oracle(&app);
    app.assert_unharmed();
}

on_jdks!(every_wait_reads_as_the_jvm_tells_it: 21, 25, 26, 27, next);
fn every_wait_reads_as_the_jvm_tells_it(jdk: Jdk) {
    for options in [
        "-XX:+UseG1GC -Xbatch",
        "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xbatch",
        "-XX:+UseParallelGC -XX:-UseCompressedOops -Xint",
    ] {
        assert_reads_before_and_after_collections(&jdk, options);
    }
}

on_jdks!(concurrent_collectors_and_compact_headers_are_read: 21, 25, 27);
fn concurrent_collectors_and_compact_headers_are_read(jdk: Jdk) {
    let third = match jdk.version {
        21 => "-XX:+UseZGC -XX:+ZGenerational",
        _ => "-XX:+UseG1GC -XX:+UseCompactObjectHeaders -XX:-TieredCompilation -Xbatch",
    };
    for options in ["-XX:+UseZGC", "-XX:+UseShenandoahGC", third] {
        assert_reads_before_and_after_collections(&jdk, options);
    }
}

on_jdks!(deadlocks_are_found_by_every_way: 21, 25, 27);
fn deadlocks_are_found_by_every_way(jdk: Jdk) {
    let scenes = "virtual-deadlock virtual-lock-deadlock virtual-platform-deadlock";
    let app = jdk.java().with(CARRIERS).start(scenes);
    let text = app.rattach("threaddump --force --virtual").ok();
    assert_has(&text, "Found 3 deadlocks");
    app.sandbox.write("dump", text);
    app.rattach("collect -o b.tar.gz").ok();
    let pid = app.pid;
    for line in [
        &format!("{pid} analyze"),
        &format!("{pid} analyze --force"),
        "analyze dump",
        "analyze b.tar.gz",
    ] {
        let run = app.sandbox.run(&format!("rattach {line} --check --json"));
        assert_eq!(run.code, 10, "{line}: {}", run.stderr);
        let analysis: Value = serde_json::from_slice(&run.bytes).unwrap();
        let mut cycles = deadlocked(&analysis);
        cycles.sort();
        let expected = ["kinds", "locks", "virtual"].map(|s| [format!("{s}-a"), format!("{s}-b")]);
        assert_eq!(cycles, expected, "{line}");
        assert_eq!(analysis["virtual_threads"], 5, "{line}");
        assert_eq!(analysis["incomplete"], false, "{line}");
        assert!(!analysis["unchecked"].to_string().contains("virtual"));
    }
    app.assert_unharmed();
}

on_jdks!(a_mounted_thread_appears_once: 21, 25, 27);
fn a_mounted_thread_appears_once(jdk: Jdk) {
    let dump = jdk.start("virtual-spin").rattach(FORCED).json();
    let spinner = thread_named(&dump, "virtual-spinner");
    assert_has(frames_of(spinner)[0], "Threads.burn(");
    assert_eq!(dump.to_string().matches("Threads.burn(").count(), 1);
    let is_its_carrier = |thread: &&Value| thread["carrying"] == spinner["id"];
    let carrier = threads_in(&dump).iter().find(is_its_carrier).unwrap();
    assert_has(frames_of(carrier)[0], "Continuation.run(");
}

on_jdks!(busy_threads_get_no_wrong_stack_and_no_deadlock: 21, 25);
fn busy_threads_get_no_wrong_stack_and_no_deadlock(jdk: Jdk) {
    let app = jdk.start("virtual-named-turns:400");
    for _ in 0..10 {
        let dump = app.rattach(FORCED).json();
        assert_eq!(dump["deadlocks"], json!([]));
        let threads = virtual_threads(&dump);
        assert_eq!(threads.len(), 400);
        let mut whole = 0;
        for thread in threads.values() {
            let frames = frames_of(thread).join("\n");
            let is_even = thread["name"].as_str().unwrap().starts_with("even");
            let others = if is_even { ".odd(" } else { ".even(" };
            assert!(!frames.contains(others), "{thread:#}");
            if thread["truncated"].is_null() && !frames.is_empty() {
                assert_has(frames.lines().last().unwrap(), "VirtualThread.run(");
                whole += 1;
            }
        }
        assert!(whole > 300, "{whole}");
    }
}

#[test]
#[ignore = "needs the JDK matrix"]
fn the_command_that_can_crash_is_never_sent_unasked_on_jdk25() {
    let app = Jdk::of(25).start("virtual-turns:2000");
    for command in [
        "threaddump --virtual",
        "threaddump --virtual --json",
        "analyze --check",
        "collect -o b.tar.gz",
    ] {
        let run = app.rattach(&format!("-v {command}"));
        run.ok();
        assert_has(&run.stderr, "its memory");
        assert!(
            !run.stderr.contains("Thread.dump_to_file -"),
            "{}",
            run.stderr
        );
    }
    let files = crate::collect::unpack(app.sandbox.path("b.tar.gz"));
    assert_has(&files["analysis.txt"], "2000 virtual");
    app.assert_unharmed();
}

on_jdks!(only_a_terminal_hears_that_they_are_left_out: 21);
fn only_a_terminal_hears_that_they_are_left_out(jdk: Jdk) {
    let app = jdk.start("idle");
    let is_told = |command| {
        app.rattach_under(TERMINAL, command)
            .ok()
            .contains("--virtual adds")
    };
    assert!(!is_told("threaddump"));
    app.play("virtual:3");
    assert!(is_told("threaddump"));
    assert!(!is_told("threaddump --virtual"));
    assert_eq!(app.rattach("threaddump").stderr, "");
}

on_jdks!(untracked_threads_are_not_passed_off_as_checked: 25);
fn untracked_threads_are_not_passed_off_as_checked(jdk: Jdk) {
    let app = jdk
        .java()
        .with("-Djdk.trackAllThreads=false")
        .start("virtual:3");
    assert_has(&app.rattach("analyze").ok(), "Not checked: virtual threads");
}

on_jdks!(without_memory_the_jvm_is_asked_unless_that_can_crash_it: 21, 25, 27);
fn without_memory_the_jvm_is_asked_unless_that_can_crash_it(jdk: Jdk) {
    let app = crate::counters::unreadable(&jdk).start("virtual:20");
    let analysis = app.rattach("analyze --json").json();
    let unchecked = analysis["unchecked"].to_string();
    if jdk.version == 25 {
        let run = app.rattach("threaddump --virtual");
        assert_eq!(run.fails(5, "JDK-8364343").stdout(), "");
        assert_has(&run.stderr, "cannot read the memory");
        assert_has(&unchecked, "virtual threads");
    } else {
        assert_eq!(analysis["virtual_threads"], 20);
        let lacks_locks = unchecked.contains("the locks of virtual threads");
        assert_eq!(lacks_locks, jdk.version == 21);
    }
}

on_jdks!(deadlocks_are_found_while_the_heap_moves: 25);
fn deadlocks_are_found_while_the_heap_moves(jdk: Jdk) {
    for collector in ["G1", "Z", "Shenandoah"] {
        let java = jdk.java().with(&format!("-Xmx512m -XX:+Use{collector}GC"));
        let app = java.start("virtual:100 virtual-deadlock virtual-lock-deadlock allocate");
        // A reading that finds no time between two collections says so in its title.
        eventually("a whole reading", || {
            let dump = app.rattach(FORCED).json();
            if !dump["vm"]
                .as_str()
                .unwrap()
                .contains("with virtual threads (")
            {
                return None;
            }
            assert_eq!(virtual_threads(&dump).len(), 104, "{collector}");
            assert_eq!(deadlocked(&dump).len(), 2, "{collector}");
            Some(())
        });
    }
}

on_jdks!(a_core_has_them_too: 25);
fn a_core_has_them_too(jdk: Jdk) {
    let app = cores::dumpable(&jdk).start("virtual:20 virtual-lock-deadlock");
    cores::gcore(&app);
    let dump = cores::on_core(&app, "threaddump --virtual --json").json();
    let live = app.rattach(FORCED).json();
    assert_eq!(virtual_threads(&dump), virtual_threads(&live));
    let analysis = cores::on_core(&app, "analyze --json").json();
    assert_eq!(analysis["virtual_threads"], 22);
    assert_eq!(deadlocked(&analysis), [["locks-a", "locks-b"]]);
}
