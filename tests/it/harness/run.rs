//! Running a program, and judging how it ended.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::process::all_stats;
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
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// The program's pid and those of all its descendants, parents first.
    pub fn family(&self) -> Vec<Pid> {
        let stats = all_stats();
        let mut family = vec![self.0.id() as i32];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            let children = stats.iter().filter(|stat| stat.ppid == parent);
            family.extend(children.map(|stat| stat.pid));
            next += 1;
        }
        family.into_iter().map(Pid::from_raw).collect()
    }

    /// Waits until it has begun to print, and takes the first byte.
    pub fn await_output(&mut self) {
        let stdout = self.0.stdout.as_mut().unwrap();
        stdout.read_exact(&mut [0]).unwrap();
    }

    /// The lines of its stderr as they come. `finish` then gets none of them.
    pub fn stderr_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        let stderr = BufReader::new(self.0.stderr.take().unwrap());
        stderr.lines().map(Result::unwrap)
    }

    pub fn finish(mut self) -> Run {
        let stdout = read_in_background(self.0.stdout.take());
        let stderr = read_in_background(self.0.stderr.take());
        let status = eventually("a program to end", || self.0.try_wait().unwrap());
        let code = match status.signal() {
            Some(signal) => 128 + signal,
            None => status.code().unwrap(),
        };
        Run {
            code,
            bytes: stdout.join().unwrap(),
            stderr: String::from_utf8_lossy(&stderr.join().unwrap()).into_owned(),
        }
    }
}

fn read_in_background(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<Vec<u8>> {
    std::thread::spawn(|| {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        bytes
    })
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
        let stdout = self.stdout();
        assert_eq!(self.code, 0, "{}{stdout:.2000}", self.stderr);
        stdout
    }

    #[track_caller]
    pub fn ok_bytes(self) -> Vec<u8> {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.bytes
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts the exit code, and that stderr is one line with `cause` in it or in its hint.
    #[track_caller]
    pub fn fails(&self, code: i32, cause: &str) -> &Self {
        let stderr = &self.stderr;
        assert_eq!(self.code, code, "{stderr}");
        assert_has(stderr, cause);
        let mut lines: Vec<_> = stderr.lines().collect();
        lines.retain(|line| !line.starts_with("hint: "));
        assert_eq!(lines.len(), 1, "{stderr}");
        assert!(lines[0].starts_with("rattach: "), "{stderr}");
        assert!(!stderr.contains("os error"), "{stderr}");
        self
    }
}
