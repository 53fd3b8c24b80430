//! Tests of the real binary against real JVMs.
//!
//! A test that needs more than one JDK is ignored by default, and its name says what it needs:
//! `as_root`,
//! `on_jdk…`, `kernel_core`, `in_podman`, `in_qemu`, `on_aarch64` or `in_chromium`.
//! `scripts/test` runs all that the machine allows.

#[macro_use]
mod harness;

mod agents;
mod analysis;
mod collect;
mod command_line;
mod counters;
mod crash_reports;
mod discovery;
mod dump_collections;
mod dump_files;
mod fallback;
mod flags;
mod forced;
mod forms;
mod hazards;
mod heap;
mod held_up;
mod holders;
mod jattach;
mod library;
mod man_page;
mod outages;
mod profile;
mod redaction;
mod replies;
mod report;
mod rigs;
mod secrets;
mod stat;
mod tomcat;
mod vitals;
mod watch;
mod watch_endings;
mod zookeeper;
