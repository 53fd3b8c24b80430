//! Tests on a recording of a real JVM. They use the JDK in `PATH`.

mod corruption;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::source::recording::Recording;
use super::{LiveSource, Reader};
use crate::formats::thread_dump;
use crate::process::Process;
use crate::sys::wait::Deadline;

/// A JVM that runs Scene.java, and is killed when this is dropped.
struct Scene(Child);

impl Scene {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("Scene.java");
        std::fs::write(&source, include_str!("Scene.java")).unwrap();
        let javac = Command::new("javac").arg(&source).status();
        assert!(javac.expect("javac must be in PATH").success());

        // C1 compiles a method whole, where C2 would leave it at the first class that is not
        // loaded.
        let options = "-Xmx64m -XX:-UsePerfData -Xcomp -XX:TieredStopAtLevel=1 \
            -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Scene::compiled*";
        let mut java = Command::new("java");
        java.args(options.split(' ')).arg("-cp").arg(dir.path());
        java.arg("Scene")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut scene = Self(java.spawn().unwrap());
        let mut lines = BufReader::new(scene.0.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"));
        scene
    }

    /// Stops the JVM, and begins to record its memory.
    fn record(&self) -> Recording {
        let pid = Pid::from_raw(self.0.id() as i32);
        kill(pid, Signal::SIGSTOP).unwrap();
        waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        let process = Arc::new(Process::open(self.0.id()).unwrap());
        Recording::of(LiveSource::open(process).unwrap()).unwrap()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A reading takes milliseconds, so one that meets this deadline has run away.
fn deadline() -> Deadline {
    Deadline::after(Duration::from_secs(20))
}

#[test]
fn a_recording_reads_like_its_jvm_and_gives_the_snapshot_of_its_text() {
    let scene = Scene::start();
    let recording = scene.record();
    let mut reader = Reader::open(recording.clone(), deadline()).unwrap();
    let live = reader.thread_dump(deadline()).unwrap().to_snapshot();
    recording.finish();
    drop(scene);

    let dump = reader.thread_dump(deadline()).unwrap();
    let snapshot = dump.to_snapshot();
    assert_eq!(
        format!("{:?}", snapshot.threads),
        format!("{:?}", live.threads)
    );
    let parsed = thread_dump::parse_one(dump.to_string().as_bytes());
    assert_eq!(format!("{snapshot:?}"), format!("{parsed:?}"));
    assert_eq!(
        crate::analysis::find_deadlocks(&snapshot).len(),
        1,
        "{dump}"
    );
    assert!(dump.to_string().contains("Scene.compiledWait("), "{dump}");
}
