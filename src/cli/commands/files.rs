//! Naming the files that commands write, and showing their paths.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serializer;

use crate::Jvm;
use crate::sys::pending_file::PendingFile;

/// The main class or jar, the pid and the time, in characters that are safe in a file name.
pub fn default_name(jvm: &Jvm) -> Result<String> {
    Ok(name_for(&jvm.main()?, jvm.pid()))
}

/// The same for a JVM that may have gone.
pub fn name_for(main: &str, pid: u32) -> String {
    let program = safe_name(short_name(main));
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = time.replace([':', '-'], "");
    format!("{program}-{pid}-{time}")
}

/// A class without its package, or a jar or source file without its directory and extension.
fn short_name(main: &str) -> &str {
    let file = main.rsplit('/').next().unwrap_or_default();
    if let Some(stem) = file.strip_suffix(".jar").or(file.strip_suffix(".java")) {
        return stem;
    }
    file.rsplit('.').next().unwrap_or_default()
}

fn safe_name(name: &str) -> String {
    const LONGEST: usize = 64;
    let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.';
    let mut safe = name.replace(is_unsafe, "_");
    safe.truncate(LONGEST);
    // A leading dash would make the file look like an option, and a leading dot would hide it.
    match safe.trim_start_matches(['-', '.']) {
        "" => "jvm".into(),
        trimmed => trimmed.into(),
    }
}

/// The absolute path, or the path as it is if there is no working directory.
pub fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

/// Serializes a path even if it is not UTF-8, which serde itself refuses.
pub fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// Replaces an earlier page, but nothing else: in `analyze --html *.txt` the first file is a dump.
pub fn create_page(path: &Path) -> crate::Result<PendingFile> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_page = extension == "html" || extension == "htm";
    let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
    PendingFile::create(path, is_page || is_empty)
}
