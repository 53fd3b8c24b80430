//! The parts of `VM.info` that a bundle keeps.

use super::MASK;
use crate::formats::starts_with_any;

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

#[derive(PartialEq, Eq)]
enum Place {
    BetweenParagraphs,
    InKeptParagraph,
    InDroppedParagraph,
}

/// Drops each paragraph that is not known to be harmless, nor begins with one of `also`. A secret section keeps its heading.
pub fn harmless_paragraphs(info: &str, also: &[&str]) -> String {
    let mut kept = String::new();
    let mut place = Place::BetweenParagraphs;
    for line in info.lines() {
        if line.trim().is_empty() {
            if place == Place::InKeptParagraph {
                kept.push('\n');
            }
            place = Place::BetweenParagraphs;
            continue;
        }
        if let Some(heading) = SECRET_SECTIONS
            .iter()
            .find(|&start| line.starts_with(start))
        {
            kept += &format!("{heading} {MASK}\n\n");
            place = Place::InDroppedParagraph;
        } else if place == Place::BetweenParagraphs {
            place = if starts_with_any(line, HARMLESS_PARAGRAPHS) || starts_with_any(line, also) {
                Place::InKeptParagraph
            } else {
                Place::InDroppedParagraph
            };
        }
        if place == Place::InKeptParagraph {
            kept.push_str(line);
            kept.push('\n');
        }
    }
    kept
}
