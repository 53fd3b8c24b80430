//! Dumps that other programs write, and dumps as people paste them.

use serde_json::{Value, json};

use crate::dump_files::{DUMP, MXBEAN, analyze, as_logged, as_saved, each_line, run};
use crate::harness::*;

/// In each of these, "payer" and "restocker" are deadlocked.
const DEADLOCKED_TEXTS: [&str; 12] = [
    "deadlock-section-markdown.txt",
    "deadlock-summary-only.txt",
    "dropwizard.txt",
    "hadoop-stacks.txt",
    "hazelcast.txt",
    "headerless-complete.txt",
    "intellij-debugger.txt",
    "intellij-zero-ids.txt",
    "javacore.txt",
    "jconsole.txt",
    "paste-html-escaped.txt",
    "tomcat-manager.txt",
];
const DEADLOCKED_JSON: [&str; 3] = ["jfr-print.json", "spark-rest.json", "spring-actuator.json"];

fn sample(name: &str) -> String {
    let path = format!("{}/fixtures/dumps/forms/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// The numbers of dumps and threads, whether any is cut off, and the deadlocks.
fn summary(text: impl AsRef<[u8]>) -> Value {
    let run = run(text, "--json");
    if run.code != 0 {
        return json!(run.stderr);
    }
    let analysis = run.json();
    let cycles = deadlocked(&analysis);
    json!([
        analysis["dumps"],
        analysis["threads"],
        analysis["incomplete"],
        cycles
    ])
}

fn as_pasted(text: &str) -> Vec<(&'static str, String)> {
    let escaped = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let page = escaped.replace('"', "&#34;").replace('\n', "<br/>\n");
    let record = |_, line: &str| json!({"level": "INFO", "message": line}).to_string();
    vec![
        (
            "fence",
            format!("It hangs:\n\n```java\n{text}\n```\nAny idea?"),
        ),
        ("quotation", each_line(text, |_, line| format!("> {line}"))),
        (
            "no indentation",
            each_line(text, |_, line| line.trim().into()),
        ),
        ("double spacing", text.replace('\n', "\n\n")),
        ("trimmed", text.trim().into()),
        ("crlf", text.replace('\n', "\r\n")),
        (
            "colours",
            each_line(text, |_, line| format!("\x1b[36mapp-1 |\x1b[0m {line}")),
        ),
        (
            "pre",
            format!("<html><body><pre>{escaped}</pre></body></html>"),
        ),
        ("page", page),
        ("json string", json!(text).to_string()),
        (
            "json field",
            json!({"message": "Dump", "dump": text}).to_string(),
        ),
        ("json message", json!({"message": text}).to_string()),
        ("json lines", each_line(text, record)),
    ]
}

#[test]
fn every_form_shows_its_deadlock() {
    for name in DEADLOCKED_TEXTS.iter().chain(&DEADLOCKED_JSON) {
        let threads = if name.contains("zero-ids") { 3 } else { 2 };
        let right = json!([1, threads, false, [["payer", "restocker"]]]);
        assert_eq!(summary(sample(name)), right, "{name}");
    }
}

#[test]
fn every_form_survives_logs_and_pastes() {
    let mut wrong = Vec::new();
    let mut texts = DEADLOCKED_TEXTS.map(|name| (name, sample(name))).to_vec();
    texts.extend(["paper-watchdog.txt", "es-hot-threads.txt"].map(|name| (name, sample(name))));
    texts.extend([("jdk25", DUMP.into()), ("mxbean", MXBEAN.into())]);
    for (name, text) in texts {
        let right = summary(&text);
        let variants = as_pasted(&text).into_iter().chain(as_logged(&text));
        let variants = variants.map(|(how, text)| (how, text.into_bytes()));
        for (how, variant) in variants.chain(as_saved(&text)) {
            let found = summary(variant);
            if found != right {
                wrong.push(format!("{name}, {how}: {found}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn lists_in_json_are_read_in_any_layout() {
    for name in DEADLOCKED_JSON {
        let value: Value = serde_json::from_str(&sample(name)).unwrap();
        let reply = format!("HTTP/1.1 200\r\n\r\n{value:#}\n");
        let wrapped = json!({"status": 200, "value": value}).to_string();
        for variant in [value.to_string(), reply, wrapped] {
            assert_eq!(summary(&variant), summary(sample(name)), "{variant}");
        }
    }
    let list = sample("spring-actuator.json");
    let quoted = list
        .replace("Id\": 11", "Id\": \"11\"")
        .replace("Id\": 12", "Id\": 12.0");
    assert_eq!(summary(quoted), summary(&list));
    let first_lost = list.replacen("\"threadName\": \"payer\",", "", 1);
    assert_eq!(summary(first_lost), json!([1, 1, true, []]));
    let cut = &list[..list.rfind("lockInfo").unwrap()];
    assert_eq!(summary(cut), json!([1, 1, true, []]));
}

#[test]
fn a_state_that_is_not_understood_loses_no_thread_and_passes_no_check() {
    for state in ["\"ASLEEP\"", "null", "7"] {
        let list = sample("spring-actuator.json").replacen("\"BLOCKED\"", state, 1);
        assert_eq!(summary(&list), json!([1, 2, false, []]));
        let checked = run(&list, "--check");
        assert_eq!(checked.code, 1);
        assert_has(&checked.stderr, &format!("\"threadState\": {state}"));
    }
}

#[test]
fn lines_that_were_joined_or_wrapped_are_put_right() {
    let paragraphs = DUMP
        .replace("\n\n", "\0")
        .replace('\n', " ")
        .replace('\0', "\n\n");
    let mail = DUMP.replace(" tid=", "\ntid=").replace("\tat ", "\tat\n");
    let mail = mail.replace(
        "> (a java.lang.Object)\n\t- locked",
        "> (a\njava.lang.Object)\n\t- locked",
    );
    let rendered = DUMP.replace("\t- ", "");
    for variant in [paragraphs, DUMP.replace('\n', " "), mail, rendered] {
        assert_eq!(summary(&variant), summary(DUMP), "{variant}");
    }
}

#[test]
fn any_part_of_the_jvms_report_shows_its_deadlock() {
    let report = sample("deadlock-section-markdown.txt");
    let (waits, stacks) = report.split_at(report.find("# Java stack").unwrap());
    let with_threads = waits.to_owned() + &sample("headerless-complete.txt");
    for part in [&waits[waits.find('"').unwrap()..], stacks, &with_threads] {
        assert_eq!(summary(part), summary(&report), "{part}");
    }
}

#[test]
fn dumps_without_a_banner_are_told_apart() {
    for name in DEADLOCKED_TEXTS {
        let series = format!("2026-03-01 10:00:00\n{}\n", sample(name)).repeat(3);
        let found = summary(series);
        assert_eq!(found[1], summary(sample(name))[1], "{name}");
        assert!(
            found[0] == 3 || name.contains("summary-only"),
            "{name}: {found}"
        );
    }
}

#[test]
fn a_form_without_an_end_marker_is_cut_if_its_last_stack_is() {
    for name in [
        "headerless-complete.txt",
        "dropwizard.txt",
        "jconsole.txt",
        "javacore.txt",
    ] {
        let text = sample(name);
        let end = text.rfind("Shelf.java:31)\n").unwrap() + "Shelf.java:31)\n".len();
        assert_eq!(summary(&text[..end])[2], true, "{name}");
    }
    let hadoop = sample("hadoop-stacks.txt");
    assert_eq!(
        summary(&hadoop[..hadoop.find("Thread 12").unwrap()])[2],
        true
    );
}

#[test]
fn check_passes_only_a_whole_dump_whose_locks_were_read() {
    let healthy = sample("headerless-complete.txt").replace("locked <0x0", "locked <0x1");
    run(&healthy, "--check").ok();
    let deadlocked = sample("headerless-complete.txt");
    let excerpt = sample("dropwizard.txt").replace("id=12 state", "id=13 state");
    let ownerless = sample("jconsole.txt")
        .replace(" owned by: ", " # ")
        .replace("- locked", "#");
    for (text, reason) in [
        (
            deadlocked.replace("waiting to lock", "wants the lock"),
            "wants the lock <0x",
        ),
        (
            deadlocked.replace("<0x000000002b2b2b2b>", ""),
            "is not understood",
        ),
        (
            deadlocked.replace("\"restocker\"", "restocker"),
            "could not be read",
        ),
        (
            sample("hazelcast.txt").replace("lock=", "guard "),
            "does not show the locks",
        ),
        (excerpt.clone(), "not clear which thread owns"),
        (excerpt + &healthy, "not clear which thread owns"),
        (ownerless, "could not be read"),
        (sample("paper-watchdog.txt"), "does not show the locks"),
        (
            DUMP[..DUMP.find("\"monitor-a\"").unwrap()].into(),
            "cut off",
        ),
    ] {
        let checked = run(&text, "--check");
        assert_eq!(checked.code, 1, "{text}");
        assert_has(&checked.stderr, reason);
    }
}

#[test]
fn dropwizard_does_not_own_what_it_says_a_waiter_has_locked() {
    let lock = "<0x0b2b2b2b> (a java.util.concurrent.locks.ReentrantLock$NonfairSync)";
    let text = format!(
        "\"a\" id=1 state=WAITING\n - waiting on {lock}\n - locked {lock}\n owned by b id=2\n\
         at sun.misc.Unsafe.park(Native Method)\n\n\"b\" id=2 state=RUNNABLE\n at a.B.c(B.java:1)\n\n"
    );
    let analysis = analyze(text);
    assert_eq!(analysis["deadlocks"], json!([]));
    assert_eq!(analysis["blockers"][0]["thread"], "b");
}

#[test]
fn forms_without_locks_give_their_threads() {
    let traces = "Thread[#1,main,5,main]\n\tshop.Main.main(Main.java:3)\nThread[a, b,9,system]\n";
    assert_eq!(summary(traces.to_owned() + "\n"), json!([1, 2, false, []]));
    assert_eq!(
        summary(sample("es-hot-threads.txt")),
        json!([1, 1, false, []])
    );
    let watchdog = sample("paper-watchdog.txt");
    let all = format!("{watchdog}[10:00:00 ERROR]: Entire Thread Dump:\n{watchdog}");
    assert_eq!(summary(all), json!([1, 1, false, []]));
}

#[test]
fn a_logs_own_lines_make_no_dump() {
    let trace = "shop.Failure: no stock\n\tat shop.Till.pay(Till.java:20)\n";
    for line in [
        "Name: Ann",
        "12:00 ERROR in Thread[main,5,main]",
        "Thread 7 (idle):\nError",
    ] {
        assert_eq!(
            summary(format!("{DUMP}{line}\n{trace}")),
            summary(DUMP),
            "{line}"
        );
    }
}

#[test]
fn what_is_not_understood_is_refused_by_name() {
    let utf16: Vec<_> = DUMP.encode_utf16().flat_map(u16::to_le_bytes).collect();
    run(utf16, "").fails(2, "may be UTF-16 without a byte-order mark");
    let jrockit = sample("jrockit.txt");
    run(&jrockit, "--check").fails(2, "JRockit");
    run(&jrockit[jrockit.find('"').unwrap()..], "").fails(2, "JRockit");
    run(b"FLR\0\0\x02", "").fails(2, "jfr print");
    run("main is BLOCKED\n", "").fails(2, "in a form that is not known");
    run("Name: Ann\nState: Ohio\n", "").fails(2, "no thread dump");
    // `logrotate` leaves NULs before the lines of a log that it has truncated.
    assert_eq!(summary("\0".repeat(100_000) + "\n" + DUMP), summary(DUMP));
}

on_jdks!(the_dumps_in_a_printed_recording_are_read: 21);
fn the_dumps_in_a_printed_recording_are_read(jdk: Jdk) {
    let app = jdk.start("deadlock");
    let file = app.sandbox.path("a.jfr");
    app.rattach("jcmd JFR.start name=a jdk.ThreadDump#period=everyChunk")
        .ok();
    app.rattach(&format!("jcmd JFR.stop name=a filename={}", file.display()))
        .ok();
    for format in ["", "--json", "--xml"] {
        let jfr = jdk.home.join("bin/jfr");
        let print = format!(
            "{} print {format} --events jdk.ThreadDump a.jfr",
            jfr.display()
        );
        let analysis = analyze(app.sandbox.run(&print).ok());
        assert_eq!(analysis["dumps"], 2, "{format}");
        assert_eq!(analysis["incomplete"], false, "{format}");
        assert_eq!(deadlocked(&analysis), [["monitor-a", "monitor-b"]]);
    }
}
