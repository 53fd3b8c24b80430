//! Where `analyze` gets its dumps. Each source hands them to `add`, and returns their subject.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::cli::failure::Usage;
use crate::{CoreFile, Error, Jvm, Snapshot, ThreadDumpOptions, read_dumps};

pub fn read_jvm(jvm: &Jvm, force: bool, add: impl FnOnce(Snapshot)) -> Result<String> {
    let dump = if force {
        jvm.forced_threads_for_analysis()?
    } else {
        jvm.threads_for_analysis()?
    };
    add(dump);
    Ok(format!("{} (pid {})", jvm.main()?, jvm.pid()))
}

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

pub fn read_files(paths: &[PathBuf], mut add: impl FnMut(Snapshot)) -> Result<String> {
    for path in paths {
        read_file(path, &mut add)?;
    }
    let newest = paths.last().and_then(|path| path.file_name());
    Ok(newest.unwrap_or_default().to_string_lossy().into_owned())
}

fn read_file(path: &Path, mut add: impl FnMut(Snapshot)) -> Result<()> {
    let is_stdin = path == "-";
    let mut found = false;
    let each = |dump| {
        found = true;
        add(dump);
    };
    let read = open(path).and_then(|input| read_dumps(input, each));
    if let Err(cause) = read {
        if let Ok(pid) = path.to_string_lossy().parse::<u32>() {
            bail!(Usage::target_comes_first(&pid.to_string(), "analyze"));
        }
        let path = path.to_owned();
        bail!(Error::BadFile { path, cause });
    }
    if !found {
        let path = if is_stdin {
            "stdin".into()
        } else {
            path.to_owned()
        };
        bail!(Error::NoThreadDump { path });
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<Box<dyn io::Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(path)?))
}
