//! JVMs that have run out of threads, memory or descriptors.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

/// Every command that can go without attach does, and says so.
#[track_caller]
pub fn assert_is_read_instead(app: &App) {
    for (command, answer) in [
        ("analyze", "distinct stack"),
        ("printflag PrintVMOptions", "-XX:-PrintVMOptions"),
        ("collect -o b.tar.gz", "b.tar.gz"),
    ] {
        let run = app.rattach(command);
        assert_has(&run.ok(), answer);
        assert_has(&run.stderr, "read its memory instead");
    }
    assert_has(
        &crate::collect::unpack(app.sandbox.path("b.tar.gz"))["threads-1.txt"],
        "Fixture.main",
    );
    app.assert_unharmed();
}

#[track_caller]
fn assert_refused_until_it_has_threads_again(app: &App, cause: &str) {
    app.assert_refuses("", 5, cause);
    app.assert_unharmed();
    app.play("give-back");
    until("the threads to be gone", || app.rattach("doctor").code == 0);
    app.assert_attaches("");
}

#[test]
fn a_listener_that_ended_for_want_of_a_descriptor_is_replaced() {
    let app = Jdk::default()
        .java()
        .under("prlimit --nofile=100")
        .start("");
    app.assert_attaches("");
    // The listener serves this call with the descriptor that it holds, and then finds no other.
    app.sandbox
        .run(&format!("prlimit --pid {} --nofile=3:100", app.pid))
        .ok();
    app.rattach("printflag MaxHeapSize").ok();
    until("the listener to end", || {
        app.tid_of("Attach Listener").is_none()
    });
    app.rattach("threaddump").fails(5, "ulimit -n");
    app.sandbox
        .run(&format!("prlimit --pid {} --nofile=100:100", app.pid))
        .ok();
    app.assert_attaches("");
}

on_every_jdk!(the_descriptor_limit_is_named_and_attach_recovers);
fn the_descriptor_limit_is_named_and_attach_recovers(jdk: Jdk) {
    let app = jdk.java().under("prlimit --nofile=100").start("");
    let cause = "of 100 file descriptors are in use (ulimit -n)";
    app.play("all-files");
    app.assert_refuses("", 5, cause);
    app.play("give-back");
    app.assert_attaches("");

    // A listener that waits has a descriptor in hand, and so can take a request.
    app.play("all-files");
    app.rattach("properties").fails(5, cause);
    app.rattach("printflag MaxHeapSize").ok();
    app.play("give-back");
    assert_has(&app.rattach("properties").ok(), "java.version");
    app.assert_unharmed();
}

#[test]
fn a_signal_that_brought_no_socket_is_sent_again() {
    let app = Jdk::default()
        .java()
        .under("prlimit --nofile=100")
        .start("all-files");
    // As a client leaves it that has signalled just as the last descriptor went.
    fs::write(app.trigger(), "").unwrap();
    fs::set_permissions(app.trigger(), Permissions::from_mode(0o1600)).unwrap();
    app.signal(nix::sys::signal::Signal::SIGQUIT);
    app.assert_refuses("", 5, "ulimit -n");
    app.play("give-back");
    app.assert_attaches("");
}

on_every_jdk!(a_full_heap_is_named);
fn a_full_heap_is_named(jdk: Jdk) {
    let app = jdk.java().with("-Xmx32m -XX:-UseGCOverheadLimit").start("");
    app.type_line("all-heap");
    app.await_log("heap is full");
    app.rattach("threaddump").fails(5, "its heap is full");
    assert!(!app.trigger().exists());
    app.type_line("give-back");
    app.await_log("done 2");
    if jdk.version == 8 {
        app.rattach("threaddump")
            .fails(5, "JDK 8 never tries again");
    } else {
        assert_has(&app.rattach("threaddump").ok(), "Full thread dump");
    }
    assert!(!app.log().contains("Full thread dump"));
}

#[test]
fn a_jvm_at_its_address_space_limit_is_refused() {
    let app = Jdk::default().start("");
    let size = app.stat().vsize;
    app.sandbox
        .run(&format!(
            "prlimit --pid {} --as={}:",
            app.pid,
            size + (512 << 10)
        ))
        .ok();
    app.assert_refuses("", 5, "ulimit -v");
    assert_is_read_instead(&app);
}

#[test]
#[ignore = "needs the JDK matrix"]
fn a_socket_that_cannot_be_made_again_costs_no_signal_on_jdk9() {
    for name in ["9", "8u192"] {
        let app = Jdk::of(name).start("");
        app.assert_attaches("");
        fs::remove_file(app.socket()).unwrap();
        app.assert_refuses("", 5, "cannot make again");
        app.assert_unharmed();
    }
}

mod as_root {
    use super::*;

    on_matrix_jdks!(a_jvm_at_its_users_thread_limit_is_read_and_not_signalled);
    fn a_jvm_at_its_users_thread_limit_is_read_and_not_signalled(jdk: Jdk) {
        // No other test may have threads under this uid.
        let uid = 61_000 + jdk.version;
        let app = jdk
            .java()
            .under(&user(uid))
            .under("prlimit --nproc=60")
            .start("all-threads");
        let watch = crate::watch::Watch::of(&app, "");
        assert_is_read_instead(&app);
        drop(watch);
        assert_refused_until_it_has_threads_again(
            &app,
            &format!("of 60 threads of uid {uid} are in use (ulimit -u)"),
        );
    }

    #[test]
    #[ignore = "needs root"]
    fn threads_of_the_same_user_in_another_container_count() {
        let limited = || {
            Jdk::default()
                .java()
                .under(&container(TMP))
                .under(&user(62_000))
                .under("prlimit --nproc=90")
        };
        let app = limited().start("");
        let _leaking = limited().start("all-threads");
        let beside = format!("nsenter -t {} -p unshare --mount-proc", app.pid);
        app.sandbox
            .run(&format!("{beside} rattach 1 threaddump"))
            .fails(5, "ulimit -u");
        app.assert_refuses("", 5, "ulimit -u");
    }

    #[test]
    #[ignore = "needs root"]
    fn the_limit_of_a_group_above_counts() {
        let pod = Cgroup::new("pids");
        pod.set("pids.max", "60");
        let _ = fs::write(pod.0.join("cgroup.subtree_control"), "+pids");
        let container = Cgroup::under(&pod.0);
        let app = Jdk::default()
            .java()
            .under(&container.wrapper())
            .start("all-threads");
        assert_refused_until_it_has_threads_again(&app, &format!("{}/pids.max", pod.0.display()));
    }

    #[test]
    #[ignore = "needs root"]
    fn a_jvm_that_has_used_up_its_mappings_is_refused() {
        let limit = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
        let limit: usize = limit.trim().parse().unwrap();
        let app = Jdk::default()
            .java()
            .with("-Xmx1g -Xms1g")
            .start("mappings:100");
        let maps = format!("/proc/{}/maps", app.pid);
        let used = || fs::read_to_string(&maps).unwrap().lines().count();
        for spare in [500, 20] {
            app.play(&format!("mappings:{}", limit - used() - spare));
        }
        app.assert_refuses("", 5, "vm.max_map_count");
    }
}
