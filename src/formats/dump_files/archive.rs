//! The files in tar and zip archives. Nothing is unpacked to disk.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};

use zip::ZipArchive;

use super::budget::Budget;
use super::bundle::{VITALS_FILE, split};
use super::content::{Content, Found};
use super::series::Place;
use super::{DumpFiles, too_large};
use crate::error::plain;
use crate::formats::unread_form::UnreadForm;

pub const LINK: &str = "a link";
pub const SPECIAL_FILE: &str = "not a regular file";
const ENTRY_LIMIT: usize = 50_000;
const PATH_LIMIT: usize = 1024;
/// A zip has its index at its end, so one that is not a file of its own is read into memory.
const PIPED_ZIP_LIMIT: u64 = 256 << 20;

impl DumpFiles<'_> {
    /// `file` is what `content` is read from, if that is a regular file.
    pub(super) fn read_archive(
        &mut self,
        content: Content,
        file: Option<&File>,
        name: &str,
        budget: &Budget,
    ) -> io::Result<()> {
        budget.inside_archive(|| {
            if !content.is_zip() {
                return self.read_tar(content, name, budget);
            }
            if let Some(file) = file.filter(|_| !content.was_gzipped) {
                return self.read_zip(&mut BufReader::new(file), name, budget);
            }
            let mut bytes = Vec::new();
            if content.take(PIPED_ZIP_LIMIT).read_to_end(&mut bytes)? as u64 == PIPED_ZIP_LIMIT {
                let reason = "a zip in a pipe or in an archive is over the limit of 256 MiB";
                return Err(too_large(reason));
            }
            self.read_zip(&mut Cursor::new(bytes), name, budget)
        })
    }

    fn read_zip(&mut self, zip: &mut dyn ReadSeek, name: &str, budget: &Budget) -> io::Result<()> {
        let mut zip = ZipArchive::new(zip)?;
        for index in 0..zip.len() {
            self.count_entry("archive")?;
            let path = zip.by_index_raw(index)?.name_raw().to_owned();
            let name = member_name(name, &path);
            match zip.by_index(index) {
                Ok(entry) if entry.is_dir() => {}
                Ok(entry) if entry.is_symlink() => self.pass_over(&name, Some(LINK)),
                Ok(mut entry) => self.read_member(&name, &mut entry, None, None, budget)?,
                Err(cause) => return Err(in_member(&name, cause.into())),
            }
        }
        Ok(())
    }

    #[cfg(not(feature = "bundle"))]
    fn read_tar(&mut self, _tar: Content, _name: &str, _budget: &Budget) -> io::Result<()> {
        let reason = "it is a tar archive, and rattach was built without the feature \"bundle\"";
        Err(io::Error::new(io::ErrorKind::Unsupported, reason))
    }

    #[cfg(feature = "bundle")]
    fn read_tar(&mut self, tar: Content, name: &str, budget: &Budget) -> io::Result<()> {
        let mut long_path = Vec::new();
        let mut is_bundle = None;
        // Unless the entries are raw, the tar crate reads a long path into memory with no limit.
        for entry in tar::Archive::new(tar).entries()?.raw(true) {
            let Ok(mut entry) = entry else {
                return self.end_cut_archive(entry.map(drop));
            };
            self.count_entry("archive")?;
            let kind = entry.header().entry_type();
            if kind.is_gnu_longname() || kind.is_pax_local_extensions() {
                long_path = long_path_in(entry, kind.is_gnu_longname())?;
                continue;
            }
            let path = std::mem::take(&mut long_path);
            let name = member_name(
                name,
                &if path.is_empty() {
                    entry.path_bytes()
                } else {
                    path.into()
                },
            );
            if kind.is_symlink() || kind.is_hard_link() {
                self.pass_over(&name, Some(LINK));
            } else if kind.is_fifo() || kind.is_character_special() || kind.is_gnu_sparse() {
                self.pass_over(&name, Some(SPECIAL_FILE));
            } else if kind.is_file() {
                let size = entry.size();
                self.read_member(
                    &name,
                    &mut Whole(entry.by_ref().take(size)),
                    None,
                    None,
                    budget,
                )?;
                // A bundle begins with its manifest. Its heap dump comes last, and is slow to unpack.
                if *is_bundle.get_or_insert(self.bundles.contain(&name)) && name.ends_with(".hprof")
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// An archive that was cut off still has the dumps before the cut.
    #[cfg(feature = "bundle")]
    fn end_cut_archive(&mut self, failure: io::Result<()>) -> io::Result<()> {
        match failure {
            Err(cause) if self.series.len() > 0 && cause.kind() != io::ErrorKind::FileTooLarge => {
                self.series.is_cut = true;
                Ok(())
            }
            other => other,
        }
    }

    /// Reads a file of a directory or an archive, or passes over it.
    pub(super) fn read_member(
        &mut self,
        name: &str,
        input: &mut dyn Read,
        file: Option<&File>,
        place: Option<Place>,
        budget: &Budget,
    ) -> io::Result<()> {
        let read = || {
            let mut content = Content::open(input)?;
            if budget.is_in_archive() && !content.is_heap_dump() {
                content = content.filtered(|rest| budget.charge(rest));
            }
            self.bundles.note(name, content.start());
            if content.is_heap_dump()
                && let Some(hook) = &mut self.heap_dump
            {
                self.heap_members += 1;
                return hook(super::HeapDump::new(&mut content, file, name, true));
            }
            if split(name).1 == VITALS_FILE && self.bundles.contain(name) {
                return self.series.add_vitals(name, content);
            }
            if self.bundles.is_other_file(name) {
                return Ok(());
            }
            if !content.is_archive() {
                let found = self.series.add(name, content, place)?;
                self.note_found(name, found);
            } else if content.is_zip() && !name.ends_with(".zip") {
                self.pass_over(name, Some("a jar or a document"));
            } else if budget.may_go_deeper() {
                self.read_archive(content, file, name, budget)?;
            } else {
                self.pass_over(name, Some("nested too deeply"));
            }
            Ok(())
        };
        let Err(cause) = read() else {
            return Ok(());
        };
        if cause.kind() == io::ErrorKind::FileTooLarge || self.bundles.contain(name) {
            return Err(in_member(name, cause));
        }
        self.pass_over_unreadable(name);
        Ok(())
    }

    fn note_found(&mut self, name: &str, found: Found) {
        let form = match found {
            Found::Dumps => return,
            Found::Refused(form) => Some(form),
            Found::Nothing(form) => form,
        };
        if form.is_some_and(UnreadForm::may_show_locks) {
            self.series.unread_dump = Some(name.to_owned());
        }
        self.pass_over(name, form.map(UnreadForm::words));
    }

    pub(super) fn pass_over_unreadable(&mut self, name: &str) {
        self.series.unread_dump = Some(name.to_owned());
        self.pass_over(name, Some("not readable"));
    }

    pub(super) fn count_entry(&mut self, container: &str) -> io::Result<()> {
        self.entries += 1;
        if self.entries > ENTRY_LIMIT {
            let reason = format!("the {container} is over the limit of 50,000 files");
            return Err(too_large(reason));
        }
        Ok(())
    }
}

trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

fn member_name(archive: &str, path: &[u8]) -> String {
    let path = String::from_utf8_lossy(&path[path.len().saturating_sub(PATH_LIMIT)..]);
    let path = path.trim_end_matches('\0').trim_start_matches("./");
    format!("{archive}/{path}")
}

fn in_member(name: &str, cause: io::Error) -> io::Error {
    let own_name = name.rsplit('/').next().unwrap_or(name);
    io::Error::new(cause.kind(), format!("{own_name}: {}", plain(&cause)))
}

/// The path in an entry that describes the next one, in GNU's format or in that of pax.
#[cfg(feature = "bundle")]
fn long_path_in(entry: impl Read, is_gnu: bool) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    entry.take(4 * PATH_LIMIT as u64).read_to_end(&mut bytes)?;
    if is_gnu {
        return Ok(bytes);
    }
    let mut fields = tar::PaxExtensions::new(&bytes).flatten();
    let path = fields.find(|field| field.key_bytes() == b"path");
    Ok(path
        .map(|path| path.value_bytes().to_owned())
        .unwrap_or_default())
}

/// A file in a tar archive. The tar crate would end it in silence where the archive is cut off.
#[cfg(feature = "bundle")]
struct Whole<R>(io::Take<R>);

#[cfg(feature = "bundle")]
impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            length => Ok(length),
        }
    }
}
