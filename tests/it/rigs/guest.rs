//! The fixture, running in an emulated machine.

use std::cell::Cell;

use super::machine::Machine;

pub struct Guest<'a> {
    pub machine: &'a Machine,
    pub pid: u32,
    asked: Cell<u32>,
}

impl<'a> Guest<'a> {
    /// Runs a line of shell whose last command is the fixture.
    pub fn start(machine: &'a Machine, line: &str) -> Self {
        let line = line.replace("@/", "/work/");
        let start = format!("rm -f in log; mkfifo in; {line} <>in >log 2>&1 & echo $!");
        let guest = Self {
            machine,
            pid: machine.run(&start).ok().trim().parse().unwrap(),
            asked: Cell::new(0),
        };
        guest.await_log("^ready");
        guest
    }

    #[track_caller]
    pub fn await_log(&self, pattern: &str) -> String {
        self.machine.until(&format!(
            "grep -qs -e '{pattern}' -e '^Exception in thread .main' log || ! test -e /proc/{}/cwd",
            self.pid
        ));
        self.machine
            .run(&format!("grep '{pattern}' log || ! cat log"))
            .ok()
    }

    pub fn type_line(&self, scene: &str) {
        self.machine.run(&format!("echo {scene} 1<>in")).ok();
        self.asked.set(self.asked.get() + 1);
    }

    #[track_caller]
    pub fn play(&self, scene: &str) -> String {
        self.type_line(scene);
        self.await_answer()
    }

    #[track_caller]
    pub fn play_all(&self, scenes: &str) {
        self.machine
            .run(&format!("printf '%s\\n' {scenes} 1<>in"))
            .ok();
        self.asked
            .set(self.asked.get() + scenes.split(' ').count() as u32);
        self.await_answer();
    }

    #[track_caller]
    fn await_answer(&self) -> String {
        let start = format!("done {} ", self.asked.get());
        let line = self.await_log(&start);
        let (_, result) = line.split_once(&start).unwrap();
        result.trim().to_owned()
    }

    #[track_caller]
    pub fn assert_unharmed(&self) {
        self.play("ping");
        let log = self.machine.run("cat log").ok();
        let files = self.machine.run("ls -A /tmp /work").ok();
        assert!(!log.contains("Full thread dump"), "{log}");
        assert!(!files.contains(".attach_pid"), "{files}");
        assert!(!files.contains(".rattach"), "{files}");
    }
}
