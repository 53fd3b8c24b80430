//! The `hs_err` files of real crashes.

use serde_json::Value;

use crate::dump_files::{DUMP, analyze, each_line};
use crate::harness::*;

const REPORT: &str = include_str!("../../fixtures/dumps/hs_err.txt");
const TITLE: &str = "\"doomed\" crashed with SIGSEGV at address 0x10 in libcrash.so";

/// The analysis of the report that a scene leaves.
fn crash(jdk: &Jdk, options: &str, scene: &str) -> Value {
    let java = jdk.java().under("prlimit --core=0");
    let app = java
        .with("-Xmx64m -XX:ErrorFile=hs_err.log")
        .with(options)
        .start("");
    app.type_line(scene);
    until("the JVM to die", || !app.is_alive());
    let analysis = app.sandbox.run("rattach analyze hs_err.log --json").json();
    assert_eq!(analysis["findings"][0]["kind"], "crash");
    assert_eq!(analysis["incomplete"], false);
    analysis
}

fn finding(analysis: &Value) -> String {
    analysis["findings"][0].to_string()
}

on_every_jdk!(a_crash_report_gives_signal_thread_stack_and_heap);
fn a_crash_report_gives_signal_thread_stack_and_heap(jdk: Jdk) {
    let native = crash(&jdk, "", "crash-native");
    assert_eq!(native["findings"][0]["title"], TITLE);
    for part in [
        "Java_Crashes_fault [libcrash.so",
        "at Crashes.fault(",
        "Heap: ",
    ] {
        assert_has(&finding(&native), part);
    }
    assert_eq!(native["crash"]["heap_max"], 64 << 20);
    assert!(native["threads"].as_u64().unwrap() > 8);

    let full = crash(&jdk, "-XX:+CrashOnOutOfMemoryError", "crash-memory");
    assert_has(
        &finding(&full),
        "aborted the JVM (SIGABRT): OutOfMemory encountered",
    );
    assert_has(&finding(&full), "at Crashes.lambda$outOfMemory");
}

on_jdks!(a_crash_report_may_be_of_compiled_code_or_of_native_memory: 8, 17, 27);
fn a_crash_report_may_be_of_compiled_code_or_of_native_memory(jdk: Jdk) {
    let compiled = crash(&jdk, "-Xbatch", "crash-unsafe:100000");
    assert_eq!(compiled["crash"]["library"], Value::Null);
    assert_has(&finding(&compiled), "at Crashes.lambda$inUnsafe");

    let sandbox = Sandbox::new();
    let java = jdk.home.join("bin/java");
    let options = "-Xms2g -Xmx2g -XX:ErrorFile=hs_err.log -version";
    sandbox.run(&format!(
        "prlimit --core=0 --data=300000000 {} {options}",
        java.display()
    ));
    let starved = sandbox.run("rattach analyze hs_err.log --json").json();
    assert_has(
        &finding(&starved),
        "ran out of native memory: Native memory allocation (mmap) failed",
    );
    assert_eq!(starved["crash"]["signal"], Value::Null);
}

#[test]
fn a_crash_report_survives_logs_and_pastes() {
    let clean = analyze(REPORT);
    assert_eq!(clean["findings"][0]["title"], TITLE);
    let logged = each_line(REPORT, |n, line| format!("2027-01-02T14:35:30.{n}Z {line}"));
    let rendered = each_line(REPORT, |_, line| line.trim_start_matches(['#', ' ']).into());
    for variant in [logged, rendered, REPORT.replace('\n', "\r\n\r\n")] {
        assert_eq!(
            analyze(&variant)["findings"],
            clean["findings"],
            "{variant}"
        );
    }
}

#[test]
fn a_crash_in_a_log_hides_no_dump_and_no_dump_hides_it() {
    let opening = &REPORT[..REPORT.find("-----").unwrap()];
    for log in [
        [DUMP, opening],
        [opening, DUMP],
        [DUMP, REPORT],
        [REPORT, DUMP],
    ] {
        let analysis = analyze(log.concat());
        assert_has(&finding(&analysis), "crashed with SIGSEGV");
        assert_eq!(analysis["threads"], analyze(DUMP)["threads"]);
        assert_eq!(deadlocked(&analysis).len(), 2);
    }
}
