//! A profile as text.

use std::fmt;

use super::escape_controls;
use crate::analysis::count;
use crate::analysis::profile::{Profile, StackShare};

const POOLS_SHOWN: usize = 5;
const PLACES_SHOWN: usize = 12;
const METHODS_SHOWN: usize = 8;
/// A smaller percentage would be printed as zero.
const LEAST_SHOWN: f64 = 0.5;

/// The total, and the pools that it is made of.
pub fn headline(profile: &Profile) -> String {
    let busy_threads = profile.total_seconds / profile.seconds.max(0.001);
    let mut parts = Vec::new();
    for pool in profile.pools.iter().take(POOLS_SHOWN) {
        let name = escape_controls(&pool.name, &[]);
        if profile.wall && pool.percent >= LEAST_SHOWN {
            parts.push(format!("{name} {:.1}", busy_threads * pool.percent / 100.0));
        } else if !profile.wall && pool.cpu_percent >= LEAST_SHOWN {
            parts.push(format!("{name} {:.0}%", pool.cpu_percent));
        }
    }
    let total = if profile.wall {
        format!("{busy_threads:.1} threads in a task")
    } else {
        format!("CPU {:.0}%", profile.cpu_percent)
    };
    if parts.is_empty() {
        return total;
    }
    format!("{total}: {}", parts.join(", "))
}

/// The size of the evidence, and the kinds of code.
pub fn footer(profile: &Profile) -> String {
    let samples = count(profile.samples as usize, "sample");
    let mut text = format!("{samples} in {:.1} s", profile.seconds);
    if !profile.from_memory {
        text += " from thread dumps";
    }
    text += &format!(", {} lost.", profile.lost_samples);
    let code = &profile.code;
    let mut kinds = Vec::new();
    for (name, percent) in [
        ("Java", code.java_percent),
        ("native", code.native_percent),
        ("GC", code.gc_percent),
        ("JIT", code.jit_percent),
        ("the rest of the JVM", code.vm_percent),
        ("unknown", code.unknown_percent),
    ] {
        if percent >= LEAST_SHOWN {
            kinds.push(format!("{name} {percent:.0}%"));
        }
    }
    if !profile.wall && !kinds.is_empty() {
        text += &format!(" By kind of code: {}.", kinds.join(", "));
    }
    text
}

/// A whole number for each stack, in proportion to its time. The numbers add up to the number of
/// samples, or to 100 if there are fewer.
pub fn counts(profile: &Profile) -> Vec<(&StackShare, u64)> {
    let mut stacks: Vec<_> = profile.stacks.iter().collect();
    stacks.sort_by(|a, b| a.methods().rev().cmp(b.methods().rev()));
    let samples = profile.samples.max(100) as f64;
    let mut counts = Vec::new();
    // What is rounded off one stack goes to its neighbour, which has most frames in common.
    let mut rest = 0.0;
    for stack in stacks {
        rest += stack.percent * samples / 100.0;
        let count = rest.round().max(0.0);
        rest -= count;
        if count > 0.0 {
            counts.push((stack, count as u64));
        }
    }
    counts
}

/// Writes the page with the flame graph.
#[cfg(feature = "html")]
pub fn write_html(
    profile: &Profile,
    subject: &str,
    out: impl std::io::Write,
) -> std::io::Result<()> {
    let mut page = super::html::ProfilePage::new(subject, &[headline(profile), footer(profile)]);
    for (stack, count) in counts(profile) {
        let frames = stack.frames.iter();
        let methods = frames.map(|frame| (frame.method(), profile.app.has(frame)));
        let root = stack.root.map(|root| (root, false));
        page.add(&profile.pools[stack.pool].name, methods.chain(root), count);
    }
    page.write(out)
}

/// One screen of text, in which control characters are spelled out.
pub struct ProfileText<'a>(pub &'a Profile);

impl fmt::Display for ProfileText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let profile = self.0;
        writeln!(f, "{}", headline(profile))?;
        let places = profile.places.iter().take(PLACES_SHOWN);
        let mut shown = 0;
        for place in places.take_while(|place| place.percent >= LEAST_SHOWN) {
            let mut text = place.place.clone();
            if let Some(callee) = &place.callee {
                text += &format!(" > {}", without_package(callee));
            }
            write_row(f, place.percent, &text)?;
            shown += 1;
        }
        let others = &profile.places[shown..];
        let rest: f64 = others.iter().map(|place| place.percent).sum();
        if rest >= LEAST_SHOWN {
            write_row(f, rest, &count(others.len(), "other place"))?;
        }
        let methods = profile
            .methods
            .iter()
            .filter(|method| method.self_percent >= LEAST_SHOWN && !method.method.starts_with('['));
        for (index, method) in methods.take(METHODS_SHOWN).enumerate() {
            if index == 0 {
                writeln!(f, "\nInnermost methods:")?;
            }
            write_row(f, method.self_percent, &method.method)?;
        }
        writeln!(f, "\n{}", footer(profile))
    }
}

fn write_row(f: &mut fmt::Formatter, percent: f64, text: &str) -> fmt::Result {
    writeln!(f, "{percent:3.0}%  {}", escape_controls(text, &[]))
}

fn without_package(method: &str) -> &str {
    match method.rmatch_indices('.').nth(1) {
        Some((dot, _)) => &method[dot + 1..],
        None => method,
    }
}
