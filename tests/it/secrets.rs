//! What a default bundle, `ps` and `watch` must not show.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use crate::collect::unpack;
use crate::discovery::listed;
use crate::harness::*;

on_every_jdk!(no_secret_leaves_unless_asked);
fn no_secret_leaves_unless_asked(jdk: Jdk) {
    let environment = "env TOKEN=S3CR3T-env JAVA_TOOL_OPTIONS=-Dtool=S3CR3T-tool LANG=S3CR3T-lang 'LD_LIBRARY_PATH=/x\n\nHeap: S3CR3T-lines'";
    let options = "-Djdbc.url=user:S3CR3T-url@db -Djava.vm.password=S3CR3T-like -XX:OnError=S3CR3T-flag -XX:HeapDumpPath=/S3CR3T-path \
        -Xloggc:S3CR3T-log -Xbootclasspath/a:S3CR3T-boot -XX:NativeMemoryTracking=summary '-Dphrase=two -S3CR3T'";
    let app = jdk
        .java()
        .under(environment)
        .with(options)
        .start("named --password=S3CR3T-argument S3CR3T");
    app.rattach("collect -o answering.tar.gz").ok();
    app.rattach("collect -o open.tar.gz --no-redact").ok();
    app.stop();
    app.rattach("collect -o stopped.tar.gz").ok();
    for bundle in ["answering.tar.gz", "stopped.tar.gz"] {
        let files = unpack(app.sandbox.path(bundle));
        assert_has(&files["threads-1.txt"], "\"client of ***\"");
        assert_has(&files["environment.txt"], "TOKEN=***\n");
        for (name, content) in files {
            assert_eq!(
                content.lines().find(|line| line.contains("S3CR3T")),
                None,
                "{name} of {bundle}"
            );
        }
    }
    let open: String = unpack(app.sandbox.path("open.tar.gz"))
        .into_values()
        .collect();
    for place in ["env", "tool", "url", "flag", "argument"] {
        assert_has(&open, &format!("S3CR3T-{place}"));
    }
}

on_every_jdk!(a_threads_name_keeps_all_but_its_secrets);
fn a_threads_name_keeps_all_but_its_secrets(jdk: Jdk) {
    let environment = "env BROKER_URL=amqp://app:S3CR3Tpw@mq/vhost API_KEY=abcS3CR3Tdefghijk DB_PASS=qzx \
        BIND=127.0.0.1 BRANCH=main ROLE=worker";
    let log = if jdk.version > 8 {
        "-Xlog:gc*=info,safepoint:file=S3CR3T.log"
    } else {
        ""
    };
    let options = format!(
        "-Da=hunter -Dhost=127.0.0.1 -javaagent:lib/premain.jar=S3CR3T -Dhttp://u:S3CR3T-key@h=1 {log}"
    );
    let app = jdk
        .java()
        .under(environment)
        .with(&options)
        .start("lock-deadlock leaky");
    let answering = collect(&app, "-o answering.tar.gz");
    app.stop();
    for files in [answering, collect(&app, "-o stopped.tar.gz")] {
        assert_no_secret(&files);
        for name in [
            "amqp-app:***@mq",
            "login with ***",
            "key ***",
            "short *** ***",
            "GET /orders?token=*** from 127.0.0.1",
            "db://scott:***@127.0.0.1",
            "first \"line\"\n\tsecond ***\nthird",
            "orders-worker-1",
            "main",
        ] {
            assert_has(&files["threads-1.txt"], &format!("\n\"{name}\" #"));
        }
        assert_has(&files["analysis.txt"], "Deadlock");
        assert_has(&files["environment.txt"], "BIND=127.0.0.1\n");
        assert_has(
            &files["command-line.txt"],
            "-Da=***\n-Dhost=127.0.0.1\n-javaagent:***/premain.jar=***\n",
        );
        assert_eq!(
            files["command-line.txt"].contains("-Xlog:gc*=info,safepoint:***\n"),
            jdk.version > 8
        );
    }
}

on_every_jdk!(a_secret_that_was_set_late_is_masked_without_attach);
fn a_secret_that_was_set_late_is_masked_without_attach(jdk: Jdk) {
    let java = jdk.java().with("-XX:+DisableAttachMechanism");
    let files = collect(&java.start("late-secret"), "");
    assert_has(&files["properties.txt"], "db.password=***\n");
    assert_has(&files["threads-1.txt"], "\"conn-***\"");
    assert_no_secret(&files);
}

on_every_jdk!(the_properties_in_memory_are_those_that_the_jvm_tells);
fn the_properties_in_memory_are_those_that_the_jvm_tells(jdk: Jdk) {
    let collector = if jdk.version >= 17 { "-XX:+UseZGC" } else { "" };
    let app = jdk.java().with(collector).start("odd-properties gc");
    // The first answer sets `user.timezone`.
    app.rattach("properties").ok();
    let told = app.rattach("properties").ok();
    assert_has(&told, "os.name=overridden");
    let files = collect(&app, "--no-redact");
    assert!(!files["manifest.json"].contains("\"properties\""));
    assert_eq!(files["properties.txt"].trim_end(), told.trim_end());
}

/// All that `ps`, `watch` and a bundle show of a JVM that has no counters to name its main class.
fn assert_main_class_is(app: &App, main: &str) {
    assert_eq!(listed(app, "")["main"], main);
    let mut watch = app.spawn_rattach("watch");
    let mut events = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let first_event = events.next().unwrap().unwrap();
    assert_has(&first_event, main);
    drop(watch);
    let files = collect(app, "");
    assert_has(&files["manifest.json"], &format!("\"main\": \"{main}\""));
    assert_no_secret(&files);
}

fn collect(app: &App, options: &str) -> BTreeMap<String, String> {
    let result = app.rattach(&format!("collect --json {options}")).json();
    unpack(result["path"].as_str().unwrap())
}

fn assert_no_secret(files: &BTreeMap<String, String>) {
    for (name, content) in files {
        assert_eq!(
            content.lines().find(|line| line.contains("S3CR3T")),
            None,
            "{name}"
        );
    }
}

on_jdks!(an_argfile_is_read_as_the_launcher_reads_it: 11, 21, 27, next);
fn an_argfile_is_read_as_the_launcher_reads_it(jdk: Jdk) {
    let java = jdk.java().with("-XX:+PerfDisableSharedMem @args");
    let lines = [
        r#"-Dt.quote="one \" S3CR3T" # it's S3CR3T"#,
        "-Dt.joined='two \\\r\n      S3CR3T'",
        r#"-Dt.open="three S3CR3T"#,
        if jdk.version >= 26 {
            "-Dt.comment=four#\" S3CR3T"
        } else {
            "-Dt.comment=four #\" S3CR3T"
        },
        "-Dt.glued=\"five\"#",
        r#"  S3CR3T -Dt.path=c:\dir\ -Dt.tab="\t\\" "#,
    ];
    java.sandbox().write("args", lines.join("\n"));
    let app = java.start("");
    assert_main_class_is(&app, "Fixture");

    let files = collect(&app, "--no-redact -o open.tar.gz");
    let mut ours: Vec<_> = files["command-line.txt"]
        .lines()
        .filter_map(|line| line.strip_prefix("-D"))
        .collect();
    ours.sort_unstable();
    let launchers: Vec<_> = files["properties.txt"]
        .lines()
        .filter(|line| line.starts_with("t."))
        .collect();
    assert_eq!(ours.len(), 7);
    assert_eq!(ours, launchers);
}

#[test]
#[ignore = "needs the JDK matrix"]
fn an_argfile_that_has_changed_makes_no_argument_the_main_class() {
    let java = Jdk::of(21).java();
    java.sandbox().write(
        "args",
        "-XX:+PerfDisableSharedMem -cp lib/fixture.jar Fixture",
    );
    let app = java
        .spawn(&format!("{} @args S3CR3T", Jdk::of(21).tool("java")))
        .ready()
        .grow_old();
    // A file's time lags by up to a tick, so one write may fall within the slack.
    until("the change to show", || {
        app.sandbox.write("args", "");
        listed(&app, "")["main"] == "@args"
    });
    assert_main_class_is(&app, "@args");
}

#[test]
#[ignore = "needs the JDK matrix"]
fn a_variable_that_jdk_8_ignores_names_no_main_class() {
    let java = Jdk::of(8)
        .java()
        .under("env 'JDK_JAVA_OPTIONS=-Dphrase=two S3CR3T'");
    assert_main_class_is(&java.with("-XX:+PerfDisableSharedMem").start(""), "Fixture");
}

#[test]
fn plain_words_of_settings_do_not_garble_a_bundle() {
    let java = Jdk::default()
        .java()
        .under("env MODE=http POOL=exec")
        .with("-XX:+DisableAttachMechanism");
    let app = java.start("blocker:2 disabled");
    app.rattach("collect -o b.tar.gz").ok();
    let files = crate::collect::unpack(app.sandbox.path("b.tar.gz"));
    assert_has(&files["threads-1.txt"], "\"http-exec-0\"");
    assert_has(&files["manifest.json"], "attach is disabled");
    assert_has(&files["environment.txt"], "MODE=***");
}
