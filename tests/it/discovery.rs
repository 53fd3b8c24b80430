//! `ps`, `doctor`, and targets that are given by name.

use serde_json::Value;

use crate::harness::*;

/// The JVM's entry in `ps --json`.
pub fn listed(app: &App, options: &str) -> Value {
    let all = rattach(&format!("ps --json {options}")).json();
    let entry = items(&all["jvms"]).iter().find(|jvm| jvm["pid"] == app.pid);
    entry.expect("the JVM is listed").clone()
}

fn is_listed(app: &App) -> bool {
    let pids = rattach("ps -q").ok();
    pids.lines().any(|line| line == app.pid.to_string())
}

/// Starts the fixture as a jar with a name that no other test uses.
pub fn named(java: &Launch, name: &str) -> App {
    let copy = format!("cp lib/fixture.jar '{name}.jar'");
    java.sandbox().run(&copy).ok();
    let launcher = Jdk::default().tool("java");
    java.spawn(&format!("{launcher} -jar '{name}.jar'"))
}

on_every_jdk!(ps_lists_jvms_with_or_without_counters_and_hides_arguments);
fn ps_lists_jvms_with_or_without_counters_and_hides_arguments(jdk: Jdk) {
    for (options, scenes) in [
        ("", ""),
        ("-XX:-UsePerfData", ""),
        ("-Xrs", "mappings:3000"),
    ] {
        let app = jdk
            .java()
            .with(options)
            .start(&format!("hunter2 {scenes} gc"));
        let jvm = listed(&app, "");
        assert_eq!(jvm["main"], "Fixture");
        let is_told =
            !options.contains("PerfData") || jdk.version == 8 || jdk.home.join("release").exists();
        if is_told {
            let version = jvm["version"].as_str().unwrap().trim_start_matches("1.");
            assert!(version.starts_with(&jdk.version.to_string()), "{jvm}");
        } else {
            assert!(jvm["version"].is_null(), "{jvm}");
        }
        assert_eq!(jvm["heap_used"].is_null(), options.contains("PerfData"));
        assert!(!jvm.to_string().contains("hunter2"));
        assert!(!rattach("ps").ok().contains("hunter2"));
        assert_has(&listed(&app, "-l").to_string(), "hunter2");
        assert!(is_listed(&app));
        assert_eq!(app.socket().exists(), options == "-Xrs");
        app.assert_unharmed();
    }
}

#[test]
fn odd_processes_are_not_listed_and_do_not_break_the_list() {
    let java = Jdk::default().java();
    let impostor = java
        .spawn("@/lib/myserver 'thread=VM Thread' thread=€€€€€ 'thread=) Z (\n'")
        .ready();
    let zombie = java.start("");
    let odd = named(&java, "two\nlines \x1b[2J").ready();
    zombie.kill();
    assert!(!is_listed(&impostor));
    assert!(!is_listed(&zombie));
    assert_eq!(listed(&odd, "")["main"], "two\nlines \x1b[2J.jar");
    assert_has(&rattach("ps").ok(), "two\\nlines \\u001b[2J.jar\n");
}

#[test]
fn a_name_picks_exactly_one_jvm() {
    let java = Jdk::default().java();
    let name = format!("shop{}", std::process::id());
    rattach(&format!("{name} threaddump")).fails(3, "no JVM has");
    let waiting = java
        .sandbox()
        .spawn(&format!("rattach --wait 60 {name} threaddump --json"));
    let first = named(&java, &format!("{name}-cart"));
    assert_eq!(waiting.finish().json()["pid"], first.pid);
    let second = named(&java, &format!("{name}-till")).ready();
    rattach(&format!("{name} threaddump"))
        .fails(3, &format!("{} ({name}-cart.jar)", first.pid))
        .fails(3, &second.pid.to_string());
    assert_eq!(
        rattach(&format!("{name}-TILL threaddump --json")).json()["pid"],
        second.pid
    );
    rattach(&format!("{}abc threaddump", first.pid)).fails(3, "no JVM has");
    rattach(&format!("--wait 50ms {name}-none threaddump")).fails(3, "no JVM has");
    first.assert_unharmed();
}

#[test]
fn wait_outlasts_a_slow_wrapper() {
    let java = Jdk::default()
        .java()
        .under("sh -c 'read _; exec \"$@\"' sh");
    let app = java.spawn(&java.line("")).grow_old();
    app.rattach("threaddump").fails(3, "not a JVM");
    let waiting = app.spawn_rattach("threaddump --wait 60");
    app.type_line("go");
    assert_has(&waiting.finish().ok(), "Full thread dump");
    app.assert_unharmed();
}

#[test]
fn doctor_shows_each_check_and_changes_nothing() {
    let app = Jdk::default().start("");
    let report = app.rattach("doctor --json").json();
    assert_eq!(report["attachable"], true);
    assert_eq!(items(&report["checks"]).len(), 10);
    assert!(!app.socket().exists());
    app.assert_attaches("");
    assert_has(&app.rattach("doctor").ok(), "listens and answers");
    app.assert_unharmed();
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn ps_sees_what_jps_misses() {
        let app = Jdk::default()
            .java()
            .under(&container(TMP))
            .under(&user(54321))
            .start("");
        let jvm = listed(&app, "");
        assert_eq!(jvm["user"], "54321");
        assert_eq!(jvm["main"], "Fixture");
        assert!(jvm["version"].is_string());
        let line = format!("{} rattach ps -q", user(1000));
        assert_has(&app.sandbox.run(&line).ok(), &format!("{}\n", app.pid));
    }
}
