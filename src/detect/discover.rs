//! Listing JVMs, and choosing one.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::detect;
use crate::error::{Error, Result};
use crate::formats::stats::Stats;

/// A running JVM, as seen without attaching.
#[derive(Clone, Debug, Serialize)]
pub struct JvmInfo {
    /// Its pid in our pid namespace.
    pub pid: u32,
    /// Its main class or jar, or the program that embeds it.
    pub main: String,
    /// Its Java version.
    pub version: Option<String>,
    /// Its user's name in our `/etc/passwd`, or else the uid.
    pub user: String,
    /// The age of its process.
    pub uptime_seconds: u64,
    /// The bytes in use on its heap.
    pub heap_used: Option<u64>,
    /// The most that its heap may take.
    pub heap_max: Option<u64>,
    /// The short id of its container.
    pub container: Option<String>,
    /// Its command line after the program's name. This may hold secrets.
    #[serde(skip)]
    pub arguments: Vec<String>,
}

/// Every HotSpot JVM that the caller can see, containers included. Sends no signal.
pub fn list_jvms() -> Result<Vec<JvmInfo>> {
    // Not through getpwuid, which can crash a static binary.
    let passwd =
        String::from_utf8_lossy(&std::fs::read("/etc/passwd").unwrap_or_default()).into_owned();
    let users: HashMap<&str, &str> = passwd
        .lines()
        .rev()
        .filter_map(|line| Some((line.split(':').nth(2)?, line.split(':').next()?)))
        .collect();
    let mut jvms = Vec::new();
    detect::each_jvm(|process, status, target, runtime| {
        let uid = status.ids.uid.to_string();
        let stats = runtime
            .counters
            .as_ref()
            .map(Stats::from)
            .unwrap_or_default();
        jvms.push(JvmInfo {
            pid: process.pid(),
            main: runtime.main(status),
            version: runtime.version(target),
            user: users
                .get(&*uid)
                .map_or(uid.clone(), |&name| name.to_owned()),
            uptime_seconds: process.age().unwrap_or_default().as_secs(),
            heap_used: stats.heap_used,
            heap_max: stats.heap_max,
            container: process.container_id(),
            arguments: process
                .command_line(status)
                .unwrap_or_default()
                .into_iter()
                .skip(1)
                .collect(),
        });
    })?;
    Ok(jvms)
}

/// A way to name a JVM.
#[derive(Clone, Debug, PartialEq, Eq)]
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
        let mut matches = Vec::new();
        detect::each_jvm(|process, status, _, runtime| {
            matches.push((process.pid(), runtime.main(status)))
        })?;
        matches.retain(|(_, main)| main.to_lowercase().contains(&name.to_lowercase()));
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
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            text.parse()
                .map(Self::Pid)
                .map_err(|_| Error::BadArgument(format!("'{text}' is neither a pid nor a name")))
        } else {
            Ok(Self::Name(text.to_owned()))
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
