//! `/proc/<pid>/status`. The parser in `procfs` fails on a task name that is cut in mid-character.

use nix::sys::signal::Signal;

use crate::sys::credentials::Ids;

const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;

/// A process or thread at one moment.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub name: String,
    pub tgid: u32,
    pub parent: u32,
    /// The process's pid in its own pid namespace, or 0 if that cannot be found out.
    pub inner_pid: u32,
    /// This thread's id in that namespace.
    pub inner_tid: u32,
    pub ids: Ids,
    pub real_uid: u32,
    pub threads: u32,
    pub stopped: bool,
    pub running: bool,
    /// How often this thread has left its core.
    pub context_switches: u64,
    /// Whether the kernel shows which signals are caught. gVisor does not, and then all are taken to be.
    pub shows_handlers: bool,
    pub catches_quit: bool,
    pub has_quit_pending: bool,
    /// Whether it handles faults and one of two rarer signals, as every JVM and few other programs do.
    pub catches_like_a_jvm: bool,
    /// Memory that is resident or swapped out and belongs to no file, in bytes.
    pub private_memory: u64,
    /// Whether its container may use CAP_SYS_PTRACE, and is not already privileged through CAP_SYS_ADMIN.
    pub may_trace_but_not_administer: bool,
    blocked_signals: u64,
    pub(super) has_swapped: bool,
    /// The bytes that count against RLIMIT_AS.
    pub(super) address_space: u64,
    /// The bytes that count against RLIMIT_DATA.
    pub(super) data_space: u64,
    pub(super) descriptor_slots: u64,
    pub(super) has_memory: bool,
    pub(super) killed: bool,
    pub(super) kernel_thread: bool,
    /// The directory, relative to `/proc/<pid>`, of the live thread that this was read from.
    task: String,
}

impl Status {
    pub(super) fn parse(text: &[u8], task: String) -> Self {
        let mut status = Self {
            task,
            catches_quit: true,
            catches_like_a_jvm: true,
            ..Self::default()
        };
        for line in text.split(|&byte| byte == b'\n') {
            let (key, value) =
                line.split_at(line.iter().position(|&byte| byte == b':').unwrap_or(0));
            // Most lines are of no interest, so a value becomes text only when it is asked for.
            let value = value.get(2..).unwrap_or_default();
            let text = || std::str::from_utf8(value).unwrap_or_default();
            let numbers = || {
                text()
                    .split_ascii_whitespace()
                    .filter_map(|word| word.parse::<u32>().ok())
            };
            let number = |index| numbers().nth(index).unwrap_or(0);
            let count = || {
                text()
                    .split_ascii_whitespace()
                    .next()
                    .and_then(|word| word.parse().ok())
                    .unwrap_or(0u64)
            };
            let has = |signal| {
                u64::from_str_radix(text(), 16).is_ok_and(|set| set >> (signal as u32 - 1) & 1 == 1)
            };
            match key {
                b"Name" => status.name = String::from_utf8_lossy(value).into_owned(),
                b"State" => {
                    status.stopped = matches!(value.first(), Some(b'T' | b't'));
                    status.running = matches!(value.first(), Some(b'R' | b'D'));
                }
                b"Tgid" => status.tgid = number(0),
                b"Pid" => status.inner_tid = number(0),
                b"PPid" => status.parent = number(0),
                b"NStgid" => status.inner_pid = numbers().next_back().unwrap_or(0),
                b"NSpid" => status.inner_tid = numbers().next_back().unwrap_or(0),
                b"Uid" => (status.real_uid, status.ids.uid) = (number(0), number(1)),
                b"Gid" => status.ids.gid = number(1),
                b"Groups" => status.ids.groups = numbers().collect(),
                b"Threads" => status.threads = number(0),
                b"Kthread" => status.kernel_thread = number(0) == 1,
                b"FDSize" => status.descriptor_slots = count(),
                b"VmSize" => (status.has_memory, status.address_space) = (true, count() << 10),
                b"VmData" => status.data_space = count() << 10,
                b"RssAnon" | b"RssShmem" => status.private_memory += count() << 10,
                b"VmSwap" => {
                    status.private_memory += count() << 10;
                    status.has_swapped = count() > 0;
                }
                b"SigPnd" | b"ShdPnd" => {
                    status.killed |= has(Signal::SIGKILL);
                    status.has_quit_pending |= has(Signal::SIGQUIT);
                }
                b"SigCgt" => {
                    status.shows_handlers = true;
                    status.catches_quit = has(Signal::SIGQUIT);
                    status.catches_like_a_jvm = has(Signal::SIGSEGV)
                        && has(Signal::SIGFPE)
                        && (has(Signal::SIGXFSZ) || has(Signal::SIGUSR2));
                }
                b"SigBlk" => {
                    status.blocked_signals = u64::from_str_radix(text(), 16).unwrap_or(u64::MAX)
                }
                b"CapBnd" => {
                    let has = |capability| {
                        u64::from_str_radix(text(), 16).is_ok_and(|set| set >> capability & 1 == 1)
                    };
                    status.may_trace_but_not_administer =
                        has(CAP_SYS_PTRACE) && !has(CAP_SYS_ADMIN);
                }
                b"voluntary_ctxt_switches" | b"nonvoluntary_ctxt_switches" => {
                    status.context_switches += count()
                }
                _ => {}
            }
        }
        status
    }

    pub fn blocks(&self, signal: Signal) -> bool {
        self.blocked_signals >> (signal as u32 - 1) & 1 == 1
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
        assert_eq!(
            (status.tgid, status.inner_pid, status.ids.uid),
            (70, 1, 1000)
        );
        assert!(status.stopped && status.catches_quit && status.killed && status.has_memory);
    }
}
