//! The files in a directory. It may be someone else's, so no link in it is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fstat, openat, statat};

use super::DumpFiles;
use super::archive::{LINK, SPECIAL_FILE};
use super::budget::Budget;
use super::bundle::MANIFEST_FILE;
use super::series::Place;

const DEPTH_LIMIT: usize = 16;

impl DumpFiles<'_> {
    pub(super) fn read_directory(&mut self, root: File, path: &Path) -> io::Result<()> {
        // The whole tree is listed first, so that the wrong directory is refused at once.
        let mut files = Vec::new();
        self.list(&root, path, Path::new(""), &mut files)?;
        files.sort();
        files.sort_by_key(|file| !file.ends_with(MANIFEST_FILE));
        let root = Rc::new(root);
        for below in files {
            let name = path.join(&below).to_string_lossy().into_owned();
            let Ok(file) = open_below(&root, &below) else {
                self.pass_over_unreadable(&name);
                continue;
            };
            let budget = Budget::for_archive(Some(&file))?;
            let place = Some(Place::Below(root.clone(), below));
            self.read_member(&name, &mut &file, Some(&file), place, &budget)?;
        }
        Ok(())
    }

    /// Adds the paths of the regular files in `dir`, which is `below` the `root`.
    fn list(
        &mut self,
        dir: &File,
        root: &Path,
        below: &Path,
        files: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let device = fstat(dir)?.st_dev;
        for entry in Dir::read_from(dir)? {
            let entry = entry?;
            let own_name = Path::new(OsStr::from_bytes(entry.file_name().to_bytes()));
            if own_name == Path::new(".") || own_name == Path::new("..") {
                continue;
            }
            self.count_entry("directory")?;
            let path = below.join(own_name);
            let name = root.join(&path).to_string_lossy().into_owned();
            let Ok(status) = statat(dir, own_name, AtFlags::SYMLINK_NOFOLLOW) else {
                self.pass_over_unreadable(&name);
                continue;
            };
            match FileType::from_raw_mode(status.st_mode) {
                FileType::RegularFile => files.push(path),
                FileType::Symlink => self.pass_over(&name, Some(LINK)),
                // A regular file in /proc or /sys may never end.
                FileType::Directory if status.st_dev != device => {
                    self.pass_over(&name, Some("another file system"));
                }
                FileType::Directory if path.iter().count() > DEPTH_LIMIT => {
                    self.pass_over(&name, Some("nested too deeply"));
                }
                FileType::Directory => match open_entry(dir, own_name.as_os_str()) {
                    Ok(inner) => self.list(&inner, root, &path, files)?,
                    Err(_) => self.pass_over_unreadable(&name),
                },
                _ => self.pass_over(&name, Some(SPECIAL_FILE)),
            }
        }
        Ok(())
    }
}

/// Opens a regular file, whatever has taken its place since it was listed.
pub fn open_below(root: &File, path: &Path) -> io::Result<File> {
    let mut file = root.try_clone()?;
    for name in path {
        file = open_entry(&file, name)?;
    }
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is no longer a regular file"));
    }
    Ok(file)
}

fn open_entry(dir: &File, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(dir, name, flags, Mode::empty())?.into())
}
