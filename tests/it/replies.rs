//! Exit 0 means that it worked, and the reader's pace is never the JVM's problem.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;

use nix::sys::signal::Signal;

use crate::harness::*;

on_every_jdk!(fn the_plain_operations_work(jdk) {
    let app = jdk.java().with("'-Dodd key=a:b=c\\ \t#'").start("names");
    let dump = app.rattach("threaddump");
    assert_has(&dump.ok(), "\"Unable to create\"");
    assert!(dump.bytes.windows(6).any(|bytes| bytes == b"\xed\xa0\xbd\xed\xb8\x80"), "the bytes were changed");
    assert!(!dump.stdout().contains("Locked ownable"));
    let detailed = app.rattach("threaddump -l -e").ok();
    assert_has(&detailed, "Locked ownable");
    assert_eq!(detailed.contains("defined_classes="), jdk.version > 8);

    assert_eq!(app.rattach("properties 'odd key'").ok(), "a:b=c\\ \t#\n");
    assert_has(&app.rattach("properties").ok(), "\nline.separator=\\n\n");
    assert_eq!(app.rattach("properties --json").json()["properties"]["path.separator"], ":");
    app.rattach("properties nope").fails(1, "no such property 'nope'");
    assert_eq!(app.rattach("agentProperties sun.java.command").ok(), "Fixture names\n");
    assert_has(&app.rattach("inspectheap -live").ok(), "\nTotal ");
    assert_has(app.rattach("--json jcmd VM.version").json()["output"].as_str().unwrap(), "JDK ");
    assert_has(&app.rattach("jcmd 'help GC.run'").ok(), "System.gc()");
    assert_has(&app.rattach("jcmd PerfCounter.print").ok(), "sun.rt.javaCommand=\"Fixture names\"");
    app.assert_unharmed();

    assert_has(&app.rattach("datadump").stderr, "its own stdout");
    app.await_log("Full thread dump");
});

on_every_jdk!(fn every_command_that_works_exits_0(jdk) {
    let app = jdk.java().with("-XX:NativeMemoryTracking=summary -Dz=java.lang.Error").start("names deadlock");
    let listed = app.rattach("jcmd help").ok();
    let commands: Vec<_> = listed.lines().filter(|line| line.contains('.') && !line.contains(' ')).collect();
    let needs_arguments = ["JFR.", "JVMTI.", "ManagementAgent.st", "dump", "set_flag", "VM.cds", "VM.log", "directives_add", "class_stats", "perfmap", "commercial", "rotate", "AOT."];
    let plain: Vec<_> = commands.iter().filter(|command| !needs_arguments.iter().any(|part| command.contains(part))).collect();
    assert!(plain.len() > 10);
    for command in plain {
        app.rattach(&format!("jcmd {command}")).ok();
    }
    for command in ["JFR.start name=r", "JFR.check", "JFR.dump name=r 'filename=@/a b.jfr'", "JFR.stop name=r", "ManagementAgent.start_local"] {
        app.rattach(&format!("jcmd {command}")).ok();
    }
    assert!(app.sandbox.path("a b.jfr").exists());
});

on_every_jdk!(fn failures_under_status_0_exit_1(jdk) {
    let app = jdk.start("");
    fs::write(app.sandbox.path("taken"), "").unwrap();
    for (versions, command, cause) in [
        (8..99, "Nope", "Unknown diagnostic command"),
        (8..99, "GC.heap_dump", "mandatory"),
        (8..99, "GC.heap_dump @/taken", "File exists"),
        (8..99, "GC.heap_dump /no/such/dir", "No such file"),
        (11..99, "GC.heap_dump -overwrite /dev/full", ""),
        (11..99, "GC.heap_dump -gz=10 x.gz", "out of range"),
        (25..99, "GC.heap_dump -parallel=-1 xx", "Invalid number"),
        (11..99, "JVMTI.agent_load /no/such.so", "was not loaded"),
        (11..99, "JVMTI.agent_load /no/such.jar", "cannot open the jar"),
        (11..99, "VM.set_flag Nope 1", "does not exist"),
        (11..99, "VM.set_flag MaxHeapSize 1", "writeable"),
        (11..99, "VM.set_flag MinHeapFreeRatio", "missing"),
        (8..99, "help Nope", "No such command"),
        (8..99, "VM.native_memory", "not enabled"),
        (17..99, "GC.class_histogram -parallel=-1", "out of range"),
        (11..99, "VM.log what=nope", "Invalid tag"),
        (11..99, "VM.log output=/no/such/log what=gc", "Error opening"),
        (11..99, "Compiler.directives_add /no/such", "Could not load"),
        (17..99, "VM.cds nope", "Invalid command"),
        (17..99, "VM.cds static_dump /no/such/dir/x.jsa", "Exception"),
        (25..99, "System.dump_map -F=/no/such/map", "Failed to open"),
        (25..99, "Compiler.perfmap /no/such/map", "Failed to create"),
        (8..99, "JFR.dump name=nope filename=x.jfr", ""),
        (8..99, "JFR.stop name=nope", ""),
        (8..99, "JFR.start settings=nope", "nope"),
        (8..99, "JFR.start duration=soon", ""),
        (8..99, "JFR.start nope=1", "nope"),
        (21..99, "Thread.dump_to_file @/taken", "exists"),
        (21..99, "Thread.dump_to_file /no/such/dir", "Failed"),
        (21..99, "Thread.dump_to_file -overwrite /dev/full", ""),
        (8..9, "GC.class_stats", "UnlockDiagnosticVMOptions"),
    ] {
        if versions.contains(&jdk.version) {
            let run = app.rattach(&format!("jcmd {command}"));
            assert_eq!((run.code, &*run.stdout()), (1, ""), "{command}");
            run.fails(1, cause);
        }
    }
    app.assert_unharmed();
});

on_every_jdk!(fn jcmd_keeps_a_path_whole(jdk) {
    let app = jdk.start("");
    for name in ["a b", "a=b", "@/c=d e", "x"] {
        app.rattach(&format!("jcmd GC.heap_dump '{name}'")).ok();
    }
    assert_eq!(app.sandbox.list(""), ["a b", "a=b", "c=d e", "lib", "x"]);
    app.rattach("jcmd 'VM.version\nGC.run'").fails(2, "one line");
});

on_every_jdk!(fn a_long_argument_arrives_or_is_refused_with_the_limit(jdk) {
    let app = jdk.start("");
    let set = |length| app.rattach(&format!("setflag HeapDumpPath {}", "x".repeat(length)));
    set(1024).ok();
    for length in [1025, 9000] {
        match jdk.version {
            25.. => assert_eq!(set(length).ok().matches('x').count(), length),
            _ => drop(set(length).fails(2, "limit of 1024 bytes")),
        }
    }
    app.assert_unharmed();
});

on_every_jdk!(fn an_unread_stdout_holds_up_neither_the_jvm_nor_other_clients(jdk) {
    let app = jdk.start("threads:400:600");
    for command in ["threaddump", "jcmd Thread.print"] {
        let mut unread = app.spawn_rattach(command);
        unread.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        app.play("gc");
        app.rattach("printflag MaxHeapSize").ok();
        let dump = unread.finish().ok();
        // More than fits the queue in memory, and still in order.
        assert!(dump.len() > 8 << 20);
        assert_eq!(dump.matches("\tat Threads.descend(Threads.java:").count(), 400 * 600);
    }
});

#[test]
#[ignore = "needs the JDK matrix"]
fn streaming_is_turned_off_without_protocol_2_on_jdk25() {
    let run = Jdk::of(25).java().with("-Djdk.attach.compat=true").start("").rattach("threaddump -v");
    assert_has(&run.ok(), "Fixture.main");
    assert_has(&run.stderr, "protocol 1 with streaming");
}

on_every_jdk!([on_jdk11 11, on_jdk17 17] fn a_reply_that_the_jvm_cuts_at_100_mb_is_lost_output(jdk) {
    jdk.java().with("-Xmx1g").start("property:101").rattach_under("sh -c '\"$@\" >/dev/null' sh", "jcmd VM.system_properties").fails(7, "100 MiB");
});

on_every_jdk!([on_jdk21 21, on_jdk25 25, on_jdk26 26, on_jdk27 27, on_next_jdk 28] fn an_inline_dump_that_the_jvm_cuts_is_lost_output(jdk) {
    jdk.start("threads:100:10").rattach("jcmd Thread.dump_to_file -").fails(7, "16,000");
});

#[test]
fn a_closed_stdout_is_quiet_and_a_full_one_is_not() {
    let app = Jdk::default().start("threads:300:50");
    let run = app.rattach_under("bash -o pipefail -c '\"$@\" | head -1' sh", "threaddump");
    assert_eq!((run.ok().lines().count(), &*run.stderr), (1, ""));
    for command in ["threaddump", "printflag MaxHeapSize", "properties", "dumpheap -", "stat", "doctor", "analyze"] {
        app.rattach_under("sh -c '\"$@\" >/dev/full' sh", command).fails(7, "No space left");
    }
    app.assert_attaches("");
}

#[test]
fn a_jvm_that_dies_instead_of_answering_is_lost_output() {
    Jdk::default().start("").rattach("load lib/agent.jar halt").fails(7, "died");
}

#[test]
fn a_jvm_that_is_killed_in_mid_reply_is_lost_output() {
    let app = Jdk::default().start("property:60");
    let mut client = app.spawn_rattach("-v jcmd VM.system_properties");
    let mut progress = BufReader::new(client.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    progress.find(|line| line.contains("sent VM.system_properties")).unwrap();
    // With its reader held still, the JVM gets only part of the reply into the socket.
    client.signal(Signal::SIGSTOP);
    let (listener, ..) = app.threads().into_iter().find(|(_, name, _)| name == "Attach Listener").unwrap();
    until("the JVM to block", || fs::read_to_string(format!("/proc/{listener}/wchan")).unwrap().starts_with("sock_"));
    app.kill();
    client.signal(Signal::SIGCONT);
    let run = client.finish();
    assert!(run.code == 7 && (1..60 << 20).contains(&run.bytes.len()));
    assert!(progress.any(|line| line.contains("may be truncated")));
}

/// This process stands in for the JVM, because no JVM can be made to say these things.
#[test]
fn broken_replies_are_never_success() {
    let sandbox = Sandbox::new();
    let listener = UnixListener::bind(sandbox.path(&format!(".java_pid{}", std::process::id()))).unwrap();
    for (command, reply, code, cause) in [
        ("threaddump", "0\nFull thread dump\n\"main\" #1", 7, "cut short"),
        ("threaddump", "0\nJNI global refs: 1\n\nFound one Java-level deadlock:\n", 7, "cut short"),
        ("inspectheap", "0\n num #instances\n 1: 2 3 [B\n", 7, "cut short"),
        ("printflag X", "0\n-XX:X=12", 7, "cut short"),
        ("properties", "", 7, "no status"),
        ("properties", "HTTP/1.1 400\n", 7, "no status"),
        ("properties", "101\n", 1, "status 101"),
        ("jcmd X", "-1\n\x1b[2Jwiped\nsecond line", 1, "\\u001b[2Jwiped second line"),
        ("load instrument2 false", "0\nreturn code: -4\n", 1, "out of memory"),
    ] {
        let client = sandbox.spawn(&format!("env JATTACH_PATH=@/ rattach {} {command}", std::process::id()));
        loop {
            let (mut stream, mut request) = (listener.accept().unwrap().0, [0; 256]);
            let is_probe = stream.read(&mut request).unwrap() > 0 && request.starts_with(b"1\0getversion");
            stream.write_all(if is_probe { "-1\n" } else { reply }.as_bytes()).unwrap();
            stream.shutdown(std::net::Shutdown::Both).unwrap();
            if !is_probe {
                break;
            }
        }
        client.finish().fails(code, cause);
    }
}
