//! The JDK in PATH, and those of the matrix.

use std::path::PathBuf;
use std::process::Command;

/// Where `scripts/test` has put the JDKs, and the kernel of the emulated machine.
pub fn matrix_dir() -> PathBuf {
    let dir = std::env::var_os("RATTACH_JDKS");
    dir.unwrap_or_else(|| "/opt/rattach-jdks".into()).into()
}

/// An installed JDK.
#[derive(Clone)]
pub struct Jdk {
    pub home: PathBuf,
    pub version: u32,
}

impl Default for Jdk {
    fn default() -> Self {
        let path = std::env::var_os("PATH").unwrap();
        let javac = std::env::split_paths(&path)
            .find_map(|dir| dir.join("javac").canonicalize().ok())
            .expect("a JDK in PATH");
        Self::at(javac.ancestors().nth(2).unwrap().to_owned())
    }
}

impl Jdk {
    /// A JDK of the matrix, which `scripts/test` installs.
    pub fn of(name: impl std::fmt::Display) -> Self {
        let home = matrix_dir().join(format!("jdk{name}")).canonicalize();
        Self::at(home.expect("the JDK matrix; run scripts/test"))
    }

    fn at(home: PathBuf) -> Self {
        let mut java = Command::new(home.join("bin/java"));
        let output = java.arg("-fullversion").output().unwrap();
        // The line reads `openjdk full version "1.8.0_472-b08"`, or "17.0.18+8".
        let line = String::from_utf8(output.stderr).unwrap();
        let (_, full) = line.split_once('"').unwrap();
        let full = full.trim_start_matches("1.");
        let (feature, _) = full.split_once(|c: char| !c.is_ascii_digit()).unwrap();
        let version = feature.parse().unwrap();
        Self { home, version }
    }

    pub fn tool(&self, name: &str) -> String {
        format!("{}/bin/{name}", self.home.display())
    }

    pub fn libjvm(&self) -> String {
        let dir = if self.version == 8 {
            "jre/lib/amd64"
        } else {
            "lib"
        };
        format!("{}/{dir}/server/libjvm.so", self.home.display())
    }
}
