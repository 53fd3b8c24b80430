//! Finding JVMs, and choosing one.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Runtime;
use super::runtime::catches_like_a_jvm;
use crate::error::{Error, ErrorKind, Result};
use crate::process::{Process, Status, TargetFs, listing};

/// Even the smallest JVM has more threads than this.
const LEAST_THREADS: u64 = 3;
/// How many wrapper scripts may stand between a process and its JVM.
const MOST_WRAPPERS: usize = 3;

/// The JVMs that a wrapper script has started, directly or through a few more wrappers.
pub fn jvms_below(wrapper: u32) -> Vec<u32> {
    let parent = |&pid: &u32| Some(Process::open_listed(pid).ok()?.status().ok()?.parent);
    let mut pids = Vec::new();
    let _ = each_jvm(|process, status, _, _| {
        let mut ancestors = std::iter::successors(Some(status.parent), parent).take(MOST_WRAPPERS);
        if ancestors.any(|ancestor| ancestor == wrapper) {
            pids.push(process.pid());
        }
    });
    pids
}

/// Calls `visit` for every HotSpot JVM that we can see. A process that is odd or vanishes is passed
/// over.
pub fn each_jvm(
    mut visit: impl FnMut(&Arc<Process>, &Status, Option<&TargetFs>, Runtime),
) -> Result<()> {
    // The cheapest tests come first, since most processes are not JVMs.
    for process in listing::with_threads(LEAST_THREADS)? {
        let Ok(status) = process.status() else {
            continue;
        };
        if !catches_like_a_jvm(&status) {
            continue;
        }
        let process = Arc::new(process);
        let target = TargetFs::new(&process, status.clone()).ok();
        let runtime = Runtime::inspect(&process, &status, target.as_ref());
        let is_jvm = match runtime.ensure_hotspot(&process, &status) {
            Ok(()) => true,
            // It is called java, and we may not look into it.
            Err(error) => error.kind() == ErrorKind::Permission,
        };
        if is_jvm {
            visit(&process, &status, target.as_ref(), runtime);
        }
    }
    Ok(())
}

/// A way to name a JVM.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// A pid, or the id of one of its threads.
    Pid(u32),
    /// Text that occurs, in any case, in the main class or jar of exactly one JVM.
    Name(String),
}

impl Target {
    pub(crate) fn resolve(&self) -> Result<u32> {
        let name = match self {
            Self::Pid(pid) => return Ok(*pid),
            Self::Name(name) => name.clone(),
        };
        let wanted = name.to_lowercase();
        let mut matches = Vec::new();
        each_jvm(|process, status, _, runtime| {
            let main = runtime.main(status);
            if main.to_lowercase().contains(&wanted) {
                matches.push((process.pid(), main));
            }
        })?;
        match matches[..] {
            [] => Err(Error::NoMatch { name }),
            [(pid, _)] => Ok(pid),
            _ => Err(Error::Ambiguous { name, matches }),
        }
    }
}

impl From<u32> for Target {
    fn from(pid: u32) -> Self {
        Self::Pid(pid)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Self::Name(text.to_owned()));
        }
        match text.parse() {
            Ok(pid) => Ok(Self::Pid(pid)),
            Err(_) => Err(Error::BadArgument(format!(
                "'{text}' is neither a pid nor a name"
            ))),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pid(pid) => pid.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
