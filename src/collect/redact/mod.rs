//! Keeping secrets out of a bundle.
//!
//! A setting's name does not tell whether its value is secret, so only values that are known to be
//! harmless are kept. In free text, such as a thread's name, two things are masked: an echo of a
//! masked value, and whatever has the shape of a secret.

mod crash_report;
mod echoes;
mod harmless;
mod settings;
mod shapes;
mod vm_info;

use std::ops::Range;

use super::gather::Evidence;
use crate::formats::starts_with_any;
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
    scrub_free_text(evidence, &echoes);
    scrub_settings(evidence, &echoes);
    if let Some(info) = &mut evidence.vm_info {
        let kept = vm_info::harmless_paragraphs(info, &[]);
        // A value with line breaks can pass for a harmless paragraph.
        *info = mask_ranges(&kept, echoes.of_any_value(&kept));
    }
}

/// Scrubs the names of threads, and the reasons why steps failed.
fn scrub_free_text(evidence: &mut Evidence, echoes: &Echoes) {
    let scrub = |text: &str| {
        let mut secrets = echoes.of_any_value(text);
        secrets.extend(shapes::secrets_in(text));
        mask_ranges(text, secrets)
    };
    for dump in &mut evidence.dumps {
        *dump = replace_names(dump, scrub);
    }
    if let Some(dump) = &mut evidence.virtual_threads {
        *dump = replace_names(dump, scrub);
    }
    // The kernel cuts a name, and with it the signs of a secret, so only the JVM's own names stay.
    // A thread that is in the dump later gets its name from there.
    for thread in evidence.hot_threads.iter_mut().flatten() {
        if starts_with_any(&thread.name, JVM_THREADS) {
            thread.name = scrub(&thread.name);
        } else {
            thread.name = MASK.into();
        }
    }
    if let Some(report) = &mut evidence.crash_report {
        *report = crash_report::redact(report, scrub, |line| {
            mask_ranges(line, echoes.of_credentials(line))
        });
    }
    for thread in evidence.profile.iter_mut().flat_map(|it| &mut it.threads) {
        if thread.has_kernel_name && !starts_with_any(&thread.name, JVM_THREADS) {
            thread.name = MASK.into();
        } else {
            thread.name = scrub(&thread.name);
        }
    }
    for step in &mut evidence.steps {
        if step.may_quote_jvm
            && let Some(reason) = &mut step.reason
        {
            *reason = scrub(reason);
        }
    }
}

/// Scrubs what masking has left of the settings. Only credentials are sought, because a name often
/// recurs in another value, as the main jar does in the class path.
fn scrub_settings(evidence: &mut Evidence, echoes: &Echoes) {
    let scrub = |text: &str| {
        let mut secrets = echoes.of_credentials(text);
        secrets.extend(shapes::url_secrets(text));
        mask_ranges(text, secrets)
    };
    evidence.main = scrub(&evidence.main);
    for option in &mut evidence.launch.options {
        *option = scrub(option);
    }
    for variable in &mut evidence.environment {
        *variable = scrub(variable);
    }
    if let Some(properties) = &mut evidence.properties {
        for (key, value) in std::mem::take(properties) {
            properties.insert(scrub(&key), scrub(&value));
        }
    }
}

/// Puts one mask in place of each run of ranges that touch or overlap.
fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    let mut clean = String::new();
    let mut masked_until = 0;
    for (index, range) in ranges.iter().enumerate() {
        if index == 0 || range.start > masked_until {
            clean += &text[masked_until..range.start];
            clean += MASK;
        }
        masked_until = masked_until.max(range.end);
    }
    clean + &text[masked_until..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::HotThread;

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
