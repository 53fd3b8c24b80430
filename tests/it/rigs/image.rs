//! Root file systems that hold only what a test puts in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::Sandbox;

pub struct Image {
    pub root: PathBuf,
}

impl Image {
    pub fn new(sandbox: &Sandbox, name: &str) -> Self {
        for dir in ["dev", "proc", "sys", "tmp"] {
            sandbox.subdir(&format!("{name}/{dir}"));
        }
        Self {
            root: sandbox.path(name),
        }
    }

    /// Where a path in the image is on the host.
    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.root.join(inside.as_ref().strip_prefix("/").unwrap())
    }

    pub fn add_file(&self, source: impl AsRef<Path>, inside: impl AsRef<Path>) {
        let copy = self.path(inside);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(source, copy).unwrap();
    }

    pub fn add_program(&self, source: impl AsRef<Path>, inside: &str) {
        self.add_file(&source, inside);
        self.add_libraries_of(source);
    }

    /// Adds the loader and the system's libraries that a program or a library needs.
    pub fn add_libraries_of(&self, file: impl AsRef<Path>) {
        let listing = Command::new("ldd")
            .arg(file.as_ref())
            .output()
            .unwrap()
            .stdout;
        for word in String::from_utf8(listing).unwrap().split_whitespace() {
            if (word.starts_with("/lib") || word.starts_with("/usr/lib"))
                && Path::new(word).is_file()
            {
                self.add_file(word, word);
            }
        }
    }
}
