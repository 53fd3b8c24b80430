//! `stat`, against `jstat`.

use std::collections::HashMap;
use std::fs;

use crate::harness::*;

fn columns(table: &str) -> HashMap<&str, &str> {
    let mut lines = table.lines().map(str::split_whitespace);
    lines.next().unwrap().zip(lines.next().unwrap()).collect()
}

on_every_jdk!(stat_agrees_with_jstat_under_every_collector);
fn stat_agrees_with_jstat_under_every_collector(jdk: Jdk) {
    for (since, collector) in [
        (8, "Serial"),
        (8, "Parallel"),
        (8, "G1"),
        (17, "Z"),
        (17, "Shenandoah"),
    ] {
        if jdk.version < since {
            continue;
        }
        let app = jdk
            .java()
            .with(&format!("-Xmx512m -XX:+Use{collector}GC"))
            .start("heap:40 gc heap:5");
        // A stopped JVM still shows its counters, and they stand still.
        app.stop();
        let ours = app.rattach("stat").ok();
        let theirs = app
            .sandbox
            .run(&format!("{} -gcutil {}", jdk.tool("jstat"), app.pid))
            .ok();
        let ours = columns(&ours);
        for (name, value) in columns(&theirs) {
            // jstat shows these as of the last collection.
            let is_refreshed = jdk.version >= 25 && ["Serial", "Parallel"].contains(&collector);
            if is_refreshed && ["E", "O"].contains(&name) {
                continue;
            }
            // An old jstat prints a share of nothing as 0.
            assert!(
                ours[name].trim_end_matches('*') == value || (ours[name], value) == ("-", "0.00"),
                "{collector} {name}: {ours:?}\n{theirs}"
            );
        }
        let stats = app.rattach("stat --json").json();
        assert!(
            (450 << 20..=512 << 20).contains(&stats["heap_max"].as_u64().unwrap()),
            "{collector}: {stats}"
        );
        assert!(
            stats["heap_used"].as_u64().unwrap() > 40_000_000,
            "{collector}: {stats}"
        );
        assert!(
            stats["classes"].as_u64().unwrap() > 300,
            "{collector}: {stats}"
        );
        assert_eq!(stats["eden_percent"].is_null(), ours["E"] == "-");
        assert!(!app.socket().exists());
    }
}

#[test]
fn stat_repeats_until_its_count_or_the_exit() {
    let app = Jdk::default().start("");
    assert_eq!(app.rattach("stat 10ms 3 --json").ok().lines().count(), 3);
    let mut endless = app.spawn_rattach("stat 1h");
    endless.await_output();
    app.kill();
    assert_eq!(endless.finish().ok().lines().count(), 2);
}

#[test]
fn missing_or_damaged_counters_are_an_error() {
    Jdk::default()
        .java()
        .with("-XX:-UsePerfData -XX:+DisableAttachMechanism")
        .start("")
        .rattach("stat")
        .fails(5, "DisableAttachMechanism");
    rattach(&format!("{} stat", std::process::id())).fails(3, "not a JVM");
    let app = Jdk::default().start("");
    app.stop();
    let whole = fs::read(app.counter_file()).unwrap();
    for damaged in [
        &whole[..4000],
        &whole[..7],
        &[],
        &[&whole[..32], &[0xff; 9000]].concat(),
    ] {
        fs::write(app.counter_file(), damaged).unwrap();
        app.rattach("stat").fails(1, "malformed");
        assert_has(&rattach("ps").ok(), &app.pid.to_string());
    }
}
