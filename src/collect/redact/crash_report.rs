//! The parts of an `hs_err` file that a bundle keeps.

use super::vm_info::harmless_paragraphs;
use crate::formats::starts_with_any;

/// How the paragraphs begin that `VM.info` lacks, and that hold only frames and threads.
const THREAD_PARAGRAPHS: &[&str] = &[
    "Current thread",
    "Current CompileTask",
    "Stack: [",
    "Native frames",
    "Java frames",
    "siginfo",
    "VM_Operation",
    "Java Threads",
    "Other Threads",
    "VM state",
];
/// The sections that print what registers and the stack point at, strings of the heap included.
const VALUE_SECTIONS: [&str; 3] = [
    "\nRegisters:",
    "\nRegister to memory mapping:",
    "\nTop of Stack:",
];
const PROCESS_SECTION: &str = "\n---------------  P R O C E S S";
/// JDK 8 prints the frames after the values.
const STACK_SECTION: &str = "\nStack: [";
/// How the lines of frames begin: VM, native, compiled, interpreted, and stubs.
const FRAMES: &[&str] = &["V  ", "C  ", "J ", "j  ", "v  "];

/// `scrub_frame` masks less than `scrub`, since a frame shares many words with the settings.
pub fn redact(
    report: &str,
    scrub: impl Fn(&str) -> String,
    scrub_frame: impl Fn(&str) -> String,
) -> String {
    let mut redacted = String::new();
    for line in harmless_paragraphs(&without_values(report), THREAD_PARAGRAPHS).lines() {
        let is_frame = starts_with_any(line.trim_start_matches("# "), FRAMES);
        redacted += &if is_frame {
            scrub_frame(line)
        } else {
            scrub(line)
        };
        redacted.push('\n');
    }
    redacted
}

/// A string with line breaks could pass for a harmless paragraph, so these sections go as a whole.
fn without_values(report: &str) -> String {
    let starts = VALUE_SECTIONS.iter().filter_map(|start| report.find(start));
    let Some(start) = starts.min() else {
        return report.to_owned();
    };
    let (before, rest) = report.split_at(start);
    let Some(end) = rest.rfind(PROCESS_SECTION) else {
        return before.to_owned();
    };
    let mut kept = end;
    if !before.contains(STACK_SECTION) {
        kept = rest[..end].rfind(STACK_SECTION).unwrap_or(end);
    }
    format!("{before}{}", &rest[kept..])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_in_a_register_cannot_pass_for_a_paragraph() {
        let report = "# A fatal error\n\nStack: [0x1]\nj  a.B.c()V+1\n\nRegisters:\nRAX=0x1\n\n\
            R13= - string: \"\n\n# hunter2\n\nStack: [hunter2\"\n\n\
            ---------------  P R O C E S S\n\nEnvironment Variables:\nA=hunter2\n\nEND.\n";
        let redacted = super::redact(report, str::to_owned, str::to_owned);
        assert!(!redacted.contains("hunter2"), "{redacted}");
        assert!(
            redacted.contains("a.B.c()") && redacted.contains("END."),
            "{redacted}"
        );
    }
}
