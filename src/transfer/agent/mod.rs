//! Loading agents.

mod check;
mod stage;

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, fstatvfs};

use crate::attach::Call;
use crate::error::{Error, Result};
use crate::jvm::Jvm;
use crate::process::TargetFs;
use crate::sys::wait::HeldSignals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Jar,
    Native,
}

impl Jvm {
    /// Loads a `.jar` or `.so` agent from the caller's file system, or else from the JVM's.
    ///
    /// The file is checked first, and copied in if the JVM cannot read it. Gives the path that the JVM loaded.
    pub fn load_agent(&self, agent: &Path, options: &str) -> Result<PathBuf> {
        let bad = |cause| Error::BadFile {
            path: agent.to_owned(),
            cause,
        };
        let call = self.client.call();
        // Once the JVM answers, it is past its start, and its root and user are settled.
        call.negotiate(None)?;
        let target = self.target_fs()?;
        let (file, path) = locate(&target, agent).map_err(bad)?;
        let kind = check::agent(&file, &target).map_err(bad)?;

        let _held = HeldSignals::begin()?;
        let mut copy = None;
        let path = match path
            .and_then(|path| Some((as_the_jvm_opens(&target, &path, &file, kind)?, path)))
        {
            Some((theirs, path)) if kind == Kind::Native && is_noexec(&theirs) => {
                return Err(Error::AgentFailed {
                    path,
                    reason: "it is on a file system that is mounted noexec".into(),
                });
            }
            Some((_, path)) => path,
            None => copy
                .insert(stage::copy_in(self, &target, &file, agent, kind)?)
                .path(),
        };
        let name = path.to_string_lossy();
        let outcome = match kind {
            Kind::Native => load(&call, agent, [&name, "true", options]),
            Kind::Jar if options.is_empty() => load(&call, agent, ["instrument", "false", &name]),
            Kind::Jar => load(
                &call,
                agent,
                ["instrument", "false", &format!("{name}={options}")],
            ),
        };
        // After a timeout the JVM may still come to load the copy.
        if let Some(copy) =
            copy.filter(|_| !matches!(outcome, Ok(()) | Err(Error::ReplyTimeout { .. })))
        {
            copy.remove(&target);
        }
        outcome.map(|()| path)
    }

    /// Loads the agent `libNAME.so` from the JDK or the JVM's library path.
    pub fn load_library(&self, name: &str, options: &str) -> Result<()> {
        load(
            &self.client.call(),
            Path::new(name),
            [name, "false", options],
        )
    }
}

fn load(call: &Call, agent: &Path, arguments: [&str; 3]) -> Result<()> {
    match call.text("load", &arguments) {
        Err(Error::Refused { reason, .. }) => Err(Error::AgentFailed {
            path: agent.to_owned(),
            reason,
        }),
        outcome => outcome.map(drop),
    }
}

/// Opens the agent, and gives the absolute path under which the JVM may know it.
fn locate(target: &TargetFs, agent: &Path) -> io::Result<(File, Option<PathBuf>)> {
    match File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(agent)
    {
        Ok(file) if file.metadata()?.is_file() => Ok((file, agent.canonicalize().ok())),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(ours) => {
            let path = target.working_path().unwrap_or_default().join(agent);
            Ok((
                target
                    .open(&path)
                    .ok()
                    .and_then(io::Result::ok)
                    .ok_or(ours)?,
                Some(path),
            ))
        }
    }
}

/// The agent, if the JVM can read this very file under `path` and can be told that path.
fn as_the_jvm_opens(target: &TargetFs, path: &Path, ours: &File, kind: Kind) -> Option<File> {
    let identity = |file: &File| {
        file.metadata()
            .ok()
            .map(|metadata| (metadata.dev(), metadata.ino()))
    };
    // The JVM takes the first "=" for the start of a Java agent's options.
    path.to_str()
        .filter(|path| kind == Kind::Native || !path.contains('='))?;
    target
        .open(path)
        .ok()?
        .ok()
        .filter(|theirs| identity(theirs) == identity(ours))
}

fn is_noexec(file: impl std::os::fd::AsFd) -> bool {
    fstatvfs(file).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC))
}
