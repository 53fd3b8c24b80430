//! Every command and the library, beside their peers. `scripts/bench` runs this, and it prints
//! Markdown.

#[path = "../../tests/it/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros)] // The benchmark needs only part of it.
mod harness;

mod analysis;
mod commands;
mod contest;
mod forced_heap;
mod heap;
mod holders;
mod library;
mod measure;
mod profile;
mod table;

const GROUPS: [(&str, fn()); 16] = [
    ("attach", commands::attach),
    ("commands", commands::each_command),
    ("dumps", commands::dumps),
    ("listing", commands::listing),
    ("heap", heap::dumps),
    ("heap-force-200m", forced_heap::small_heap),
    ("heap-force-2g", forced_heap::large_heap),
    ("heap-force-zookeeper", forced_heap::zookeeper),
    ("holders", holders::holders),
    ("gzip", holders::gzip),
    ("pauses", heap::pauses),
    ("profile", profile::beside_jfr),
    ("analysis", analysis::files),
    ("force", commands::force),
    ("watch", library::watch),
    ("library", library::calls),
];

fn main() {
    // `cargo test --all-targets` runs this too, without the script.
    if std::env::var_os("RATTACH_STATIC").is_none() {
        return;
    }
    let mut picked: Vec<_> = std::env::args().skip(1).collect();
    picked.retain(|word| !word.starts_with('-'));
    for (name, group) in GROUPS {
        if picked.is_empty() || picked.iter().any(|word| word == name) {
            table::heading(name);
            group();
        }
    }
}
