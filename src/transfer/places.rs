//! Where in its own file system a JVM can write.

use std::path::PathBuf;

use procfs::process::MountInfo;

use crate::attach::Preflight;
use crate::error::{Error, Result};
use crate::process::{Dir, TargetFs};

const MOST_VOLUMES: usize = 64;
const KERNEL_MOUNTS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// A network mount may hang whoever touches it.
const LOCAL_FILE_SYSTEMS: [&str; 6] = ["ext4", "xfs", "btrfs", "zfs", "overlay", "tmpfs"];

/// The directories in which the JVM can create small files, the usual ones first.
pub fn writable_dirs(preflight: &Preflight) -> Result<Vec<Dir>> {
    let target = preflight.target_fs()?;
    let mut paths = temp_paths(preflight);
    paths.extend(target.working_path());
    paths.extend(volumes(target));
    target.writable_dirs(&paths)
}

/// The JVM's places for temporary files, the one with its socket first.
pub fn temp_paths(preflight: &Preflight) -> Vec<PathBuf> {
    let mut paths = preflight.temp_paths();
    paths.push("/var/tmp".into());
    paths
}

/// The JVM's writable mounts of local file systems.
pub fn volumes(target: &TargetFs) -> Vec<PathBuf> {
    let mounts = target.process.mounts(&target.status);
    let volumes = mounts.into_iter().filter(is_volume).take(MOST_VOLUMES);
    volumes.map(|mount| mount.mount_point).collect()
}

fn is_volume(mount: &MountInfo) -> bool {
    mount.mount_options.contains_key("rw")
        && LOCAL_FILE_SYSTEMS.contains(&&*mount.fs_type)
        && !KERNEL_MOUNTS
            .iter()
            .any(|dir| mount.mount_point.starts_with(dir))
}

pub fn none_is_writable(pid: u32) -> Error {
    let reason = "it can write neither there nor anywhere else".into();
    Error::UnusableTemp {
        pid,
        dir: "/tmp".into(),
        reason,
    }
}
