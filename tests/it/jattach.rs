//! Under the name jattach, against the real one.

use crate::harness::*;

fn ours(app: &App, arguments: &str) -> Run {
    let _ = std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_rattach"), app.sandbox.path("jattach"));
    app.sandbox.run(&format!("./jattach {arguments}"))
}

/// The lines without their figures and order, which differ from one call to the next.
fn shape(run: &Run, is_steady: bool) -> Vec<String> {
    let text = run.stdout();
    let lines: Vec<String> = text
        .split('\n')
        .map(|line| {
            line.chars()
                .filter(|c| !c.is_ascii_digit() || line.contains("code"))
                .collect()
        })
        .collect();
    if is_steady {
        lines
    } else {
        [&lines[..2], &lines[lines.len() - 2..]]
            .concat()
            .iter()
            .map(|line| line.replace(' ', ""))
            .collect()
    }
}

on_matrix_jdks!(stdout_and_exit_code_are_jattachs);
fn stdout_and_exit_code_are_jattachs(jdk: Jdk) {
    let app = jdk.start("");
    for arguments in [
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
    ] {
        let line = format!("{} {arguments}", app.pid);
        let [mine, theirs] = [true, false].map(|is_ours| {
            let _ = std::fs::remove_file(app.sandbox.path("heap.hprof"));
            if is_ours {
                ours(&app, &line)
            } else {
                app.sandbox.run(&format!("jattach {line}"))
            }
        });
        let is_steady = !["threaddump", "inspectheap", "properties"]
            .iter()
            .any(|verb| arguments.starts_with(verb));
        assert_eq!(
            shape(&mine, is_steady),
            shape(&theirs, is_steady),
            "{arguments}"
        );
        // From JDK 21 on a missing library has status 0. jattach 2.2 sees through that, and 2.1 does not.
        let code = if arguments == "load /no.so true" {
            255
        } else {
            theirs.code
        };
        assert_eq!(mine.code, code, "{arguments}");
    }
    for arguments in ["4194305 threaddump", "0 threaddump"] {
        let (mine, theirs) = (
            ours(&app, arguments),
            app.sandbox.run(&format!("jattach {arguments}")),
        );
        assert_eq!(
            (mine.code, mine.stdout(), mine.stderr),
            (theirs.code, theirs.stdout(), theirs.stderr)
        );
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
    assert_eq!(
        (run.code, &*run.stderr),
        (
            1,
            "Could not start attach mechanism: No such file or directory\n"
        )
    );
    app.assert_unharmed();
}
