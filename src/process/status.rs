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
    /// Memory that is resident or swapped out and belongs to no file, in bytes.
    pub private_memory: u64,
    /// The part of that which is swapped out.
    pub swapped: u64,
    /// Its resident memory, in bytes.
    pub resident: u64,
    /// The part of that which is shared memory.
    pub shared_memory: u64,
    /// The bytes that count against RLIMIT_AS. A zombie and a kernel thread have none.
    pub(super) address_space: Option<u64>,
    /// The bytes that count against RLIMIT_DATA.
    pub(super) data_space: u64,
    pub(super) descriptor_slots: u64,
    pub(super) kernel_thread: bool,
    /// gVisor does not show these.
    caught_signals: Option<u64>,
    pending_signals: u64,
    blocked_signals: u64,
    bounding_capabilities: u64,
    /// The directory, relative to `/proc/<pid>`, of the live thread that this was read from.
    task: String,
}

/// The text after a key. Most lines are of no interest, so it is parsed only when it is asked for.
struct Value<'a>(&'a [u8]);

impl Status {
    pub(super) fn parse(text: &[u8], task: String) -> Self {
        let mut status = Self {
            task,
            ..Self::default()
        };
        for line in text.split(|&byte| byte == b'\n') {
            if let Some(colon) = memchr::memchr(b':', line) {
                // A tab follows the colon.
                status.set(
                    &line[..colon],
                    Value(line.get(colon + 2..).unwrap_or_default()),
                );
            }
        }
        status
    }

    fn set(&mut self, key: &[u8], value: Value) {
        match key {
            b"Name" => self.name = String::from_utf8_lossy(value.0).into_owned(),
            b"State" => {
                self.stopped = matches!(value.0.first(), Some(b'T' | b't'));
                self.running = matches!(value.0.first(), Some(b'R' | b'D'));
            }
            b"Tgid" => self.tgid = value.id(0),
            b"Pid" => self.inner_tid = value.id(0),
            b"PPid" => self.parent = value.id(0),
            b"NStgid" => self.inner_pid = value.ids().last().unwrap_or(0),
            b"NSpid" => self.inner_tid = value.ids().last().unwrap_or(0),
            b"Uid" => {
                self.real_uid = value.id(0);
                self.ids.uid = value.id(1);
            }
            b"Gid" => self.ids.gid = value.id(1),
            b"Groups" => self.ids.groups = value.ids().collect(),
            b"Threads" => self.threads = value.id(0),
            b"Kthread" => self.kernel_thread = value.count() == 1,
            b"FDSize" => self.descriptor_slots = value.count(),
            b"VmSize" => self.address_space = Some(value.bytes()),
            b"VmRSS" => self.resident = value.bytes(),
            b"VmData" => self.data_space = value.bytes(),
            b"RssAnon" => self.private_memory += value.bytes(),
            b"RssShmem" => {
                self.shared_memory = value.bytes();
                self.private_memory += self.shared_memory;
            }
            b"VmSwap" => {
                self.private_memory += value.bytes();
                self.swapped = value.bytes();
            }
            b"SigPnd" | b"ShdPnd" => self.pending_signals |= value.bits(),
            b"SigBlk" => self.blocked_signals = value.bits(),
            b"SigCgt" => self.caught_signals = Some(value.bits()),
            b"CapBnd" => self.bounding_capabilities = value.bits(),
            b"voluntary_ctxt_switches" | b"nonvoluntary_ctxt_switches" => {
                self.context_switches += value.count()
            }
            _ => {}
        }
    }

    /// Whether the kernel shows which signals are caught.
    pub fn shows_handlers(&self) -> bool {
        self.caught_signals.is_some()
    }

    /// Whether there is a handler for the signal, or the kernel does not tell.
    pub fn may_catch(&self, signal: Signal) -> bool {
        self.caught_signals
            .is_none_or(|caught| has_signal(caught, signal))
    }

    pub fn has_pending(&self, signal: Signal) -> bool {
        has_signal(self.pending_signals, signal)
    }

    pub fn blocks(&self, signal: Signal) -> bool {
        has_signal(self.blocked_signals, signal)
    }

    /// Whether its container may use CAP_SYS_PTRACE, and is not already privileged through
    /// CAP_SYS_ADMIN.
    pub fn may_trace_but_not_administer(&self) -> bool {
        has_bit(self.bounding_capabilities, CAP_SYS_PTRACE)
            && !has_bit(self.bounding_capabilities, CAP_SYS_ADMIN)
    }

    /// The path of a `/proc/<pid>` entry that an exited main thread no longer has, such as `root`.
    pub fn entry(&self, name: &str) -> String {
        format!("{}{name}", self.task)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.address_space.is_some() && !self.has_pending(Signal::SIGKILL)
    }
}

impl Value<'_> {
    fn words(&self) -> impl Iterator<Item = &str> {
        std::str::from_utf8(self.0)
            .unwrap_or_default()
            .split_ascii_whitespace()
    }

    fn ids(&self) -> impl Iterator<Item = u32> {
        self.words().filter_map(|word| word.parse().ok())
    }

    fn id(&self, index: usize) -> u32 {
        self.ids().nth(index).unwrap_or(0)
    }

    fn count(&self) -> u64 {
        self.words().next().unwrap_or_default().parse().unwrap_or(0)
    }

    /// The kernel writes sizes in kilobytes.
    fn bytes(&self) -> u64 {
        self.count() << 10
    }

    fn bits(&self) -> u64 {
        u64::from_str_radix(self.words().next().unwrap_or_default(), 16).unwrap_or(0)
    }
}

fn has_signal(set: u64, signal: Signal) -> bool {
    has_bit(set, signal as u32 - 1)
}

fn has_bit(set: u64, bit: u32) -> bool {
    set >> bit & 1 == 1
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
        assert!(status.stopped && status.may_catch(Signal::SIGQUIT));
        assert!(status.has_pending(Signal::SIGKILL) && status.address_space == Some(12 << 10));
    }
}
