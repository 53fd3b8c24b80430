//! Copying an agent into a JVM that cannot read it where it is.
//!
//! The copy stays, because the JVM may read from it later. Its directory is named for its content,
//! so that the next load of the same agent uses it again.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};
use sha2::{Digest, Sha256};

use super::{Kind, is_noexec};
use crate::attach::Preflight;
use crate::error::{Error, Result, plain};
use crate::process::{Dir, TargetFs};
use crate::transfer::places;
use crate::transfer::scratch::random_name;

pub struct Copy {
    parent: Dir,
    dir_name: String,
    /// The agent's own file name, by which some manifests refer to it.
    name: String,
    is_new: bool,
}

pub fn copy_in(preflight: &Preflight, file: &File, agent: &Path, kind: Kind) -> Result<Copy> {
    let target = preflight.target_fs()?;
    let hash = hash(file).map_err(|cause| Error::BadFile {
        path: agent.to_owned(),
        cause,
    })?;
    let dir_name = format!(".rattach-agent-{}-{}", target.status.ids.uid, &hash[..32]);
    // The JVM takes the first "=" in a Java agent's path for the start of its options.
    let name = agent
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace('=', "_");
    let mut first_failure = None;
    for parent in places::writable_dirs(preflight)? {
        if parent.path.to_string_lossy().contains('=') {
            continue;
        }
        let mut copy = Copy {
            parent,
            dir_name: dir_name.clone(),
            name: name.clone(),
            is_new: false,
        };
        let outcome = if kind == Kind::Native && is_noexec(&copy.parent) {
            Err(io::Error::other("it is mounted noexec"))
        } else {
            target.act(|| copy.write(file, &hash))?
        };
        let Err(cause) = outcome else { return Ok(copy) };
        let reason = format!(
            "it cannot be copied to the JVM's {}: {}",
            copy.parent.path.display(),
            plain(&cause)
        );
        first_failure.get_or_insert(Error::AgentFailed {
            path: agent.to_owned(),
            reason,
        });
        copy.remove(target);
    }
    Err(first_failure.unwrap_or(places::none_is_writable(target.pid())))
}

impl Copy {
    pub fn path(&self) -> PathBuf {
        self.parent.path.join(&self.dir_name).join(&self.name)
    }

    /// Removes the copy, unless an earlier load made it.
    pub fn remove(self, target: &TargetFs) {
        if !self.is_new {
            return;
        }
        let _ = target.act(|| {
            let _ = self.parent.subdir(&self.dir_name)?.remove(&self.name);
            Ok(unlinkat(
                &self.parent,
                &*self.dir_name,
                UnlinkatFlags::RemoveDir,
            )?)
        });
    }

    /// Writes the copy unless it is there already. Call it as the JVM's user.
    fn write(&mut self, file: &File, hash: &str) -> io::Result<()> {
        self.is_new = mkdirat(&self.parent, &*self.dir_name, Mode::S_IRWXU).is_ok();
        let entry = self.parent.entry(&self.dir_name)?;
        if !entry.metadata.is_dir() || !is_private(&entry.metadata) {
            return Err(io::Error::other(format!(
                "{} is {} that others could change",
                self.dir_name,
                entry.describe()
            )));
        }
        let dir = entry.into_dir(Path::new(""))?;
        let size = file.metadata()?.len();
        if self.is_in(&dir, size, hash).unwrap_or(false) {
            return Ok(());
        }
        let part = random_name(".part-");
        let out = dir.open(&part, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        let written = copy_whole(file, size, out)
            .and_then(|()| Ok(renameat(&dir, &*part, &dir, &*self.name)?));
        if written.is_err() {
            let _ = dir.remove(&part);
        }
        written
    }

    fn is_in(&self, dir: &Dir, size: u64, wanted_hash: &str) -> io::Result<bool> {
        let entry = dir.entry(&self.name)?;
        Ok(is_private(&entry.metadata)
            && entry.metadata.len() == size
            && hash(&entry.open()?)? == wanted_hash)
    }
}

/// Whether only the calling thread's user can change a file.
fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn copy_whole(mut file: &File, size: u64, mut out: File) -> io::Result<()> {
    file.rewind()?;
    io::copy(&mut file.take(size), &mut out)?;
    Ok(())
}

fn hash(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    let mut file = file.take(file.metadata()?.len());
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
