//! The pages of a private file mapping that the process has not written. They are read from the
//! file, since reading them from the process would map them into it.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use crate::error::Result;
use crate::memory::fault::Fault;
use crate::process::{Mapping, Process, TargetFs};

/// Each takes a descriptor. A JVM maps its own libraries and archive among the first hundred.
const MOST_FILES: usize = 256;

/// Where the bytes of a private mapping are that the process has not written.
#[derive(Clone)]
pub enum Origin {
    Zeros,
    File(Arc<File>),
    /// The file has been deleted or replaced, so only the process has them.
    Process,
}

/// A process's mappings at one moment, with the files behind them.
#[derive(Clone, Default)]
pub struct AddressSpace {
    /// The readable mappings, by address.
    pub mappings: Vec<Mapping>,
    files: HashMap<(u64, PathBuf), Origin>,
}

impl AddressSpace {
    /// Reads the mappings again. This waits for no disk.
    pub fn update(&mut self, process: &Process) -> Result<()> {
        self.mappings = process.mappings(&process.status()?)?;
        self.mappings
            .retain(|mapping| mapping.is_readable && !is_special(mapping));
        Ok(())
    }

    /// Opens the files that have been mapped since the last call.
    pub fn open_files(&mut self, process: &Process) -> Result<()> {
        let target = TargetFs::current(process)?;
        let mut unopened = self.mappings.iter().collect::<Vec<_>>();
        unopened.retain(|mapping| !mapping.is_shared && !is_anonymous(mapping));
        // The oldest mappings have the highest addresses.
        for mapping in unopened.into_iter().rev() {
            if !self.files.contains_key(&key(mapping)) {
                let has_room = self.files.len() < MOST_FILES;
                let file = has_room.then(|| open(&target, mapping)).flatten();
                let origin = file.map_or(Origin::Process, |file| Origin::File(file.into()));
                self.files.insert(key(mapping), origin);
            }
        }
        Ok(())
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.addresses.start <= address);
        let mapping = &self.mappings[after.checked_sub(1)?];
        mapping.addresses.contains(&address).then_some(mapping)
    }

    pub fn origin(&self, mapping: &Mapping) -> Origin {
        if mapping.is_shared {
            Origin::Process
        } else if is_anonymous(mapping) {
            Origin::Zeros
        } else {
            let found = self.files.get(&key(mapping));
            found.cloned().unwrap_or(Origin::Process)
        }
    }

    pub fn origin_at(&self, address: u64) -> Option<Origin> {
        Some(self.origin(self.mapping_at(address)?))
    }

    /// Reads from a page that the process has not written, unless only the process has it.
    pub fn read_unwritten(&self, address: u64, buffer: &mut [u8]) -> Option<Result<(), Fault>> {
        let mapping = self.mapping_at(address)?;
        buffer.fill(0);
        match self.origin(mapping) {
            Origin::Zeros => Some(Ok(())),
            Origin::File(file) => {
                // What a page has beyond the end of its file reads as zeros.
                let offset = mapping.offset + (address - mapping.addresses.start);
                let read = file.read_at(buffer, offset);
                Some(read.map(drop).map_err(|_| Fault::Unmapped))
            }
            Origin::Process => None,
        }
    }
}

fn key(mapping: &Mapping) -> (u64, PathBuf) {
    (mapping.inode, mapping.path.clone())
}

fn open(target: &TargetFs, mapping: &Mapping) -> Option<File> {
    if mapping.deleted {
        return None;
    }
    let file = target.open(&target.inner_path(&mapping.path)).ok()?.ok()?;
    // On overlayfs the two name different devices, so the inode alone must do.
    (file.metadata().ok()?.ino() == mapping.inode).then_some(file)
}

/// Private huge pages belong to a file that the kernel has made up.
fn is_anonymous(mapping: &Mapping) -> bool {
    mapping.inode == 0 || mapping.path == *"/anon_hugepage" || mapping.path == *"/dev/zero"
}

/// The kernel's own pages, and those of devices.
fn is_special(mapping: &Mapping) -> bool {
    let path = &mapping.path;
    let is_memory = is_anonymous(mapping) || mapping.is_shared || path.starts_with("/dev/shm");
    path.as_os_str().as_encoded_bytes().starts_with(b"[v") || path.starts_with("/dev") && !is_memory
}
