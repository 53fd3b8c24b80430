use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, Running, words};

/// The fixtures, built again when a source is newer. The lock is for runners that use a process for each test.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let (root, built) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures"),
    );
    fs::create_dir_all(&built).unwrap();
    let lock = File::open(&built).unwrap();
    lock.lock().unwrap();
    let modified = |path: PathBuf| {
        path.metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
    };
    let sources = [
        "fixtures",
        "fixtures/java",
        "fixtures/native",
        "examples/zxid",
    ]
    .iter()
    .flat_map(|dir| root.join(dir).read_dir().unwrap());
    if sources
        .map(|source| modified(source.unwrap().path()))
        .max()
        .unwrap()
        > modified(built.join("deny"))
    {
        assert!(
            Command::new(root.join("fixtures/build"))
                .arg(&built)
                .status()
                .unwrap()
                .success()
        );
    }
    built
});

/// A directory that every user can write, with the fixtures in `lib`. It is outside /tmp, which containers replace.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(
            tempfile::Builder::new()
                .prefix("rattach-test-")
                .tempdir_in("/var/tmp")
                .unwrap(),
        );
        fs::set_permissions(sandbox.0.path(), Permissions::from_mode(0o777)).unwrap();
        sandbox
            .run(&format!("cp -rp '{}' lib", BUILT.display()))
            .ok();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A new directory that every user can write, like /tmp.
    pub fn subdir(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o1777)).unwrap();
        self.path(name)
    }

    /// The names in a subdirectory.
    pub fn list(&self, name: &str) -> Vec<String> {
        let mut names: Vec<_> = self
            .path(name)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// A command that runs in here. `@` stands for this directory, and `rattach` for the binary under test.
    pub fn command(&self, line: &str) -> Command {
        if line.contains("rattach ") && !self.path("lib/rattach").exists() {
            // Other users may not be able to reach the build directory.
            let copy = |flag| {
                Command::new("cp")
                    .args([flag, env!("CARGO_BIN_EXE_rattach")])
                    .arg(self.path("lib"))
                    .output()
                    .unwrap()
            };
            assert!(copy("-l").status.success() || copy("-p").status.success());
        }
        let line = line
            .replace("rattach ", "@/lib/rattach ")
            .replace("@/", &format!("{}/", self.0.path().display()));
        // A shell starts background jobs with these ignored, which would hide every kill.
        let mut command = Command::new("env");
        command
            .arg("--default-signal=QUIT,INT")
            .args(words(&line))
            .current_dir(self.0.path());
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    pub fn run(&self, line: &str) -> Run {
        self.spawn(line).finish()
    }
}
