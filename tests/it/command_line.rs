//! Usage errors, help, and what a terminal gets.

use crate::harness::*;

/// Runs the rest of the line on a terminal.
pub const TERMINAL: &str =
    "sh -c 'TERM=xterm script -qec \"stty cols 100 rows 30; $*\" /dev/null' sh";

#[test]
fn bad_usage_gets_one_line_and_a_hint() {
    rattach("threaddump 123").fails(2, "try `rattach 123 threaddump`");
    rattach("jcmd 123 VM.version").fails(2, "try `rattach 123 jcmd`");
    rattach("threaddump").fails(2, "needs a target");
    rattach("123").fails(2, "no command");
    rattach("123 threadump").fails(2, "threaddump");
    rattach("123 threaddump --timeout soon").fails(2, "500ms");
    rattach("123 setflag X").fails(2, "no value");
    rattach("99999999999 threaddump").fails(2, "neither a pid");
    rattach("4194305 threaddump").fails(3, "no such process");
    assert_has(&rattach("--help").ok(), "threaddump");
    assert_has(
        &rattach("help dumpheap").ok(),
        "Usage: rattach <TARGET> dumpheap [OPTIONS] [FILE]",
    );
    assert_has(&rattach("--version").ok(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_failure_is_json_on_stderr_when_asked() {
    for (line, code, kind) in [
        ("--json 4194305 threaddump", 3, "no_jvm"),
        ("1 nope --json", 2, "usage"),
    ] {
        let run = rattach(line);
        let error = &serde_json::from_str::<serde_json::Value>(&run.stderr).unwrap()["error"];
        assert_eq!(run.code, code);
        assert_eq!(error["kind"], kind);
        assert!(error["message"].is_string());
        assert_eq!(run.stdout(), "");
    }
}

#[test]
fn every_word_after_jcmd_is_the_jvms() {
    let app = Jdk::default().start("");
    app.rattach("jcmd VM.version --json")
        .fails(1, "argument list");
    assert_has(
        &app.rattach("--timeout 20 jcmd Thread.print -l").ok(),
        "Locked ownable",
    );
}

#[test]
fn a_terminal_gets_escapes_notes_and_progress_but_no_binary() {
    let app = Jdk::default().start("names heap:200");
    let dump = app.rattach_under(TERMINAL, "threaddump").ok();
    assert!(dump.contains("bell\\u0007\\u001b[31mred"));
    assert!(dump.contains("smile 😀"));
    assert!(!dump.contains('\x1b'));
    let refused = app.rattach_under(TERMINAL, "dumpheap -");
    assert!(refused.code == 2);
    assert!(refused.stdout().contains("terminal"));
    let shown = app.rattach_under(TERMINAL, "dumpheap a.hprof").ok();
    assert!(shown.contains("full GC"), "{shown}");
    assert!(shown.contains("dumping "), "{shown}");
    let quiet = app.rattach_under(TERMINAL, "dumpheap b.hprof -q").ok();
    assert_eq!(quiet.lines().count(), 1);
    let slow = app.rattach_under(TERMINAL, "load lib/agent.jar hang --timeout 2");
    assert!(slow.code == 6, "{}", slow.stdout());
    assert!(
        slow.stdout().contains("to answer load"),
        "{}",
        slow.stdout()
    );
    app.release();
    assert_has(&app.rattach_under(TERMINAL, "doctor").ok(), "\x1b[32mpass");
    let colourless = format!("env NO_COLOR=1 {TERMINAL}");
    let report = app.rattach_under(&colourless, "doctor").ok();
    assert!(!report.contains('\x1b'));
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&rattach(&format!("completions {shell}")).ok(), "overwrite");
    }
}
