//! Starting JVMs, running rattach, and checking what both left behind.

mod app;
mod cgroup;
mod jdk;
#[macro_use]
mod matrix;
mod run;
mod sandbox;

use std::time::{Duration, Instant};

pub use app::{App, Launch};
pub use cgroup::Cgroup;
pub use jdk::Jdk;
pub use run::{Run, Running, rattach};
pub use sandbox::Sandbox;

/// Polls until `look` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            start.elapsed() < Duration::from_secs(90),
            "gave up waiting for {what}"
        );
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_micros(200), Duration::from_millis(20)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Splits a command line at spaces, except inside single quotes.
pub fn words(line: &str) -> Vec<String> {
    let quoted = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split_whitespace().map(str::to_owned).collect(),
        _ => vec![part.to_owned()],
    };
    line.split('\'').enumerate().flat_map(quoted).collect()
}

/// A wrapper that runs a program as this uid and gid.
pub fn user(uid: u32) -> String {
    format!("setpriv --reuid {uid} --regid {uid} --clear-groups")
}

/// Root with the capabilities that Docker grants by default, and `extra`.
pub fn docker_root(extra: &str) -> String {
    let granted = "+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,+net_bind_service,+net_raw,+sys_chroot,+mknod,+audit_write,+setfcap";
    format!("setpriv --bounding-set -all,{granted}{extra}")
}

/// A container: its own pids, a read-only root, and whatever `mounts` adds.
pub fn container(mounts: &str) -> String {
    format!("bwrap --unshare-pid --as-pid-1 --ro-bind / / --dev /dev --proc /proc {mounts}")
}

/// The /tmp of a usual container.
pub const TMP: &str = "--perms 1777 --tmpfs /tmp";

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(
        text.contains(part),
        "no {part:?} in:\n{}",
        text.chars().take(6000).collect::<String>()
    );
}

/// The names in each of the `deadlocks` of a JSON result, sorted.
pub fn deadlocked(result: &serde_json::Value) -> Vec<Vec<&str>> {
    let names = |deadlock| {
        let mut names: Vec<_> = serde_json::Value::as_array(deadlock)
            .unwrap()
            .iter()
            .map(|name| name.as_str().unwrap())
            .collect();
        names.sort_unstable();
        names
    };
    let mut cycles: Vec<_> = result["deadlocks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|deadlock| names(&deadlock["threads"]))
        .collect();
    cycles.sort();
    cycles
}

#[track_caller]
pub fn thread_named<'a>(result: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    result["threads"]
        .as_array()
        .unwrap()
        .iter()
        .find(|thread| thread["name"] == name)
        .unwrap_or_else(|| panic!("no thread {name:?} in {result}"))
}
