//! Yama's `ptrace_scope=1` and cgroup v2, which most hosts have.

use super::guest::Guest;
use super::machine::{Machine, X86_64, add_host_programs};
use super::{GRACE, assert_whole_hprof, pause};
use crate::harness::*;
use crate::heap::gunzip;

const POD: &str = "/sys/fs/cgroup/pod";
const APP_MEMORY: u64 = 700 << 20;

/// A command that runs in one of the pod's groups. The shell that runs the line moves there too.
fn in_group(name: &str, command: &str) -> String {
    format!("echo 0 >{POD}/{name}/cgroup.procs; {command}")
}

/// setpriv by its path, since the shell prefers its own, which cannot change ids.
fn as_app_user() -> String {
    format!("/usr/bin/{}", user(1000))
}

fn as_docker_root(extra: &str) -> String {
    format!("/usr/bin/{}", docker_root(extra))
}

fn read_from_bundle(machine: &Machine, bundle: &str, name: &str) -> String {
    machine
        .run(&format!(
            "tar xzOf {bundle} $(tar tzf {bundle} | grep /{name})"
        ))
        .ok()
}

/// The fixture as a pod runs it, under uid 1000. It has not consented to being traced.
impl<'a> Guest<'a> {
    fn start_in_pod(machine: &'a Machine, java: Launch) -> Self {
        let line = java.program("/jdk/bin/java").under(&as_app_user()).line("");
        Self::start(machine, &in_group("app", &line))
    }

    /// The line that runs rattach under a wrapper, in the sidecar's group.
    fn rattach_line(&self, wrapper: &str, arguments: &str) -> String {
        let command = format!("exec {wrapper} rattach {} {arguments}", self.pid);
        format!("({})", in_group("sidecar", &command))
    }

    fn rattach_under(&self, wrapper: &str, arguments: &str) -> Run {
        self.machine.run(&self.rattach_line(wrapper, arguments))
    }

    fn rattach(&self, arguments: &str) -> Run {
        self.rattach_under(&as_app_user(), arguments)
    }

    /// Starts rattach in the background, with its output in the files `out` and `err`.
    fn spawn_rattach(&self, arguments: &str) {
        let line = self.rattach_line(&as_app_user(), arguments);
        self.machine
            .run(&format!(
                "rm -f code out err; ({line} >out 2>err; echo $? >code) >/dev/null 2>&1 &"
            ))
            .ok();
    }

    fn finish_rattach(&self) -> Run {
        self.machine.until("test -s code");
        self.machine.run("cat out; cat err >&2; exit $(cat code)")
    }
}

fn a_parents_pids_limit_is_refused(app: &Guest) {
    // Only the JVM is in the pod, so the callers here can start.
    app.machine.run(&format!("echo 50 >{POD}/pids.max")).ok();
    app.play("all-threads");
    for wrapper in [String::new(), as_app_user()] {
        let run = app
            .machine
            .run(&format!("{wrapper} rattach {} threaddump", app.pid));
        run.fails(5, &format!("of 50 threads are in use ({POD}/pids.max)"));
    }
    app.assert_unharmed();
    app.machine.run(&format!("echo max >{POD}/pids.max")).ok();
    app.play("give-back");
}

fn its_user_can_attach(app: &Guest) {
    assert_has(&app.rattach("threaddump").ok(), "Fixture.main");
    assert_eq!(
        app.rattach("setflag HeapDumpPath /x").ok(),
        "-XX:HeapDumpPath=/x\n"
    );
    assert_eq!(app.rattach("printflag HeapDumpPath --value").ok(), "/x\n");
    app.rattach("load lib/agent.jar a=1").ok();
    app.await_log("java agent got .a=1");
    app.rattach("dumpheap heap.hprof").ok();
    // The console is slower than gzip.
    let packed = app.machine.run("gzip -c heap.hprof && rm heap.hprof").bytes;
    assert_whole_hprof(&gunzip(&packed), 1_000_000);
    app.assert_unharmed();
}

fn only_the_capability_reads_memory(app: &Guest) {
    let denied = app.rattach("threaddump --force");
    denied.fails(4, "needs CAP_SYS_PTRACE, as kernel.yama.ptrace_scope is 1");
    assert_has(&denied.stderr, "--cap-add SYS_PTRACE");
    app.rattach_under(&as_docker_root(""), "threaddump --force")
        .fails(4, "CAP_SYS_PTRACE");

    let capable_user = format!(
        "{} --inh-caps +sys_ptrace --ambient-caps +sys_ptrace",
        as_app_user()
    );
    for wrapper in ["", &as_docker_root(",+sys_ptrace"), &capable_user] {
        assert_has(
            &app.rattach_under(wrapper, "threaddump --force").ok(),
            "Fixture.main",
        );
    }
}

fn a_bundle_has_the_memory_figures(app: &Guest) {
    app.rattach("collect -o bundle.tar.gz").ok();
    let figures = read_from_bundle(app.machine, "bundle.tar.gz", "cgroup.txt");
    for part in [
        &format!("== memory.max\n{APP_MEMORY}\n"),
        "== memory.current\n",
        "\noom_kill 0\n",
    ] {
        assert_has(&figures, part);
    }
}

fn a_frozen_killed_or_throttled_dump_leaves_it_running(app: &Guest) {
    app.play("heap:60");
    app.play("ticker");
    app.rattach("jcmd GC.heap_dump /tmp/own.hprof").ok();
    app.machine.run("rm /tmp/own.hprof").ok();
    let own_need = pause(&app.play("longest-pause"));

    let written = format!("$(sed -n 's/wchar: //p' /proc/{}/io)", app.pid);
    let restore =
        format!("cd {POD}/sidecar; echo 1 >cgroup.kill; echo 0 >cgroup.freeze; echo max >cpu.max");
    for (control, value, codes) in [
        ("cgroup.freeze", "1", &[137][..]),
        ("cgroup.kill", "1", &[137]),
        ("cpu.max", "5000", &[7, 137]),
    ] {
        let before = app.machine.run(&format!("echo {written}")).ok();
        app.spawn_rattach("dumpheap cut.hprof");
        let flows = format!("test {written} -gt $(({} + 1000000))", before.trim());
        app.machine
            .run(&format!(
                "until {flows}; do :; done; echo {value} >{POD}/sidecar/{control}"
            ))
            .ok();
        let paused = pause(&app.play("longest-pause"));
        println!("{control}: paused for {paused:?}; its own dump takes {own_need:?}");
        assert!(paused < own_need + GRACE);
        assert_eq!(
            app.machine.run("test -e cut.hprof").code,
            1,
            "the dump had ended"
        );

        app.machine.run(&restore).ok();
        assert!(codes.contains(&app.finish_rattach().code));
    }
    // The next dump clears what those have left.
    app.play("free");
    app.rattach("dumpheap next.hprof").ok();
    app.assert_unharmed();
}

fn a_hang_has_stacks_only_with_the_capability(app: &Guest) {
    app.spawn_rattach("watch --interval 1s --max 1");
    app.machine.until("grep -qs watching out");
    assert_has(
        &app.machine.run("cat err").ok(),
        "if it hangs, its bundle will have no stacks",
    );
    app.type_line("stall-gc");
    let watch = app.finish_rattach();
    assert_eq!(watch.code, 7, "{}{}", watch.stdout(), watch.stderr);
    assert_has(&watch.stdout(), " hung: ");
    assert_has(&watch.stdout(), " failed: ");
    assert!(!watch.stdout().contains(" collected: "));
    assert_has(&watch.stderr, "hint: run as root with that capability");

    let watch = app.rattach_under(
        &as_docker_root(",+sys_ptrace"),
        "watch --interval 300ms --max 1 -o evidence",
    );
    assert_has(&watch.ok(), " collected: ");
    assert_has(
        &read_from_bundle(app.machine, "evidence/*", "threads-1.txt"),
        "Pauses.countedLoop(",
    );
}

#[test]
#[ignore = "needs qemu"]
fn yama_and_cgroup_v2() {
    let jdk = Jdk::of(25);
    let machine = Machine::boot(&X86_64, |image| add_host_programs(image, &jdk));
    for line in [
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope".into(),
        format!("mkdir -p {POD}/app {POD}/sidecar"),
        format!(
            "for group in {POD}/.. {POD}; do echo +cpu +memory +pids >$group/cgroup.subtree_control; done"
        ),
        format!("echo {APP_MEMORY} >{POD}/app/memory.max"),
    ] {
        machine.run(&line).ok();
    }
    let app = Guest::start_in_pod(&machine, jdk.java().stallable());
    a_parents_pids_limit_is_refused(&app);
    its_user_can_attach(&app);
    only_the_capability_reads_memory(&app);
    a_bundle_has_the_memory_figures(&app);
    a_frozen_killed_or_throttled_dump_leaves_it_running(&app);
    a_hang_has_stacks_only_with_the_capability(&app);
}
