//! What every command works with.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::args::Global;
use super::console::Console;
use super::failure::Usage;
use crate::{CoreFile, CoreOptions, Jvm, Options, Target};

/// The target of a command, the global options, and where its notes go.
pub struct Context {
    pub target: Option<Target>,
    pub global: Global,
    pub console: Arc<Console>,
}

impl Context {
    pub fn target(&self) -> Result<&Target> {
        let Some(target) = &self.target else {
            bail!(Usage::new(
                "this command needs a target",
                "give a pid or a name first; `rattach ps` lists them",
            ));
        };
        Ok(target)
    }

    pub fn options(&self) -> Options {
        let console = self.console.clone();
        Options {
            timeout: self.global.timeout,
            no_signal: self.global.no_signal,
            signal_unchecked: self.global.signal,
            socket_dir: socket_dir(),
            cancel: crate::Cancel::on_fatal_signals(),
            observer: Some(Arc::new(move |event| console.show(event))),
        }
    }

    /// Opens the core file, if one was given in place of a target.
    pub fn core(&self) -> Result<Option<CoreFile>> {
        let Some(path) = &self.global.core else {
            return Ok(None);
        };
        let options = CoreOptions {
            root: self.global.root.clone(),
            timeout: self.global.timeout,
        };
        Ok(Some(CoreFile::open(path, options)?))
    }

    /// Opens the target, and waits for it if `--wait` was given.
    pub fn jvm(&self) -> Result<Jvm> {
        let target = self.target()?;
        let jvm = match self.global.wait {
            Some(limit) => Jvm::wait_for(target, self.options(), limit)?,
            None => Jvm::open_with(target, self.options())?,
        };
        Ok(jvm)
    }
}

/// The directory in which jattach's users have told it to look for the socket.
pub fn socket_dir() -> Option<PathBuf> {
    let dir = std::env::var_os("JATTACH_PATH")?;
    if dir.is_empty() {
        return None;
    }
    Some(dir.into())
}
