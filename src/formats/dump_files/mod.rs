//! Reading the thread dumps in files, directories and archives, however they were saved.

mod archive;
mod budget;
mod bundle;
mod content;
mod directory;
mod series;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::unread_form::UnreadForm;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use budget::Budget;
#[cfg(feature = "bundle")]
pub(crate) use bundle::{CRASH_FILE, THREADS_FILE, VIRTUAL_THREADS_FILE, VITALS_FILE};
use content::{Content, Found};
use series::{Place, Series};

/// Hands each thread dump in `input` to `each`, in order.
///
/// The input is a dump or an `hs_err` file, a log with dumps in it, any of those gzipped, an
/// archive of them (tar, tar.gz or zip), or a bundle from `Jvm::collect`. The dumps of an archive
/// come in the order of their times. For any other input, memory use follows the largest dump.
///
/// A dump that is over a limit, such as that of 1,000,000 threads, fails with
/// [`io::ErrorKind::FileTooLarge`], and a form that is known and not read fails with
/// [`io::ErrorKind::InvalidData`]. Without the feature `bundle`, a tar archive fails with
/// [`io::ErrorKind::Unsupported`].
pub fn read_dumps(mut input: impl Read, mut each: impl FnMut(Snapshot)) -> io::Result<()> {
    let mut files = DumpFiles::new(&mut each);
    if let Found::Refused(form) = files.read_input(&mut input, None, Path::new("-"), true)? {
        return Err(io::Error::new(io::ErrorKind::InvalidData, form));
    }
    files.series.hand_on(files.each).map_err(|(_, cause)| cause)
}

pub(crate) type HeapDumpHook<'a> = &'a mut dyn FnMut(HeapDump) -> io::Result<()>;

/// A heap dump among the inputs.
pub(crate) struct HeapDump<'a> {
    pub content: &'a mut dyn Read,
    /// The same content, if that is a regular file.
    pub file: Option<&'a File>,
    /// When it was taken.
    pub millis: u64,
    pub name: &'a str,
    /// Whether it is in a directory or an archive, and was not named itself.
    pub is_member: bool,
}

impl<'a> HeapDump<'a> {
    fn new(
        content: &'a mut Content,
        file: Option<&'a File>,
        name: &'a str,
        is_member: bool,
    ) -> Self {
        Self {
            file: file.filter(|_| !content.was_gzipped),
            millis: super::hprof::millis(content.start()),
            content,
            name,
            is_member,
        }
    }
}

/// Reads the dumps of several inputs as one series.
pub(crate) struct DumpFiles<'a> {
    each: &'a mut dyn FnMut(Snapshot),
    /// Gets each heap dump, wherever it is.
    pub heap_dump: Option<HeapDumpHook<'a>>,
    /// The files in directories and archives that held no dump.
    pub passed_over: Vec<PassedOver>,
    series: Series,
    bundles: bundle::Bundles,
    entries: usize,
    /// How many heap dumps the directories and archives have had.
    heap_members: usize,
}

pub(crate) struct PassedOver {
    pub name: String,
    /// What it is, if that is known.
    pub what: Option<&'static str>,
}

impl<'a> DumpFiles<'a> {
    pub fn new(each: &'a mut dyn FnMut(Snapshot)) -> Self {
        Self {
            each,
            heap_dump: None,
            passed_over: Vec::new(),
            series: Series::default(),
            bundles: bundle::Bundles::default(),
            entries: 0,
            heap_members: 0,
        }
    }

    /// Reads the paths, of which `-` is stdin. Each of them must hold a dump.
    pub fn read(&mut self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            let found = self.read_path(path, paths.len() == 1);
            let path = if path == Path::new("-") {
                "stdin".into()
            } else {
                path.clone()
            };
            let form = match found {
                Ok(Found::Dumps) => continue,
                Ok(Found::Refused(form)) => Some(form),
                Ok(Found::Nothing(form)) => form,
                Err(cause) => return Err(Error::BadFile { path, cause }),
            };
            let what = form.map(UnreadForm::words);
            return Err(Error::NoThreadDump { path, what });
        }
        let handed = std::mem::take(&mut self.series).hand_on(self.each);
        handed.map_err(|(path, cause)| Error::BadFile { path, cause })
    }

    fn read_path(&mut self, path: &Path, is_alone: bool) -> io::Result<Found> {
        if path == Path::new("-") {
            return self.read_input(&mut io::stdin().lock(), None, path, is_alone);
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return self.read_collection(|files| files.read_directory(file, path));
        }
        self.read_input(
            &mut &file,
            metadata.is_file().then_some(&file),
            path,
            is_alone,
        )
    }

    /// Reads an input that the user has named. `file` is the same input, if it is a regular file.
    fn read_input(
        &mut self,
        input: &mut dyn Read,
        file: Option<&File>,
        path: &Path,
        is_alone: bool,
    ) -> io::Result<Found> {
        let name = path.to_string_lossy();
        let mut content = Content::open(input)?;
        if content.is_archive() {
            let budget = Budget::for_archive(file)?;
            return self.read_collection(|files| files.read_archive(content, file, &name, &budget));
        }
        if content.is_heap_dump()
            && let Some(hook) = &mut self.heap_dump
        {
            hook(HeapDump::new(&mut content, file, &name, false))?;
            return Ok(Found::Dumps);
        }
        if is_alone {
            return content.read_dumps(self.each);
        }
        let place = file.map(|_| Place::Named(path.to_owned()));
        self.series.add(&name, content, place)
    }

    /// Reads a directory or an archive, whose files have no order but that of their names.
    fn read_collection(
        &mut self,
        read: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<Found> {
        let (first, heap_members) = (self.series.len(), self.heap_members);
        if let Err(cause) = read(self) {
            self.passed_over.clear();
            return Err(cause);
        }
        self.series.arrange_from(first, &self.bundles);
        self.passed_over
            .retain(|file| !self.bundles.contain(&file.name));
        if self.series.len() == first && self.heap_members == heap_members {
            return Ok(Found::Nothing(None));
        }
        Ok(Found::Dumps)
    }

    fn pass_over(&mut self, name: &str, what: Option<&'static str>) {
        let name = name.to_owned();
        self.passed_over.push(PassedOver { name, what });
    }
}

fn too_large(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, reason.into())
}
