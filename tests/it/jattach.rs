//! Under the name jattach, against the real one.

use crate::harness::*;

fn ours(app: &App, arguments: &str) -> Run {
    let _ = std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_rattach"), app.sandbox.path("jattach"));
    app.sandbox.run(&format!("./jattach {arguments}"))
}

/// The lines without their figures and order, which differ from one call to the next.
fn shape(run: &Run, is_steady: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for line in run.stdout().split('\n') {
        if line.contains("code") {
            lines.push(line.to_owned());
        } else {
            lines.push(line.replace(|c: char| c.is_ascii_digit(), ""));
        }
    }
    if is_steady {
        return lines;
    }
    let ends = [&lines[..2], &lines[lines.len() - 2..]].concat();
    ends.iter().map(|line| line.replace(' ', "")).collect()
}

const COMMANDS: &[&str] = &[
    "threaddump",
    "threaddump -l",
    "datadump",
    "properties",
    "agentProperties",
    "inspectheap",
    "inspectheap -all",
    "inspectheap -bogus",
    "dumpheap heap.hprof",
    "dumpheap heap.hprof -all",
    "dumpheap /no/such/dir",
    "dumpheap heap.hprof -bogus",
    "printflag MaxHeapSize",
    "printflag Nope",
    "setflag HeapDumpOnOutOfMemoryError 1",
    "setflag MaxHeapSize 1",
    "setflag Nope 1",
    "jcmd VM.version",
    "jcmd Nope",
    "jcmd 'help GC.run'",
    "jcmd 'VM.native_memory summary'",
    "load instrument false @/lib/agent.jar=a=1",
    "load instrument false /no.jar",
    "load instrument false @/lib/agent.jar=throw",
    "load @/lib/libagent.so true 0",
    "load @/lib/libagent.so true 200",
    "load /no.so true",
    "nope",
];

on_matrix_jdks!(stdout_and_exit_code_are_jattachs);
fn stdout_and_exit_code_are_jattachs(jdk: Jdk) {
    let app = jdk.start("");
    for &arguments in COMMANDS {
        let line = format!("{} {arguments}", app.pid);
        let _ = std::fs::remove_file(app.sandbox.path("heap.hprof"));
        let mine = ours(&app, &line);
        let _ = std::fs::remove_file(app.sandbox.path("heap.hprof"));
        let theirs = app.sandbox.run(&format!("jattach {line}"));
        let is_steady = !["threaddump", "inspectheap", "properties"]
            .iter()
            .any(|verb| arguments.starts_with(verb));
        assert_eq!(
            shape(&mine, is_steady),
            shape(&theirs, is_steady),
            "{arguments}"
        );
        // From JDK 21 on a missing library has status 0. jattach 2.2 sees through that, and 2.1
        // does not.
        let code = if arguments == "load /no.so true" {
            255
        } else {
            theirs.code
        };
        assert_eq!(mine.code, code, "{arguments}");
    }
    for arguments in ["4194305 threaddump", "0 threaddump"] {
        let mine = ours(&app, arguments);
        let theirs = app.sandbox.run(&format!("jattach {arguments}"));
        assert_eq!(mine.code, theirs.code);
        assert_eq!(mine.stdout(), theirs.stdout());
        assert_eq!(mine.stderr, theirs.stderr);
    }
}

#[test]
fn words_are_joined_and_paths_are_the_jvms() {
    let java = Jdk::default().java();
    java.sandbox().subdir("cwd");
    let app = java.under("env -C cwd").start("");
    assert_has(
        &ours(&app, &format!("{} jcmd help GC.run", app.pid)).ok(),
        "System.gc()",
    );
    ours(
        &app,
        &format!("{} load instrument false @/lib/agent.jar=a b c", app.pid),
    )
    .ok();
    assert_has(&app.log(), "got [a b c]");
    ours(&app, &format!("{} dumpheap relative", app.pid)).ok();
    assert_eq!(app.sandbox.list("cwd"), ["relative"]);
    assert_eq!(ours(&app, "").code, 1);
}

#[test]
fn it_is_as_safe_as_rattach() {
    let java = Jdk::default().java();
    let daemon = java.spawn("@/lib/myserver quit").ready();
    assert_eq!(ours(&daemon, &format!("{} threaddump", daemon.pid)).code, 1);
    daemon.assert_unharmed();
    let app = java.with("-XX:+DisableAttachMechanism").start("");
    let run = ours(&app, &format!("{} threaddump", app.pid));
    assert_eq!(run.code, 1);
    assert_eq!(
        run.stderr,
        "Could not start attach mechanism: No such file or directory\n"
    );
    app.assert_unharmed();
}
