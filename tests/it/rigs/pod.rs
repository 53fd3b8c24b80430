//! Containers under podman and runc, with the default seccomp profile and capabilities.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};

use super::image::Image;
use crate::harness::*;

pub const APP_MEMORY: u64 = 900 << 20;
pub const APP_PIDS: u32 = 120;

/// The options of the application's container, and of a sidecar that has its ids and no capability.
pub const APP_USER: &str = "--user 1000:1000";
pub const SAME_USER: &str = "--user 1000:1000 --cap-drop ALL --security-opt no-new-privileges";
pub const PTRACING_ROOT: &str = "--cap-add SYS_PTRACE";

/// All of podman's state is in the sandbox, so it neither sees nor changes other containers.
const PODMAN: &str = "podman --root @/podman/root --runroot @/podman/run --tmpdir @/podman/tmp --runtime runc \
    --storage-driver vfs --cgroup-manager cgroupfs --events-backend file";

/// Containers that end with the test.
pub struct Pod {
    java: Launch,
    /// The options that put a container in the pod's pid namespace, if it has one.
    pid_namespace: &'static str,
    app_volume: &'static str,
}

impl Pod {
    /// A pod in which each container has its own pids, as under `docker run`.
    pub fn new(jdk: &Jdk) -> Self {
        let java = jdk.java();
        java.sandbox().subdir("evidence");
        let app = Image::new(java.sandbox(), "app");
        let jar = java.sandbox().path("lib/fixture.jar");
        app.add_file(&jar, &jar);
        app.add_libraries_of(jdk.tool("java"));
        app.add_libraries_of(jdk.libjvm());
        Self {
            java,
            pid_namespace: "",
            app_volume: "",
        }
    }

    /// A pod whose pid 1 is a pause process, as with `shareProcessNamespace`.
    pub fn sharing_pids(jdk: &Jdk) -> Self {
        let mut pod = Self::new(jdk);
        Image::new(pod.sandbox(), "pause").add_program("/usr/bin/catatonit", "/pause");
        pod.sandbox()
            .run(&pod.run_line("pause", "--detach --user 65535:65535", "/pause -P"))
            .ok();
        pod.pid_namespace = "--pid container:pause";

        Image::new(pod.sandbox(), "sidecar").add_program(env!("CARGO_BIN_EXE_rattach"), "/rattach");
        pod
    }

    /// Gives the JVM an empty volume on disk at /scratch: the sandbox's `scratch`.
    pub fn with_empty_volume(mut self) -> Self {
        self.sandbox().subdir("scratch");
        self.app_volume = "--volume @/scratch:/scratch";
        self
    }

    pub fn sandbox(&self) -> &Sandbox {
        self.java.sandbox()
    }

    /// Starts a JVM, in place of any earlier one. Its /tmp and /dev/shm hold 64 MB each.
    pub fn start(&self, java_options: &str, scenes: &str) -> App {
        if self.pid_file("app").exists() {
            assert!(self.remove("app"));
        }
        let options = format!(
            "--interactive {APP_USER} --memory {APP_MEMORY} --pids-limit {APP_PIDS} \
             --tmpfs /tmp:size=64m,mode=1777 --volume {0}:{0}:ro {1}",
            matrix_dir().display(),
            self.app_volume
        );
        let java = self
            .java
            .clone()
            .with(java_options)
            .under(&self.run_line("app", &options, ""));
        let mut app = java.start(scenes);
        app.pid = self.pid_of("app");
        app
    }

    /// Runs rattach in a sidecar, whose working directory is a volume: the sandbox's `evidence`.
    pub fn spawn_sidecar(&self, options: &str, arguments: &str) -> Running {
        let options = format!(
            "--rm {options} --memory 128m --pids-limit 30 --volume @/evidence:/evidence -w /evidence"
        );
        // The quotes keep the sandbox from putting in its own rattach.
        self.sandbox().spawn(&self.run_line(
            "sidecar",
            &options,
            &format!("'/rattach' {arguments}"),
        ))
    }

    /// Kills every process of the sidecar, as its end does. `podman kill` takes longer than a dump.
    pub fn kill_sidecar(&self) {
        let groups = |process: &Process| process.cgroups().ok().map(|groups| format!("{groups:?}"));
        let sidecars = groups(&Process::new(self.pid_of("sidecar") as i32).unwrap()).unwrap();
        let processes = all_processes().unwrap().flatten();
        let mut pids: Vec<_> = processes
            .filter(|p| groups(p).as_ref() == Some(&sidecars))
            .map(|p| p.pid)
            .collect();
        // Children go first, so that none sees its parent die and tidies up.
        pids.reverse();
        for pid in pids {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }

    /// Removing a container can fail while it is ending by itself, so this tries several times.
    fn remove(&self, names: &str) -> bool {
        for _ in 0..50 {
            let run = self
                .sandbox()
                .run(&format!("{PODMAN} rm --force --ignore --time 0 {names}"));
            if run.code == 0 {
                return true;
            }
            eprint!("{}", run.stderr);
        }
        false
    }

    fn pid_file(&self, name: &str) -> PathBuf {
        self.sandbox().path(&format!("podman/{name}.pid"))
    }

    fn pid_of(&self, name: &str) -> u32 {
        eventually("a container's pid", || {
            let text = fs::read_to_string(self.pid_file(name)).ok()?;
            text.trim().parse().ok()
        })
    }

    /// Forgets the last container of this name, and gives the command that runs the next from the
    /// image of that name.
    fn run_line(&self, name: &str, options: &str, command: &str) -> String {
        let _ = fs::remove_file(self.pid_file(name));
        // podman's default ulimits are above what some machines allow. The timeout is for a test
        // that is killed.
        format!(
            "{PODMAN} run --name {name} --pidfile @/podman/{name}.pid --stop-timeout 0 --timeout 900 --network none \
             --read-only --read-only-tmpfs=false --ulimit nofile=4096:4096 --ulimit nproc=8192:8192 \
             --cgroups no-conmon --cgroup-parent {} {} {options} --rootfs @/{name} {command}",
            self.cgroup_name(),
            self.pid_namespace
        )
    }

    fn cgroup_name(&self) -> String {
        let dir = self.sandbox().path("");
        dir.file_name().unwrap().to_str().unwrap().to_owned()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        // The pause container cannot go while another is in its namespace.
        let are_gone = ["sidecar app", "pause"].map(|names| self.remove(names));
        // podman leaves the parent group, in every hierarchy.
        for group in directories_named(Path::new("/sys/fs/cgroup"), &self.cgroup_name()) {
            drop(Cgroup(group));
        }
        assert!(
            are_gone == [true; 2] || std::thread::panicking(),
            "a container was left"
        );
    }
}

fn directories_named(top: &Path, name: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in top.read_dir().into_iter().flatten().flatten() {
        if entry.file_name() == name {
            found.push(entry.path());
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(directories_named(&entry.path(), name));
        }
    }
    found
}
