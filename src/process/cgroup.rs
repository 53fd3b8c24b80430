//! A process's control groups, as far as our own `/sys/fs/cgroup` shows them.

use std::path::{Path, PathBuf};

use procfs::{FromRead, ProcessCGroup, ProcessCGroups};

use super::Process;

impl Process {
    /// The control file that says the process is frozen, if it is. Its state in `/proc` looks like sleep.
    pub(super) fn freezer(&self) -> Option<PathBuf> {
        let frozen = |(path, text): (PathBuf, String)| {
            text.lines().any(|line| matches!(line, "frozen 1" | "FROZEN" | "FREEZING")).then_some(path)
        };
        // A root group cannot be frozen, but "/" may also be the root of our cgroup namespace, where we would be frozen too.
        let groups: Vec<_> = self.cgroups().into_iter().filter(|group| group.pathname != "/").collect();
        ["cgroup.events", "freezer.state"].iter().find_map(|name| control(&groups, name).and_then(frozen))
    }

    /// The text of a control file such as `memory.max`, from whichever hierarchy has it.
    pub fn cgroup_file(&self, name: &str) -> Option<String> {
        control(&self.cgroups(), name).map(|(_, text)| text)
    }

    /// How much more memory the process's group may take, not counting what the kernel can reclaim.
    pub fn memory_headroom(&self) -> Option<u64> {
        let limit = ["memory.max", "memory.limit_in_bytes"].iter().find_map(|name| self.cgroup_file(name))?;
        let stat = self.cgroup_file("memory.stat")?;
        let pinned = stat
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(key, _)| matches!(*key, "anon" | "rss" | "shmem"));
        let used: u64 = pinned.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(limit.trim().parse::<u64>().ok()?.saturating_sub(used))
    }

    /// The short id of the container. Docker, containerd, CRI-O and Podman all put it in the group's name.
    pub fn container_id(&self) -> Option<String> {
        self.cgroups().iter().find_map(|group| container_id(&group.pathname))
    }

    fn cgroups(&self) -> Vec<ProcessCGroup> {
        let groups = self.read("cgroup").ok().and_then(|text| ProcessCGroups::from_read(&*text).ok());
        groups.map(|groups| groups.0).unwrap_or_default()
    }
}

fn control(groups: &[ProcessCGroup], name: &str) -> Option<(PathBuf, String)> {
    let controller = name.split('.').next()?;
    // A group outside our cgroup namespace is shown with "..", and we cannot see it.
    let mut visible = groups.iter().filter(|group| !group.pathname.split('/').any(|step| step == ".."));
    visible.find_map(|group| {
        let mounts = match &group.controllers[..] {
            [] => vec!["", "unified"],
            listed if listed.iter().any(|listed| listed == controller) => vec![controller],
            _ => vec![],
        };
        mounts.into_iter().find_map(|mount| {
            let path = Path::new("/sys/fs/cgroup").join(mount).join(group.pathname.trim_start_matches('/')).join(name);
            std::fs::read_to_string(&path).ok().map(|text| (path, text))
        })
    })
}

fn container_id(group: &str) -> Option<String> {
    group.rsplit(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 64).map(|id| id[..12].to_owned())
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
