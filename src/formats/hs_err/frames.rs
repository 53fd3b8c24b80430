//! The frames in a crash report. A letter before each says what kind of code it is.

use crate::snapshot::{Frame, Location};

/// Reads `j  a.B.c(I)V+3 java.base@17` or `J 182% c1 a.B.c(I)V (57 bytes) @ 0x1f`.
pub fn java(line: &str) -> Option<Frame> {
    let (kind, rest) = line.split_once(' ')?;
    if !matches!(kind, "j" | "J" | "A") {
        return None;
    }
    let call = rest.split(' ').find(|word| word.contains('('))?;
    let (class, method) = call.split_once('(')?.0.rsplit_once('.')?;
    // The report has no line numbers, and writes a hidden class's slash as a plus.
    let class = class.replace("+0x", "/0x");
    Some(Frame::new(&class, method, None, Location::Unknown))
}

/// Reads `C  [libz.so+0x10f9]  inflate+0x0`, `C  0x1f` or `v  ~StubRoutines::call_stub`.
pub fn native(line: &str) -> Option<String> {
    let (kind, rest) = line.split_once(' ')?;
    if !matches!(kind, "C" | "V" | "v") {
        return None;
    }
    let rest = rest.trim_start();
    let Some((place, symbol)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
        return Some(rest.to_owned());
    };
    // The parameters of a C++ function are long, and tell little.
    let symbol = symbol.split('(').next()?.trim();
    let function = symbol.split("+0x").next()?;
    Some(format!("{function} [{place}]").trim_start().to_owned())
}

/// The library in a native frame.
pub fn library(line: &str) -> Option<&str> {
    let place = line
        .strip_prefix(['C', 'V'])?
        .trim_start()
        .strip_prefix('[')?;
    Some(place.split_once("+0x")?.0)
}
