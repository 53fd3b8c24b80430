//! Core files. Tests named `kernel_core` need a `kernel.core_pattern` that is a plain file name.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{SCENES, frames_of, waiting};
use crate::harness::*;

/// Without these, a newer JVM has its libraries and its class-data archive written to the core.
const LEAN: &str = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions \
    -XX:-DumpPrivateMappingsInCore -XX:ArchiveRelocationMode=0";

/// A JVM with a small core. `gcore` writes even the memory that is only reserved.
pub fn dumpable(jdk: &Jdk) -> Launch {
    let java = jdk.java();
    java.under("env MALLOC_ARENA_MAX=1 prlimit --core=unlimited")
        .with("-Xmx64m -XX:CompressedClassSpaceSize=16m -XX:ReservedCodeCacheSize=16m")
        .with(LEAN)
}

pub fn gcore(app: &App) {
    let pid = app.pid;
    app.sandbox.run(&format!("gcore {pid}")).ok();
    name_core(&app.sandbox);
}

/// Waits until the JVM has died, and so its core is whole.
fn await_kernel_core(app: &App) {
    until("the JVM to die", || {
        let threads = fs::read_dir(format!("/proc/{}/task", app.pid));
        !app.is_alive() && threads.map_or(0, Iterator::count) <= 1
    });
    name_core(&app.sandbox);
}

fn name_core(sandbox: &Sandbox) {
    let names = sandbox.list(".");
    let name = names.iter().find(|name| name.starts_with("core"));
    fs::rename(sandbox.path(name.expect("a core")), sandbox.path("dump")).unwrap();
}

pub fn on_core(app: &App, arguments: &str) -> Run {
    app.sandbox.run(&format!("rattach --core dump {arguments}"))
}

#[track_caller]
fn assert_same_threads(app: &App, own: &Value) -> Value {
    let core = on_core(app, "threaddump --json").json();
    assert!(waiting(own).len() > 15);
    assert_eq!(waiting(&core), waiting(own));
    assert_eq!(deadlocked(&core), deadlocked(own));
    assert_eq!(core["crash"], Value::Null);
    core
}

#[track_caller]
fn assert_crashed(app: &App, signal: &str, method: &str) -> Value {
    let dump = on_core(app, "threaddump --json").json();
    let thread = thread_named(&dump, "doomed");
    let crash = &dump["crash"];
    assert_eq!(crash["thread"], "doomed", "{crash}");
    assert_eq!(crash["nid"], thread["nid"]);
    assert_eq!(crash["signal"], signal, "{crash}");
    assert_eq!(thread["truncated"], Value::Null, "{thread}");
    let frames = frames_of(thread);
    assert_has(&frames.join("\n"), method);
    assert_has(frames.last().unwrap(), "java.lang.Thread.run");
    crash.clone()
}

on_matrix_jdks!(a_gcore_equals_the_jvms_own_dump);
fn a_gcore_equals_the_jvms_own_dump(jdk: Jdk) {
    let app = dumpable(&jdk).start(SCENES);
    let own = app.rattach("threaddump --json").json();
    let flags = app.rattach("printflag --force").ok();
    gcore(&app);
    assert_eq!(assert_same_threads(&app, &own)["pid"], app.pid);
    assert_eq!(on_core(&app, "printflag").ok(), flags);
    let heap = on_core(&app, "printflag MaxHeapSize --value").ok();
    assert_eq!(heap, "67108864\n");
    assert_has(&on_core(&app, "threaddump").ok(), "\nFound 3 deadlocks.\n");
    assert_eq!(on_core(&app, "analyze --check").code, 10);
}

on_matrix_jdks!(a_kernel_core_names_the_thread_that_crashed);
fn a_kernel_core_names_the_thread_that_crashed(jdk: Jdk) {
    let crash = |options: &str, scene: &str| {
        let app = dumpable(&jdk).with(options).start("");
        app.type_line(scene);
        await_kernel_core(&app);
        app
    };
    let app = crash("", "crash-native");
    let found = assert_crashed(&app, "SIGSEGV", "Crashes.fault(Native Method)");
    assert_eq!(found["address"], "0x10");
    let title = "\"doomed\" crashed with SIGSEGV at address 0x10 in libcrash.so";
    let text = on_core(&app, "threaddump").ok();
    assert_eq!(text.lines().next().unwrap(), format!("Crash: {title}"));
    let analysis = on_core(&app, "analyze --json --html page.html").json();
    assert_eq!(analysis["findings"][0]["kind"], "crash");
    assert_eq!(analysis["findings"][0]["title"], title);
    assert_has(&app.sandbox.read_text("page.html"), "in libcrash.so");
    let saved = crate::dump_files::analyze(&text);
    assert_eq!(saved["findings"][0], analysis["findings"][0]);

    let app = crash("-Xint", "crash-unsafe");
    let found = assert_crashed(&app, "SIGSEGV", "Unsafe.putInt(");
    assert_has(found["library"].as_str().unwrap(), "libjvm.so");

    let app = crash("-Xbatch", "crash-unsafe:100000");
    let found = assert_crashed(&app, "SIGSEGV", "Crashes.lambda$inUnsafe");
    assert_eq!(found["library"], Value::Null);

    let app = crash("-XX:+CrashOnOutOfMemoryError", "crash-memory");
    assert_crashed(&app, "SIGABRT", "Crashes.lambda$outOfMemory");
}

on_jdks!(a_kernel_core_has_the_virtual_threads: 21, 25, 27);
fn a_kernel_core_has_the_virtual_threads(jdk: Jdk) {
    let app = dumpable(&jdk).start("virtual:50");
    let live = app.rattach("threaddump --force --virtual --json").json();
    app.type_line("crash-virtual");
    await_kernel_core(&app);
    let dump = on_core(&app, "threaddump --virtual --json").json();
    for index in 0..50 {
        let name = format!("request-{index}");
        let frames = frames_of(thread_named(&dump, &name));
        assert_has(&frames.join("\n"), "Threads.descend");
        assert_eq!(frames, frames_of(thread_named(&live, &name)));
    }
    assert_eq!(dump["crash"]["id"], thread_named(&dump, "")["id"]);
    let plain = on_core(&app, "threaddump --json").json();
    assert_eq!(plain["crash"], dump["crash"]);
    let analysis = on_core(&app, "analyze --json").json();
    assert_eq!(analysis["virtual_threads"], 51);
    let place = &analysis["findings"][0]["details"][0];
    assert_eq!(place, "at Crashes.fault(Native Method)");
}

on_jdks!(a_gcore_from_the_error_handler_names_the_crash: 21);
fn a_gcore_from_the_error_handler_names_the_crash(jdk: Jdk) {
    let java = dumpable(&jdk).with("-XX:-CreateCoredumpOnCrash '-XX:OnError=gcore %p'");
    let app = java.start("");
    app.type_line("crash-native");
    await_kernel_core(&app);
    assert_crashed(&app, "SIGSEGV", "Crashes.fault");
}

on_jdks!(a_container_gives_a_gcore_and_a_kernel_core_as_root: 17);
fn a_container_gives_a_gcore_and_a_kernel_core_as_root(jdk: Jdk) {
    let java = dumpable(&jdk);
    let here = java.sandbox().path("");
    let (here, home) = (here.display(), jdk.home.display());
    let mounts = format!("{TMP} --bind {here} {here} --ro-bind {home} /tmp/jdk");
    // The first process of a container ignores its own SIGABRT, and so would leave no core.
    let java = java.under(&container(&mounts)).under("timeout 600");
    let app = java.program("/tmp/jdk/bin/java").start("spin");
    gcore(&app);
    on_core(&app, "threaddump").fails(2, "needs /tmp/jdk/lib/server/libjvm.so: No such file");
    let root = format!("--root /proc/{}/root", app.pid);
    let dump = on_core(&app, &format!("{root} threaddump --json")).json();
    // Only its registers tell where a running thread is, and `gcore` notes them under another id.
    let is_spinning = |thread: &&Value| frames_of(thread).join(" ").contains("Threads.");
    assert!(
        items(&dump["threads"])
            .iter()
            .any(|thread| is_spinning(&thread))
    );

    app.type_line("crash-native");
    await_kernel_core(&app);
    app.sandbox.subdir("root/tmp/jdk/lib/server");
    let copy = format!("cp {} root/tmp/jdk/lib/server", jdk.libjvm());
    app.sandbox.run(&copy).ok();
    let copy = copy.replace("libjvm.so", "classes.jsa");
    app.sandbox.run(&copy).ok();
    let text = on_core(&app, "--root root threaddump").ok();
    assert_has(&text, "\"doomed\" crashed with SIGSEGV at address 0x10");
    assert_has(&text, "at Crashes.fault(Native Method)");
}

on_jdks!(a_kernel_core_takes_only_files_of_the_same_build: 17, 27);
fn a_kernel_core_takes_only_files_of_the_same_build(jdk: Jdk) {
    let java = dumpable(&jdk);
    let sandbox = java.sandbox();
    let dump_archive = |options: &str| {
        let java = jdk.tool("java");
        let line = format!("{java} -Xmx64m -Xshare:dump {options}");
        sandbox.run(&line).ok()
    };
    dump_archive("-XX:SharedArchiveFile=own.jsa");
    sandbox.write("list", "java/lang/Object\n");
    dump_archive("-XX:SharedArchiveFile=other.jsa -XX:SharedClassListFile=list");
    let options = "-Xshare:on -XX:SharedArchiveFile=own.jsa";
    let app = java.clone().with(options).start(SCENES);
    let own = app.rattach("threaddump --json").json();
    app.signal(Signal::SIGABRT);
    await_kernel_core(&app);
    assert_same_threads(&app, &own);

    let in_root = |path: &str| {
        let place = sandbox.path(&format!("root{path}"));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    };
    let under_root = || on_core(&app, "--root root threaddump");
    let libjvm = in_root(&jdk.libjvm());
    under_root().fails(2, "libjvm.so: No such file");
    // The link is followed within the root, where it leads to itself.
    symlink(jdk.libjvm(), &libjvm).unwrap();
    under_root().fails(2, "libjvm.so: Too many levels");
    fs::remove_file(&libjvm).unwrap();
    symlink("../".repeat(40) + &jdk.libjvm(), &libjvm).unwrap();
    under_root().fails(2, "libjvm.so: Too many levels");
    fs::remove_file(&libjvm).unwrap();
    fs::copy(Jdk::of(21).libjvm(), &libjvm).unwrap();
    under_root().fails(2, "libjvm.so: it is another build");
    fs::copy(jdk.libjvm(), &libjvm).unwrap();

    under_root().fails(2, "own.jsa: No such file");
    let archive = in_root(sandbox.path("own.jsa").to_str().unwrap());
    fs::copy(sandbox.path("other.jsa"), &archive).unwrap();
    under_root().fails(2, "own.jsa: it is another build");
    fs::copy(sandbox.path("own.jsa"), &archive).unwrap();
    assert_eq!(under_root().ok(), on_core(&app, "threaddump").ok());
}

on_jdks!(a_kernel_core_from_within_a_collection_says_so: 8, 25);
fn a_kernel_core_from_within_a_collection_says_so(jdk: Jdk) {
    let java = dumpable(&jdk).with("-Xmx256m -XX:+UseSerialGC");
    let (app, dump) = eventually("a core from within a collection", || {
        let app = java.start("deadlock heap:40 full-gcs");
        app.signal(Signal::SIGABRT);
        await_kernel_core(&app);
        let dump = on_core(&app, "threaddump --json").json();
        (dump["during_gc"] == true).then_some((app, dump))
    });
    assert!(deadlocked(&dump).is_empty());
    assert_has(&on_core(&app, "threaddump").ok(), "taken during a GC");
    assert_has(&on_core(&app, "analyze").ok(), "taken during a GC");
    on_core(&app, "analyze --check").fails(1, "no deadlock was looked for");
    on_core(&app, "dumpheap heap.hprof").fails(5, "in the middle of a garbage collection");
}

on_jdks!(a_cut_or_foreign_kernel_core_is_explained: 21);
fn a_cut_or_foreign_kernel_core_is_explained(jdk: Jdk) {
    let java = dumpable(&jdk);
    let app = java.start("");
    app.signal(Signal::SIGABRT);
    await_kernel_core(&app);
    let path = app.sandbox.path("dump");
    let core = File::options().write(true).open(path).unwrap();
    for length in [core.metadata().unwrap().len() / 2, 40_000, 1000, 20] {
        core.set_len(length).unwrap();
        on_core(&app, "threaddump").fails(2, "it is cut off");
    }
    core.write_all_at(&[1], 4).unwrap();
    on_core(&app, "threaddump").fails(2, "32-bit");

    let other = java.spawn("prlimit --core=unlimited sh -c 'kill -SEGV $$'");
    await_kernel_core(&other);
    on_core(&other, "analyze").fails(2, "it is of sh, which is not a HotSpot JVM");
}

#[test]
fn what_is_no_core_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    sandbox.write("text", "\"main\" #1");
    sandbox.run("gzip -k text").ok();
    sandbox.run("mkfifo fifo").ok();
    for (arguments, cause) in [
        ("missing threaddump", "missing: No such file"),
        ("empty threaddump", "it is empty"),
        ("text analyze", "not an ELF file"),
        ("text.gz printflag", "unpack it first with `gunzip FILE`"),
        ("fifo threaddump", "not a regular file"),
        ("lib/myserver threaddump", "program or library"),
        ("text stat", "does not work on a core"),
        ("text inspectheap", "does not work on a core"),
        ("text 1 threaddump", "takes the place of a target"),
        ("text analyze text", "either a target or files"),
    ] {
        let run = sandbox.run(&format!("rattach --core {arguments}"));
        run.fails(2, cause);
    }
    rattach("--root / ps").fails(2, "--root needs --core");
}
