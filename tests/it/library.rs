//! The library, called from this process.

use std::fs;

use rattach::{ErrorKind, FlagValue, Jvm, ThreadDumpOptions};

use crate::harness::*;

#[test]
fn typed_methods_give_typed_answers() {
    let app = Jdk::default().java().with("-Xmx512m").start("");
    let jvm = Jvm::open(app.pid).unwrap();
    assert_eq!(
        jvm.flag("MaxHeapSize").unwrap(),
        FlagValue::Integer(512 << 20)
    );
    let change = jvm.set_flag("HeapDumpOnOutOfMemoryError", "true").unwrap();
    assert_eq!(change.new, FlagValue::Bool(true));
    let mut dump = Vec::new();
    jvm.thread_dump(ThreadDumpOptions::default(), &mut dump)
        .unwrap();
    assert_has(&String::from_utf8_lossy(&dump), "Fixture.main");
    app.kill();
    assert_eq!(jvm.flags().unwrap_err().kind(), ErrorKind::NoJvm);
}

#[test]
fn a_writer_that_fails_only_when_flushed_fails_the_call() {
    let app = Jdk::default().start("");
    let jvm = Jvm::open(app.pid).unwrap();
    let full =
        || std::io::BufWriter::with_capacity(8 << 20, fs::File::create("/dev/full").unwrap());
    for outcome in [
        jvm.jcmd("VM.version", &[], full()),
        jvm.thread_dump(ThreadDumpOptions::default(), full()),
        jvm.forced_thread_dump(full()),
        jvm.inspect_heap(rattach::Objects::All, full()),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::LostOutput);
    }
}

#[test]
fn another_thread_cancels_a_call_that_waits() {
    let app = Jdk::default().java().stallable().start("stall");
    let options = rattach::Options::default();
    let cancel = options.cancel.clone();
    let jvm = Jvm::open_with(&app.pid.into(), options).unwrap();
    let path = app.sandbox.path("heap.hprof");
    let outcome = std::thread::scope(|scope| {
        let dump = scope.spawn(|| jvm.dump_heap(&path, Default::default()));
        app.await_pending_safepoint();
        cancel.cancel();
        dump.join().unwrap()
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(jvm.flags().unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(
        jvm.forced_flags().unwrap_err().kind(),
        ErrorKind::Interrupted
    );
    app.release();
    app.assert_attaches("");
    assert!(!path.exists());
}

mod as_root {
    use super::*;

    /// What the library must leave as it found it.
    fn own_state() -> (Vec<String>, bool) {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let keys = ["Uid", "Gid", "Groups", "Cap", "SigBlk"];
        let mut lines: Vec<_> = status.lines().map(str::to_owned).collect();
        lines.retain(|line| keys.iter().any(|key| line.starts_with(key)));
        (lines, nix::sys::prctl::get_dumpable().unwrap())
    }

    #[test]
    #[ignore = "needs root"]
    fn ten_thousand_calls_leak_nothing() {
        // Descriptors are counted for the whole process, so the test runs again in one of its own.
        if std::env::var_os("RATTACH_TEST_ALONE").is_none() {
            let test = "library::as_root::ten_thousand_calls_leak_nothing";
            let alone = format!(
                "env RATTACH_TEST_ALONE=1 '{}' --ignored --exact {test}",
                std::env::current_exe().unwrap().display()
            );
            assert_has(&Sandbox::new().run(&alone).ok(), "1 passed");
            return;
        }
        let apps = [1000, 1001].map(|uid| {
            Jdk::default()
                .java()
                .under(&user(uid))
                .with(&format!("-XX:MaxMetaspaceSize={uid}m"))
                .start("")
        });
        let pids = apps.each_ref().map(|app| app.pid);
        let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
        let before = (own_state(), descriptors());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for call in 0..1250 {
                        let jvm = Jvm::open(pids[call % 2]).unwrap();
                        let value = jvm.flag("MaxMetaspaceSize").unwrap();
                        assert_eq!(value, FlagValue::Integer((1000 + call as i128 % 2) << 20));
                    }
                    assert_eq!(own_state().0, before.0.0);
                });
            }
        });
        assert_eq!((own_state(), descriptors()), before);
        for app in &apps {
            app.assert_unharmed();
        }
    }
}
