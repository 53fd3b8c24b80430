//! A running fixture: its life, its log, and the scenes that it plays.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::process::all_stats;
use super::{Run, Running, Sandbox, eventually, until};

/// A process that a test has started, and that ends with the test.
pub struct App {
    pub pid: u32,
    pub sandbox: Rc<Sandbox>,
    child: Child,
    log: PathBuf,
    /// How many scenes it has been asked for. It numbers its answers.
    asked: Cell<u32>,
}

/// Yama lets an ordinary user trace only descendants, unless the process consents.
#[allow(unsafe_code)]
fn allow_ptrace(command: &mut Command) {
    // SAFETY: the closure makes one system call, which takes no pointers.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY);
            Ok(())
        });
    }
}

impl App {
    pub(super) fn spawn(sandbox: Rc<Sandbox>, line: &str) -> Self {
        let log = tempfile::NamedTempFile::with_prefix_in("log", sandbox.path("lib")).unwrap();
        let (log_file, log) = log.keep().unwrap();
        let mut command = sandbox.command(line);
        allow_ptrace(&mut command);
        command.stdin(Stdio::piped());
        command.stdout(log_file.try_clone().unwrap());
        command.stderr(log_file);
        let child = command.spawn().unwrap();
        Self {
            pid: child.id(),
            sandbox,
            child,
            log,
            asked: Cell::new(0),
        }
    }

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
        self.pid = *self.lineage().last().unwrap();
        self
    }

    /// The process that the test itself started.
    pub fn wrapper_pid(&self) -> u32 {
        self.child.id()
    }

    /// The process that the test started, its first child, that child's first child, and so on.
    fn lineage(&self) -> Vec<u32> {
        let stats = all_stats();
        let mut pid = self.child.id();
        let mut lineage = vec![pid];
        while let Some(child) = stats.iter().find(|stat| stat.ppid as u32 == pid) {
            pid = child.pid as u32;
            lineage.push(pid);
        }
        lineage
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
            let log = self.log();
            let (_, rest) = log.split_once(&start)?;
            let (result, _) = rest.split_once('\n')?;
            Some(result.to_owned())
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
        let tid = self.tid_of("VM Thread").unwrap();
        let schedstat = || fs::read_to_string(format!("/proc/{tid}/schedstat")).unwrap();
        let mut last = schedstat();
        let mut changes = 0;
        until("the safepoint to be pending", || {
            let now = schedstat();
            if now != last {
                changes += 1;
                last = now;
            }
            changes > 10
        });
    }

    /// Ends a `stall` scene, or an agent that hangs.
    pub fn release(&self) {
        // The JVM has the file mapped, so it must not be truncated.
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        let mut file = options.open(self.sandbox.path("release")).unwrap();
        file.write_all(b"!").unwrap();
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            for pid in self.lineage().into_iter().rev() {
                let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
            }
        }
        let _ = self.child.wait();
        remove_files_of(self.pid);
    }
}

/// Removes what a killed JVM leaves in /tmp.
fn remove_files_of(pid: u32) {
    let _ = fs::remove_file(format!("/tmp/.java_pid{pid}"));
    let _ = fs::remove_file(format!("/tmp/.attach_pid{pid}"));
    for dir in fs::read_dir("/tmp").unwrap().flatten() {
        if dir.file_name().to_string_lossy().starts_with("hsperfdata_") {
            let _ = fs::remove_file(dir.path().join(pid.to_string()));
        }
    }
}
