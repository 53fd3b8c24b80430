//! Where `analyze` gets its dumps. Each source hands them to `add`, and returns their subject.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::heap::HeapDumps;
use crate::cli::Context;
use crate::cli::console::Console;
use crate::cli::failure::Usage;
use crate::formats::dump_files::{DumpFiles, HeapDump, PassedOver};
use crate::{CoreFile, Error, Snapshot, ThreadDumpOptions};

/// How many of the files that were passed over are named.
const NAMED_FILES: usize = 30;

pub fn read_core(mut core: CoreFile, add: impl FnOnce(Snapshot)) -> Result<String> {
    let options = |virtual_threads| ThreadDumpOptions {
        virtual_threads,
        ..ThreadDumpOptions::default()
    };
    // A core from the middle of a collection has no legible heap, and the analysis says what it
    // lacks.
    add(core
        .threads(options(true))
        .or_else(|_| core.threads(options(false)))?);
    Ok(format!("the core of pid {}", core.pid()))
}

pub fn read_files(
    paths: &[PathBuf],
    context: &Context,
    heap_dumps: Option<&mut HeapDumps>,
    mut add: impl FnMut(Snapshot),
) -> Result<String> {
    let mut keep = heap_dumps.map(|kept| |dump: HeapDump| kept.add(dump, &context.options()));
    let mut files = DumpFiles::new(&mut add);
    if let Some(keep) = &mut keep {
        files.heap_dump = Some(keep);
    }
    let read = files.read(paths);
    name_passed_over(&mut files.passed_over, &context.console);
    if let Err(Error::BadFile { path, .. }) = &read
        && let Ok(pid) = path.to_string_lossy().parse::<u32>()
    {
        bail!(Usage::target_comes_first(&pid.to_string(), "analyze"));
    }
    read?;
    let last = paths.last().and_then(|path| path.file_name());
    Ok(last.unwrap_or_default().to_string_lossy().into_owned())
}

fn name_passed_over(files: &mut [PassedOver], console: &Console) {
    files.sort_by(|one, other| {
        (one.what.is_none(), &one.name).cmp(&(other.what.is_none(), &other.name))
    });
    for PassedOver { name, what } in files.iter().take(NAMED_FILES) {
        let what = what.unwrap_or("no thread dump");
        console.note(format_args!("passed over {name} ({what})"));
    }
    if files.len() > NAMED_FILES {
        console.note(format_args!(
            "passed over {} more",
            files.len() - NAMED_FILES
        ));
    }
}
