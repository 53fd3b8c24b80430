use std::path::PathBuf;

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
        let matrix = std::env::var_os("RATTACH_JDKS").unwrap_or_else(|| "/opt/rattach-jdks".into());
        Self::at(
            PathBuf::from(matrix)
                .join(format!("jdk{name}"))
                .canonicalize()
                .expect("the JDK matrix; run scripts/test"),
        )
    }

    fn at(home: PathBuf) -> Self {
        let output = std::process::Command::new(home.join("bin/java"))
            .arg("-fullversion")
            .output()
            .unwrap();
        let version = String::from_utf8(output.stderr)
            .unwrap()
            .split('"')
            .nth(1)
            .unwrap()
            .trim_start_matches("1.")
            .to_owned();
        Self {
            home,
            version: version
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap()
                .parse()
                .unwrap(),
        }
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
