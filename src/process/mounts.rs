//! A process's mount table, which stays readable when its root is not.

use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use super::{Process, Status};

impl Process {
    pub fn mounts(&self, status: &Status) -> Vec<MountInfo> {
        parse(&self.read(&status.entry("mountinfo")).unwrap_or_default())
    }

    /// Whether `path` is the same place for this process as for us.
    pub(super) fn shares_path(&self, status: &Status, path: &Path) -> bool {
        let ours = own();
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let our_place = place(&ours, &path);
        our_place.is_some() && our_place == place(&self.mounts(status), &path)
    }
}

/// Our own mounts.
pub fn own() -> Vec<MountInfo> {
    parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default())
}

fn parse(table: &[u8]) -> Vec<MountInfo> {
    String::from_utf8_lossy(table)
        .lines()
        .filter_map(|line| MountInfo::from_line(line).ok())
        .collect()
}

/// The device that holds `path`, and the path on that device. Of stacked mounts the last one
/// counts.
fn place(mounts: &[MountInfo], path: &Path) -> Option<(String, PathBuf)> {
    let above = mounts
        .iter()
        .filter(|mount| path.starts_with(&mount.mount_point));
    let mount = above.max_by_key(|mount| mount.mount_point.components().count())?;
    let below_mount = path.strip_prefix(&mount.mount_point).ok()?;
    Some((
        mount.majmin.clone(),
        Path::new(&mount.root).join(below_mount),
    ))
}
