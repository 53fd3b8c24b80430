//! Whether a process could start one more thread, or open one more file.

use std::fmt;
use std::io::Read;

use nix::sys::resource::{Resource, getrlimit};
use procfs::process::{LimitValue, Limits};
use procfs::{Current, FromRead, LoadAverage, Meminfo};

use super::{TargetFs, listing};
use crate::sys::tasks::{self, TaskLimit};

// The application goes on taking threads and memory while we look, so each figure includes a
// margin.
const SPARE_THREADS: u64 = 5;
const SPARE_MAPPINGS: u64 = 32;
const SPARE_MEMORY: u64 = 1 << 20;
const SPARE_ADDRESS_SPACE: u64 = 8 << 20;

/// A limit that a process has reached, or is about to.
#[derive(Clone, Debug)]
pub struct Shortage {
    /// What is used up, such as `60 of 60 threads`.
    pub usage: String,
    /// Where the limit is set, such as `ulimit -u`.
    pub setting: String,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.usage, self.setting)
    }
}

/// Fails unless `spare` more fit under the limit.
fn ensure_spare(
    used: u64,
    spare: u64,
    limit: u64,
    what: &str,
    setting: impl fmt::Display,
) -> Result<(), Shortage> {
    if used.saturating_add(spare) <= limit {
        return Ok(());
    }
    Err(Shortage {
        usage: format!("{used} of {limit} {what} are in use"),
        setting: setting.to_string(),
    })
}

impl TargetFs<'_> {
    /// Fails if a new thread with this much stack may not start. A limit that cannot be read is
    /// taken to be far away.
    pub fn ensure_spare_thread(&self, stack_bytes: u64) -> Result<(), Shortage> {
        let all_threads = LoadAverage::current().ok().map(|load| u64::from(load.max));
        for setting in ["kernel.threads-max", "kernel.pid_max"] {
            if let (Some(used), Some(limit)) = (all_threads, sysctl(setting)) {
                ensure_spare(
                    used,
                    SPARE_THREADS,
                    limit,
                    "threads of the machine",
                    setting,
                )?;
            }
        }
        let limits = self.limits();
        if let Some(limit) = limits
            .as_ref()
            .and_then(|limits| finite(limits.max_processes.soft_limit))
        {
            self.ensure_spare_user_threads(limit, all_threads)?;
        }
        self.ensure_spare_group_threads()?;
        self.ensure_spare_memory(
            limits.as_ref(),
            stack_bytes.saturating_add(SPARE_ADDRESS_SPACE),
        )?;
        self.ensure_spare_mappings()
    }

    /// Fails unless the process may open `count` more files.
    pub fn ensure_spare_descriptors(&self, count: u64) -> Result<(), Shortage> {
        let limits = self.limits();
        let Some(limit) = limits.and_then(|limits| finite(limits.max_open_files.soft_limit)) else {
            return Ok(());
        };
        // The size of the table is an upper bound, and spares listing it.
        if self.status.descriptor_slots + count <= limit {
            return Ok(());
        }
        ensure_spare(
            self.descriptors_under(limit),
            count,
            limit,
            "file descriptors",
            "ulimit -n",
        )
    }

    pub(super) fn limits(&self) -> Option<Limits> {
        Limits::from_read(&*self.process.read(&self.status.entry("limits")).ok()?).ok()
    }

    /// RLIMIT_NPROC counts the threads of every process with the same real uid, in any container.
    fn ensure_spare_user_threads(
        &self,
        limit: u64,
        all_threads: Option<u64>,
    ) -> Result<(), Shortage> {
        let uid = self.status.real_uid;
        if self.is_exempt_from_nproc()
            || all_threads.is_some_and(|all| all + SPARE_THREADS <= limit)
        {
            return Ok(());
        }
        let (used, visible) = threads_of_user(uid);
        let what = format!("threads of uid {uid}");
        ensure_spare(used, SPARE_THREADS, limit, &what, "ulimit -u")?;

        // Threads in other pid namespaces count too. If they could make the difference, only trying
        // tells.
        let hidden = all_threads.unwrap_or(limit).saturating_sub(visible);
        let may_try = getrlimit(Resource::RLIMIT_NPROC).is_ok_and(|(_, hard)| hard >= limit);
        if may_try
            && used + hidden + SPARE_THREADS > limit
            && tasks::are_refused(SPARE_THREADS, Some(TaskLimit { uid, tasks: limit }))
        {
            return Err(Shortage {
                usage: format!("nearly all {limit} {what} are in use"),
                setting: "ulimit -u".into(),
            });
        }
        Ok(())
    }

    pub(super) fn is_exempt_from_nproc(&self) -> bool {
        self.status.real_uid == 0
            && self.identity().other_user_namespace().is_none()
            && is_host_root()
    }

    fn ensure_spare_group_threads(&self) -> Result<(), Shortage> {
        let groups = self.cgroups("pids");
        for group in &groups {
            if let Some(limit) = group.number("pids.max")
                && let Some(used) = group.number("pids.current")
            {
                ensure_spare(
                    used,
                    SPARE_THREADS,
                    limit,
                    "threads",
                    group.path().join("pids.max").display(),
                )?;
            }
        }
        // Only the root group has no pids.max. A container cannot see the groups above its own,
        // such as its pod's, but a sidecar is held to the same limit.
        let has_hidden_parents = groups
            .last()
            .is_some_and(|top| top.text("pids.max").is_some());
        if has_hidden_parents && tasks::are_refused(SPARE_THREADS, None) {
            let setting = "pids.max of a cgroup above the container".into();
            return Err(Shortage {
                usage: "rattach could not start a few threads beside it".into(),
                setting,
            });
        }
        Ok(())
    }

    fn ensure_spare_memory(&self, limits: Option<&Limits>, bytes: u64) -> Result<(), Shortage> {
        let status = &self.status;
        let ensure_kilobytes = |used: u64, limit: u64, what, setting| {
            ensure_spare(used >> 10, bytes >> 10, limit >> 10, what, setting)
        };
        if let Some(limit) = limits.and_then(|limits| finite(limits.max_address_space.soft_limit)) {
            let used = status.address_space.unwrap_or(0);
            ensure_kilobytes(used, limit, "kB of address space", "ulimit -v")?;
        }
        if let Some(limit) = limits.and_then(|limits| finite(limits.max_data_size.soft_limit)) {
            ensure_kilobytes(status.data_space, limit, "kB of data", "ulimit -d")?;
        }
        if sysctl("vm.overcommit_memory") == Some(2)
            && let Ok(machine) = Meminfo::current()
            && let Some(limit) = machine.commit_limit
        {
            let what = "kB of the machine's memory";
            ensure_kilobytes(machine.committed_as, limit, what, "vm.overcommit_memory")?;
        }
        // A group that swaps may stay at its limit and be well.
        if status.swapped == 0
            && self
                .memory_headroom()
                .is_some_and(|headroom| headroom < SPARE_MEMORY)
        {
            return Err(Shortage {
                usage: "all its memory is in use".into(),
                setting: "the limit of its cgroup".into(),
            });
        }
        Ok(())
    }

    /// A thread's stack takes mappings. Counting a process's costs a microsecond each, so that
    /// comes last.
    fn ensure_spare_mappings(&self) -> Result<(), Shortage> {
        let Some(limit) = sysctl("vm.max_map_count") else {
            return Ok(());
        };
        let on_the_machine = first_number("/sys/kernel/slab/vm_area_struct/objects");
        if on_the_machine.is_some_and(|all| all + SPARE_MAPPINGS <= limit) {
            return Ok(());
        }
        match self.process.mapping_count(&self.status) {
            Ok(used) => ensure_spare(
                used,
                SPARE_MAPPINGS,
                limit,
                "memory mappings",
                "vm.max_map_count",
            ),
            Err(_) => Ok(()),
        }
    }
}

/// The threads of a user that we can see, and those of all users.
pub(super) fn threads_of_user(uid: u32) -> (u64, u64) {
    let mut visible = 0;
    let mut used = 0;
    for process in listing::with_threads(0).into_iter().flatten() {
        let Ok(status) = process.status() else {
            continue;
        };
        visible += u64::from(status.threads);
        if status.real_uid == uid {
            used += u64::from(status.threads);
        }
    }
    (used, visible)
}

/// Whether our uid 0 is the machine's, which no limit on processes binds.
fn is_host_root() -> bool {
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    map.split_whitespace().take(2).all(|id| id == "0")
}

pub(super) fn finite(limit: LimitValue) -> Option<u64> {
    match limit {
        LimitValue::Value(value) => Some(value),
        LimitValue::Unlimited => None,
    }
}

pub(super) fn sysctl(name: &str) -> Option<u64> {
    first_number(&format!("/proc/sys/{}", name.replace('.', "/")))
}

/// Takes one read, since the kernel works the number out again for each.
fn first_number(path: &str) -> Option<u64> {
    let mut text = [0; 64];
    let length = std::fs::File::open(path).ok()?.read(&mut text).ok()?;
    std::str::from_utf8(&text[..length])
        .ok()?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
