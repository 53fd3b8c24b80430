use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{assert_has, eventually, words};

/// A program that has ended.
pub struct Run {
    /// As a shell would show it: 128 and the number for a signal.
    pub code: i32,
    pub bytes: Vec<u8>,
    pub stderr: String,
}

/// A program whose output nobody reads yet. It is killed if the test ends first.
pub struct Running(pub Child);

pub fn rattach(line: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rattach"));
    command.args(words(line));
    Running::start(command).finish()
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        Self(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// The program's pid and those of all its descendants, parents first.
    pub fn family(&self) -> Vec<Pid> {
        let processes = procfs::process::all_processes().unwrap();
        let stats: Vec<_> = processes
            .filter_map(|process| process.ok()?.stat().ok())
            .collect();
        let (mut family, mut next) = (vec![self.0.id() as i32], 0);
        while let Some(&parent) = family.get(next) {
            family.extend(
                stats
                    .iter()
                    .filter(|stat| stat.ppid == parent)
                    .map(|stat| stat.pid),
            );
            next += 1;
        }
        family.into_iter().map(Pid::from_raw).collect()
    }

    pub fn finish(mut self) -> Run {
        fn collect(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<Vec<u8>> {
            std::thread::spawn(|| {
                let mut bytes = Vec::new();
                pipe.map(|mut pipe| pipe.read_to_end(&mut bytes).unwrap());
                bytes
            })
        }
        let (stdout, stderr) = (collect(self.0.stdout.take()), collect(self.0.stderr.take()));
        let status = eventually("a program to end", || self.0.try_wait().unwrap());
        let code = status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap();
        Run {
            code,
            bytes: stdout.join().unwrap(),
            stderr: String::from_utf8_lossy(&stderr.join().unwrap()).into_owned(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Run {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(
            self.code,
            0,
            "{}{}",
            self.stderr,
            self.stdout().chars().take(2000).collect::<String>()
        );
        self.stdout()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts the exit code, and that stderr is one line with `cause` in it or in its hint.
    #[track_caller]
    pub fn fails(&self, code: i32, cause: &str) -> &Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        assert_has(&self.stderr, cause);
        let lines: Vec<_> = self
            .stderr
            .lines()
            .filter(|line| !line.starts_with("hint: "))
            .collect();
        assert!(
            lines.len() == 1
                && lines[0].starts_with("rattach: ")
                && !self.stderr.contains("os error"),
            "{}",
            self.stderr
        );
        self
    }
}
