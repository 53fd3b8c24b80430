//! The conditions for an attach. The handshake stops at the first that fails, and the doctor shows
//! them all. Each test describes what it has found.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{Preflight, headroom, listener, quit_handler, trigger};
use crate::detect::discover::jvms_below;
use crate::error::{Error, Result};
use crate::process::Dir;

/// A condition's name and its test.
pub type Condition = (&'static str, fn(&Preflight) -> Result<String>);

pub const TO_CONNECT: [Condition; 5] = [
    ("running", running),
    ("hotspot", hotspot),
    ("user", user),
    ("reachable", reachable),
    ("enabled", enabled),
];
pub const TO_SIGNAL: [Condition; 4] = [
    ("signal", signal),
    ("writable", writable),
    ("trigger", trigger_is_free),
    ("limits", limits),
];

pub fn require(preflight: &Preflight, conditions: &[Condition]) -> Result<()> {
    for (name, test) in conditions {
        let found = test(preflight)?;
        preflight.options.step(format_args!("{name}: {found}"));
    }
    Ok(())
}

pub fn running(preflight: &Preflight) -> Result<String> {
    preflight.target_fs()?.ensure_running()?;
    Ok("neither stopped nor frozen".into())
}

pub fn hotspot(preflight: &Preflight) -> Result<String> {
    match preflight
        .runtime()
        .ensure_hotspot(preflight.process, &preflight.status)
    {
        Ok(()) => Ok("a HotSpot JVM".into()),
        Err(Error::NotJvm { pid, name, .. }) => Err(Error::NotJvm {
            pid,
            name,
            children: jvms_below(pid),
        }),
        Err(error) => Err(error),
    }
}

/// Every JVM accepts a client with its own effective uid and gid, and JDK 8 accepts no other.
fn user(preflight: &Preflight) -> Result<String> {
    preflight.target_fs()?.identity().run(|| ())?;
    let ids = &preflight.status.ids;
    Ok(format!("we can act as uid {} gid {}", ids.uid, ids.gid))
}

fn reachable(preflight: &Preflight) -> Result<String> {
    if preflight.status.inner_pid == 0 {
        return Err(Error::UnknownInnerPid {
            pid: preflight.pid(),
        });
    }
    Ok(format!("we can reach its {}", names(preflight.dirs()?)))
}

fn enabled(preflight: &Preflight) -> Result<String> {
    if preflight.runtime().attach_is_disabled() {
        return Err(Error::Disabled {
            pid: preflight.pid(),
        });
    }
    Ok("attach is not disabled".into())
}

fn signal(preflight: &Preflight) -> Result<String> {
    let pid = preflight.pid();
    let runtime = preflight.runtime();
    if !runtime.handles_quit(preflight.process, &preflight.status) {
        if runtime.launch.reduces_signals() {
            return Err(Error::ReducedSignals { pid });
        }
        return Err(Error::NotReady { pid });
    }
    if preflight.options.no_signal {
        return Err(Error::NoSocket { pid });
    }
    // Late in its start a JVM removes any socket with its name (`AttachListener::vm_start`). An
    // agent can hold up the start for long, so only a young JVM is waited for.
    let is_starting = runtime
        .counters
        .as_ref()
        .is_some_and(|counters| !counters.started);
    if is_starting && preflight.is_young() {
        return Err(Error::NotReady { pid });
    }
    listener::ensure_restartable(preflight)?;
    if !preflight.options.signal_unchecked {
        quit_handler::ensure_not_replaced(preflight)?;
    }
    Ok("HotSpot handles SIGQUIT".into())
}

fn writable(preflight: &Preflight) -> Result<String> {
    Ok(format!(
        "it can make its socket in {}",
        names(preflight.trigger_dirs()?)
    ))
}

fn trigger_is_free(preflight: &Preflight) -> Result<String> {
    let target = preflight.target_fs()?;
    let name = trigger::name(target);

    // The JVM looks in its working directory first, and a trigger there that it distrusts hides
    // ours.
    if let Ok(working_dir) = target.working_dir()
        && let Ok(entry) = target.peek(|| working_dir.entry(&name))?
    {
        let path = target.working_path()?.join(&name);
        // The JVM follows a link, and moves on if it leads nowhere.
        let followed = if entry.metadata.is_symlink() {
            target.find(&path)?
        } else {
            Ok(entry)
        };
        if let Ok(entry) = followed {
            ensure_trusted_trigger(preflight, entry.metadata.uid(), path)?;
        }
    }

    for dir in preflight.trigger_dirs()? {
        let Ok(entry) = target.peek(|| dir.entry(&name))? else {
            continue;
        };
        let path = dir.path.join(&name);
        if !entry.metadata.is_file() {
            return Err(Error::Obstructed {
                pid: target.pid(),
                path,
                what: entry.describe(),
            });
        }
        ensure_trusted_trigger(preflight, entry.metadata.uid(), path)?;
    }
    Ok(format!("nothing is in the way of {name}"))
}

/// HotSpot exits if it cannot start the listener's thread (`AttachListener::init`).
pub fn limits(preflight: &Preflight) -> Result<String> {
    let target = preflight.target_fs()?;
    if let Err(shortage) = target.ensure_spare_thread(preflight.runtime().thread_stack_size()) {
        return Err(Error::NoSpareThread {
            pid: target.pid(),
            shortage: shortage.to_string(),
        });
    }
    listener::ensure_spare_descriptors(target)?;
    match headroom::ensure_heap_for_listener(preflight) {
        Ok(()) => Ok("it can start a thread and open a socket".into()),
        Err(error) if headroom::dies_of_full_heap(preflight.runtime()) => Err(error),
        // A collection may yet find room, and this is when a heap dump is wanted most.
        Err(_) => {
            Ok("it can start a thread, but its heap is so full that an attach may fail".into())
        }
    }
}

/// Fails unless the JVM accepts a trigger with this owner: its own user, or after JDK 8 its own
/// root.
pub fn ensure_trusted_trigger(preflight: &Preflight, owner: u32, path: PathBuf) -> Result<()> {
    let uid = preflight.status.ids.uid;
    if owner == uid {
        return Ok(());
    }
    if owner == 0
        && preflight
            .version()
            .is_some_and(|version| version.feature() > 8)
        && preflight
            .target_fs()?
            .identity()
            .other_user_namespace()
            .is_none()
    {
        return Ok(());
    }
    let what = format!("owned by uid {owner}, and the JVM runs as uid {uid}");
    Err(Error::Obstructed {
        pid: preflight.pid(),
        path,
        what,
    })
}

fn names<'a>(dirs: impl IntoIterator<Item = &'a Dir>) -> String {
    let names: Vec<_> = dirs
        .into_iter()
        .map(|dir| dir.path.to_string_lossy())
        .collect();
    names.join(" and ")
}
