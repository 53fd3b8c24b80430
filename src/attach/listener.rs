//! The JVM's Attach Listener thread: whether it can start, and why it has not.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::{Client, Preflight, headroom, socket};
use crate::detect::safepoint::{self, Safepoint};
use crate::detect::{self, LISTENER_THREAD, SIGNAL_THREAD};
use crate::error::{Error, Result};
use crate::process::{Process, TargetFs};
use crate::snapshot::JavaVersion;
use crate::sys::wait::Deadline;

/// One for the socket, and one for a connection.
const DESCRIPTORS: u64 = 2;
/// How long the Signal Dispatcher must sleep before it is taken to be done.
const QUIET: Duration = Duration::from_millis(100);

pub fn ensure_spare_descriptors(target: &TargetFs) -> Result<()> {
    let spare = target.ensure_spare_descriptors(DESCRIPTORS);
    spare.map_err(|shortage| Error::CannotListen {
        pid: target.pid(),
        reason: shortage.to_string(),
    })
}

/// Fails if the JVM still listens on a socket that has lost its name, and would answer SIGQUIT with
/// a thread dump.
pub fn ensure_restartable(preflight: &Preflight) -> Result<()> {
    let Some(version) = preflight.version() else {
        return Ok(());
    };
    if restarts_listener(&version) || !is_listening(preflight.target_fs()?) {
        return Ok(());
    }
    // Another client's handshake may be starting the listener at this very moment.
    std::thread::sleep(QUIET);
    if preflight.connect(Deadline::after(QUIET))?.is_some() {
        return Ok(());
    }
    Err(Error::SocketLost {
        pid: preflight.pid(),
        version: version.to_string(),
    })
}

/// Whether this version has JDK-8225690.
fn restarts_listener(version: &JavaVersion) -> bool {
    let update = version.update();
    match version.feature() {
        // A JDK 8 that is known only by its layout gets the benefit of the doubt.
        8 => update.is_none_or(|update| update >= 322),
        11 => update >= Some(5),
        13 => update >= Some(4),
        feature => feature > 13,
    }
}

fn is_listening(target: &TargetFs) -> bool {
    let names_threads = target.process.task_named(detect::VM_THREAD).is_some();
    if names_threads {
        target.process.task_named(LISTENER_THREAD).is_some()
    } else {
        open_sockets(target) > 0
    }
}

/// How many descriptors the JVM has of its attach socket and of the connections to it. It binds the
/// socket under a temporary name (attachListener_posix.cpp).
fn open_sockets(target: &TargetFs) -> usize {
    target.sockets_bound_to(&format!("/{}.tmp", socket::name(target)))
}

/// Whether a JVM that names its threads has no listener. The thread ends at its first failure.
pub fn is_gone(process: &Process) -> bool {
    if process.task_named(SIGNAL_THREAD).is_none() || process.task_named(LISTENER_THREAD).is_some()
    {
        return false;
    }
    // An agent may rename the thread that loads it, and that thread then has a connection open.
    TargetFs::current(process).is_ok_and(|target| open_sockets(&target) <= 1)
}

/// Whether the JVM has no listener and will start none without another signal.
pub fn has_given_up(process: &Process) -> Result<bool> {
    Ok(is_gone(process) && has_handled_signal(process)? && is_gone(process))
}

/// Whether the JVM is done with every SIGQUIT so far, so that another cannot arrive on top of one.
///
/// The Signal Dispatcher cannot act during a safepoint. If it sleeps through a moment without one,
/// it has no work.
fn has_handled_signal(process: &Process) -> Result<bool> {
    let Some(dispatcher) = process.task_named(SIGNAL_THREAD) else {
        return Ok(false);
    };
    let before = process.task_status(dispatcher)?;
    for _ in 0..2 {
        let target = TargetFs::current(process)?;
        if target.status.has_pending(Signal::SIGQUIT)
            || safepoint::observe(&target)? != Safepoint::None
        {
            return Ok(false);
        }
        std::thread::sleep(QUIET);
    }
    let after = process.task_status(dispatcher)?;
    Ok(!after.running && after.context_switches == before.context_switches)
}

/// Why a JVM that has handled the signal has no listener.
pub fn why_not_started(client: &Client) -> Result<String> {
    let unknown = "it took the signal and started no listener, as it does when its heap is full; \
        JDK 8 never tries again after that";
    Ok(obstacle(client, &client.target_fs()?).unwrap_or_else(|| unknown.into()))
}

/// The likeliest reason that a signal has brought no socket so far.
pub fn why_unanswered(client: &Client) -> Result<String> {
    let process = &client.process;
    let target = client.target_fs()?;
    Ok(
        match (safepoint::observe(&target)?, obstacle(client, &target)) {
            (Safepoint::Stuck, _) => "it is stuck at or before a safepoint".into(),
            (Safepoint::Working, None) => {
                "it is busy at a safepoint, as in a long collection".into()
            }
            (Safepoint::Working, Some(obstacle)) => {
                format!("it is busy at a safepoint, and {obstacle}")
            }
            (Safepoint::None, Some(obstacle)) => obstacle,
            // Without the names of its threads, a safepoint cannot be seen.
            (Safepoint::None, None) if process.task_named(SIGNAL_THREAD).is_none() => {
                "it may be stuck before a safepoint".into()
            }
            (Safepoint::None, None) => {
                "no safepoint is in the way, so look at its own output".into()
            }
        },
    )
}

/// What the JVM is seen to lack for its listener.
fn obstacle(client: &Client, target: &TargetFs) -> Option<String> {
    if let Err(shortage) = target.ensure_spare_descriptors(DESCRIPTORS) {
        return Some(shortage.to_string());
    }
    // The listener is a Java thread, and needs an object on the heap.
    headroom::explain_by_heap(&client.preflight().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restarts(version: &str) -> bool {
        restarts_listener(&JavaVersion::parse(version).unwrap())
    }

    #[test]
    fn old_builds_do_not_restart_their_listener() {
        for version in [
            "1.8.0_192",
            "9.0.7.1",
            "10",
            "11",
            "11.0.1",
            "12.0.2",
            "13.0.2",
        ] {
            assert!(!restarts(version), "{version}");
        }
        for version in ["1.8", "1.8.0_472", "11.0.30-internal", "17.0.1", "28-ea"] {
            assert!(restarts(version), "{version}");
        }
    }
}
