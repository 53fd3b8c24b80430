//! Keeping secrets out of a bundle.
//!
//! A setting's name does not tell whether its value is secret, so only values that are known to be harmless are kept.
//! Free text, such as a thread's name, is kept apart from what repeats a masked value or has the shape of a secret.

mod echoes;
mod settings;
mod shapes;
mod vm_info;

use std::ops::Range;

use super::gather::Evidence;
use crate::formats::thread_dump::replace_names;
use echoes::Echoes;

const MASK: &str = "***";

/// How the names begin that the JVM gives to its own threads.
const JVM_THREADS: &[&str] = &[
    "C1 Compiler",
    "C2 Compiler",
    "G1 ",
    "GC Thread#",
    "Shenandoah",
    "VM Periodic",
    "VM Thread",
    "ZDirector",
    "ZDriver",
    "ZWorker",
];

/// Masks every value that is not known to be harmless, and its echoes in other text.
pub fn redact(evidence: &mut Evidence) {
    let masked = settings::mask(evidence);
    let echoes = Echoes::of(&masked, evidence);
    let scrub = |text: &str| {
        mask_ranges(
            text,
            [echoes.of_any_value(text), shapes::secrets_in(text)].concat(),
        )
    };
    for dump in evidence
        .dumps
        .iter_mut()
        .chain(&mut evidence.virtual_threads)
    {
        *dump = replace_names(dump, scrub);
    }
    // The kernel cuts a name, and with it the signs of a secret. A thread that is in the dump gets its name from there.
    for thread in evidence.hot_threads.iter_mut().flatten() {
        let is_jvms = JVM_THREADS
            .iter()
            .any(|start| thread.name.starts_with(start));
        thread.name = if is_jvms {
            scrub(&thread.name)
        } else {
            MASK.into()
        };
    }
    for reason in evidence
        .steps
        .iter_mut()
        .filter_map(|step| step.reason.as_mut())
    {
        *reason = scrub(reason);
    }
    if let Some(info) = &mut evidence.vm_info {
        // A value with line breaks can pass for a harmless paragraph.
        let kept = vm_info::harmless_paragraphs(info);
        *info = mask_ranges(&kept, echoes.of_any_value(&kept));
    }

    // These names often recur in values, as the main jar does in the class path.
    let scrub_name = |name: &str| {
        mask_ranges(
            name,
            [echoes.of_credentials(name), shapes::url_secrets(name)].concat(),
        )
    };
    evidence.main = scrub_name(&evidence.main);
    for setting in evidence
        .launch
        .options
        .iter_mut()
        .chain(&mut evidence.environment)
    {
        *setting = scrub_name(setting);
    }
    if let Some(properties) = &mut evidence.properties {
        *properties = properties
            .iter()
            .map(|(key, value)| (scrub_name(key), scrub_name(value)))
            .collect();
    }
}

/// Puts one mask in place of each run of ranges that touch or overlap.
fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    let mut clean = String::new();
    let mut masked_until = None;
    for range in ranges {
        if masked_until < Some(range.start) {
            clean.extend([&text[masked_until.unwrap_or(0)..range.start], MASK]);
        }
        masked_until = masked_until.max(Some(range.end));
    }
    clean + &text[masked_until.unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::cpu::HotThread;

    #[test]
    fn of_the_names_that_the_kernel_has_cut_only_the_jvms_own_stay() {
        let hot = |name: &str| HotThread {
            name: name.into(),
            tid: 1,
            nid: 1,
            cpu_percent: 1.0,
            state: None,
            frames: Default::default(),
        };
        let mut evidence = Evidence {
            hot_threads: Some(vec![hot("app:half-a-secr"), hot("GC Thread#0")]),
            ..Evidence::default()
        };
        redact(&mut evidence);
        let names: Vec<_> = evidence
            .hot_threads
            .iter()
            .flatten()
            .map(|thread| &thread.name)
            .collect();
        assert_eq!(names, [MASK, "GC Thread#0"]);
    }
}
