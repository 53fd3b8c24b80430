//! What `watch` does at an alarm: it writes a bundle, and runs the user's command.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use super::log::Entry;
use crate::cli::Printer;
use crate::cli::commands::files::{default_name, name_for};
use crate::sys::pending_file::PendingFile;
use crate::{Change, Error, Health, Jvm, Watcher};

pub struct Captures<'a> {
    dir: &'a Path,
    /// The shell command of `--exec`.
    hook: Option<&'a str>,
    count: u32,
    /// Why the latest capture that failed did so.
    last_failure: Option<Error>,
}

impl<'a> Captures<'a> {
    /// Makes the directory and tries it, so that a bad one shows now and not at the first alarm.
    pub fn prepare(jvm: &Jvm, dir: &'a Path, hook: Option<&'a str>) -> Result<Self> {
        if let Err(cause) = DirBuilder::new().recursive(true).mode(0o700).create(dir) {
            let path = dir.to_owned();
            bail!(Error::BadFile { path, cause });
        }
        PendingFile::create(&dir.join(default_name(jvm)?), false)?;
        Ok(Self {
            dir,
            hook,
            count: 0,
            last_failure: None,
        })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// Fails if any capture has.
    pub fn into_result(self) -> Result<()> {
        match self.last_failure {
            Some(error) => bail!(error),
            None => Ok(()),
        }
    }

    /// Captures once. A capture that fails is printed and remembered, and the watch goes on.
    pub fn take(
        &mut self,
        jvm: &Jvm,
        main: &str,
        watcher: &mut Watcher,
        change: &Change,
        printer: &mut Printer,
    ) -> Result<()> {
        let alarm = change.state;
        let name = format!("{}-{}.tar.gz", name_for(main, jvm.pid()), alarm.name());
        let mut path = std::path::absolute(self.dir.join(name))?;
        self.count += 1;
        let entry = match watcher.collect(change, &path) {
            Ok(bundle) => match bundle.shortfall {
                Some(cause) if !bundle.has_stacks => {
                    let error = Error::NoStacks {
                        path: path.clone(),
                        cause: Box::new(cause),
                    };
                    self.record_failure(jvm, error.to_string(), error)
                        .path(&path)
                }
                _ => Entry::new(jvm, "collected", path.display()).path(&path),
            },
            Err(error) => {
                // The hook is run all the same, with an empty RATTACH_BUNDLE.
                path.clear();
                self.record_failure(jvm, format!("no bundle was written: {error}"), error)
            }
        };
        printer.print(entry.reason(alarm))?;
        crate::Cancel::end_process_if_signalled();

        if let Some(hook) = self.hook
            && let Err(error) = run_hook(hook, jvm, alarm, &path)
        {
            printer.print(Entry::new(jvm, "failed", error).reason(alarm))?;
        }
        Ok(())
    }

    fn record_failure(&mut self, jvm: &Jvm, message: String, error: Error) -> Entry {
        self.last_failure = Some(error);
        Entry::new(jvm, "failed", message)
    }
}

fn run_hook(hook: &str, jvm: &Jvm, alarm: Health, bundle: &Path) -> Result<()> {
    let status = Command::new("/bin/sh")
        .args(["-c", hook])
        .env("RATTACH_PID", jvm.pid().to_string())
        .env("RATTACH_REASON", alarm.name())
        .env("RATTACH_BUNDLE", bundle)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => bail!("the command ended with {status}"),
        Err(cause) => {
            let action = "run /bin/sh".into();
            bail!(Error::System { action, cause })
        }
    }
}
