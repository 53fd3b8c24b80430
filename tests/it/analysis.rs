//! `threaddump --json`, `top` and `analyze` on live JVMs.

use serde_json::{Value, json};

use crate::harness::*;

on_every_jdk!(odd_names_come_back_whole);
fn odd_names_come_back_whole(jdk: Jdk) {
    let app = jdk.start("names");
    for options in ["", "-l -e", "--force"] {
        let dump = app.rattach(&format!("threaddump --json {options}")).json();
        for name in ["say \"hi\" #9 prio=1", "two\nlines", "", "smile 😀"] {
            let thread = thread_named(&dump, name);
            assert_eq!(thread["state"], "WAITING");
            assert_has(
                thread["frames"][2].as_str().unwrap(),
                "Threads.rest(Threads.java:",
            );
        }
    }
}

on_every_jdk!(a_healthy_server_has_no_findings);
fn a_healthy_server_has_no_findings(jdk: Jdk) {
    let app = jdk.start("idle threads:30 names");
    let live = app.rattach("analyze --check --json").json();
    assert_eq!(live["findings"], json!([]));
    assert_eq!(live["blockers"], json!([]));
    assert_eq!(
        live["groups"][0]["pools"],
        json!([{"name": "worker-*", "count": 30}])
    );
    let text = app.rattach("analyze --count 1").ok();
    assert_has(&text, " resident: heap ");
    assert_has(&text, "\nNo findings.\nLooked for: deadlocks, ");
    assert_has(
        &text,
        " idle, or the JVM's own: worker-* ×30, pool-1-thread-* ×12, ",
    );
    assert!(!text.contains("Not checked"), "{text}");
    assert!(text.lines().count() <= 40, "{text}");
    assert_eq!(over_three_dumps(&app, "ping")["findings"], json!([]));
    app.assert_unharmed();
}

on_every_jdk!(every_kind_of_deadlock_is_found);
fn every_kind_of_deadlock_is_found(jdk: Jdk) {
    let app = jdk.start("deadlock lock-deadlock mixed-deadlock class-deadlock");
    let expected = [
        ["class-a", "class-b"],
        ["lock-a", "lock-b"],
        ["mixed-a", "mixed-b"],
        ["monitor-a", "monitor-b"],
    ];
    let analysis = eventually("the class deadlock", || {
        let found = app.rattach("analyze --count 1 --json").json();
        (deadlocked(&found).len() >= expected.len()).then_some(found)
    });
    assert_eq!(deadlocked(&analysis), expected);
    assert_eq!(analysis["deadlocks"][0]["blocks"], 1);
    assert_eq!(analysis["findings"][0]["kind"], "deadlock");
    let is_likely = analysis["findings"].to_string().contains("it is likely");
    assert_eq!(is_likely, jdk.version < 17);
    // Without -l, only the JVM's own report names the owners of the locks.
    assert_eq!(
        deadlocked(&app.rattach("threaddump --json").json()),
        expected[usize::from(is_likely)..]
    );
    assert_eq!(app.rattach("analyze --count 1 --check").code, 10);
    assert_eq!(app.rattach("analyze --count 1").code, 0);
}

on_every_jdk!(the_one_slow_request_is_named);
fn the_one_slow_request_is_named(jdk: Jdk) {
    let app = jdk.start("idle blocker:40");
    let text = app.rattach("analyze").ok();
    let (_, findings) = text.split_once("\n\n").unwrap();
    let first = findings.lines().next().unwrap();
    assert!(
        first.starts_with("Blocker: \"http-exec-0\", in Locks.queryDatabase(Locks.java:"),
        "{text}"
    );
    assert!(first.ends_with("blocks 40 threads"), "{text}");
    assert_has(&text, "http-exec-* ×40");
    let blockers = &app.rattach("analyze --count 1 --json").json()["blockers"];
    assert_eq!(items(blockers).len(), 1);
    assert_eq!(blockers[0]["thread"], "http-exec-0");
    assert_eq!(blockers[0]["blocks"], 40);
    let folded = app.rattach("analyze --folded").ok();
    let is_blocked_stack = |line: &str| {
        line.starts_with("java.lang.Thread.run;") && line.ends_with(";Locks.handle 40")
    };
    assert!(folded.lines().any(is_blocked_stack), "{folded}");
}

#[test]
fn a_lock_without_a_known_owner_is_a_finding_that_says_why() {
    let text = Jdk::default()
        .start("upgrade")
        .rattach("analyze --check")
        .ok();
    assert!(
        text.contains("\nContention: 1 thread waiting for ReentrantReadWriteLock <"),
        "{text}"
    );
    assert!(
        text.contains("a reader that asks for the write lock"),
        "{text}"
    );
}

fn over_three_dumps(app: &App, between: &str) -> Value {
    for name in ["1", "2", "3"] {
        app.play(between);
        app.sandbox.write(name, &app.rattach("threaddump").bytes);
    }
    app.sandbox.run("rattach analyze 1 2 3 --json").json()
}

#[test]
fn several_dumps_show_what_stands_still_and_what_grows() {
    let analysis = over_three_dumps(&Jdk::default().start("idle spin blocker:2"), "threads:5");
    let stuck: Vec<_> = items(&analysis["stuck"])
        .iter()
        .map(|stuck| stuck["thread"].as_str().unwrap())
        .collect();
    assert_eq!(
        stuck,
        [
            "spinner-with-a-name-longer-than-the-kernel-keeps",
            "http-exec-0",
            "http-exec-1",
            "http-exec-2"
        ]
    );
    assert_eq!(analysis["dumps"], 3);
    assert_eq!(
        analysis["growing_pools"],
        json!([{"pool": "worker-*", "from": 5, "to": 15}])
    );
}

on_jdks!(virtual_threads_are_fetched: 21, 25, 26, 27, next);
fn virtual_threads_are_fetched(jdk: Jdk) {
    let app = jdk.start("virtual:5000 names virtual-deadlock");
    let analysis = app.rattach("analyze --json").json();
    assert_eq!(analysis["virtual_threads"], 5002);
    assert_eq!(
        analysis["groups"][0]["pools"],
        json!([{"name": "request-*", "count": 5000}])
    );
    assert_eq!(deadlocked(&analysis), [["virtual-a", "virtual-b"]]);
    assert_has(
        &app.rattach("threaddump --virtual").ok(),
        "\"request-4999\" ",
    );
    let dump = app.rattach("threaddump --virtual --json").json();
    assert_eq!(thread_named(&dump, "request-7")["kind"], "virtual");
    app.assert_unharmed();
}

on_jdks!(both_file_formats_are_read: 21, 25, 26, 27, next);
fn both_file_formats_are_read(jdk: Jdk) {
    let app = jdk.start("virtual:50 idle");
    for format in ["plain", "json"] {
        app.rattach(&format!(
            "jcmd Thread.dump_to_file -format={format} @/{format}"
        ))
        .ok();
        let analysis = app
            .sandbox
            .run(&format!("rattach analyze {format} --json"))
            .json();
        assert_eq!(analysis["virtual_threads"], 50);
        assert_eq!(analysis["incomplete"], false);
        assert_eq!(analysis["findings"], json!([]));
    }
}

fn assert_top_finds_the_spinner(app: &App) {
    let name = "spinner-with-a-name-longer-than-the-kernel-keeps";
    let spinner = app.tid_of(name).unwrap();
    let top = app.rattach("top --interval 500ms --json").json();
    let hot = thread_named(&top, name);
    assert_eq!(hot["tid"], json!(spinner));
    assert_eq!(hot["state"], "RUNNABLE");
    let share = hot["cpu_percent"].as_f64().unwrap();
    assert!(share > 0.0);
    assert!(share <= 100.0);
    assert_has(hot["frames"][0].as_str().unwrap(), "Threads.burn(");
}

on_every_jdk!(top_names_the_thread_that_is_busy_now);
fn top_names_the_thread_that_is_busy_now(jdk: Jdk) {
    let app = jdk.start("spin");
    assert_top_finds_the_spinner(&app);
    let tables = app.rattach("top --interval 200ms --count 2 -n 1").ok();
    assert_eq!(tables.matches("CPU%").count(), 2);
}

#[test]
fn top_shows_the_jvms_own_threads() {
    let app = Jdk::default()
        .java()
        .with("-XX:+UseSerialGC")
        .start("heap:100 churn");
    until("the collector to be busy", || {
        let table = app.rattach("top --interval 300ms").ok();
        table.contains("VM Thread")
    });
}

mod as_root {
    use super::*;

    on_matrix_jdks!(top_and_analyze_see_into_a_container);
    fn top_and_analyze_see_into_a_container(jdk: Jdk) {
        let app = jdk
            .java()
            .under(&container(TMP))
            .under(&user(1000))
            .start("spin");
        assert_top_finds_the_spinner(&app);
        assert!(!app.rattach("analyze").ok().contains("Not checked: virtual"));
        app.assert_unharmed();
    }
}

on_jdks!(virtual_threads_that_wait_for_each_others_class_are_not_passed_over: 21, 25, 27);
fn virtual_threads_that_wait_for_each_others_class_are_not_passed_over(jdk: Jdk) {
    let java = jdk
        .java()
        .with("-Djdk.virtualThreadScheduler.parallelism=4");
    let app = java.start("virtual-class-deadlock");
    until("the wait to show", || {
        let analysis = app.rattach("analyze --json").json();
        deadlocked(&analysis) == [["class-a", "class-b"]]
    });
}

on_jdks!(untracked_virtual_threads_fail_the_check: 25);
fn untracked_virtual_threads_fail_the_check(jdk: Jdk) {
    let app = jdk
        .java()
        .with("-Djdk.trackAllThreads=false")
        .start("virtual-lock-deadlock");
    let run = app.rattach("analyze --check -q");
    assert_has(
        &run.fails(1, "not all virtual threads").stdout(),
        "does not track them all",
    );
}

#[test]
fn a_blocker_that_sleeps_is_not_called_idle() {
    let app = Jdk::default().start("blocker:4");
    let text = app.rattach("analyze --count 1").ok();
    assert_has(&text, "1  TIMED_WAITING  http-exec-0\n");
    let idle = text.lines().find(|line| line.contains("  idle")).unwrap();
    assert!(!idle.contains("http-exec"), "{text}");
}
