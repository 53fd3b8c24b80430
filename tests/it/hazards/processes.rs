//! What may be signalled, and when.

use std::fs;

use nix::sys::signal::Signal;

use crate::harness::*;

#[test]
fn a_process_that_quit_would_kill_is_refused() {
    let app = Jdk::default().java().spawn("sleep 100");
    app.rattach("threaddump").fails(3, "(sleep) is not a JVM");
    assert!(app.is_alive());
    assert!(!app.trigger().exists());
}

#[test]
fn a_wrapper_shell_is_refused_and_its_jvm_is_named() {
    for shell in ["dash", "bash"] {
        let app = Jdk::default()
            .java()
            .under(&format!("{shell} -c '\"$@\"; echo' wrapper"))
            .start("");
        rattach(&format!("{} threaddump", app.wrapper_pid()))
            .fails(3, &format!("use pid {}", app.pid));
        assert_eq!(app.stat().ppid as u32, app.wrapper_pid());
        app.assert_unharmed();
    }
}

#[test]
fn a_daemon_that_exits_on_quit_is_refused() {
    Jdk::default()
        .host("quit")
        .assert_refuses("", 3, "is not a JVM");
}

#[test]
fn a_daemon_with_the_thread_names_of_a_jvm_is_refused() {
    Jdk::default()
        .host("quit 'thread=VM Thread' 'thread=Signal Dispatch'")
        .assert_refuses("", 3, "is not a JVM");
}

#[test]
fn libjvm_without_a_vm_is_refused() {
    Jdk::default()
        .host("load=libjvm quit")
        .assert_refuses("", 3, "not running a JVM");
}

#[test]
fn openj9_is_named_and_never_signalled() {
    Jdk::default()
        .host("load=libjvm load=@/lib/libj9vm29.so quit 'thread=Signal Dispatch'")
        .assert_refuses("", 5, "OpenJ9");
}

#[test]
fn an_embedded_jvm_with_xrs_and_a_host_handler_is_refused() {
    let app = Jdk::default().host("load=libjvm vm=-Xrs quit");
    until("the socket", || fs::remove_file(app.socket()).is_ok());
    app.assert_refuses("", 5, "-Xrs");
}

on_every_jdk!(a_host_that_has_replaced_the_handler_is_not_signalled);
fn a_host_that_has_replaced_the_handler_is_not_signalled(jdk: Jdk) {
    let app = jdk.host("load=libjvm vm=-Xmx64m quit");
    app.assert_refuses("", 5, "has installed another handler");
    app.rattach("threaddump --no-signal")
        .fails(5, "no attach socket");
    assert_has(&app.rattach("threaddump --force").ok(), "\"Finalizer\"");
    assert_has(&app.rattach("printflag MaxHeapSize").ok(), "=67108864");
    app.assert_unharmed();
}

#[test]
fn a_library_that_has_replaced_the_handler_is_found_under_the_java_launcher() {
    let java = |option| {
        Jdk::default()
            .java()
            .with(&format!("-agentpath:@/lib/libthief.so={option}"))
    };
    let app = java("steal").start("");
    app.sandbox.write("steal-now", "");
    app.await_log("stolen");
    app.assert_refuses("", 5, "has installed another handler");
    java("leave").start("").assert_attaches("");
}

#[test]
fn a_host_that_cannot_be_traced_is_signalled_only_when_told() {
    let app = Jdk::default().host("load=libjvm vm=-Xmx64m");
    let vm_thread = app.tid_of("VM Thread").unwrap();
    // A thread has only one tracer.
    let vm_thread = nix::unistd::Pid::from_raw(vm_thread);
    let command = format!("{} threaddump", app.pid);
    let tracer = std::thread::spawn(move || {
        nix::sys::ptrace::seize(vm_thread, nix::sys::ptrace::Options::empty()).unwrap();
        rattach(&command)
    });
    tracer.join().unwrap().fails(5, "add --signal");
    assert_has(&app.rattach("--signal threaddump").ok(), "Full thread dump");
    app.assert_unharmed();
}

on_every_jdk!(an_embedded_jvm_attaches);
fn an_embedded_jvm_attaches(jdk: Jdk) {
    jdk.host("load=libjvm vm=-Xmx64m").assert_attaches("");
}

#[test]
fn a_jvm_whose_main_thread_has_exited_attaches() {
    let app = Jdk::default().host("load=libjvm vm=-Xmx64m detach");
    until("the main thread to exit", || app.threads()[0].state == 'Z');
    app.assert_attaches("");
}

#[test]
fn a_thread_id_means_its_process() {
    let app = Jdk::default().start("");
    assert_eq!(
        rattach(&format!("{} threaddump --json", app.threads()[3].tid)).json()["pid"],
        app.pid
    );
    app.assert_unharmed();
}

#[test]
fn a_zombie_has_exited() {
    let app = Jdk::default().start("");
    app.kill();
    app.rattach("threaddump").fails(3, "has exited");
}

fn attach_while_starting(jdk: &Jdk) {
    let java = jdk.java();
    for delay in [0, 1, 3, 7, 15, 30, 60, 100, 200] {
        let app = java.spawn(&java.line(""));
        // The delay is the input here: it moves the attach through the JVM's start.
        std::thread::sleep(std::time::Duration::from_millis(delay));
        app.assert_attaches("");
    }
}

on_every_jdk!(a_starting_jvm_is_waited_for);
fn a_starting_jvm_is_waited_for(jdk: Jdk) {
    attach_while_starting(&jdk);
}

#[test]
#[ignore = "needs the JDK matrix"]
fn unnamed_threads_on_jdk8u192() {
    let jdk = Jdk::of("8u192");
    attach_while_starting(&jdk);
    let app = jdk.java().with("-XX:-UsePerfData").start("");
    assert!(app.threads().iter().all(|task| task.name == "java"));
    app.assert_attaches("");
    jdk.host("load=libjvm vm=-Xmx64m").assert_attaches("");
    jdk.host("load=libjvm vm=-Xmx64m quit")
        .assert_refuses("", 5, "has installed another handler");
    jdk.host("load=libjvm quit")
        .assert_refuses("", 3, "not running a JVM");
    let app = jdk.host("load=libjvm vm=-Xrs quit");
    until("the socket", || fs::remove_file(app.socket()).is_ok());
    app.assert_refuses("", 5, "-Xrs");
}

#[test]
fn a_jvm_whose_threads_have_unknown_names_attaches() {
    let java = Jdk::default().copy_with_libjvm(|library| {
        for name in [&b"Signal Dispatche"[..], b"VM Thread\0"] {
            for at in memchr::memmem::find_iter(library, name).collect::<Vec<_>>() {
                library[at] = b'Z';
            }
        }
    });
    for counters in ["", "-XX:-UsePerfData"] {
        let app = java.clone().with(counters).start("");
        assert!(
            app.threads()
                .iter()
                .any(|task| task.name.starts_with("Zignal"))
        );
        app.assert_attaches("");
    }
}

on_every_jdk!(xrs_attaches_until_its_socket_is_deleted);
fn xrs_attaches_until_its_socket_is_deleted(jdk: Jdk) {
    let app = jdk.java().with("-Xrs").start("");
    app.assert_attaches("");
    app.rattach("datadump").fails(1, "-Xrs");
    fs::remove_file(app.socket()).unwrap();
    app.assert_refuses("", 5, "cannot be recovered");
}

#[test]
fn disabled_attach_is_seen_wherever_it_was_set() {
    let disable = "-XX:+DisableAttachMechanism";
    for counters in ["", "-XX:-UsePerfData", "-XX:+PerfDisableSharedMem"] {
        let java = Jdk::default().java().with(counters);
        java.sandbox()
            .write("options", format!("-Dx=1\r\n{disable}\r\n"));
        java.sandbox().write("flags", "+DisableAttachMechanism\n");
        let mut ways = vec![
            java.clone().with(disable),
            java.clone()
                .under(&format!("env JAVA_TOOL_OPTIONS={disable}")),
            java.clone().under(&format!("env _JAVA_OPTIONS={disable}")),
            java.clone().with("-XX:Flags=flags"),
        ];
        if Jdk::default().version > 8 {
            ways.extend([
                java.clone().with("@options"),
                java.clone().with("-XX:VMOptionsFile=options"),
            ]);
        }
        for way in ways {
            let app = way.start("");
            app.assert_refuses("", 5, "DisableAttachMechanism");
            app.assert_unharmed();
        }
    }
}

#[test]
fn disabled_attach_is_seen_behind_a_long_memory_map() {
    Jdk::default()
        .java()
        .with("-XX:+DisableAttachMechanism")
        .start("mappings:3000")
        .assert_refuses("", 5, "disabled");
}

#[test]
fn a_jvm_attaches_whatever_it_inherited_or_switched_off() {
    let java = Jdk::default().java();
    java.clone()
        .with("-XX:-UsePerfData")
        .start("")
        .assert_attaches("");
    java.clone()
        .with("-XX:-UsePerfData")
        .start("mappings:3000")
        .assert_attaches("");
    java.clone()
        .with("-XX:-UsePerfData -XX:+DisableAttachMechanism -XX:-DisableAttachMechanism")
        .start("")
        .assert_attaches("");
    java.clone()
        .under("env --block-signal=QUIT")
        .start("")
        .assert_attaches("");
    java.under("env --ignore-signal=QUIT")
        .start("")
        .assert_attaches("");
}

#[test]
fn a_stopped_jvm_is_refused_with_or_without_a_socket() {
    let app = Jdk::default().start("");
    for _ in ["first attach", "socket exists"] {
        app.stop();
        app.rattach("setflag HeapDumpOnOutOfMemoryError true")
            .fails(5, "kill -CONT");
        app.signal(Signal::SIGCONT);
        assert_eq!(
            app.rattach("printflag HeapDumpOnOutOfMemoryError --value")
                .ok(),
            "false\n"
        );
        app.assert_unharmed();
    }
}

#[test]
fn a_jdk_that_was_deleted_on_disk_attaches() {
    let app = Jdk::default().copy_with_libjvm(|_| {}).start("");
    app.sandbox.run("rm -r jdk").ok();
    assert_has(
        &fs::read_to_string(format!("/proc/{}/maps", app.pid)).unwrap(),
        "libjvm.so (deleted)",
    );
    assert_has(&app.rattach("threaddump --force").ok(), "Fixture.main");
    app.assert_attaches("");
}

#[test]
fn old_kernels_and_seccomp_profiles_attach() {
    for errno in [libc::ENOSYS, libc::EPERM] {
        let app = Jdk::default().start("");
        let deny = format!("@/lib/deny {errno}");
        app.assert_attaches(&deny);
        app.rattach_under(&deny, "dumpheap heap.hprof").ok();
        assert_eq!(
            app.rattach_under(&deny, "stat 10ms 2").ok().lines().count(),
            3
        );
    }
}

#[test]
fn sixty_four_first_attaches_signal_once() {
    let java = Jdk::default().java().with("-Xmx512m");
    for _ in 0..20 {
        let app = java.start("");
        let gate = fs::File::create(app.sandbox.path("gate")).unwrap();
        gate.lock().unwrap();
        let clients: Vec<_> = (0..64)
            .map(|_| {
                app.sandbox.spawn(&format!(
                    "flock -s gate rattach {} -v printflag MaxHeapSize",
                    app.pid
                ))
            })
            .collect();
        gate.unlock().unwrap();
        let runs: Vec<_> = clients.into_iter().map(Running::finish).collect();
        let mut signallers = 0;
        for run in runs {
            assert_eq!(run.ok(), "-XX:MaxHeapSize=536870912\n");
            if run.stderr.contains("sent SIGQUIT") {
                signallers += 1;
            }
        }
        assert_eq!(signallers, 1);
        app.assert_unharmed();
    }
}
