//! The results, as Markdown tables.

use std::fmt::Display;
use std::time::Duration;

pub fn heading(group: &str) {
    println!("\n### {group}\n\n| Work | rattach | Peer | Ratio |\n|---|---|---|---|");
}

/// A row that has no peer.
pub fn alone(work: impl Display, figure: impl Display) {
    println!("| {work} | {figure} |  |  |");
}

/// A row with a peer. Without `work` it adds a peer to the row above.
pub fn compare(work: &str, ours: Duration, peer: &str, theirs: Duration) {
    let ratio = match theirs.div_duration_f64(ours) {
        ratio @ 10.0.. => format!("{ratio:.0}x faster"),
        ratio @ 1.5.. => format!("{ratio:.1}x faster"),
        ratio => format!("{:.2}x its time", 1.0 / ratio),
    };
    let ours = if work.is_empty() {
        String::new()
    } else {
        millis(ours)
    };
    println!("| {work} | {ours} | {peer} {} | {ratio} |", millis(theirs));
}

pub fn millis(time: Duration) -> String {
    match time.as_secs_f64() * 1e3 {
        millis @ 100.0.. => format!("{millis:.0} ms"),
        millis @ 10.0.. => format!("{millis:.1} ms"),
        millis => format!("{millis:.2} ms"),
    }
}
