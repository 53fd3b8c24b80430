//! Loading agents.

mod check;
mod stage;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, fstatvfs};

use crate::attach::Call;
use crate::error::{Error, Result};
use crate::process::TargetFs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Jar,
    Native,
}

/// Checks an agent, copies it in if the JVM cannot read it, and loads it. Gives the path that the
/// JVM loaded.
pub fn load_file(call: &Call, agent: &Path, options: &str) -> Result<PathBuf> {
    let bad = |cause| Error::BadFile {
        path: agent.to_owned(),
        cause,
    };
    // Once the JVM answers, it is past its start, and its root and user are settled.
    call.negotiate()?;
    let preflight = call.client.preflight()?;
    let target = preflight.target_fs()?;
    let (file, path) = locate(target, agent).map_err(bad)?;
    let kind = check::agent(&file, target).map_err(bad)?;

    if let Some(path) = path
        && let Some(theirs) = as_the_jvm_opens(target, &path, &file, kind)
    {
        if kind == Kind::Native && is_noexec(&theirs) {
            let reason = "it is on a file system that is mounted noexec".into();
            return Err(Error::AgentFailed { path, reason });
        }
        load_path(call, agent, &path, kind, options)?;
        return Ok(path);
    }

    let _untidy = call.client.options.cancel.until_tidy();
    let copy = stage::copy_in(&preflight, &file, agent, kind)?;
    let path = copy.path();
    if let Err(error) = load_path(call, agent, &path, kind, options) {
        // After a timeout the JVM may still come to load the copy.
        if !matches!(error, Error::ReplyTimeout { .. }) {
            copy.remove(target);
        }
        return Err(error);
    }
    Ok(path)
}

/// Loads `libNAME.so` from the JDK or the JVM's library path.
pub fn load_library(call: &Call, name: &str, options: &str) -> Result<()> {
    load(call, Path::new(name), [name, "false", options])
}

fn load_path(call: &Call, agent: &Path, path: &Path, kind: Kind, options: &str) -> Result<()> {
    let path = path.to_string_lossy();
    // A Java agent is an option of the native agent called "instrument".
    match kind {
        Kind::Native => load(call, agent, [&path, "true", options]),
        Kind::Jar if options.is_empty() => load(call, agent, ["instrument", "false", &path]),
        Kind::Jar => load(
            call,
            agent,
            ["instrument", "false", &format!("{path}={options}")],
        ),
    }
}

/// The arguments are a library, whether that is a path, and its options.
fn load(call: &Call, agent: &Path, arguments: [&str; 3]) -> Result<()> {
    match call.text("load", &arguments) {
        Ok(_) => Ok(()),
        Err(Error::Refused { reason, .. }) => Err(Error::AgentFailed {
            path: agent.to_owned(),
            reason,
        }),
        Err(error) => Err(error),
    }
}

/// Opens the agent in our file system or else in the JVM's, and gives the absolute path under which
/// the JVM may know it.
fn locate(target: &TargetFs, agent: &Path) -> io::Result<(File, Option<PathBuf>)> {
    // Opening a FIFO must not wait.
    let ours = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(agent);
    let our_failure = match ours {
        Ok(file) if file.metadata()?.is_file() => return Ok((file, agent.canonicalize().ok())),
        Ok(_) => return Err(io::Error::other("it is not a regular file")),
        Err(cause) => cause,
    };
    let path = target.working_path().unwrap_or_default().join(agent);
    match target.open(&path) {
        Ok(Ok(file)) => Ok((file, Some(path))),
        _ => Err(our_failure),
    }
}

/// The agent, if the JVM can read this very file under `path` and can be told that path.
fn as_the_jvm_opens(target: &TargetFs, path: &Path, ours: &File, kind: Kind) -> Option<File> {
    // The JVM takes the first "=" for the start of a Java agent's options.
    if path.to_str()?.contains('=') && kind == Kind::Jar {
        return None;
    }
    let identity = |file: &File| {
        file.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    let theirs = target.open(path).ok()?.ok()?;
    (identity(&theirs) == identity(ours)).then_some(theirs)
}

fn is_noexec(file: impl AsFd) -> bool {
    fstatvfs(file).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC))
}
