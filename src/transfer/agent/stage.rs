//! Copying an agent into the JVM's file system.
//!
//! The copy stays, because a JVM reads classes from a jar as it needs them. Its path follows from its content,
//! so loading an agent again reuses the copy, and for a native agent also its state.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use sha2::{Digest, Sha256};

use super::{Kind, is_noexec};
use crate::error::{Error, Result, plain};
use crate::jvm::Jvm;
use crate::process::{Dir, TargetFs};
use crate::transfer::scratch::{no_writable_dir, random_name};

pub struct Copy {
    parent: Dir,
    dir_name: String,
    /// The agent's own file name, by which some manifests refer to it.
    name: String,
    is_new: bool,
}

pub fn copy_in(
    jvm: &Jvm,
    target: &TargetFs,
    file: &File,
    agent: &Path,
    kind: Kind,
) -> Result<Copy> {
    let hash = hash(file).map_err(|cause| Error::BadFile {
        path: agent.to_owned(),
        cause,
    })?;
    let dir_name = format!(".rattach-agent-{}-{}", target.status.ids.uid, &hash[..32]);
    let name = agent
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace('=', "_");
    let mut failure = None;
    for parent in jvm
        .writable_dirs(target)?
        .into_iter()
        .filter(|dir| !dir.path.to_string_lossy().contains('='))
    {
        let mut copy = Copy {
            parent,
            dir_name: dir_name.clone(),
            name: name.clone(),
            is_new: false,
        };
        let outcome = match kind == Kind::Native && is_noexec(&copy.parent) {
            true => Err(io::Error::other("it is mounted noexec")),
            false => copy.write(target, file, &hash),
        };
        let Err(cause) = outcome else { return Ok(copy) };
        let reason = format!(
            "it cannot be copied to the JVM's {}: {}",
            copy.parent.path.display(),
            plain(&cause)
        );
        failure.get_or_insert(Error::AgentFailed {
            path: agent.to_owned(),
            reason,
        });
        copy.remove(target);
    }
    Err(failure.unwrap_or_else(|| no_writable_dir(target)))
}

impl Copy {
    pub fn path(&self) -> PathBuf {
        self.parent.path.join(&self.dir_name).join(&self.name)
    }

    /// Removes the copy, unless an earlier load made it.
    pub fn remove(self, target: &TargetFs) {
        if self.is_new {
            let _ = target.act(|| {
                let _ = self.parent.subdir(&self.dir_name)?.remove(&self.name);
                Ok(unlinkat(
                    &self.parent,
                    &*self.dir_name,
                    UnlinkatFlags::RemoveDir,
                )?)
            });
        }
    }

    fn write(&mut self, target: &TargetFs, mut file: &File, wanted: &str) -> io::Result<()> {
        let work = || {
            self.is_new = mkdirat(&self.parent, &*self.dir_name, Mode::S_IRWXU).is_ok();
            let entry = self.parent.entry(&self.dir_name)?;
            let is_private = |metadata: &std::fs::Metadata| {
                metadata.uid() == nix::unistd::geteuid().as_raw() && metadata.mode() & 0o022 == 0
            };
            if !entry.metadata.is_dir() || !is_private(&entry.metadata) {
                return Err(io::Error::other(format!(
                    "{} is {} that others could change",
                    self.dir_name,
                    entry.describe()
                )));
            }
            let dir = entry.into_dir(Path::new(""))?;
            let size = file.metadata()?.len();
            let earlier = dir
                .entry(&self.name)
                .ok()
                .filter(|entry| is_private(&entry.metadata) && entry.metadata.len() == size);
            if earlier.is_some_and(|entry| {
                entry
                    .open()
                    .and_then(|copy| hash(&copy))
                    .is_ok_and(|found| found == wanted)
            }) {
                return Ok(());
            }
            let part = random_name(".part-");
            let mut out = dir.open(&part, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
            let written = file
                .rewind()
                .and_then(|()| io::copy(&mut file.take(size), &mut out));
            written
                .and_then(|_| Ok(renameat(&dir, &*part, &dir, &*self.name)?))
                .inspect_err(|_| drop(dir.remove(&part)))
        };
        target.act(work).map_err(io::Error::other)?
    }
}

fn hash(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    let mut file = file.take(file.metadata()?.len());
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
