//! Scratch directories whose client was killed together with its cleaner.
//!
//! A client holds a lock on its directory, so one without a lock is abandoned. A link beside the
//! JVM's socket names the directory's parent, so that every call can look for leftovers at the cost
//! of one `stat`.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{OFlag, readlinkat};

use crate::process::{Dir, TargetFs};
use crate::sys::cleaner::Removal;

const PREFIX: &str = ".rattach-";
/// Added to a directory's name when its removal begins.
const GONE: &str = ".gone";
/// The JVM decides how long a listing is.
const MOST_NAMES: usize = 1 << 20;
/// An empty directory that is younger than this may be about to get its lock.
const NEW: Duration = Duration::from_secs(10);

/// The start of the name of a scratch directory for this JVM. Sixteen hexadecimal digits follow.
pub fn prefix(target: &TargetFs) -> String {
    format!("{PREFIX}{}-", target.status.inner_pid)
}

pub fn marker_name(target: &TargetFs) -> String {
    prefix(target) + "place"
}

pub fn removal<'a>(parent: &'a Dir, name: &str) -> io::Result<Removal<'a>> {
    let last_name = format!("{}{GONE}", name.trim_end_matches(GONE));
    Ok(Removal {
        parent: parent.as_fd(),
        name: CString::new(name)?,
        last_name: CString::new(last_name)?,
        marker: None,
    })
}

/// Clears what a marker in the socket's directory points to, if there is one.
pub fn clear_marked(target: &TargetFs, socket_dir: &Dir) {
    let marker = marker_name(target);
    let Ok(parent) = readlinkat(socket_dir, &*marker) else {
        return;
    };
    let is_in_use = match target.dir(Path::new(&parent)) {
        Ok(Ok(parent)) => clear(target, &parent),
        _ => false,
    };
    if !is_in_use {
        let _ = target.act(|| socket_dir.remove(&marker));
    }
}

/// Removes the abandoned scratch directories of the JVM's user from `parent`, and tells whether
/// one for this JVM is in use.
pub fn clear(target: &TargetFs, parent: &Dir) -> bool {
    let clear_all = || {
        let mut is_in_use = false;
        for name in parent.names()?.take(MOST_NAMES) {
            let Some(name) = scratch_name(&name) else {
                continue;
            };
            let has_stayed =
                remove_if_abandoned(parent, name, target.status.ids.uid).unwrap_or(false);
            is_in_use |= has_stayed && name.starts_with(&prefix(target));
        }
        Ok(is_in_use)
    };
    matches!(target.act(clear_all), Ok(Ok(true)))
}

fn scratch_name(name: &OsStr) -> Option<&str> {
    let name = name.to_str()?;
    // The pid may be that of an earlier JVM.
    let (pid, digits) = name
        .strip_prefix(PREFIX)?
        .trim_end_matches(GONE)
        .split_once('-')?;
    (pid.parse::<u32>().is_ok()
        && digits.len() == 16
        && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    .then_some(name)
}

/// Tells whether the directory is in use.
fn remove_if_abandoned(parent: &Dir, name: &str, uid: u32) -> io::Result<bool> {
    let dir = parent.open(name, OFlag::O_DIRECTORY)?;
    let metadata = dir.metadata()?;
    if metadata.uid() != uid {
        return Ok(false);
    }
    let is_new = metadata.modified()?.elapsed().is_ok_and(|age| age < NEW);
    let may_be_unfinished = is_new && !name.ends_with(GONE) && parent.subdir(name)?.is_empty()?;
    if may_be_unfinished || dir.try_lock().is_err() {
        return Ok(true);
    }
    removal(parent, name)?.run(true);
    Ok(false)
}
