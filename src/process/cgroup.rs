//! A process's control groups, seen through our own `/sys/fs/cgroup`, or else through the
//! process's.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};
use procfs::process::MountInfo;
use procfs::{FromRead, ProcessCGroup, ProcessCGroups};

use super::usage::Usage;
use super::{Dir, Process, TargetFs, mounts};

const USUAL_MOUNT: &str = "/sys/fs/cgroup";
const CONTROL_FILE_LIMIT: u64 = 64 << 10;

/// One control group. Its limits hold for every group beneath it too.
#[derive(Debug)]
pub struct Cgroup {
    dir: Dir,
}

impl Cgroup {
    /// The text of a control file such as `memory.max`.
    pub fn text(&self, name: &str) -> Option<String> {
        let file = self.dir.open(name, OFlag::O_RDONLY).ok()?;
        // A container can have any file mounted over one of these.
        if !is_cgroup_fs(&file) {
            return None;
        }
        std::io::read_to_string(file.take(CONTROL_FILE_LIMIT)).ok()
    }

    /// The first number in a control file. A limit that reads `max` or `-1` gives `None`.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.split_whitespace().next()?.parse().ok()
    }

    pub fn path(&self) -> &Path {
        &self.dir.path
    }

    /// How many cores the group may use.
    fn cpu_limit(&self) -> Option<f64> {
        let (quota, period) = match self.text("cpu.max") {
            Some(line) => (
                self.number("cpu.max")?,
                line.split_whitespace().nth(1)?.parse().ok()?,
            ),
            None => (
                self.number("cpu.cfs_quota_us")?,
                self.number("cpu.cfs_period_us")?,
            ),
        };
        Some(quota as f64 / period as f64)
    }

    /// The group's memory limit, and what counts against it that the kernel cannot reclaim.
    fn memory(&self) -> Option<Usage> {
        // Version 1 writes a number near 2^63 for no limit.
        let version_2_limit = self.number("memory.max");
        let limit = version_2_limit.or_else(|| self.number("memory.limit_in_bytes"))?;
        if limit >= 1 << 62 {
            return None;
        }
        let pinned_kinds = if version_2_limit.is_some() {
            ["anon", "shmem"]
        } else {
            ["total_rss", "total_shmem"]
        };
        let mut pinned = 0;
        for line in self.text("memory.stat")?.lines() {
            let (kind, bytes) = line.split_once(' ')?;
            if pinned_kinds.contains(&kind) {
                pinned += bytes.parse::<u64>().ok()?;
            }
        }
        Some(Usage {
            used: pinned,
            limit,
        })
    }
}

impl TargetFs<'_> {
    /// The process's group for a controller such as `memory`, and then each visible group above it.
    pub fn cgroups(&self, controller: &str) -> Vec<Cgroup> {
        let memberships = self.process.memberships();
        let in_version_1 = memberships
            .iter()
            .find(|group| has_controller(group, controller));
        let in_version_2 = memberships
            .iter()
            .find(|group| group.controllers.is_empty());
        match in_version_1.or(in_version_2) {
            Some(group) => self.lineage(group),
            None => Vec::new(),
        }
    }

    /// How much more memory the process may take before a group that it is in is full.
    pub fn memory_headroom(&self) -> Option<u64> {
        self.memory_usage().map(Usage::headroom)
    }

    /// The memory of the group that has least to spare.
    pub fn memory_usage(&self) -> Option<Usage> {
        let groups = self.cgroups("memory");
        groups
            .iter()
            .filter_map(Cgroup::memory)
            .min_by_key(|usage| usage.headroom())
    }

    /// How many cores the process may use, if a quota limits that.
    pub fn cpu_limit(&self) -> Option<f64> {
        self.cgroups("cpu")
            .iter()
            .filter_map(Cgroup::cpu_limit)
            .reduce(f64::min)
    }

    /// The control file that says the process is frozen, if it is. Its state in `/proc` looks like
    /// sleep.
    pub(super) fn freezer(&self) -> Option<PathBuf> {
        for group in self.process.memberships() {
            let name = if group.controllers.is_empty() {
                "cgroup.events"
            } else if has_controller(&group, "freezer") {
                "freezer.state"
            } else {
                continue;
            };
            // A root group cannot be frozen. "/" may also be the root of our namespace, which is
            // running.
            if group.pathname == "/" {
                continue;
            }
            let Some(own) = self.lineage(&group).into_iter().next() else {
                continue;
            };
            let state = own.text(name).unwrap_or_default();
            if state
                .lines()
                .any(|line| matches!(line, "frozen 1" | "FROZEN" | "FREEZING"))
            {
                return Some(own.path().join(name));
            }
        }
        None
    }

    /// A group and those above it, as far up as a mount shows them.
    fn lineage(&self, group: &ProcessCGroup) -> Vec<Cgroup> {
        let ours = |path: &Path| File::open(path).ok().map(|file| Dir::new(file, path));
        let theirs = |path: &Path| self.dir(path).ok()?.ok();

        // On a host the whole hierarchy is mounted in the usual place, which spares reading a mount
        // table.
        let usual_mount = match group.controllers.first() {
            Some(controller) => Path::new(USUAL_MOUNT).join(controller),
            None if Path::new(USUAL_MOUNT).join("unified").exists() => {
                Path::new(USUAL_MOUNT).join("unified")
            }
            None => USUAL_MOUNT.into(),
        };
        let path = Path::new(&group.pathname);
        descend(ours(&usual_mount), Path::new("/"), path)
            .or_else(|| find_mounted(group, &mounts::own(), ours))
            .or_else(|| find_mounted(group, &self.process.mounts(&self.status), theirs))
            .unwrap_or_default()
    }
}

impl Process {
    /// The short id of the container. Docker, containerd, CRI-O and Podman all put it in the
    /// group's name.
    pub fn container_id(&self) -> Option<String> {
        self.memberships()
            .iter()
            .find_map(|group| container_id(&group.pathname))
    }

    /// Whether the freezer of cgroup v1 can hold this process while `other` runs. Not even SIGKILL
    /// ends it then.
    pub fn can_be_frozen_without(&self, other: &Process) -> bool {
        let freezer_group = |process: &Process| {
            let mut groups = process.memberships().into_iter();
            let group = groups.find(|group| has_controller(group, "freezer"))?;
            Some(PathBuf::from(group.pathname))
        };
        let (Some(ours), Some(theirs)) = (freezer_group(self), freezer_group(other)) else {
            return false;
        };
        !theirs.starts_with(ours) || theirs.components().any(|step| step == Component::ParentDir)
    }

    /// Its group in each hierarchy.
    fn memberships(&self) -> Vec<ProcessCGroup> {
        let text = self.read("cgroup").unwrap_or_default();
        match ProcessCGroups::from_read(&*text) {
            Ok(groups) => groups.0,
            Err(_) => Vec::new(),
        }
    }
}

fn has_controller(group: &ProcessCGroup, controller: &str) -> bool {
    group.controllers.iter().any(|name| name == controller)
}

/// The kernel writes a mount's root and a group's path from the same origin: the root of our cgroup
/// namespace.
fn find_mounted(
    group: &ProcessCGroup,
    mounts: &[MountInfo],
    open: impl Fn(&Path) -> Option<Dir>,
) -> Option<Vec<Cgroup>> {
    let has_hierarchy = |mount: &&MountInfo| match group.controllers.first() {
        Some(controller) => {
            mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
        }
        None => mount.fs_type == "cgroup2",
    };
    let mut candidates = mounts.iter().filter(has_hierarchy);
    candidates.find_map(|mount| {
        descend(
            open(&mount.mount_point),
            Path::new(&mount.root),
            Path::new(&group.pathname),
        )
    })
}

/// Opens each group from a mount, which shows the group `root`, down to `group`. Gives the lowest
/// first.
fn descend(mount: Option<Dir>, root: &Path, group: &Path) -> Option<Vec<Cgroup>> {
    let mut lineage = vec![Cgroup {
        dir: mount.filter(|dir| is_cgroup_fs(dir))?,
    }];
    for step in group.strip_prefix(root).ok()?.components() {
        // A group outside the mount is written with "..".
        let Component::Normal(name) = step else {
            return None;
        };
        lineage.push(Cgroup {
            dir: lineage.last()?.dir.subdir(name).ok()?,
        });
    }
    lineage.reverse();
    Some(lineage)
}

fn is_cgroup_fs(file: impl std::os::fd::AsFd) -> bool {
    fstatfs(file).is_ok_and(|found| {
        [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&found.filesystem_type())
    })
}

fn container_id(group: &str) -> Option<String> {
    group
        .rsplit(|c: char| !c.is_ascii_hexdigit())
        .find(|word| word.len() == 64)
        .map(|id| id[..12].to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_container_id_of_each_runtime() {
        let id = "0123456789abcdef".repeat(4);
        for group in [
            format!("/docker/{id}"),
            format!("/kubepods.slice/cri-containerd-{id}.scope"),
            format!("/libpod-{id}.scope/container"),
        ] {
            assert_eq!(super::container_id(&group).as_deref(), Some("0123456789ab"));
        }
        assert_eq!(super::container_id("/system.slice/tomcat.service"), None);
    }
}
