//! The figures of a process's control groups.

use std::io;

use crate::error::{Doing, Result};
use crate::process::TargetFs;

/// Version 1 writes a number above this for no limit.
const NO_LIMIT: u64 = 1 << 62;

const LIMITS: &[&str] = &[
    "memory.max",
    "memory.high",
    "memory.limit_in_bytes",
    "cpu.max",
    "cpu.cfs_quota_us",
    "pids.max",
];
const FILES: &[&str] = &[
    "memory.current",
    "memory.max",
    "memory.high",
    "memory.peak",
    "memory.events",
    "memory.pressure",
    "memory.usage_in_bytes",
    "memory.limit_in_bytes",
    "memory.failcnt",
    "memory.oom_control",
    "memory.stat",
    "cpu.max",
    "cpu.pressure",
    "cpu.cfs_quota_us",
    "cpu.cfs_period_us",
    "cpu.stat",
    "pids.current",
    "pids.max",
];

/// The control files of the process's own groups, and of those groups above them that have a limit.
pub fn figures(target: &TargetFs) -> Result<String> {
    let mut figures = String::new();
    for controller in ["memory", "cpu", "pids"] {
        for (levels_up, group) in target.cgroups(controller).iter().enumerate() {
            let mut limits = LIMITS.iter().filter_map(|name| group.number(name));
            if levels_up > 0 && !limits.any(|limit| limit < NO_LIMIT) {
                continue;
            }
            for name in FILES {
                if name.starts_with(controller)
                    && let Some(text) = group.text(name)
                {
                    figures += &format!("== {}{name}\n{text}", "../".repeat(levels_up));
                }
            }
        }
    }
    if figures.is_empty() {
        return Err(io::Error::other("no mount shows it")).doing("read its cgroup");
    }
    Ok(figures)
}
