//! JVMs that cannot answer, and clients that give up.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use crate::harness::*;

#[test]
fn a_command_that_needs_a_safepoint_times_out_and_may_still_run() {
    let app = Jdk::default().java().stallable().start("stall");
    app.rattach("threaddump --timeout 1")
        .fails(6, "may still run")
        .fails(6, "--force");
    app.rattach("setflag HeapDumpOnOutOfMemoryError true --timeout 300ms")
        .fails(6, "was not sent");
    app.rattach("doctor --timeout 300ms").fails(6, "timed out");
    app.release();
    assert_eq!(
        app.rattach("printflag HeapDumpOnOutOfMemoryError --value")
            .ok(),
        "false\n"
    );
    app.assert_unharmed();
}

#[test]
fn a_pending_safepoint_keeps_the_trigger_and_gets_one_signal() {
    let app = Jdk::default().java().stallable().start("");
    app.stall_at_safepoint();
    for _ in 0..3 {
        app.rattach("threaddump --timeout 300ms").fails(6, "stays");
        assert!(app.trigger().exists());
    }
    app.release();
    app.assert_attaches("");
}

#[test]
fn an_interrupted_handshake_is_finished_and_tidied() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let app = Jdk::default().java().stallable().start("");
        app.stall_at_safepoint();
        let client = app.spawn_rattach("threaddump");
        until("the signal", || {
            // A client sets the trigger's sticky bit when it signals.
            let trigger = app.trigger().metadata();
            trigger.is_ok_and(|file| file.mode() & 0o1000 != 0)
        });
        client.signal(signal);
        app.release();
        let run = client.finish();
        assert_eq!(run.code, 128 + signal as i32);
        assert_eq!(run.stdout(), String::new());
        // Only a killed client leaves its trigger, and the next one removes it.
        assert_eq!(app.trigger().exists(), signal == Signal::SIGKILL);
        app.assert_attaches("");
    }
}

mod as_root {
    use super::*;

    /// Machines have one version of the freezer or both.
    fn freezers() -> Vec<(&'static str, &'static str, &'static str, &'static str)> {
        let mut all = vec![
            (
                "/sys/fs/cgroup/freezer",
                "freezer.state",
                "FROZEN",
                "THAWED",
            ),
            ("/sys/fs/cgroup/unified", "cgroup.freeze", "1", "0"),
            ("/sys/fs/cgroup", "cgroup.freeze", "1", "0"),
        ];
        all.retain(|(root, ..)| fs::exists(format!("{root}/cgroup.procs")).unwrap());
        assert!(!all.is_empty());
        all
    }

    #[test]
    #[ignore = "needs root"]
    fn a_frozen_jvm_is_refused_and_its_container_is_listed() {
        for (root, control, frozen, thawed) in freezers() {
            let id = format!("{:064x}", u128::from(std::process::id()) | 1 << 127)
                .chars()
                .rev()
                .collect::<String>();
            let group = Cgroup(format!("{root}/rattach-test-{id}.scope").into());
            fs::create_dir(&group.0).unwrap();
            let app = Jdk::default().start("");
            fs::write(group.0.join("cgroup.procs"), app.pid.to_string()).unwrap();
            fs::write(group.0.join(control), frozen).unwrap();
            until("the freeze", || {
                fs::read_to_string(group.0.join("cgroup.events"))
                    .map_or(true, |events| events.contains("frozen 1"))
            });
            let run = app.rattach("threaddump");
            let listed = rattach("ps");
            fs::write(group.0.join(control), thawed).unwrap();
            run.fails(5, "frozen");
            assert_has(&listed.ok(), &id[..12]);
            app.assert_attaches("");
        }
    }
}

/// Under load the kernel often cannot tell where the VM thread sleeps.
#[test]
fn a_stuck_safepoint_on_a_busy_machine_keeps_its_trigger() {
    let app = Jdk::default().java().stallable().start("");
    app.stall_at_safepoint();
    let hogs: Vec<_> = (0..4)
        .map(|_| app.sandbox.spawn("sha256sum /dev/zero"))
        .collect();
    app.rattach("threaddump --timeout 4s").fails(6, "safepoint");
    assert!(app.trigger().exists());
    drop(hogs);
    app.release();
    app.assert_attaches("");
}
