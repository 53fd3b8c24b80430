//! What `watch` sees with no option: collections that take over, a crash, and an OOM kill.

use serde_json::Value;

use crate::collect::unpack;
use crate::harness::*;
use crate::watch::Watch;

fn collected(watch: &Watch, reason: &str) -> String {
    let line = watch.next("collected");
    assert_eq!(line["reason"], reason);
    line["path"].as_str().unwrap().to_owned()
}

fn analyze(bundle: &str) -> Value {
    rattach(&format!("analyze --json {bundle}")).json()
}

#[test]
fn gc_thrash_is_collected_and_not_called_recovered() {
    for collector in ["Serial", "G1"] {
        let app = Jdk::default()
            .java()
            .with(&format!("-Xmx96m -XX:+Use{collector}GC"))
            .start("");
        let watch = Watch::of(&app, "");
        app.play("thrash");
        assert_has(
            watch.next("gc")["message"].as_str().unwrap(),
            "% of the time",
        );
        let path = collected(&watch, "gc");
        assert!(unpack(&path)["analysis.txt"].starts_with("Trigger  gc: collections take "));
        let analysis = analyze(&path);
        assert_eq!(analysis["vitals"]["trigger"]["event"], "gc");
        first_finding(&analysis, "gc", "problem");
    }
}

#[test]
fn heartbeats_that_thrash_costs_are_put_down_to_it() {
    let java = Jdk::default().java();
    let app = java
        .with("-Xmx32m -XX:+UseSerialGC -XX:+DisableAttachMechanism")
        .start("thrash");
    let thrashes = || {
        problems(&app.rattach("analyze --json").json())
            .iter()
            .any(|finding| finding["kind"] == "gc")
    };
    until("the heap to fill", thrashes);
    let watch = Watch::of(&app, "--misses 2");
    watch.next("gc");
    collected(&watch, "gc");
    // An analysis takes longer than two intervals.
    until("the thrash to last", thrashes);
    app.kill();
    watch.next("exited");
}

on_jdks!(a_crash_is_collected_with_its_redacted_report: 8, 17, 27);
fn a_crash_is_collected_with_its_redacted_report(jdk: Jdk) {
    let java = jdk
        .java()
        .under("prlimit --core=0 env API_TOKEN=hunter2hunter2");
    let app = java
        .with("-Ddb.password=swordfish99 -XX:ErrorFile=@/crash-%p.log")
        .start("");
    let watch = Watch::of(&app, "--exec 'echo $RATTACH_REASON >ran'");
    app.type_line("crash-native");
    assert_has(
        watch.next("crashed")["message"].as_str().unwrap(),
        "\"doomed\" crashed with SIGSEGV",
    );
    let path = collected(&watch, "crashed");
    watch.running.finish().ok();
    assert_eq!(app.sandbox.read_text("ran"), "crashed\n");

    assert_has(
        &app.sandbox.read_text(&format!("crash-{}.log", app.pid)),
        "swordfish99",
    );
    let bundle = unpack(&path);
    for (name, text) in &bundle {
        assert!(
            !text.contains("swordfish") && !text.contains("hunter2"),
            "{name}"
        );
    }
    assert_has(&bundle["hs_err.log"], "Crashes.fault(");
    assert_has(
        &bundle["analysis.txt"],
        "Crash: \"doomed\" crashed with SIGSEGV",
    );
    assert_has(
        &first_finding(&analyze(&path), "crash", "problem"),
        "libcrash.so",
    );
}

#[test]
fn neither_an_old_report_nor_a_link_makes_a_kill_a_crash() {
    let report = "#\n# A fatal error has been detected by the Java Runtime Environment:\n#\n\
        #  SIGSEGV (0xb) at pc=0x1, pid=1, tid=2\n#\n";
    for is_link in [false, true] {
        let app = Jdk::default().start("");
        let name = format!("hs_err_pid{}.log", app.pid);
        app.sandbox
            .write(if is_link { "elsewhere" } else { &name }, report);
        let watch = Watch::of(&app, "");
        if is_link {
            std::os::unix::fs::symlink("elsewhere", app.sandbox.path(&name)).unwrap();
        }
        app.kill();
        assert_eq!(
            watch.next("exited")["message"],
            "the JVM has exited on SIGKILL"
        );
        watch.running.finish().ok();
        assert!(app.sandbox.list("out").is_empty());
    }
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn an_oom_kill_is_collected() {
        let group =
            Cgroup::new("memory").limit(("memory.limit_in_bytes", "200M"), ("memory.max", "200M"));
        let java = Jdk::default().java().under(&group.wrapper());
        let app = java
            .with("-Xmx64m -XX:MaxDirectMemorySize=4g")
            .start("direct:135");
        // The CPU alarm shows that there have been observations.
        let watch = Watch::of(&app, "--cpu 1 --misses 1");
        app.play("spin");
        watch.next("cpu");
        assert_has(
            &unpack(collected(&watch, "cpu"))["observations.jsonl"],
            "rss_bytes",
        );
        app.type_line("direct:1500");
        assert_has(
            watch.next("killed")["message"].as_str().unwrap(),
            "of 200.0 MiB",
        );
        let text = first_finding(&analyze(&collected(&watch, "killed")), "memory", "problem");
        assert_has(&text, "OOM killer");
        assert_has(&text, "is direct buffers");
    }

    #[test]
    #[ignore = "needs root"]
    fn the_report_of_a_crash_outlasts_its_container() {
        let java = Jdk::default()
            .java()
            .under("prlimit --core=0")
            .under(&container(TMP));
        let app = java.under(&user(1000)).start("");
        let watch = Watch::of(&app, "");
        app.type_line("crash-native");
        watch.next("crashed");
        assert_has(
            &unpack(collected(&watch, "crashed"))["hs_err.log"],
            "Crashes.fault(",
        );
    }
}
