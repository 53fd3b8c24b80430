//! Control groups, of version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

/// A control group that goes when its processes have.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    /// A new group in whichever hierarchy has this controller.
    pub fn new(controller: &str) -> Self {
        let root = Path::new("/sys/fs/cgroup");
        if root.join(controller).exists() {
            return Self::under(&root.join(controller));
        }
        let control = root.join("cgroup.subtree_control");
        fs::write(control, format!("+{controller}")).unwrap();
        Self::under(root)
    }

    pub fn under(parent: &Path) -> Self {
        let dir = tempfile::TempDir::with_prefix_in("rattach-test-", parent);
        Self(dir.unwrap().keep())
    }

    /// Sets a limit, under its name in version 1 or else in version 2.
    pub fn limit(self, version_1: (&str, &str), version_2: (&str, &str)) -> Self {
        let (name, value) = if self.0.join(version_1.0).exists() {
            version_1
        } else {
            version_2
        };
        self.set(name, value);
        self
    }

    pub fn set(&self, name: &str, value: &str) {
        fs::write(self.0.join(name), value).unwrap();
    }

    /// A wrapper that runs a program in this group.
    pub fn wrapper(&self) -> String {
        format!(
            "sh -c 'echo $$ >{}/cgroup.procs && exec \"$@\"' sh",
            self.0.display()
        )
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("freezer.state"), "THAWED");
        // The processes that have been killed take a moment to leave.
        for _ in 0..200 {
            if fs::remove_dir(&self.0).is_ok() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
