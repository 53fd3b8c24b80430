//! Reading JVMs on an emulated aarch64 machine. The JVM's own dump is the oracle.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::guest::Guest;
use super::image::Image;
use super::machine::{AARCH64, AARCH64_WITH_PAC, Architecture, Machine, add_jdk};
use crate::forced::heap_dump::oracle::assert_same_graph;
use crate::forced::live_heap::assert_rings_are_whole;
use crate::forced::virtual_threads::{CARRIERS, assert_equals_oracle_through};
use crate::forced::{SCENES, assert_agrees_through, frames_of, threads_in, waiting};
use crate::harness::hprof::Hprof;
use crate::harness::*;

const AT_USUAL_PRIORITY: &str = r#"sh -c 'renice -n 15 -p $$ && exec "$@"' -"#;
const PAC: &str = "-XX:UseBranchProtection=pac-ret";
const INTERPRETED: &str = "-Xint -XX:+UseSerialGC";
const C1: &str = "-XX:TieredStopAtLevel=1 -XX:+UseG1GC";
const C2: &str = "-XX:-TieredCompilation -XX:+UseParallelGC";

fn fill(image: &Image, version: u32) {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let rattach = target_dir.join("aarch64-unknown-linux-gnu/emulated/rattach");
    assert!(rattach.exists(), "no binary for aarch64; run scripts/test");
    image.add_file(rattach, "/usr/bin/rattach");

    let debian = matrix_dir().join("sid-arm64/usr/lib");
    add_jdk(
        image,
        &debian.join(format!("jvm/java-{version}-openjdk-arm64")),
    );
    fs::write(image.path("/jdk/lib/jvm.cfg"), "-server KNOWN\n").unwrap();
    let security = format!("sid-arm64/etc/java-{version}-openjdk/security/java.security");
    image.add_file(
        matrix_dir().join(security),
        "/jdk/conf/security/java.security",
    );
    for name in [
        "ld-linux-aarch64.so.1",
        "libc.so.6",
        "libgcc_s.so.1",
        "libm.so.6",
        "libstdc++.so.6",
        "libz.so.1",
    ] {
        image.add_file(
            debian.join("aarch64-linux-gnu").join(name),
            format!("/lib/{name}"),
        );
    }

    for (source, options, output) in [
        ("host.c", &[][..], "myserver"),
        ("handles.c", &["-shared", "-fPIC"], "libhandles.so"),
    ] {
        let mut build = Command::new("aarch64-linux-gnu-gcc");
        build.arg(format!(
            "{}/fixtures/native/{source}",
            env!("CARGO_MANIFEST_DIR")
        ));
        build
            .args(options)
            .arg("-o")
            .arg(image.path(format!("/work/lib/{output}")));
        assert!(build.status().unwrap().success());
    }
}

fn boot(architecture: &Architecture, version: u32) -> Machine {
    let machine = Machine::boot(architecture, |image| fill(image, version));
    // The shell and rattach share one processor with threads that never rest.
    machine.run("renice -n -15 -p 1").ok();
    machine
}

fn start<'a>(machine: &'a Machine, options: &str, scenes: &str) -> Guest<'a> {
    let line = format!(
        "ulimit -c unlimited; {AT_USUAL_PRIORITY} /jdk/bin/java -Xmx64m {options} -cp lib/fixture.jar Fixture {scenes}"
    );
    Guest::start(machine, &line)
}

fn rattach_on(app: &Guest, arguments: &str) -> Run {
    let arguments = arguments.replace("@/", "/work/");
    app.machine
        .run(&format!("rattach {} --timeout 100s {arguments}", app.pid))
}

/// A forced dump leaves out its locks if it cannot confirm them within 5 s, which is not long for
/// an emulator on a busy host.
fn dump_with_locks(app: &Guest, arguments: &str) -> Run {
    eventually("a dump with locks", || {
        let run = rattach_on(app, arguments);
        let shows_locks = run.code != 0 || run.stdout().contains("\"relation\"");
        shows_locks.then_some(run)
    })
}

fn end(app: Guest) {
    app.assert_unharmed();
    app.machine.run(&format!("kill -9 {}", app.pid)).ok();
}

/// Options that compile the fixture's methods at their first call. To compile the whole JDK would
/// take minutes here.
fn compiling(compiler: &str) -> String {
    let mut options = format!("{compiler} -Xcomp -XX:CompileCommand=quiet");
    for methods in [
        "Threads::*",
        "Locks::*",
        "Calls*::*",
        "java.lang.Object::wait*",
        "java.lang.Thread::sleep*",
        "*.Unsafe::park",
        "*.LockSupport::*",
    ] {
        options += &format!(" '-XX:CompileCommand=compileonly,{methods}'");
    }
    options + " -XX:CompileCommand=dontinline,Calls::apart"
}

fn methods_of(thread: &Value) -> Vec<&str> {
    let mut methods = Vec::new();
    for frame in frames_of(thread) {
        methods.push(frame.split_once('(').unwrap().0);
    }
    methods
}

/// A running thread is somewhere else in each dump, so its stack is compared with the only ones
/// that its code allows.
fn assert_running_threads_are_read(app: &Guest, what: &str) {
    const DUMPS: usize = 5;
    let expected = [
        ("calls-none", &["Calls.spin"][..]),
        (
            "calls-short",
            &["Calls.apart", "Calls.outer", "Calls.lambda$start$0"],
        ),
        (
            "calls-clock",
            &[
                "java.lang.System.nanoTime",
                "Calls.readClock",
                "Calls.lambda$start$1",
            ],
        ),
    ];
    let own = rattach_on(app, "threaddump --json").json();
    let mut whole = [0; 3];
    for _ in 0..DUMPS {
        let forced = rattach_on(app, "threaddump --force --json").json();
        for (index, (name, calls)) in expected.iter().enumerate() {
            let is_named = |thread: &&Value| thread["name"].as_str().unwrap().starts_with(name);
            let thread = threads_in(&forced).iter().find(is_named).unwrap();
            if !thread["truncated"].is_null() {
                println!("{what}: {name}: {}", thread["truncated"]);
                continue;
            }
            let theirs = methods_of(threads_in(&own).iter().find(is_named).unwrap());
            let mut deepest = calls.to_vec();
            deepest.extend(theirs.iter().skip_while(|method| calls.contains(method)));
            let ours = methods_of(thread);
            assert!(deepest.ends_with(&ours), "{what}: {thread}");
            assert!(ours.contains(calls.last().unwrap()), "{what}: {thread}");
            whole[index] += 1;
        }
    }
    assert!(
        whole.iter().all(|&count| count > DUMPS / 2),
        "{what}: {whole:?}"
    );
}

fn stacks_equal_the_jvms(machine: &Machine, options: &str) {
    for (what, mode) in [
        ("C2", compiling(C2)),
        ("C1", compiling(C1)),
        ("interpreted", INTERPRETED.into()),
    ] {
        let app = start(machine, &format!("{options} {mode}"), "calls");
        assert_running_threads_are_read(&app, what);
        app.play_all(&format!("end-calls {SCENES}"));
        assert_agrees_through(|arguments| dump_with_locks(&app, arguments), what);
        // A JVM that cannot sign return addresses warns, and goes on without.
        assert!(!machine.run("cat log").ok().contains("ROP-protection"));
        end(app);
    }
}

fn threads_in_system_calls_are_not_stopped(machine: &Machine) {
    let app = start(
        machine,
        "--add-opens java.base/sun.nio.ch=ALL-UNNAMED",
        "pollers",
    );
    let dumps = format!(
        "for i in $(seq 10); do rattach {} threaddump --force >dump || exit; done",
        app.pid
    );
    machine.run(&dumps).ok();
    assert_has(&machine.run("cat dump").ok(), "Pollers.poll(");
    until("a sample", || {
        let profile = machine.run(&format!("rattach {} profile 2s --folded", app.pid));
        assert_eq!(profile.stderr, "");
        profile.ok().contains("Pollers.poll")
    });
    assert_eq!(app.play("interrupted-polls"), "0");
    // The fixture does notice an interruption.
    until("an interrupted call", || {
        machine
            .run(&format!("kill -STOP {0}; kill -CONT {0}", app.pid))
            .ok();
        app.play("interrupted-polls") != "0"
    });
    end(app);
}

fn the_quit_handler_is_checked(machine: &Machine) {
    let host = "lib/myserver load=/jdk/lib/server/libjvm.so vm=-Xmx64m";
    let app = Guest::start(machine, host);
    assert_has(&rattach_on(&app, "threaddump").ok(), "Full thread dump");
    end(app);

    let app = Guest::start(machine, &format!("{host} quit"));
    rattach_on(&app, "threaddump").fails(5, "has installed another handler");
    end(app);
}

#[test]
#[ignore = "needs qemu"]
fn jdk11() {
    stacks_equal_the_jvms(&boot(&AARCH64, 11), "");
}

#[test]
#[ignore = "needs qemu"]
fn jdk17() {
    stacks_equal_the_jvms(&boot(&AARCH64, 17), "");
}

#[test]
#[ignore = "needs qemu"]
fn jdk21_with_pointer_authentication() {
    // This release signs return addresses only if it has no virtual threads to move them.
    let options = format!("{PAC} -XX:+UnlockExperimentalVMOptions -XX:-VMContinuations");
    stacks_equal_the_jvms(&boot(&AARCH64_WITH_PAC, 21), &options);
}

#[test]
#[ignore = "needs qemu"]
fn jdk25() {
    stacks_equal_the_jvms(&boot(&AARCH64, 25), "");
}

#[test]
#[ignore = "needs qemu"]
fn jdk26() {
    stacks_equal_the_jvms(&boot(&AARCH64, 26), "");
}

#[test]
#[ignore = "needs qemu"]
fn jdk27_with_pointer_authentication() {
    stacks_equal_the_jvms(&boot(&AARCH64_WITH_PAC, 27), PAC);
}

fn virtual_threads_equal_the_jvms(machine: &Machine, options: &str) {
    let app = start(machine, &format!("{CARRIERS} {options}"), "virtual-waits");
    let read = |name: &str| machine.run(&format!("cat {name}")).bytes;
    for scene in ["ping", "gc"] {
        app.play(scene);
        assert_equals_oracle_through(|arguments| rattach_on(&app, arguments), read);
    }
    end(app);
}

#[test]
#[ignore = "needs qemu"]
fn virtual_threads_of_jdk21() {
    virtual_threads_equal_the_jvms(&boot(&AARCH64, 21), C1);
}

#[test]
#[ignore = "needs qemu"]
fn virtual_threads_of_jdk27() {
    // With signed return addresses this scene crashes the JVM, so those are left to the core's
    // test.
    virtual_threads_equal_the_jvms(&boot(&AARCH64, 27), C1);
}

#[test]
#[ignore = "needs qemu"]
fn tracing_does_no_harm() {
    let machine = boot(&AARCH64_WITH_PAC, 25);
    the_quit_handler_is_checked(&machine);
    threads_in_system_calls_are_not_stopped(&machine);
}

#[test]
#[ignore = "needs qemu"]
fn a_busy_heap_is_dumped_without_eintr() {
    let machine = boot(&AARCH64, 21);
    let options = format!("{C1} --add-opens java.base/sun.nio.ch=ALL-UNNAMED");
    let app = start(&machine, &options, "pollers rings:500");
    rattach_on(&app, "dumpheap --force --max-pause 100s heap.hprof").ok();
    assert_eq!(app.play("interrupted-polls"), "0");
    // A call that was repeated with a wrong descriptor would have thrown.
    let log = machine.run("cat log").ok();
    assert!(!log.contains("Exception"), "{log}");
    end(app);
    assert_rings_are_whole(&fs::read(machine.take_out("heap.hprof")).unwrap(), 500);
}

#[test]
#[ignore = "needs qemu"]
fn a_core_is_read_on_the_host() {
    let machine = boot(&AARCH64_WITH_PAC, 25);
    let options = format!("{PAC} -XX:ReservedCodeCacheSize=16m {}", compiling(C1));
    let app = start(&machine, &options, &format!("{SCENES} virtual:1"));
    let own = rattach_on(&app, "threaddump --json").json();
    app.type_line("crash-unsafe");
    machine.until(&format!("test -e core && ! test -e /proc/{}", app.pid));

    let core = machine.take_out("core");
    let line = format!(
        "rattach --core {} --root root threaddump --virtual --json",
        core.display()
    );
    let dump = machine.sandbox.run(&line).json();
    assert!(waiting(&own).len() > 15);
    for (id, thread) in waiting(&own) {
        assert_eq!(waiting(&dump).get(&id), Some(&thread));
    }
    assert_eq!(deadlocked(&dump), deadlocked(&own));
    assert_eq!(dump["crash"]["thread"], "doomed", "{}", dump["crash"]);
    assert_eq!(dump["crash"]["signal"], "SIGSEGV", "{}", dump["crash"]);
    let unmounted = methods_of(thread_named(&dump, "request-0"));
    assert_eq!(unmounted[3..5], ["Threads.rest", "Threads.descend"]);
    assert_eq!(unmounted.last(), Some(&"java.lang.VirtualThread.run"));
    let doomed = thread_named(&dump, "doomed");
    let methods = methods_of(doomed);
    assert_eq!(methods.last(), Some(&"java.lang.Thread.run"), "{doomed}");
    assert_has(methods[0], "Unsafe.putInt");
}

/// The JVM's own dump comes first, since the kernel's core is its end.
fn a_heap_dump_of_a_core_equals_the_jvms(machine: &Machine, options: &str, scenes: &str) {
    let only_the_fixture = "-XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Graphs::*'";
    let options = format!("{options} -Xbatch {only_the_fixture} -XX:ReservedCodeCacheSize=16m");
    let app = start(machine, &options, scenes);
    rattach_on(&app, "dumpheap own.hprof").ok();
    machine.run(&format!("kill -ABRT {}", app.pid)).ok();
    machine.until(&format!("test -e core && ! test -e /proc/{}", app.pid));
    let own = Hprof::parse(&fs::read(machine.take_out("own.hprof")).unwrap());
    let core = machine.take_out("core");
    let line = format!("rattach --core {} --root root dumpheap -", core.display());
    assert_same_graph(&Hprof::parse(&machine.sandbox.run(&line).ok_bytes()), &own);
}

#[test]
#[ignore = "needs qemu"]
fn the_heap_of_jdk11() {
    a_heap_dump_of_a_core_equals_the_jvms(&boot(&AARCH64, 11), C1, "graph");
}

#[test]
#[ignore = "needs qemu"]
fn the_heap_of_jdk27() {
    a_heap_dump_of_a_core_equals_the_jvms(&boot(&AARCH64, 27), C2, "graph virtual-graph");
}
