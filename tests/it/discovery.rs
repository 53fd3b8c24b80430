use serde_json::Value;

use crate::harness::*;

fn listed(app: &App, options: &str) -> Value {
    let all = rattach(&format!("ps --json {options}")).json();
    all["jvms"]
        .as_array()
        .unwrap()
        .iter()
        .find(|jvm| jvm["pid"] == app.pid)
        .expect("the JVM is listed")
        .clone()
}

/// Starts the fixture as a jar with a name that no other test uses.
fn named(java: &Launch, name: &str) -> App {
    java.sandbox()
        .run(&format!("cp lib/fixture.jar '{name}.jar'"))
        .ok();
    java.spawn(&format!(
        "{} -jar '{name}.jar'",
        Jdk::default().tool("java")
    ))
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
        let version = jvm["version"].as_str().map(|version| {
            version
                .trim_start_matches("1.")
                .starts_with(&jdk.version.to_string())
        });
        assert_eq!(version, is_told.then_some(true), "{jvm}");
        assert_eq!(jvm["heap_used"].is_null(), options.contains("PerfData"));
        assert!(!jvm.to_string().contains("hunter2") && !rattach("ps").ok().contains("hunter2"));
        assert_has(&listed(&app, "-l").to_string(), "hunter2");
        assert!(
            rattach("ps -q")
                .ok()
                .lines()
                .any(|line| line == app.pid.to_string())
        );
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
    let (zombie, odd) = (java.start(""), named(&java, "two\nlines \x1b[2J").ready());
    zombie.kill();
    let pids = rattach("ps -q").ok();
    assert!(
        !pids
            .lines()
            .any(|line| line == impostor.pid.to_string() || line == zombie.pid.to_string())
    );
    assert_eq!(listed(&odd, "")["main"], "two\nlines \x1b[2J.jar");
    assert_has(&rattach("ps").ok(), "two\\nlines \\u001b[2J.jar\n");
}

#[test]
fn a_name_picks_exactly_one_jvm() {
    let (java, name) = (Jdk::default().java(), format!("shop{}", std::process::id()));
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
    assert_eq!(
        (
            &report["attachable"],
            report["checks"].as_array().unwrap().len()
        ),
        (&true.into(), 10)
    );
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
        assert_eq!(
            (&jvm["user"], &jvm["main"], jvm["version"].is_string()),
            (&"54321".into(), &"Fixture".into(), true)
        );
        assert_has(
            &app.sandbox
                .run(&format!("{} rattach ps -q", user(1000)))
                .ok(),
            &format!("{}\n", app.pid),
        );
    }
}
