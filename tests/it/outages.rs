//! Outages that are no cycle of locks, in live JVMs and in files.

use serde_json::{Value, json};

use crate::harness::*;

fn analyze(app: &App) -> Value {
    app.rattach("analyze --interval 150ms --json").json()
}

on_jdks!(a_pool_that_waits_for_its_own_tasks_is_starved: 8, 21, 27);
fn a_pool_that_waits_for_its_own_tasks_is_starved(jdk: Jdk) {
    let app = jdk.start("idle starved-pool");
    until("the tasks to wait", || {
        app.rattach("threaddump")
            .ok()
            .matches("FutureTask.get")
            .count()
            == 4
    });
    let text = first_finding(&analyze(&app), "saturation", "problem");
    assert_has(&text, "every thread of pool-2-thread-* waits for a task");
    assert_has(&text, "its queue has 4 tasks");
}

#[test]
fn workers_that_all_take_from_a_queue_are_idle_unless_tasks_wait_for_them() {
    let app = Jdk::default().start("empty-queue:4");
    assert_eq!(analyze(&app)["findings"], json!([]));
    app.play("empty-queue:10");
    let text = first_finding(&analyze(&app), "saturation", "problem");
    assert_has(&text, "are busy\n4 wait for something to arrive in ");
    assert_has(&text, "its queue has 6 tasks");
}

#[test]
fn a_full_pool_is_a_problem_only_if_tasks_wait_for_it() {
    let app = Jdk::default().start("slow-pool:4");
    assert_no_problem(&analyze(&app));
    app.play("slow-pool:10");
    let text = first_finding(&analyze(&app), "saturation", "problem");
    assert_has(
        &text,
        "4 of 4 pool-2-thread-* are busy\n4 sleep in Outages.callPartner(",
    );
    assert_has(&text, "its queue has 6 tasks");
}

#[test]
fn a_pool_of_connections_that_no_table_knows_is_seen_to_be_exhausted() {
    let analysis = analyze(&Jdk::default().start("lost-permits"));
    let text = first_finding(&analysis, "pool_exhausted", "problem");
    assert_has(&text, "6 threads wait for a pooled connection");
    assert_has(&text, "a leak?");
    assert_eq!(items(&analysis["findings"][0]["threads"]).len(), 6);
}

#[test]
fn waiters_that_poll_an_empty_pool_are_not_said_to_have_moved() {
    let app = Jdk::default().start("polled-pool");
    // A dump may catch a waiter between two sleeps.
    until("the pool to be called exhausted", || {
        let text = app.rattach("analyze --interval 150ms").ok();
        text.contains("Pool exhausted") && text.contains("most did so in every dump")
    });
}

#[test]
fn threads_that_each_wait_for_their_own_semaphore_share_no_pool() {
    let app = Jdk::default().start("own-signals");
    assert_no_problem(&analyze(&app));
}

#[test]
fn a_shared_semaphore_is_exhausted_only_if_it_holds_up_tasks() {
    let app = Jdk::default().start("shared-signal permit-tasks:4");
    let analysis = analyze(&app);
    assert_no_problem(&analysis);
    let text = first_finding(&analysis, "pool_exhausted", "note");
    assert_has(&text, "they may be idle");
    app.play("permit-tasks:10");
    let text = first_finding(&analyze(&app), "pool_exhausted", "problem");
    assert_has(&text, "4 threads wait for a permit of a Semaphore");
}

on_jdks!(pinned_carriers_are_found: 21);
fn pinned_carriers_are_found(jdk: Jdk) {
    let java = jdk
        .java()
        .with("-Djdk.virtualThreadScheduler.parallelism=2");
    assert_no_problem(&analyze(&java.start("pinned:1")));
    let text = first_finding(&analyze(&java.start("pinned:2")), "pinned", "problem");
    assert_has(&text, "all 2 carriers");
    assert_has(&text, "with no carrier: 1 virtual thread");
}

#[test]
fn an_exit_inside_a_shutdown_hook_is_likely_a_deadlock() {
    let app = Jdk::default().start("exit-in-hook");
    let analysis = analyze(&app);
    assert_has(&first_finding(&analysis, "deadlock", "problem"), "likely");
    assert_eq!(deadlocked(&analysis), [["hook", "quitter"]]);
    assert_eq!(problems(&analysis).len(), 1);
}

on_jdks!(neither_a_turn_to_accept_nor_a_brief_wait_is_a_problem: 8, 25);
fn neither_a_turn_to_accept_nor_a_brief_wait_is_a_problem(jdk: Jdk) {
    let app = jdk.start("acceptors");
    let analysis = analyze(&app);
    assert_eq!(analysis["findings"], json!([]));
    assert_eq!(analysis["blockers"], json!([]));
    app.play("turns:16");
    assert_no_problem(&app.rattach("analyze --json").json());
}

on_jdks!(a_hot_thread_is_named: 8, 25);
fn a_hot_thread_is_named(jdk: Jdk) {
    let app = jdk.start("spin");
    for options in ["", "--force"] {
        let analysis = app.rattach(&format!("analyze --json {options}")).json();
        let text = first_finding(&analysis, "hot", "note");
        assert_has(
            &text,
            "\"spinner-with-a-name-longer-than-the-kernel-keeps\" uses ",
        );
        assert_has(&text, "in Threads.burn(");
    }
}

fn analyze_file(name: &str) -> Value {
    let path = format!("{}/fixtures/findings/{name}", env!("CARGO_MANIFEST_DIR"));
    rattach(&format!("analyze --json '{path}'")).json()
}

#[test]
fn dumps_of_healthy_servers_show_no_problem() {
    for server in ["activemq-idle", "jetty-wiremock-idle", "solr-idle"] {
        assert_eq!(
            analyze_file(&format!("{server}.txt.gz"))["findings"],
            json!([]),
            "{server}"
        );
    }
    assert_eq!(analyze_file("idle-called-stuck.txt")["findings"], json!([]));
    assert_no_problem(&analyze_file("spark-busy-healthy.txt.gz"));
}

#[test]
fn a_single_file_names_its_cause() {
    for (name, kind, severity, part) in [
        (
            "clinit-superclass-jdk17",
            "deadlock",
            "problem",
            "it is likely that",
        ),
        (
            "connection-pool-empty",
            "pool_exhausted",
            "problem",
            "from shop.Orders.find(",
        ),
        (
            "pool-starvation",
            "saturation",
            "problem",
            "every thread of jobs-*",
        ),
        (
            "hot-thread-one-dump",
            "hot",
            "note",
            "\"matcher\" uses a whole core",
        ),
        (
            "carriers-all-pinned-virtual",
            "pinned",
            "problem",
            "all 2 carriers",
        ),
    ] {
        let analysis = analyze_file(&format!("{name}.txt"));
        assert_has(&first_finding(&analysis, kind, severity), part);
        assert_eq!(analysis["vitals"], Value::Null);
    }
}

#[test]
fn a_jvm_that_ends_meanwhile_is_analysed_as_far_as_it_came() {
    let app = Jdk::default().start("deadlock");
    let mut running = app.spawn_rattach("-v analyze --interval 1h --json");
    let mut lines = running.stderr_lines();
    assert!(lines.any(|line| line.contains("took dump 1")));
    app.kill();
    assert!(lines.any(|line| line.ends_with("after 1 dump")));
    first_finding(&running.finish().json(), "deadlock", "problem");
}
