//! A directory for one test, with the fixtures in it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::SystemTime;

use super::{Run, Running, words};

const SOURCE_DIRS: [&str; 4] = [
    "fixtures",
    "fixtures/java",
    "fixtures/native",
    "examples/zxid",
];

static BUILT_FIXTURES: LazyLock<PathBuf> = LazyLock::new(build_fixtures);

/// Builds the fixtures if a source is newer than they are, and returns their directory.
fn build_fixtures() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures");
    fs::create_dir_all(&built).unwrap();
    // The lock is for runners that use a process for each test.
    let lock = File::open(&built).unwrap();
    lock.lock().unwrap();

    let mut newest_source = None;
    for dir in SOURCE_DIRS {
        for source in root.join(dir).read_dir().unwrap() {
            newest_source = newest_source.max(modified(&source.unwrap().path()));
        }
    }
    if newest_source > modified(&built.join("deny")) {
        let mut build = Command::new(root.join("fixtures/build"));
        assert!(build.arg(&built).status().unwrap().success());
    }
    built
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// A directory that every user can write, with the fixtures in `lib`. It is outside /tmp, which
/// containers replace.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::TempDir::with_prefix_in("rattach-test-", "/var/tmp").unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o777)).unwrap();
        let sandbox = Self(dir);
        let copy_fixtures = format!("cp -rp '{}' lib", BUILT_FIXTURES.display());
        sandbox.run(&copy_fixtures).ok();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn read_text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// A new directory that every user can write, like /tmp.
    pub fn subdir(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o1777)).unwrap();
        self.path(name)
    }

    /// The names in a subdirectory.
    pub fn list(&self, name: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in self.path(name).read_dir().unwrap() {
            names.push(entry.unwrap().file_name().into_string().unwrap());
        }
        names.sort();
        names
    }

    /// A command that runs in here. `@` stands for this directory, and `rattach` for the binary
    /// under test.
    pub fn command(&self, line: &str) -> Command {
        if line.contains("rattach ") && !self.path("lib/rattach").exists() {
            self.install_rattach();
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

    /// Links or copies the binary into `lib`, since other users may not reach the build directory.
    fn install_rattach(&self) {
        // A copy that this process wrote could be held open by a child that another test is
        // starting, and then could not be run.
        let copy = |flag| {
            let mut cp = Command::new("cp");
            cp.args([flag, env!("CARGO_BIN_EXE_rattach")]);
            cp.arg(self.path("lib")).output().unwrap().status.success()
        };
        assert!(copy("-l") || copy("-p"));
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    pub fn run(&self, line: &str) -> Run {
        self.spawn(line).finish()
    }
}
