//! Which files of a bundle are dumps. Others, such as its own analysis, quote threads too.

use foldhash::HashSet;
use memchr::memmem;

/// How the names begin of a bundle's files that hold ordinary dumps.
pub const THREADS_FILE: &str = "threads-";
/// The name of a bundle's file that holds the dump with virtual threads.
pub const VIRTUAL_THREADS_FILE: &str = "virtual-threads.txt";
/// The name of a bundle's file that holds the vital signs.
pub const VITALS_FILE: &str = "vitals.json";
pub const CRASH_FILE: &str = "hs_err";
pub const MANIFEST_FILE: &str = "manifest.json";

/// The directories that have been found to be bundles, whether packed or not.
#[derive(Default)]
pub struct Bundles(HashSet<String>);

impl Bundles {
    /// Looks at a file, in case it is a bundle's manifest.
    pub fn note(&mut self, path: &str, start: &[u8]) {
        let (dir, name) = split(path);
        if name == MANIFEST_FILE && memmem::find(start, b"\"rattach\"").is_some() {
            self.0.insert(dir.to_owned());
        }
    }

    pub fn contain(&self, path: &str) -> bool {
        self.0.contains(split(path).0)
    }

    /// Whether the file is in a bundle, and is none of its dumps.
    pub fn is_other_file(&self, path: &str) -> bool {
        let (_, name) = split(path);
        let is_dump = name.starts_with(THREADS_FILE)
            || name.starts_with(CRASH_FILE)
            || name == VIRTUAL_THREADS_FILE;
        self.contain(path) && !is_dump
    }
}

/// Whether the file at `path` holds the virtual threads of the dump in the file at `earlier`.
pub fn has_virtual_threads_of(path: &str, earlier: &str) -> bool {
    let ((dir, name), (earlier_dir, earlier_name)) = (split(path), split(earlier));
    name == VIRTUAL_THREADS_FILE && dir == earlier_dir && earlier_name.starts_with(THREADS_FILE)
}

/// The directory and the name of a file.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
