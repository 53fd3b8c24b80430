//! `profile`, on threads that spend known shares of their time in known places.

use std::collections::BTreeMap;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::harness::*;

fn profile(app: &App, options: &str) -> Value {
    app.rattach(&format!("profile {options} --json")).json()
}

fn total_percent(profile: &Value, method: &str) -> f64 {
    let mut methods = items(&profile["methods"]).iter();
    let found = methods.find(|found| found["method"] == method);
    found.map_or(0.0, |found| found["total_percent"].as_f64().unwrap())
}

/// Adds up short profiles until the stacks with `method` have this many samples.
fn folded(app: &App, options: &str, method: &str, samples: u64) -> BTreeMap<String, u64> {
    let mut stacks = BTreeMap::new();
    until("enough samples", || {
        let run = app.rattach(&format!("profile 500ms --folded {options}"));
        for line in run.ok().lines() {
            let (stack, count) = line.rsplit_once(' ').unwrap();
            *stacks.entry(stack.to_owned()).or_default() += count.parse::<u64>().unwrap();
        }
        assert_eq!(run.stderr, "");
        count(&stacks, method) >= samples
    });
    stacks
}

fn count(stacks: &BTreeMap<String, u64>, part: &str) -> u64 {
    let matching = stacks.iter().filter(|(stack, _)| stack.contains(part));
    matching.map(|(_, count)| count).sum()
}

/// With 2,000 samples, chance alone is off by three points once in a hundred runs. More samples
/// mend that, and do not mend a bias.
#[test]
#[ignore = "needs both cores"]
fn the_phases_of_short_requests_get_their_shares_when_run_alone() {
    let launch = Jdk::default().java().with("-XX:+UseG1GC");
    let app = launch.start("threads:100 phases:4");
    let mut samples = [0.0; 3];
    until("the right shares", || {
        let profile = profile(&app, "2s --rate 1000");
        for (sum, phase) in samples.iter_mut().zip(["parse", "query", "render"]) {
            let share = total_percent(&profile, &format!("Phases.{phase}")) / 100.0;
            *sum += share * profile["samples"].as_f64().unwrap();
        }
        println!("{samples:?}");
        let all: f64 = samples.iter().sum();
        let mut shares = samples.iter().zip([60.0, 30.0, 10.0]);
        all >= 2000.0 && shares.all(|(found, share)| (100.0 * found / all - share).abs() < 3.0)
    });
}

on_every_jdk!(classes_and_code_may_come_and_go);
fn classes_and_code_may_come_and_go(jdk: Jdk) {
    let launch = jdk.java().with("-XX:+DisableAttachMechanism");
    let app = launch.start("churn");
    let stacks = folded(&app, "--rate 1000", "Load$Work.run", 50);
    for stack in stacks.keys().filter(|it| it.contains("Load$Work.run")) {
        assert!(stack.starts_with("java.lang.Thread.run;"), "{stack}");
    }
    let [mut samples, mut lost] = [0; 2];
    until("enough samples", || {
        let profile = profile(&app, "500ms --rate 1000");
        samples += profile["samples"].as_u64().unwrap();
        lost += profile["lost_samples"].as_u64().unwrap();
        samples >= 50
    });
    assert!(lost < samples / 3, "{lost} of {samples}");
    app.assert_undisturbed();
}

on_every_jdk!(the_collector_and_native_code_have_their_own_names);
fn the_collector_and_native_code_have_their_own_names(jdk: Jdk) {
    let launch = jdk.java().with("-XX:+UseParallelGC");
    let app = launch.start("heap:20 deflate");
    until("native code to be seen", || {
        let profile = profile(&app, "500ms --rate 1000");
        let is_native = profile["code"]["native_percent"].as_f64().unwrap() > 50.0;
        is_native && total_percent(&profile, "java.util.zip.Deflater.deflate") > 50.0
    });
    app.play("full-gcs");
    until("the collector to be seen", || {
        total_percent(&profile(&app, "300ms"), "[GC]") > 20.0
    });
}

on_jdks!(a_virtual_thread_shows_its_own_frames: 21, 27);
fn a_virtual_thread_shows_its_own_frames(jdk: Jdk) {
    let app = jdk.start("virtual:3 virtual-phases");
    let stacks = folded(&app, "--rate 1000", "Phases.parse", 20);
    for stack in stacks.keys().filter(|it| it.contains("Phases.parse")) {
        assert!(!stack.contains("ForkJoinPool"), "{stack}");
    }
    let text = app.rattach("profile 500ms --wall").ok();
    assert_has(&text, "(unmounted virtual threads)");
}

#[test]
fn wall_time_is_that_of_the_threads_in_a_task() {
    let app = Jdk::default().start("threads:100 waiting-tasks");
    until("the waits to get their shares", || {
        let profile = profile(&app, "500ms --wall --rate 500");
        let orders = total_percent(&profile, "Phases.awaitOrders");
        let stock = total_percent(&profile, "Phases.awaitStock");
        (orders - 75.0).abs() < 3.0 && (stock - 25.0).abs() < 3.0
    });
}

#[test]
fn a_thread_that_starts_late_among_many_is_found_and_ctrl_c_still_reports() {
    let app = Jdk::default().start("threads:500");
    let running = app.spawn_rattach("profile 1h --html page.html");
    until("the sampling to begin", || running.family().len() > 1);
    app.play("compute:1");
    until("some work", || {
        app.play("rounds").parse::<u64>().unwrap() > 1000
    });
    running.signal(Signal::SIGINT);
    let text = running.finish().stdout();
    assert_has(text.lines().next().unwrap(), "compute-0");
    assert_has(&text, "Phases.burn(Phases.java");
    assert_has(&app.sandbox.read_text("page.html"), "Profile of ");
}

#[test]
fn no_thread_stands_because_rattach_does() {
    let app = Jdk::default().start("compute:2");
    for signal in [Signal::SIGSTOP, Signal::SIGKILL].repeat(3) {
        let running = app.spawn_rattach("profile 1h --rate 1000");
        until("the sampling to begin", || running.family().len() > 1);
        let family = running.family();
        for &pid in family.iter().rev() {
            let _ = kill(pid, signal);
        }
        // A collection needs every thread to run.
        app.play("gc");
        running.signal(Signal::SIGKILL);
    }
    app.assert_undisturbed();
}

on_jdks!(no_system_call_is_interrupted: 21);
fn no_system_call_is_interrupted(jdk: Jdk) {
    let opens = "--add-opens java.base/sun.nio.ch=ALL-UNNAMED";
    let app = jdk.java().with(opens).start("pollers");
    for options in ["--rate 1000", "--rate 1000 --wall"] {
        folded(&app, options, "Pollers.poll", 200);
    }
    assert_eq!(app.play("interrupted-polls"), "0");
}

#[test]
fn without_ptrace_it_takes_thread_dumps_and_says_so() {
    let app = Jdk::default().start("compute:1");
    let run = app.rattach_under("env DENY_PTRACE=1 @/lib/deny 38", "profile 1s --json");
    let profile = run.json();
    assert_has(&run.stderr, "each pauses the JVM");
    assert_eq!(profile["from_memory"], false);
    assert!(total_percent(&profile, "Phases.request") > 0.0, "{profile}");
}

#[test]
fn a_bundle_has_a_profile() {
    let app = Jdk::default().start("compute:1");
    app.rattach("collect -o b.tar.gz").ok();
    let files = crate::collect::unpack(app.sandbox.path("b.tar.gz"));
    assert_has(&files["profile.txt"], "compute-0");
    assert_has(&files["profile-folded.txt"], "Phases.request;");
}
