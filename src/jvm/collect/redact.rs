//! Keeping secrets out of a bundle. A name does not tell whether its value is secret, so only what is known
//! to be harmless is kept.

use aho_corasick::{AhoCorasick, MatchKind};

use super::gather::Evidence;
use crate::formats::flags::FlagValue;

const MASK: &str = "***";

const HARMLESS_PROPERTIES: &[&str] = &[
    "file.encoding",
    "file.separator",
    "java.awt.headless",
    "java.class.version",
    "java.home",
    "java.net.preferIPv4Stack",
    "java.runtime.name",
    "java.runtime.version",
    "java.specification.name",
    "java.specification.vendor",
    "java.specification.version",
    "java.vendor",
    "java.vendor.url",
    "java.vendor.url.bug",
    "java.vendor.version",
    "java.version",
    "java.version.date",
    "java.vm.compressedOopsMode",
    "java.vm.info",
    "java.vm.name",
    "java.vm.specification.name",
    "java.vm.specification.vendor",
    "java.vm.specification.version",
    "java.vm.vendor",
    "java.vm.version",
    "jdk.debug",
    "jdk.nio.maxCachedBufferSize",
    "jdk.virtualThreadScheduler.maxPoolSize",
    "jdk.virtualThreadScheduler.parallelism",
    "line.separator",
    "native.encoding",
    "os.arch",
    "os.name",
    "os.version",
    "path.separator",
    "stderr.encoding",
    "stdin.encoding",
    "stdout.encoding",
    "sun.arch.data.model",
    "sun.cpu.endian",
    "sun.io.unicode.encoding",
    "sun.java.launcher",
    "sun.jnu.encoding",
    "sun.management.compiler",
    "user.country",
    "user.language",
    "user.timezone",
];

/// Flags whose text is one of a few words. Numbers and switches are always harmless.
const HARMLESS_FLAGS: &[&str] =
    &["NativeMemoryTracking", "ShenandoahGCHeuristics", "ShenandoahGCMode", "CompilationMode"];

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
const SECRET_SECTIONS: &[&str] =
    &["Command Line:", "VM Arguments:", "Environment Variables:", "Logging:", "[Global flags]"];

/// Masks every value that is not known to be harmless, and its echoes in other text.
pub fn redact(evidence: &mut Evidence) {
    let mut secrets = Secrets::default();
    let properties = evidence.properties.iter_mut().flatten();
    properties
        .filter(|(key, _)| !HARMLESS_PROPERTIES.contains(&key.as_str()))
        .for_each(|(_, value)| secrets.mask(value, 0));
    for flag in evidence.flags.iter_mut().flatten().filter(|flag| !HARMLESS_FLAGS.contains(&&*flag.name)) {
        if let FlagValue::Text(value) = &mut flag.value {
            secrets.mask(value, 0);
        }
    }
    for option in &mut evidence.launch.options {
        let start = harmless_start(option);
        secrets.mask(option, start);
    }
    evidence.launch.arguments.iter_mut().for_each(|argument| secrets.mask(argument, 0));
    for variable in &mut evidence.environment {
        let start = variable.find('=').map_or(0, |equals| equals + 1);
        secrets.mask(variable, start);
    }

    let echoes = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(secrets.worth_seeking()).ok();
    let scrub = |text: &str| {
        let mut clean = String::new();
        match &echoes {
            Some(echoes) => echoes.replace_all_with(text, &mut clean, |_, _, clean| {
                clean.push_str(MASK);
                true
            }),
            None => clean.push_str(MASK),
        }
        clean
    };
    evidence.dumps.iter_mut().chain(&mut evidence.virtual_threads).for_each(|dump| *dump = scrub_names(dump, scrub));
    evidence.hot_threads.iter_mut().flatten().for_each(|thread| thread.name = scrub(&thread.name));
    evidence.steps.iter_mut().filter_map(|step| step.reason.as_mut()).for_each(|reason| *reason = scrub(reason));
    evidence.vm_info = evidence.vm_info.as_deref().map(|info| scrub(&harmless_paragraphs(info)));
}

#[derive(Default)]
struct Secrets(Vec<String>);

impl Secrets {
    /// Masks `text` from `start` on.
    fn mask(&mut self, text: &mut String, start: usize) {
        if start < text.len() {
            self.0.push(text.split_off(start));
            text.push_str(MASK);
        }
    }

    /// A short or plain word is part of many an innocent name, and a switch's value may be a secret of its own.
    fn worth_seeking(&self) -> impl Iterator<Item = &str> {
        let parts =
            self.0.iter().flat_map(|secret| [secret.as_str(), secret.split_once('=').map_or("", |(_, value)| value)]);
        parts
            .flat_map(str::lines)
            .filter(|part| part.len() > 10 || part.len() >= 6 && !part.bytes().all(|byte| byte.is_ascii_lowercase()))
    }
}

/// How much of a JVM option is harmless.
fn harmless_start(option: &str) -> usize {
    let is_size = |value: &str| value.trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G']).parse::<f64>().is_ok();
    // A bare word is the value of the option before it.
    let Some(name) = option.strip_prefix('-') else { return 0 };
    let is_harmless = match (name.split_once('='), name.strip_prefix("XX:")) {
        (Some((key, _)), None) => key.strip_prefix('D').is_some_and(|key| HARMLESS_PROPERTIES.contains(&key)),
        (Some((key, value)), Some(_)) => HARMLESS_FLAGS.contains(&&key[3..]) || is_size(value),
        (None, flag) => flag.is_some() || !name.contains(':'),
    };
    let name_start = if name.starts_with("XX:") { 4 } else { 0 };
    option[name_start..].find([':', '=']).filter(|_| !is_harmless).map_or(option.len(), |end| name_start + end + 1)
}

/// In a dump only the threads' names come from the running program, and they stand outside the indented lines.
fn scrub_names(dump: &str, scrub: impl Fn(&str) -> String) -> String {
    let (mut clean, mut in_name) = (String::with_capacity(dump.len()), false);
    for line in dump.split_inclusive('\n') {
        let quotes = line.matches('"').count();
        let start = if in_name { 0 } else { line.find('"').unwrap_or(line.len()) };
        let is_indented = line.starts_with(['\t', ' ']) && quotes == 0;
        in_name = !is_indented && if in_name { quotes == 0 } else { quotes == 1 };
        let end = if in_name { line.len() } else { line.rfind('"').unwrap_or(start) };
        clean.extend([&line[..start], &scrub(&line[start..end]), &line[end..]]);
    }
    clean
}

fn harmless_paragraphs(info: &str) -> String {
    let begins = |line: &str, starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let (mut kept, mut is_harmless) = (String::new(), None);
    for line in info.lines() {
        if line.trim().is_empty() {
            kept.extend(is_harmless.take().filter(|&was_kept| was_kept).map(|_| "\n"));
        } else if let Some(section) = SECRET_SECTIONS.iter().find(|section| line.starts_with(**section)) {
            kept += &format!("{section} {MASK}\n\n");
            is_harmless = Some(false);
        } else if *is_harmless.get_or_insert_with(|| begins(line, HARMLESS_PARAGRAPHS)) {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_keep_only_what_is_harmless() {
        for (option, kept) in [
            ("-Xmx2g", "-Xmx2g"),
            ("-XX:+UseG1GC", "-XX:+UseG1GC"),
            ("-XX:MaxRAMPercentage=75.0", "-XX:MaxRAMPercentage=75.0"),
            ("-XX:OnError=curl -u a:b", "-XX:OnError="),
            ("-Duser.timezone=UTC", "-Duser.timezone=UTC"),
            ("-Dpin=1234", "-Dpin="),
            ("-Djdbc.url=user:pw@db", "-Djdbc.url="),
            ("-javaagent:/a.jar=key=1", "-javaagent:"),
            ("-agentpath:/key", "-agentpath:"),
            ("/lib/a.jar", ""),
        ] {
            assert_eq!(&option[..super::harmless_start(option)], kept);
        }
    }
}
