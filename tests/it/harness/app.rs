use std::cell::Cell;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::rc::Rc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};

use super::{Jdk, Run, Running, Sandbox, assert_has, eventually, until};

/// How to start the Java fixture.
#[derive(Clone)]
pub struct Launch {
    java: String,
    wrapper: String,
    options: String,
    sandbox: Rc<Sandbox>,
}

/// A process that a test has started, and that ends with the test.
pub struct App {
    pub pid: u32,
    pub sandbox: Rc<Sandbox>,
    child: Child,
    log: PathBuf,
    asked: Cell<u32>,
}

impl Jdk {
    pub fn java(&self) -> Launch {
        Launch {
            java: self.tool("java"),
            wrapper: String::new(),
            options: String::new(),
            sandbox: Rc::new(Sandbox::new()),
        }
    }

    /// A JDK in the sandbox's `jdk` that links to this one, apart from its launcher and a changed libjvm.so.
    pub fn copy_with_libjvm(&self, change: impl FnOnce(&mut [u8])) -> Launch {
        let java = self.java();
        java.sandbox
            .run(&format!("cp -rs {} jdk", self.home.display()))
            .ok();
        java.sandbox
            .run(&format!(
                "cp --remove-destination {} jdk/bin/java",
                self.tool("java")
            ))
            .ok();
        let (mut library, copy) = (
            fs::read(self.libjvm()).unwrap(),
            self.libjvm().replace(&*self.home.to_string_lossy(), "jdk"),
        );
        change(&mut library);
        fs::remove_file(java.sandbox.path(&copy)).unwrap();
        fs::write(java.sandbox.path(&copy), library).unwrap();
        java.program("@/jdk/bin/java")
    }

    pub fn start(&self, scenes: &str) -> App {
        self.java().start(scenes)
    }

    /// Starts the native host with these steps, in which `libjvm` stands for this JDK's library.
    pub fn host(&self, steps: &str) -> App {
        let java = self.java();
        // A JDK that has brought its own C library needs that library's loader in the host too.
        if self.version >= 26 {
            let loader = java
                .sandbox
                .run(&format!(
                    "patchelf --print-interpreter {}",
                    self.tool("java")
                ))
                .ok();
            let (libraries, _) = loader.rsplit_once('/').unwrap();
            let change =
                format!("--set-interpreter {loader} --force-rpath --set-rpath {libraries}");
            java.sandbox
                .run(&format!("patchelf {change} lib/myserver"))
                .ok();
        }
        java.spawn(&format!(
            "@/lib/myserver {}",
            steps.replace("libjvm", &self.libjvm())
        ))
        .ready()
    }
}

impl Launch {
    /// Adds a program that runs the rest of the command line.
    pub fn under(mut self, wrapper: &str) -> Self {
        self.wrapper += &format!(" {wrapper}");
        self
    }

    pub fn with(mut self, options: &str) -> Self {
        self.options += &format!(" {options}");
        self
    }

    /// The options that the `stall` scenes need.
    pub fn stallable(self) -> Self {
        let no_safepoints_of_its_own = "-XX:+UnlockDiagnosticVMOptions -XX:GuaranteedSafepointInterval=0 -XX:-UseBiasedLocking";
        self.with(
            "-XX:+UseSerialGC -XX:-TieredCompilation -Xbatch -XX:+IgnoreUnrecognizedVMOptions",
        )
        .with(no_safepoints_of_its_own)
    }

    pub fn program(self, java: &str) -> Self {
        Self {
            java: java.into(),
            ..self
        }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn line(&self, scenes: &str) -> String {
        let Self {
            wrapper,
            java,
            options,
            ..
        } = self;
        format!(
            "{wrapper} {java} {} {options} -cp @/lib/fixture.jar Fixture {scenes}",
            self.varied_options()
        )
    }

    /// A heap size and a collector that follow from the test's name, since any single choice can hide a fault.
    fn varied_options(&self) -> String {
        let mut hasher = std::hash::DefaultHasher::new();
        std::thread::current().name().hash(&mut hasher);
        let choice = hasher.finish() as usize;
        let heap = ["-Xmx512m", "-Xmx768m", "-Xmx1100m", "-Xmx3g"][choice % 4];
        let collector = ["-XX:+UseG1GC", "-XX:+UseSerialGC", "-XX:+UseParallelGC"][choice / 4 % 3];
        let names_collector =
            |option: &str| option.starts_with("-XX:+Use") && option.ends_with("GC");
        if self.options.split(' ').any(names_collector) {
            heap.into()
        } else {
            format!("{heap} {collector}")
        }
    }

    pub fn start(&self, scenes: &str) -> App {
        self.spawn(&self.line(scenes)).ready()
    }

    /// Starts any command line in the sandbox, without waiting for it.
    pub fn spawn(&self, line: &str) -> App {
        let (log, path) = tempfile::Builder::new()
            .prefix("log")
            .tempfile_in(self.sandbox.path("lib"))
            .unwrap()
            .keep()
            .unwrap();
        let mut command = self.sandbox.command(line);
        allow_ptrace(&mut command);
        let child = command
            .stdin(Stdio::piped())
            .stdout(File::try_clone(&log).unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        App {
            pid: child.id(),
            sandbox: self.sandbox.clone(),
            child,
            log: path,
            asked: Cell::new(0),
        }
    }
}

/// Yama lets an ordinary user trace only descendants, unless the process consents.
#[allow(unsafe_code)]
fn allow_ptrace(command: &mut std::process::Command) {
    // SAFETY: the closure makes one system call, which takes no pointers.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY);
            Ok(())
        });
    }
}

impl App {
    pub fn ready(self) -> Self {
        self.printed("ready\n")
    }

    /// Waits for this output, and then stands for the process at the end of any chain of wrappers.
    pub fn printed(mut self, text: &str) -> Self {
        until(text, || {
            let ended = self.child.try_wait().unwrap();
            assert!(ended.is_none(), "it ended with {ended:?}:\n{}", self.log());
            self.log().contains(text)
        });
        self.pid = *self.family().last().unwrap();
        self
    }

    /// The process that the test itself started.
    pub fn wrapper_pid(&self) -> u32 {
        self.child.id()
    }

    fn family(&self) -> Vec<u32> {
        let stats: Vec<_> = all_processes()
            .unwrap()
            .filter_map(|process| process.ok()?.stat().ok())
            .collect();
        let child_of = |&parent: &u32| {
            stats
                .iter()
                .find(|stat| stat.ppid as u32 == parent)
                .map(|stat| stat.pid as u32)
        };
        std::iter::successors(Some(self.child.id()), child_of).collect()
    }

    pub fn rattach(&self, arguments: &str) -> Run {
        self.rattach_under("", arguments)
    }

    pub fn rattach_under(&self, wrapper: &str, arguments: &str) -> Run {
        self.sandbox
            .run(&format!("{wrapper} rattach {} {arguments}", self.pid))
    }

    pub fn spawn_rattach(&self, arguments: &str) -> Running {
        self.sandbox
            .spawn(&format!("rattach {} {arguments}", self.pid))
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn await_log(&self, text: &str) {
        until(text, || self.log().contains(text));
    }

    pub fn type_line(&self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Plays a scene, and gives its result.
    pub fn play(&self, scene: &str) -> String {
        self.type_line(scene);
        self.asked.set(self.asked.get() + 1);
        let start = format!("done {} ", self.asked.get());
        eventually(scene, || {
            assert!(self.is_alive(), "it died:\n{}", self.log());
            Some(
                self.log()
                    .split_once(&start)?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        })
    }

    /// Makes a `stallable` JVM ask for a safepoint that it cannot reach.
    pub fn stall_at_safepoint(&self) {
        // Its answer may come only after the release.
        self.type_line("stall-gc");
        self.asked.set(self.asked.get() + 1);
        self.await_log("collecting");
        self.await_pending_safepoint();
    }

    pub fn await_pending_safepoint(&self) {
        // The VM thread polls, or spins, from the moment that it has asked.
        let (tid, ..) = self
            .threads()
            .into_iter()
            .find(|(_, name, _)| name == "VM Thread")
            .unwrap();
        let turns = || fs::read_to_string(format!("/proc/{tid}/schedstat")).unwrap();
        let (mut last, mut changes) = (turns(), 0);
        until("the safepoint to be pending", || {
            changes += u32::from(std::mem::replace(&mut last, turns()) != last);
            changes > 10
        });
    }

    /// Ends a `stall` scene, or an agent that hangs.
    pub fn release(&self) {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.sandbox.path("release"))
            .unwrap()
            .write_all(b"!")
            .unwrap();
    }

    pub fn is_alive(&self) -> bool {
        self.threads()
            .iter()
            .any(|(_, _, state)| !matches!(state, 'Z' | 'X'))
    }

    /// Each thread's id, name and state.
    pub fn threads(&self) -> Vec<(i32, String, char)> {
        let tasks = Process::new(self.pid as i32)
            .and_then(|process| process.tasks())
            .into_iter()
            .flatten();
        tasks
            .filter_map(|task| task.ok()?.stat().ok())
            .map(|stat| (stat.pid, stat.comm, stat.state))
            .collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid as i32), signal).unwrap();
    }

    pub fn stop(&self) {
        self.signal(Signal::SIGSTOP);
        until("it to stop", || {
            self.threads().iter().all(|(_, _, state)| *state == 'T')
        });
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        until("it to die", || {
            self.threads().len() <= 1 && !self.is_alive()
        });
    }

    /// Waits until it is too old to be taken for a JVM that is about to start.
    pub fn grow_old(self) -> Self {
        let started = Process::new(self.pid as i32)
            .unwrap()
            .stat()
            .unwrap()
            .starttime as f64
            / 100.0;
        until("it to age", || {
            <procfs::Uptime as procfs::Current>::current()
                .unwrap()
                .uptime
                > started + 1.1
        });
        self
    }

    /// A path in its file system.
    pub fn path(&self, path: &str) -> PathBuf {
        let live = self
            .threads()
            .into_iter()
            .find(|(_, _, state)| *state != 'Z')
            .map_or(0, |(tid, ..)| tid);
        format!("/proc/{live}/root{path}").into()
    }

    fn inner_pid(&self) -> i32 {
        let status = Process::new(self.pid as i32).and_then(|process| process.status());
        status
            .ok()
            .and_then(|status| status.nstgid?.pop())
            .unwrap_or(self.pid as i32)
    }

    pub fn socket(&self) -> PathBuf {
        self.path(&format!("/tmp/.java_pid{}", self.inner_pid()))
    }

    pub fn counter_file(&self) -> PathBuf {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap();
        self.path(
            maps.split_whitespace()
                .find(|word| word.contains("/hsperfdata_"))
                .unwrap(),
        )
    }

    pub fn trigger(&self) -> PathBuf {
        self.path(&format!("/tmp/{}", self.trigger_name()))
    }

    pub fn trigger_name(&self) -> String {
        format!(".attach_pid{}", self.inner_pid())
    }

    /// Asserts that it runs, and that no SIGQUIT has made it print.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        self.play("ping");
        assert!(
            !self.log().contains("Full thread dump") && !self.log().contains("[attach]"),
            "{}",
            self.log()
        );
    }

    /// Asserts that it is undisturbed, and that no file of ours is left.
    #[track_caller]
    pub fn assert_unharmed(&self) {
        self.assert_undisturbed();
        assert!(
            self.trigger().symlink_metadata().is_err(),
            "a trigger was left"
        );
        assert!(
            self.leftovers().is_empty(),
            "left behind: {:?}",
            self.leftovers()
        );
    }

    /// Our scratch files in the sandbox, and those for this JVM in its /tmp, which other tests may share.
    pub fn leftovers(&self) -> Vec<String> {
        let mut found = Vec::new();
        let for_this_jvm = format!(".rattach-{}-", self.inner_pid());
        for (dir, start) in [
            (self.sandbox.path(""), ".rattach-"),
            (self.path("/tmp"), &for_this_jvm),
        ] {
            for entry in dir.read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with(start) && !name.starts_with(".rattach-agent") {
                    found.push(name);
                }
            }
        }
        found
    }

    /// Asserts that a client under `wrapper` gets a thread dump from it, and does no harm.
    #[track_caller]
    pub fn assert_attaches(&self, wrapper: &str) {
        assert_has(
            &self.rattach_under(wrapper, "threaddump").ok(),
            "Full thread dump",
        );
        self.assert_unharmed();
    }

    /// Asserts that a client under `wrapper` is refused, that `doctor` agrees, and that neither does harm.
    #[track_caller]
    pub fn assert_refuses(&self, wrapper: &str, code: i32, cause: &str) {
        assert_eq!(
            self.rattach_under(wrapper, "threaddump")
                .fails(code, cause)
                .stdout(),
            ""
        );
        assert_has(
            &self
                .rattach_under(wrapper, "doctor")
                .fails(code, cause)
                .stdout(),
            "FAIL",
        );
        self.assert_undisturbed();
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            for pid in self.family().into_iter().rev() {
                let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
            }
        }
        let _ = self.child.wait();
        let counter_dirs = fs::read_dir("/tmp")
            .unwrap()
            .flatten()
            .filter(|dir| dir.file_name().to_string_lossy().starts_with("hsperfdata_"));
        let files = counter_dirs.map(|dir| dir.path().join(self.pid.to_string()));
        for file in files.chain(
            [".java_pid", ".attach_pid"].map(|name| format!("/tmp/{name}{}", self.pid).into()),
        ) {
            let _ = fs::remove_file(file);
        }
    }
}
