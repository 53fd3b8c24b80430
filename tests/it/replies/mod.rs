//! Exit 0 means that it worked, and the reader's pace is never the JVM's problem.

mod jcmd_cases;

use std::fs;
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;

use crate::harness::*;
use jcmd_cases::{FAILURES, LATER_FAILURES, NEED_ARGUMENTS, SUCCESSES};

on_every_jdk!(the_plain_operations_work);
fn the_plain_operations_work(jdk: Jdk) {
    let app = jdk.java().with("'-Dodd key=a:b=c\\ \t#'").start("names");
    let dump = app.rattach("threaddump");
    assert_has(&dump.ok(), "\"Unable to create\"");
    assert!(
        dump.bytes
            .windows(6)
            .any(|bytes| bytes == b"\xed\xa0\xbd\xed\xb8\x80"),
        "the bytes were changed"
    );
    assert!(!dump.stdout().contains("Locked ownable"));
    let detailed = app.rattach("threaddump -l -e").ok();
    assert_has(&detailed, "Locked ownable");
    assert_eq!(detailed.contains("defined_classes="), jdk.version > 8);

    assert_eq!(app.rattach("properties 'odd key'").ok(), "a:b=c\\ \t#\n");
    assert_has(&app.rattach("properties").ok(), "\nline.separator=\\n\n");
    assert_eq!(
        app.rattach("properties --json").json()["properties"]["path.separator"],
        ":"
    );
    app.rattach("properties nope")
        .fails(1, "no such property 'nope'");
    assert_eq!(
        app.rattach("agentProperties sun.java.command").ok(),
        "Fixture names\n"
    );
    assert_has(&app.rattach("inspectheap -live").ok(), "\nTotal ");
    let version = app.rattach("--json jcmd VM.version").json();
    assert_has(version["output"].as_str().unwrap(), "JDK ");
    assert_has(&app.rattach("jcmd 'help GC.run'").ok(), "System.gc()");
    assert_has(
        &app.rattach("jcmd PerfCounter.print").ok(),
        "sun.rt.javaCommand=\"Fixture names\"",
    );
    app.assert_unharmed();

    assert_has(&app.rattach("datadump").stderr, "its own stdout");
    app.await_log("Full thread dump");
}

on_every_jdk!(every_command_that_works_exits_0);
fn every_command_that_works_exits_0(jdk: Jdk) {
    let features = "-XX:NativeMemoryTracking=summary -XX:+UnlockDiagnosticVMOptions";
    let own_features = match jdk.version {
        ..11 => {
            "-Xloggc:gc.log -XX:+UseGCLogFileRotation -XX:NumberOfGCLogFiles=2 -XX:GCLogFileSize=1m"
        }
        11..21 => "-XX:+LogTouchedMethods",
        21..25 => "",
        25.. => "-XX:CompileCommand=memstat,*.*",
    };
    let app = jdk
        .java()
        .with(features)
        .with(own_features)
        .with("-Dz=java.lang.Error")
        .start("names deadlock");
    let listed = app.rattach("jcmd help").ok();
    let mut plain: Vec<_> = listed.lines().collect();
    plain.retain(|line| line.contains('.') && !line.contains(' '));
    plain.retain(|command| !NEED_ARGUMENTS.iter().any(|part| command.contains(part)));
    assert!(plain.len() > 10);
    for command in plain {
        app.rattach(&format!("jcmd {command}")).ok();
    }
    for &(since, command, reply) in SUCCESSES {
        if jdk.version >= since {
            let output = app.rattach(&format!("jcmd {command}")).ok();
            assert!(output.contains(reply), "{command}: {output}");
            assert!(output.is_empty() == reply.is_empty(), "{command}: {output}");
        }
    }
    for name in ["a b.jfr", "stopped.jfr", "in-memory.jfr"] {
        assert!(app.sandbox.read(name).starts_with(b"FLR\0"), "{name}");
    }
    app.rattach("jcmd JFR.check name=r")
        .fails(1, "Could not find r");
    if jdk.version >= 21 {
        // The file that rattach prints to is not the JVM's /dev/stdout.
        app.rattach_under(
            "sh -c '\"$@\" >empty' sh",
            "jcmd System.dump_map -F=/dev/stdout",
        )
        .ok();
    }
}

fn assert_each_fails(app: &App, jdk: &Jdk, failures: &[(Range<u32>, &str, &str)]) {
    for (versions, command, cause) in failures {
        if !versions.contains(&jdk.version) {
            continue;
        }
        let run = app.rattach(&format!("jcmd {command}"));
        assert_eq!(run.code, 1, "{command}");
        assert_eq!(run.stdout(), "", "{command}");
        run.fails(1, cause);
    }
    app.assert_unharmed();
}

on_every_jdk!(failures_under_status_0_exit_1);
fn failures_under_status_0_exit_1(jdk: Jdk) {
    let app = jdk.java().with("-XX:+DisableExplicitGC").start("");
    app.sandbox.write("taken", "");
    assert_each_fails(&app, &jdk, FAILURES);

    let app = jdk
        .java()
        .with("-XX:NativeMemoryTracking=summary")
        .start("");
    app.rattach("jcmd JFR.start").ok();
    assert_each_fails(&app, &jdk, LATER_FAILURES);
}

/// A JVM whose `/mnt` has room for one page.
fn start_with_a_small_disk(jdk: &Jdk) -> App {
    let mounts = format!("{TMP} --size 4096 --tmpfs /mnt");
    jdk.java().under(&container(&mounts)).start("threads:20:20")
}

mod as_root {
    use super::*;

    on_matrix_jdks!(a_file_that_a_full_disk_has_cut_is_a_failure);
    fn a_file_that_a_full_disk_has_cut_is_a_failure(jdk: Jdk) {
        let app = start_with_a_small_disk(&jdk);
        let cut = "/mnt/out was not written to its end";
        let cut_dump = if jdk.version >= 25 {
            "No space left"
        } else {
            cut
        };
        for (since, command, cause) in [
            (21, "System.dump_map -F=/mnt/out", cut),
            (21, "Thread.dump_to_file /mnt/out", cut_dump),
            (21, "Thread.dump_to_file -format=json /mnt/out", cut_dump),
            (25, "Compiler.perfmap /mnt/out", cut),
            (8, "GC.heap_dump /mnt/out", "No space left"),
        ] {
            if jdk.version >= since {
                app.rattach(&format!("jcmd {command}")).fails(1, cause);
                fs::remove_file(app.path("/mnt/out")).unwrap();
            }
        }
        if jdk.version >= 17 {
            app.rattach("jcmd Compiler.perfmap").ok();
            fs::remove_file(app.path("/tmp/perf-1.map")).unwrap();
            std::os::unix::fs::symlink("/mnt/out", app.path("/tmp/perf-1.map")).unwrap();
            app.rattach("jcmd Compiler.perfmap")
                .fails(1, "/tmp/perf-1.map was not written");
        }
    }

    on_matrix_jdks!(a_recording_that_cannot_be_written_is_not_stopped);
    fn a_recording_that_cannot_be_written_is_not_stopped(jdk: Jdk) {
        let app = start_with_a_small_disk(&jdk);
        app.rattach("jcmd JFR.start name=r").ok();
        app.rattach("jcmd JFR.stop name=r filename=/mnt/r.jfr")
            .fails(1, "nothing was stopped");
        app.rattach("jcmd JFR.stop name=r filename=/tmp/r.jfr").ok();
        assert!(
            fs::read(app.path("/tmp/r.jfr"))
                .unwrap()
                .starts_with(b"FLR\0")
        );
        if jdk.version >= 21 {
            app.rattach("jcmd JFR.start name=own filename=/mnt/own.jfr")
                .ok();
            app.rattach("jcmd JFR.stop name=own")
                .fails(1, "/mnt/own.jfr was not written");
            fs::create_dir(app.path("/tmp/dir")).unwrap();
            app.rattach("jcmd JFR.start name=gone filename=/tmp/dir/gone.jfr")
                .ok();
            fs::remove_dir_all(app.path("/tmp/dir")).unwrap();
            app.rattach("jcmd JFR.stop name=gone")
                .fails(1, "/tmp/dir/gone.jfr was not written");
        }
    }
}

on_every_jdk!(jcmd_keeps_a_path_whole);
fn jcmd_keeps_a_path_whole(jdk: Jdk) {
    let app = jdk.start("");
    for name in ["a b", "a=b", "@/c=d e", "x"] {
        app.rattach(&format!("jcmd GC.heap_dump '{name}'")).ok();
    }
    assert_eq!(app.sandbox.list(""), ["a b", "a=b", "c=d e", "lib", "x"]);
    app.rattach("jcmd 'VM.version\nGC.run'")
        .fails(2, "one line");
}

on_every_jdk!(a_long_argument_arrives_or_is_refused_with_the_limit);
fn a_long_argument_arrives_or_is_refused_with_the_limit(jdk: Jdk) {
    let app = jdk.start("");
    let set = |length| app.rattach(&format!("setflag HeapDumpPath {}", "x".repeat(length)));
    set(1024).ok();
    for length in [1025, 9000] {
        if jdk.version >= 25 {
            assert_eq!(set(length).ok().matches('x').count(), length);
        } else {
            set(length).fails(2, "limit of 1024 bytes");
        }
    }
    app.assert_unharmed();
}

on_every_jdk!(an_unread_stdout_holds_up_neither_the_jvm_nor_other_clients);
fn an_unread_stdout_holds_up_neither_the_jvm_nor_other_clients(jdk: Jdk) {
    let app = jdk.start("threads:400:600");
    for command in ["threaddump", "jcmd Thread.print"] {
        let mut unread = app.spawn_rattach(command);
        unread.await_output();
        app.play("gc");
        app.rattach("printflag MaxHeapSize").ok();
        let dump = unread.finish().ok();
        // More than fits the queue in memory, and still in order.
        assert!(dump.len() > 8 << 20);
        assert_eq!(
            dump.matches("\tat Threads.descend(Threads.java:").count(),
            400 * 600
        );
    }
}

#[test]
#[ignore = "needs the JDK matrix"]
fn streaming_is_turned_off_without_protocol_2_on_jdk25() {
    let run = Jdk::of(25)
        .java()
        .with("-Djdk.attach.compat=true")
        .start("")
        .rattach("threaddump -v");
    assert_has(&run.ok(), "Fixture.main");
    assert_has(&run.stderr, "protocol 1 with streaming");
}

on_jdks!(a_reply_that_the_jvm_cuts_at_100_mb_is_lost_output: 11, 17);
fn a_reply_that_the_jvm_cuts_at_100_mb_is_lost_output(jdk: Jdk) {
    jdk.java()
        .with("-Xmx1g")
        .start("property:101")
        .rattach_under("sh -c '\"$@\" >/dev/null' sh", "jcmd VM.system_properties")
        .fails(7, "100 MiB");
}

on_jdks!(an_inline_dump_that_the_jvm_cuts_is_lost_output: 21, 25, 26, 27, next);
fn an_inline_dump_that_the_jvm_cuts_is_lost_output(jdk: Jdk) {
    jdk.start("threads:100:10")
        .rattach("jcmd Thread.dump_to_file -")
        .fails(7, "16,000");
}

#[test]
fn a_closed_stdout_is_quiet_and_a_full_one_is_not() {
    let app = Jdk::default().start("threads:300:50");
    let run = app.rattach_under("bash -o pipefail -c '\"$@\" | head -1' sh", "threaddump");
    assert_eq!(run.ok().lines().count(), 1);
    assert_eq!(run.stderr, "");
    for command in [
        "threaddump",
        "printflag MaxHeapSize",
        "properties",
        "dumpheap -",
        "stat",
        "doctor",
        "analyze",
    ] {
        app.rattach_under("sh -c '\"$@\" >/dev/full' sh", command)
            .fails(7, "No space left");
    }
    app.assert_attaches("");
}

#[test]
fn a_jvm_that_dies_instead_of_answering_is_lost_output() {
    Jdk::default()
        .start("")
        .rattach("load lib/agent.jar halt")
        .fails(7, "died");
}

#[test]
fn a_jvm_that_is_killed_in_mid_reply_is_lost_output() {
    let app = Jdk::default().start("property:60");
    let mut client = app.spawn_rattach("-v jcmd VM.system_properties");
    let mut progress = client.stderr_lines();
    assert!(progress.any(|line| line.contains("sent VM.system_properties")));
    // With its reader held still, the JVM gets only part of the reply into the socket.
    client.signal(Signal::SIGSTOP);
    let listener = app.tid_of("Attach Listener").unwrap();
    until("the JVM to block", || {
        fs::read_to_string(format!("/proc/{listener}/wchan"))
            .unwrap()
            .starts_with("sock_")
    });
    app.kill();
    client.signal(Signal::SIGCONT);
    let run = client.finish();
    assert!(run.code == 7);
    assert!((1..60 << 20).contains(&run.bytes.len()));
    assert!(progress.any(|line| line.contains("may be truncated")));
}

/// The command, the reply that it gets, and the exit code and cause that must follow.
const BROKEN_REPLIES: &[(&str, &str, i32, &str)] = &[
    (
        "threaddump",
        "0\nFull thread dump\n\"main\" #1",
        7,
        "cut short",
    ),
    (
        "threaddump",
        "0\nJNI global refs: 1\n\nFound one Java-level deadlock:\n",
        7,
        "cut short",
    ),
    (
        "inspectheap",
        "0\n num #instances\n 1: 2 3 [B\n",
        7,
        "cut short",
    ),
    ("printflag X", "0\n-XX:X=12", 7, "cut short"),
    ("properties", "", 7, "no status"),
    ("properties", "HTTP/1.1 400\n", 7, "no status"),
    ("properties", "101\n", 1, "status 101"),
    (
        "jcmd X",
        "-1\n\x1b[2Jwiped\nsecond line",
        1,
        "\\u001b[2Jwiped second line",
    ),
    (
        "load instrument2 false",
        "0\nreturn code: -4\n",
        1,
        "out of memory",
    ),
];

/// Answers the next request with `reply`, and any probe of the protocol before it with a refusal.
fn answer(listener: &UnixListener, reply: &str) {
    loop {
        let (mut stream, _) = listener.accept().unwrap();
        let mut request = [0; 256];
        let length = stream.read(&mut request).unwrap();
        let is_probe = request[..length].starts_with(b"1\0getversion");
        let answer = if is_probe { "-1\n" } else { reply };
        stream.write_all(answer.as_bytes()).unwrap();
        stream.shutdown(std::net::Shutdown::Both).unwrap();
        if !is_probe {
            return;
        }
    }
}

/// This process stands in for the JVM, because no JVM can be made to say these things.
#[test]
fn broken_replies_are_never_success() {
    let sandbox = Sandbox::new();
    let listener =
        UnixListener::bind(sandbox.path(&format!(".java_pid{}", std::process::id()))).unwrap();
    for &(command, reply, code, cause) in BROKEN_REPLIES {
        let client = sandbox.spawn(&format!(
            "env JATTACH_PATH=@/ rattach {} {command}",
            std::process::id()
        ));
        answer(&listener, reply);
        client.finish().fails(code, cause);
    }
}
