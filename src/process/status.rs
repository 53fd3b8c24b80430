//! `/proc/<pid>/status`. The parser in `procfs` fails on a task name that is cut in mid-character.

use nix::sys::signal::Signal;

use crate::sys::credentials::Ids;

/// A process or thread at one moment.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub name: String,
    pub tgid: u32,
    pub parent: u32,
    /// The process's pid in its own pid namespace.
    pub inner_pid: u32,
    /// This thread's id in that namespace.
    pub inner_tid: u32,
    pub ids: Ids,
    pub threads: u32,
    pub stopped: bool,
    pub catches_quit: bool,
    /// Whether it handles faults and one of two rarer signals, as every JVM and few other programs do.
    pub catches_like_a_jvm: bool,
    /// Memory that is resident or swapped out and belongs to no file, in bytes.
    pub private_memory: u64,
    pub(super) has_memory: bool,
    pub(super) killed: bool,
    pub(super) kernel_thread: bool,
    /// The directory, relative to `/proc/<pid>`, of the live thread that this was read from.
    task: String,
}

impl Status {
    pub(super) fn parse(text: &[u8], task: String) -> Self {
        let mut status = Self { task, ..Self::default() };
        for line in text.split(|&byte| byte == b'\n') {
            let (key, value) = line.split_at(line.iter().position(|&byte| byte == b':').unwrap_or(0));
            // Most lines are of no interest, so a value becomes text only when it is asked for.
            let value = value.get(2..).unwrap_or_default();
            let text = || std::str::from_utf8(value).unwrap_or_default();
            let numbers = || text().split_ascii_whitespace().filter_map(|word| word.parse::<u32>().ok());
            let number = |index| numbers().nth(index).unwrap_or(0);
            let has = |signal| u64::from_str_radix(text(), 16).is_ok_and(|set| set >> (signal as u32 - 1) & 1 == 1);
            match key {
                b"Name" => status.name = String::from_utf8_lossy(value).into_owned(),
                b"State" => status.stopped = matches!(value.first(), Some(b'T' | b't')),
                b"Tgid" => (status.tgid, status.inner_pid) = (number(0), number(0)),
                b"Pid" => status.inner_tid = number(0),
                b"PPid" => status.parent = number(0),
                b"NStgid" => status.inner_pid = numbers().next_back().unwrap_or(0),
                b"NSpid" => status.inner_tid = numbers().next_back().unwrap_or(0),
                b"Uid" => status.ids.uid = number(1),
                b"Gid" => status.ids.gid = number(1),
                b"Groups" => status.ids.groups = numbers().collect(),
                b"Threads" => status.threads = number(0),
                b"Kthread" => status.kernel_thread = number(0) == 1,
                b"VmSize" => status.has_memory = true,
                b"RssAnon" | b"RssShmem" | b"VmSwap" => status.private_memory += u64::from(number(0)) << 10,
                b"SigPnd" | b"ShdPnd" => status.killed |= has(Signal::SIGKILL),
                b"SigCgt" => {
                    (status.catches_quit, status.catches_like_a_jvm) = (
                        has(Signal::SIGQUIT),
                        has(Signal::SIGSEGV) && has(Signal::SIGFPE) && (has(Signal::SIGXFSZ) || has(Signal::SIGUSR2)),
                    )
                }
                _ => {}
            }
        }
        status
    }

    /// The path of a `/proc/<pid>` entry that an exited main thread no longer has, such as `root`.
    pub fn entry(&self, name: &str) -> String {
        format!("{}{name}", self.task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_status_whose_name_is_cut_in_mid_character() {
        let text = b"Name:\tpool-\xe2\x82\nState:\tT (stopped)\nTgid:\t70\nUid:\t0\t1000\t1000\t1000\n\
            NStgid:\t70\t1\nVmSize:\t  12 kB\nShdPnd:\t0000000000000100\nSigCgt:\t0000000000000004\n";
        let status = Status::parse(text, String::new());
        assert_eq!((status.tgid, status.inner_pid, status.ids.uid), (70, 1, 1000));
        assert!(status.stopped && status.catches_quit && status.killed && status.has_memory);
    }
}
