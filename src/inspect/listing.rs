//! The list of JVMs.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use crate::detect::Runtime;
use crate::detect::discover::each_jvm;
use crate::error::Result;
use crate::formats::stats::Stats;
use crate::memory::{LiveReader, Reader};
use crate::process::Process;

/// A running JVM, as seen without attaching.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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
    /// The bytes in use on its heap now.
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
    let users = user_names();
    let mut jvms = Vec::new();
    each_jvm(|process, status, target, mut runtime| {
        let uid = status.ids.uid;
        // A target's name is matched without reading memory, and must be the one that is listed.
        let main = runtime.main(status);
        let stats = present_stats(process, &mut runtime);
        let command_line = process.command_line(status).unwrap_or_default();
        jvms.push(JvmInfo {
            pid: process.pid(),
            main,
            version: runtime.version(target).map(|version| version.to_string()),
            user: users.get(&uid).cloned().unwrap_or_else(|| uid.to_string()),
            uptime_seconds: process.age().unwrap_or_default().as_secs(),
            heap_used: stats.heap_used.filter(|_| !stats.has_stale_heap()),
            heap_max: stats.heap_max,
            container: process.container_id(),
            arguments: command_line.into_iter().skip(1).collect(),
        });
    })?;
    Ok(jvms)
}

/// Reads memory only for what the counter file lacks. Counters that it finds there go into
/// `runtime`.
fn present_stats(process: &Arc<Process>, runtime: &mut Runtime) -> Stats {
    let memory = LiveReader::new(process.clone());
    if runtime.counters.is_none() {
        runtime.counters = memory.glance(Reader::counters).flatten();
    }
    match &runtime.counters {
        Some(counters) => memory.present_stats(counters),
        None => Stats::default(),
    }
}

/// Reads `/etc/passwd` itself, because `getpwuid` can crash a static binary.
fn user_names() -> HashMap<u32, String> {
    let passwd = std::fs::read("/etc/passwd").unwrap_or_default();
    let mut names = HashMap::new();
    for line in String::from_utf8_lossy(&passwd).lines() {
        let fields: Vec<_> = line.split(':').collect();
        if let [name, _, uid, ..] = fields[..]
            && let Ok(uid) = uid.parse()
        {
            names.entry(uid).or_insert_with(|| name.to_owned());
        }
    }
    names
}
