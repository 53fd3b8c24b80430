//! A dump in the layout of the JVM's own.

use std::fmt::{self, Write};
use std::ops::Range;

use super::ForcedDump;
use super::locks::Wait;
use super::status::Status;
use super::thread::JavaThread;
use crate::formats::thread_dump::INCOMPLETE;
use crate::memory::heap::Object;

const PIECE_BYTES: usize = 64 << 10;

impl fmt::Display for ForcedDump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.timestamp())?;
        writeln!(f, "Full thread dump {}:\n", self.title())?;
        // The output may be unbuffered, so threads are written in large pieces.
        let mut text = String::new();
        for thread in &self.threads {
            write_header(&mut text, thread, self.version)?;
            write_body(&mut text, thread)?;
            if text.len() >= PIECE_BYTES {
                f.write_str(&text)?;
                text.clear();
            }
        }
        f.write_str(&text)?;
        f.write_str("JNI global refs: not read\n\n")
    }
}

fn write_header(out: &mut String, thread: &JavaThread, version: u64) -> fmt::Result {
    let object = thread.object.as_ref();
    write!(out, "\"{}\"", thread.name())?;
    if let Some(object) = object {
        write!(out, " #{}", object.id)?;
    }
    let summary = thread.status().map_or("unknown", |status| status.summary);
    let priority = object.map_or(0, |object| object.priority);
    if thread.is_virtual {
        let carrier = thread.address;
        return writeln!(
            out,
            " virtual daemon prio={priority} tid={carrier:#x} {summary}"
        );
    }
    if version >= 19 {
        write!(out, " [{}]", thread.nid)?;
    }
    if object.is_some_and(|object| object.daemon) {
        out.push_str(" daemon");
    }
    write!(out, " prio={priority} tid={:#018x}", thread.address)?;
    if version >= 18 {
        write!(out, " nid={}", thread.nid)?;
    } else {
        write!(out, " nid={:#x}", thread.nid)?;
    }
    writeln!(out, " {summary}  [{:#018x}]", thread.last_java_sp & !0xfff)
}

fn write_body(out: &mut String, thread: &JavaThread) -> fmt::Result {
    let [own_frames, mounted_frames] = thread.frame_ranges();
    if let Some(id) = thread.carrying() {
        writeln!(out, "   Carrying virtual thread #{id}")?;
        write_frames(out, thread, own_frames)?;
        if !mounted_frames.is_empty() {
            writeln!(out, "   Mounted virtual thread #{id}")?;
            write_frames(out, thread, mounted_frames)?;
        }
    } else {
        if let Some(Status { state, detail, .. }) = thread.status() {
            writeln!(out, "   java.lang.Thread.State: {state}{detail}")?;
        }
        write_frames(out, thread, own_frames)?;
    }
    if let Some(fault) = thread.trace.incomplete {
        writeln!(out, "\t{INCOMPLETE}{fault}")?;
    }
    if !thread.synchronizers.is_empty() {
        writeln!(out, "\n   Locked ownable synchronizers:")?;
        for lock in &thread.synchronizers {
            write_lock(out, "", lock)?;
        }
    }
    writeln!(out)
}

fn write_frames(out: &mut String, thread: &JavaThread, range: Range<usize>) -> fmt::Result {
    let mut locked = thread.locks.locked_in(range.clone()).peekable();
    for index in range {
        out.push_str("\tat ");
        out.push_str(thread.trace.frames[index].as_str());
        out.push('\n');
        if index == 0
            && let Some((wait, object)) = &thread.locks.awaited
        {
            let words = match wait {
                Wait::Enter => "waiting to lock ",
                Wait::Notification if thread.is_blocked() => "waiting to re-lock in wait() ",
                Wait::Notification => "waiting on ",
                // The JVM has two spaces here.
                Wait::Park => "parking to wait for  ",
            };
            write_lock(out, words, object)?;
        }
        while let Some((_, object)) = locked.next_if(|(frame, _)| *frame == index) {
            write_lock(out, "locked ", object)?;
        }
    }
    Ok(())
}

fn write_lock(out: &mut String, words: &str, object: &Object) -> fmt::Result {
    let Object { address, class } = object;
    writeln!(out, "\t- {words}<{address:#018x}> (a {class})")
}
