//! The parts of `VM.info` that a bundle keeps.

use super::MASK;

/// How the paragraphs of `VM.info` begin that hold only the JVM's and the machine's own figures.
const HARMLESS_PARAGRAPHS: &[&str] = &[
    "#",
    "-----",
    "Host:",
    "Heap",
    "CDS",
    "Compressed class",
    "Narrow klass",
    "GC ",
    "ZGC",
    "Card table",
    "Marking Bits",
    "Polling page",
    "Metaspace",
    "Usage:",
    "Virtual space:",
    "Chunk freelists:",
    "MaxMetaspaceSize",
    "Internal statistics",
    "num_allocs",
    "CodeHeap",
    "CodeCache",
    "Compilation events",
    "Deoptimization events",
    "VM Operations",
    "Signal Handlers:",
    "Native Memory Tracking",
    "OS:",
    "/proc/",
    "/sys/",
    "Process Memory:",
    "container",
    "CPU:",
    "Online cpus",
    "Memory:",
    "vm_info:",
    "END.",
];
/// Sections that may follow another without a blank line.
const SECRET_SECTIONS: &[&str] = &[
    "Command Line:",
    "VM Arguments:",
    "Environment Variables:",
    "Logging:",
    "[Global flags]",
];

pub fn harmless_paragraphs(info: &str) -> String {
    let begins = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let (mut kept, mut is_harmless) = (String::new(), None);
    for line in info.lines() {
        if line.trim().is_empty() {
            kept.extend(
                is_harmless
                    .take()
                    .filter(|&was_kept| was_kept)
                    .map(|_| "\n"),
            );
        } else if let Some(section) = SECRET_SECTIONS
            .iter()
            .find(|section| line.starts_with(**section))
        {
            kept += &format!("{section} {MASK}\n\n");
            is_harmless = Some(false);
        } else if *is_harmless.get_or_insert_with(|| begins(line, HARMLESS_PARAGRAPHS)) {
            kept.extend([line, "\n"]);
        }
    }
    kept
}
