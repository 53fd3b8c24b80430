//! Assertions about what rattach has done to an [`App`].

use std::path::Path;

use super::{App, assert_has};

impl App {
    /// Asserts that it runs, and that no SIGQUIT has made it print.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        self.play("ping");
        let log = self.log();
        assert!(!log.contains("Full thread dump"), "{log}");
        assert!(!log.contains("[attach]"), "{log}");
    }

    /// Asserts that it is undisturbed, and that no file of ours is left.
    #[track_caller]
    pub fn assert_unharmed(&self) {
        self.assert_undisturbed();
        assert!(
            self.trigger().symlink_metadata().is_err(),
            "a trigger was left"
        );
        let leftovers = self.leftovers();
        assert!(leftovers.is_empty(), "left behind: {leftovers:?}");
    }

    /// Our scratch files in the sandbox, and those for this JVM in its /tmp, which other tests may
    /// share.
    pub fn leftovers(&self) -> Vec<String> {
        let mut found = names_in(&self.sandbox.path(""));
        found.retain(|name| name.starts_with(".rattach-") && !name.starts_with(".rattach-agent"));
        let for_this_jvm = format!(".rattach-{}-", self.inner_pid());
        for name in names_in(&self.path("/tmp")) {
            if name.starts_with(&for_this_jvm) {
                found.push(name);
            }
        }
        found
    }

    /// Asserts that a client under `wrapper` gets a thread dump from it, and does no harm.
    #[track_caller]
    pub fn assert_attaches(&self, wrapper: &str) {
        let dump = self.rattach_under(wrapper, "threaddump").ok();
        assert_has(&dump, "Full thread dump");
        self.assert_unharmed();
    }

    /// Asserts that a client under `wrapper` is refused, that `doctor` agrees, and that neither
    /// does harm.
    #[track_caller]
    pub fn assert_refuses(&self, wrapper: &str, code: i32, cause: &str) {
        let dump = self.rattach_under(wrapper, "threaddump");
        assert_eq!(dump.fails(code, cause).stdout(), "");
        let doctor = self.rattach_under(wrapper, "doctor");
        assert_has(&doctor.fails(code, cause).stdout(), "FAIL");
        self.assert_undisturbed();
    }
}

fn names_in(dir: &Path) -> Vec<String> {
    // The /tmp of a JVM that has died cannot be read.
    let Ok(entries) = dir.read_dir() else {
        return Vec::new();
    };
    let names = entries.flatten().map(|entry| entry.file_name());
    names.map(|name| name.to_string_lossy().into()).collect()
}
