//! What a crash report says of the process: its threads, its memory and the time.

use crate::snapshot::{Crash, Thread, ThreadKind};

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// Reads a line of the lists "Java Threads" and "Other Threads".
pub fn listed_thread(line: &str) -> Option<Thread> {
    let rest = line.trim_start_matches("=>").strip_prefix("0x")?;
    let (_, rest) = rest.split_once(' ')?;
    // The registers are explained in lines that begin with an address too.
    let kind = rest.trim_start_matches("(exited) ").split(' ').next()?;
    if !kind.contains("Thread") {
        return None;
    }
    thread(line)
}

/// Reads `0x1f JavaThread "main" daemon [_thread_in_vm, id=7, stack(0x1,0x2)]`, or
/// `0x1f VMThread [stack: 0x1,0x2] [id=7]`.
pub fn thread(text: &str) -> Option<Thread> {
    let (before, nid) = text.rsplit_once("id=")?;
    let nid = nid.split([',', ']']).next()?.parse().ok()?;
    let (_, before) = before.split_once(' ')?;
    let (kind, name, fields) = match before.split_once('"') {
        Some((kind, rest)) => {
            let (name, fields) = rest.rsplit_once('"')?;
            (kind, name, fields)
        }
        None => ("", before.split_whitespace().next()?, ""),
    };
    let is_java = kind.contains("JavaThread");
    Some(Thread {
        name: name.to_owned(),
        nid: Some(nid),
        kind: if is_java {
            ThreadKind::Platform
        } else {
            ThreadKind::Vm
        },
        daemon: fields.contains("daemon"),
        ..Thread::default()
    })
}

/// Reads `si_signo: 11 (SIGSEGV), si_code: 1 (SEGV_MAPERR), si_addr: 0x0000000000000010`.
pub fn fault_address(fields: &str) -> Option<String> {
    let (_, rest) = fields
        .split_once("si_addr")
        .or(fields.split_once(" address "))?;
    let digits = rest.split_once("0x")?.1.split([' ', ',']).next()?;
    Some(format!("{:#x}", u64::from_str_radix(digits, 16).ok()?))
}

/// Turns `Time: Mon Jan  4 16:28:41 2027 UTC` into the time as a thread dump has it.
pub fn time(line: &str) -> Option<String> {
    let text = line
        .strip_prefix("Time: ")
        .or(line.strip_prefix("time: "))?;
    let [_, month, day, time, year, ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let month = MONTHS.iter().position(|name| *name == month)? + 1;
    Some(format!("{year}-{month:02}-{day:0>2} {time}"))
}

pub fn read_memory(line: &str, crash: &mut Crash) {
    let Some((label, value)) = line.split_once(':') else {
        return;
    };
    let size_after = |words| bytes(value.split_once(words)?.1);
    match label {
        "Heap address" | "heap address" => crash.heap_max = size_after("size: "),
        "Heap Max Capacity" | "Max Capacity" => crash.heap_max = bytes(value),
        "Resident Set Size" => crash.rss_bytes = bytes(value),
        "memory_limit_in_bytes" | "memory_limit" => crash.memory_limit = bytes(value),
        "Memory" if value.contains("physical") => crash.free_memory = size_after("("),
        _ => {}
    }
}

/// Reads the size with which `text` begins: `64 MB`, `4096K`, `512 k` or `1048576`.
fn bytes(text: &str) -> Option<u64> {
    let text = text.trim_start();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let shift = match unit.trim_start().bytes().next() {
        Some(b'k' | b'K') => 10,
        Some(b'M') => 20,
        Some(b'G') => 30,
        _ => 0,
    };
    number.checked_mul(1 << shift)
}
