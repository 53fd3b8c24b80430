//! The threads in the layout of the JVM's own dump, which the one parser then reads like any other.

use std::fmt::{self, Write};
use std::ops::Range;
use std::time::SystemTime;

use super::Vm;
use super::confirm::{Confirmation, Confirmed};
use super::flags::value;
use super::objects::{Object, Objects};
use super::reader::Reader;
use super::threads::{BLOCKED, JavaThread, Wait};
use crate::error::{Error, Result};
use crate::formats::flags::FlagValue;
use crate::formats::thread_dump::{FROM_MEMORY, INCOMPLETE, WITHOUT_LOCKS};

const MOST_FRAMES: usize = 4096;

/// For each JVMTI thread state: the words in the header, and the state line.
const STATES: &[(u64, &str, &str)] = &[
    (0x000, "allocated", "NEW"),
    (0x002, "runnable", "TERMINATED"),
    (0x005, "runnable", "RUNNABLE"),
    (0x0e1, "waiting on condition", "TIMED_WAITING (sleeping)"),
    (0x191, "in Object.wait()", "WAITING (on object monitor)"),
    (
        0x1a1,
        "in Object.wait()",
        "TIMED_WAITING (on object monitor)",
    ),
    (0x291, "waiting on condition", "WAITING (parking)"),
    (0x2a1, "waiting on condition", "TIMED_WAITING (parking)"),
    (
        BLOCKED,
        "waiting for monitor entry",
        "BLOCKED (on object monitor)",
    ),
];

/// `Display` gives the text.
pub struct Dump {
    threads: Vec<JavaThread>,
    has_locks: bool,
    time: SystemTime,
    release: String,
    version: u64,
}

impl Vm<'_> {
    pub fn thread_dump(&self) -> Result<Dump> {
        if self.machine != libc::EM_X86_64 || !cfg!(target_arch = "x86_64") {
            return Err(self.unreadable("stacks can be read on x86-64 only"));
        }
        let flags = self.all_flags()?;
        let deepest = match value(&flags, "MaxJavaStackTraceDepth") {
            Some(&FlagValue::Integer(depth @ 1..)) => (depth as usize).min(MOST_FRAMES),
            _ => MOST_FRAMES,
        };
        let objects = Objects::new(self, &flags)?;
        let mut reader = Reader::new(self, &objects, deepest)?;
        let threads = reader.read(&self.thread_list()?)?;
        let Confirmed { threads, has_locks } = Confirmation::new(&mut reader, threads).run()?;
        self.process.status().map_err(|_| Error::Died {
            pid: self.process.pid(),
        })?;
        let release = self
            .memory
            .c_string(self.setting("Abstract_VM_Version::_s_vm_release")?)
            .map_err(|why| self.unreadable(why))?;
        Ok(Dump {
            threads,
            has_locks,
            time: SystemTime::now(),
            release,
            version: self.version,
        })
    }
}

impl Dump {
    /// Whether any thread waits for a lock, without which there is no deadlock to look for.
    pub fn has_contention(&self) -> bool {
        let is_blocked = |thread: &JavaThread| {
            thread.status() == Some(BLOCKED)
                || matches!(thread.locks.awaited, Some((Wait::Enter, _)))
        };
        self.threads
            .iter()
            .any(|thread| !thread.synchronizers.is_empty() || is_blocked(thread))
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}\nFull thread dump {FROM_MEMORY}",
            humantime::format_rfc3339_seconds(self.time)
        )?;
        if !self.has_locks {
            write!(f, " {WITHOUT_LOCKS}")?;
        }
        writeln!(f, " ({}):\n", self.release)?;
        let mut text = String::new();
        for thread in &self.threads {
            text.clear();
            thread.write(&mut text, self.version)?;
            f.write_str(&text)?;
        }
        f.write_str("JNI global refs: not read\n\n")
    }
}

impl JavaThread {
    fn write(&self, out: &mut String, version: u64) -> fmt::Result {
        let (object, nid) = (self.object.as_ref(), self.nid);
        let state = STATES
            .iter()
            .find(|(status, ..)| Some(*status) == self.status());
        write!(out, "\"{}\"", self.name())?;
        if let Some(object) = object {
            write!(out, " #{}", object.id)?;
        }
        if version >= 19 {
            write!(out, " [{nid}]")?;
        }
        write!(
            out,
            "{} prio={} tid={:#018x} nid=",
            if object.is_some_and(|object| object.daemon) {
                " daemon"
            } else {
                ""
            },
            object.map_or(0, |object| object.priority),
            self.address
        )?;
        if version >= 18 {
            write!(out, "{nid}")
        } else {
            write!(out, "{nid:#x}")
        }?;
        writeln!(
            out,
            " {}  [{:#018x}]",
            state.map_or("unknown", |(_, words, _)| words),
            self.last_java_sp & !0xfff
        )?;

        let count = self.trace.frames.len();
        match (
            object.and_then(|object| object.carrying),
            self.trace.mounted,
        ) {
            (Some(id), mounted) => {
                let mounted = mounted.unwrap_or(count);
                writeln!(out, "   Carrying virtual thread #{id}")?;
                self.write_frames(out, mounted..count)?;
                writeln!(out, "   Mounted virtual thread #{id}")?;
                self.write_frames(out, 0..mounted)?;
            }
            (None, _) => {
                state.map_or(Ok(()), |(.., line)| {
                    writeln!(out, "   java.lang.Thread.State: {line}")
                })?;
                self.write_frames(out, 0..count)?;
            }
        }
        self.trace
            .incomplete
            .map_or(Ok(()), |why| writeln!(out, "\t{INCOMPLETE}{why}"))?;
        if !self.synchronizers.is_empty() {
            writeln!(out, "\n   Locked ownable synchronizers:")?;
            self.synchronizers
                .iter()
                .try_for_each(|lock| writeln!(out, "\t- {lock}"))?;
        }
        writeln!(out)
    }

    fn write_frames(&self, out: &mut String, range: Range<usize>) -> fmt::Result {
        let mut locked = self
            .locks
            .locked
            .iter()
            .skip_while(|(frame, _)| *frame < range.start)
            .peekable();
        for index in range.clone() {
            out.push_str("\tat ");
            out.push_str(&self.trace.frames[index]);
            out.push('\n');
            if let Some((wait, object)) = self.locks.awaited.as_ref().filter(|_| index == 0) {
                let words = match wait {
                    Wait::Enter => "waiting to lock",
                    Wait::Notification if self.status() == Some(BLOCKED) => {
                        "waiting to re-lock in wait()"
                    }
                    Wait::Notification => "waiting on",
                    Wait::Park => "parking to wait for ",
                };
                writeln!(out, "\t- {words} {object}")?;
            }
            while let Some((_, object)) = locked.next_if(|(frame, _)| *frame == index) {
                writeln!(out, "\t- locked {object}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{:#018x}> (a {})", self.address, self.class)
    }
}
