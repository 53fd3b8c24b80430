use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::collect::unpack;
use crate::discovery::named;
use crate::harness::*;

/// A running `rattach watch`, and its lines as they come.
pub struct Watch {
    pub running: Running,
    lines: Receiver<Value>,
}

impl Watch {
    pub fn of(app: &App, options: &str) -> Self {
        Self::start(app.spawn_rattach(&format!("watch --json --interval 400ms -o out {options}")))
    }

    fn start(mut running: Running) -> Self {
        let (sender, lines) = channel();
        let stdout = BufReader::new(running.0.stdout.take().unwrap());
        std::thread::spawn(move || {
            for line in stdout.lines() {
                let event = serde_json::from_str(&line.unwrap()).unwrap();
                if sender.send(event).is_err() {
                    break;
                }
            }
        });
        let watch = Self { running, lines };
        watch.next("watching");
        watch
    }

    /// Asserts the next event. On a loaded machine a healthy JVM may miss one heartbeat, so that is
    /// passed over.
    #[track_caller]
    pub fn next(&self, event: &str) -> Value {
        loop {
            let line = self
                .lines
                .recv_timeout(Duration::from_secs(60))
                .expect(event);
            if line["event"] == event {
                assert!(line["time"].is_string());
                return line;
            }
            assert!(
                ["suspect", "recovered", "busy"].contains(&line["event"].as_str().unwrap()),
                "{line} came before {event}"
            );
        }
    }
}

fn listening(app: App) -> App {
    app.rattach("printflag MaxHeapSize").ok();
    app
}

on_every_jdk!(a_stuck_safepoint_is_collected_once_and_recovers);
fn a_stuck_safepoint_is_collected_once_and_recovers(jdk: Jdk) {
    let app = listening(jdk.java().stallable().start(""));
    let watch = Watch::of(
        &app,
        "--exec 'echo $RATTACH_PID $RATTACH_REASON $RATTACH_BUNDLE >>ran'",
    );
    app.stall_at_safepoint();
    watch.next("suspect");
    watch.next("hung");
    let path = watch.next("collected")["path"].as_str().unwrap().to_owned();
    let bundle = unpack(&path);
    assert_has(&bundle["threads-1.txt"], "Pauses.countedLoop(");
    assert!(bundle["analysis.txt"].starts_with("Trigger  hung: "));
    // One connection is the heartbeat's, and nothing else has queued.
    let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
    let socket = format!(".java_pid{}.tmp", app.pid);
    assert_eq!(sockets.matches(&socket).count(), 2);
    app.release();
    watch.next("recovered");
    app.assert_unharmed();
    app.kill();
    watch.next("exited");
    watch.running.finish().ok();
    assert_eq!(
        app.sandbox.read_text("ran"),
        format!("{} hung {path}\n", app.pid)
    );
}

#[test]
fn each_stop_is_an_episode_until_max() {
    let app = listening(Jdk::default().start(""));
    let watch = Watch::of(&app, "--max 2");
    for is_last in [false, true] {
        app.stop();
        assert_has(watch.next("hung")["message"].as_str().unwrap(), "stopped");
        watch.next("collected");
        app.signal(Signal::SIGCONT);
        if !is_last {
            watch.next("recovered");
        }
    }
    watch.running.finish().ok();
    assert_eq!(app.sandbox.list("out").len(), 2);
    app.assert_unharmed();
}

on_every_jdk!(a_busy_listener_is_no_hang_unless_a_safepoint_is_stuck);
fn a_busy_listener_is_no_hang_unless_a_safepoint_is_stuck(jdk: Jdk) {
    let app = listening(jdk.java().stallable().start(""));
    let _agent = app.spawn_rattach("load lib/agent.jar hang");
    app.await_log("agent got [hang]");
    // The CPU alarm is the clock: it takes as many intervals as a hang would have.
    let watch = Watch::of(&app, "--cpu 1 --max 5");
    watch.next("busy");
    app.play("spin");
    watch.next("cpu");
    watch.next("collected");

    let app = listening(jdk.java().stallable().start("stall"));
    let _dump = app.spawn_rattach("threaddump");
    app.await_pending_safepoint();
    Watch::of(&app, "").next("hung");
}

on_every_jdk!(a_leak_is_collected_and_garbage_is_not);
fn a_leak_is_collected_and_garbage_is_not(jdk: Jdk) {
    for collector in ["Serial", "G1"] {
        let app = jdk
            .java()
            .with(&format!("-XX:+Use{collector}GC -Xmx200m"))
            .start("heap:20 garbage:600");
        let watch = Watch::of(&app, "--heap 60");
        app.play("heap:115");
        app.play("gc");
        assert_has(
            watch.next("heap")["message"].as_str().unwrap(),
            "% full after GC",
        );
        assert_eq!(watch.next("collected")["reason"], "heap");
        for scene in ["free", "gc", "garbage:600"] {
            app.play(scene);
        }
        watch.next("cleared");
    }
}

#[test]
fn a_spinning_thread_and_a_deadlock_are_collected() {
    for (option, scene, event, file, evidence) in [
        (
            "--cpu 15",
            "spin",
            "cpu",
            "hot-threads.txt",
            "Threads.burn(",
        ),
        (
            "--deadlock",
            "lock-deadlock",
            "deadlock",
            "analysis.txt",
            "Deadlock:",
        ),
    ] {
        let app = Jdk::default().start("");
        let watch = Watch::of(&app, &format!("{option} --max 1"));
        app.play(scene);
        watch.next(event);
        assert_has(
            &unpack(watch.next("collected")["path"].as_str().unwrap())[file],
            evidence,
        );
        watch.running.finish().ok();
    }
}

on_jdks!(a_deadlock_of_virtual_threads_is_collected: 21, 25);
fn a_deadlock_of_virtual_threads_is_collected(jdk: Jdk) {
    let app = jdk.start("virtual-lock-deadlock");
    let watch = Watch::of(&app, "--deadlock --max 1");
    watch.next("deadlock");
    let bundle = unpack(watch.next("collected")["path"].as_str().unwrap());
    assert_has(&bundle["analysis.txt"], "Deadlock:");
}

#[test]
fn a_name_follows_the_restart() {
    let java = Jdk::default().java();
    let name = format!("phoenix{}", std::process::id());
    let start = || named(&java, &name).ready();
    let first = start();
    let watch = Watch::start(
        java.sandbox()
            .spawn(&format!("rattach {name} watch --json --interval 1h")),
    );
    first.kill();
    assert_eq!(watch.next("exited")["pid"], first.pid);
    let second = start();
    assert_eq!(watch.next("watching")["pid"], second.pid);
}

on_every_jdk!(the_default_heartbeat_causes_no_safepoint);
fn the_default_heartbeat_causes_no_safepoint(jdk: Jdk) {
    let app = listening(jdk.java().stallable().with("-Xint").start(""));
    let jvm = rattach::Jvm::open(app.pid).unwrap();
    let safepoints = || jvm.counters().unwrap().number("sun.rt.safepoints").unwrap();
    let before = safepoints();
    let mut options = rattach::WatchOptions::default();
    options.interval = Duration::from_millis(5);
    let mut watcher = jvm.watch(options).unwrap();
    for _ in 0..100 {
        watcher.observe().unwrap();
    }
    assert_eq!(safepoints(), before);
}

#[test]
fn a_jvm_that_cannot_be_attached_is_watched_from_outside() {
    let app = Jdk::default()
        .java()
        .stallable()
        .with("-XX:+DisableAttachMechanism")
        .start("");
    let watch = Watch::of(&app, "--max 1");
    app.stall_at_safepoint();
    watch.next("hung");
    assert_has(
        &unpack(watch.next("collected")["path"].as_str().unwrap())["threads-1.txt"],
        "Pauses.countedLoop(",
    );
    assert_has(&watch.running.finish().stderr, "reading its memory instead");
}

on_every_jdk!(a_jvm_that_stands_inside_a_safepoint_is_hung);
/// Its GC log is a pipe that nobody reads, and a client that came earlier holds its listener.
fn a_jvm_that_stands_inside_a_safepoint_is_hung(jdk: Jdk) {
    let java = jdk.java().with(if jdk.version == 8 {
        "-XX:+PrintGCDetails -Xloggc:gc"
    } else {
        "-Xlog:gc*=debug:file=gc::filecount=0"
    });
    java.sandbox().run("mkfifo gc").ok();
    let mut log = std::fs::File::options()
        .read(true)
        .write(true)
        .open(java.sandbox().path("gc"))
        .unwrap();
    let app = listening(java.start(""));
    nix::fcntl::fcntl(&log, nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK)).unwrap();
    while log.write(b".").is_ok() {}
    app.type_line("gc");
    until("a timeout", || {
        app.rattach("threaddump --timeout 300ms").code == 6
    });
    Watch::of(&app, "").next("hung");
}

#[test]
fn what_cannot_be_watched_is_refused_at_once() {
    Jdk::default()
        .start("")
        .rattach("watch --no-signal")
        .fails(5, "no attach socket");
    let options = "-XX:-UsePerfData -XX:+DisableAttachMechanism";
    let app = Jdk::default().java().with(options).start("");
    app.rattach("watch --heap 80")
        .fails(5, "DisableAttachMechanism");
    app.rattach("watch --heap 180").fails(2, "percentage");
    app.rattach("watch -o /proc/nope").fails(2, "/proc/nope");
}

mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_full_disk_is_reported_and_leaves_nothing() {
        let app = Jdk::default().start("");
        let full = "unshare -m sh -c 'mount -t tmpfs -o size=4k none /mnt; \"$@\"; code=$?; ls -A /mnt >left; exit $code' sh";
        let watch = Watch::start(app.sandbox.spawn(&format!(
            "{full} rattach {} watch --json --interval 200ms -o /mnt --max 1",
            app.pid
        )));
        app.stop();
        watch.next("hung");
        assert_has(
            watch.next("failed")["message"].as_str().unwrap(),
            "No space left",
        );
        assert_eq!(watch.running.finish().code, 7);
        assert_eq!(app.sandbox.read("left"), b"");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_hang_without_stacks_counts_as_lost() {
        let app = listening(
            Jdk::default()
                .java()
                .under(&user(1000))
                .stallable()
                .start(""),
        );
        app.sandbox.run("install -m 0 /dev/null closed").ok();
        let close = format!("mount --bind closed /proc/{}/mem", app.pid);
        let denied = format!(
            "unshare -m sh -c '{close} && exec \"$@\"' sh {}",
            user(1000)
        );
        let line = format!(
            "{denied} rattach {} watch --json --interval 300ms -o out --max 1",
            app.pid
        );
        let watch = Watch::start(app.sandbox.spawn(&line));
        app.stall_at_safepoint();
        watch.next("hung");
        assert_has(
            watch.next("failed")["message"].as_str().unwrap(),
            "has no stacks",
        );
        let run = watch.running.finish();
        assert_eq!(run.code, 7);
        assert_has(&run.stderr, "CAP_SYS_PTRACE");
    }

    #[test]
    #[ignore = "needs root"]
    fn a_reused_pid_is_not_taken_for_the_old_process() {
        // In a pid namespace of its own, with the watcher held still while the pid changes hands.
        let java = Jdk::default().java();
        let script = format!(
            "mkfifo in; exec 3<>in; start() {{ echo 99 >/proc/sys/kernel/ns_last_pid; {} <in >log & until grep -q ready log; do :; done; }}
             start; rattach 100 watch --interval 50ms >events & watcher=$!
             until test -S /tmp/.java_pid100; do :; done; kill -STOP $watcher; kill -9 100; wait 100; : >log; start; echo $!
             kill -CONT $watcher; wait $watcher; tail -1 events; ls /tmp/.java_pid100",
            java.line("")
        );
        let bwrap = "bwrap --unshare-pid --as-pid-1 --die-with-parent --cap-add ALL --bind / /";
        let line = format!("{bwrap} --dev /dev {TMP} unshare --mount-proc sh -c '{script}'");
        let run = java.sandbox().run(&line);
        assert!(
            run.stdout().starts_with("100\n"),
            "{}{}",
            run.stdout(),
            run.stderr
        );
        assert!(
            run.stdout().contains(" 100 exited: the JVM has exited"),
            "{}{}",
            run.stdout(),
            run.stderr
        );
    }
}
