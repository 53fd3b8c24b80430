//! Getting a connection: use the socket if it is there, or else make the JVM open it.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::preflight::Preflight;
use super::trigger::Trigger;
use super::wire::Protocol;
use super::{Client, HANDSHAKE_TIMEOUT, leftovers, listener, socket};
use crate::error::{Doing, Error, Result};
use crate::options::LongWait;
use crate::process::{Dir, TargetFs};
use crate::sys::wait::{self, Deadline, HeldSignals};

const USUAL_WAIT: Duration = Duration::from_millis(3);
/// After this long without a socket, we look at what has become of the signal.
const UNUSUAL_WAIT: Duration = Duration::from_millis(200);
/// For this long, what the checks found of the JVM's limits is taken to hold.
const FRESH: Duration = Duration::from_millis(20);

pub fn connect(client: &Client, deadline: Deadline) -> Result<UnixStream> {
    let Client {
        process, options, ..
    } = client;
    let mut long_wait = LongWait::default();
    loop {
        let preflight = Preflight::new(process, options)?;
        if let Some(stream) = usual_socket(&preflight, deadline) {
            return Ok(stream);
        }
        let stream = match preflight.connect_or_clear(deadline) {
            Ok(None) => start_listener(&preflight, deadline)?,
            Ok(stream) => {
                let target = preflight.target_fs()?;
                preflight.dirs()?.iter().for_each(|dir| tidy(target, dir));
                stream
            }
            Err(error) if preflight.may_be_starting(&error) && !deadline.passed() => {
                long_wait.mention(
                    options,
                    deadline.waited(),
                    format_args!("JVM {} to finish starting", process.pid()),
                );
                wait::pause(deadline.next_pause()).map(|()| None)?
            }
            Err(error) => return Err(error),
        };
        if let Some(stream) = stream {
            // The checks have read the counters, which may spare us a question.
            let version = preflight.runtime().version(None);
            if let Some(protocol) = version.and_then(|version| Protocol::of_version(&version)) {
                let _ = client.protocol.set(protocol);
            }
            return Ok(stream);
        }
        if deadline.passed() {
            return Err(outwaited_by_another(process.pid(), deadline));
        }
    }
}

pub(super) fn outwaited_by_another(pid: u32, deadline: Deadline) -> Error {
    let cause = "another client is waiting for it too".into();
    Error::HandshakeTimeout {
        pid,
        waited: deadline.waited(),
        cause,
        trigger: None,
    }
}

/// The common case, in which no signal is needed and so no proof. The full checks explain any failure.
fn usual_socket(preflight: &Preflight, deadline: Deadline) -> Option<UnixStream> {
    let target = preflight.target_fs().ok()?;
    let dir = target
        .dir(
            preflight
                .options
                .socket_dir
                .as_deref()
                .unwrap_or(Path::new("/tmp")),
        )
        .ok()?
        .ok()?;
    // A stopped JVM would take the connection, and run the request long after we have gone.
    dir.entry(socket::name(target))
        .ok()
        .and_then(|_| preflight.running().ok())?;
    let stream = socket::connect(target, &dir, deadline).ok()??;
    tidy(target, &dir);
    preflight.options.step(format_args!(
        "connected to the socket in {}",
        dir.path.display()
    ));
    Some(stream)
}

/// Removes what clients have left that were killed.
fn tidy(target: &TargetFs, socket_dir: &Dir) {
    Trigger::remove_orphan(target, socket_dir);
    leftovers::clear_marked(target, socket_dir);
}

/// Gives `None` if another client got there first, so that it is time to look again.
fn start_listener(preflight: &Preflight, deadline: Deadline) -> Result<Option<UnixStream>> {
    let _held = HeldSignals::begin()?;
    let mut triggers = Vec::new();
    for dir in preflight.trigger_dirs()? {
        let Some(trigger) =
            Trigger::lock(preflight.target_fs()?, dir, preflight.options, deadline)?
        else {
            return Ok(None);
        };
        preflight.ensure_trusted(trigger.owner()?, trigger.path())?;
        preflight
            .options
            .step(format_args!("locked {}", trigger.path().display()));
        triggers.push(trigger);
    }
    let outcome = preflight.connect(deadline).transpose().unwrap_or_else(|| {
        signal_once(preflight, &mut triggers)?;
        await_socket(preflight, &triggers, deadline)
    });
    if matches!(
        outcome,
        Ok(_) | Err(Error::Exited { .. } | Error::CannotListen { .. })
    ) {
        triggers
            .iter_mut()
            .for_each(|trigger| trigger.needed = false);
    }
    outcome.map(Some)
}

fn signal_once(preflight: &Preflight, triggers: &mut [Trigger]) -> Result<()> {
    let (process, target) = (preflight.process, preflight.target_fs()?);
    let was_signalled = triggers.iter().any(|trigger| trigger.needed);
    if was_signalled && !listener::has_given_up(process)? {
        preflight.options.step(format_args!(
            "an earlier SIGQUIT is still unanswered, so none is sent"
        ));
        return Ok(());
    }
    for dir in preflight.trigger_dirs()? {
        socket::remove_dead(target, dir)?;
    }
    // We may have waited for the lock, so look once more.
    let now = TargetFs::current(process)?;
    now.ensure_running()?;
    if !now.status.catches_quit {
        return Err(Error::NotReady { pid: process.pid() });
    }
    if preflight.age() > FRESH {
        Preflight::new(process, preflight.options)?.limits()?;
    }
    wait::check_interrupt()?;
    target
        .act(|| process.signal(Signal::SIGQUIT))?
        .doing(format_args!("signal JVM {}", process.pid()))?;
    triggers.iter_mut().for_each(Trigger::mark_signalled);
    preflight.options.step(format_args!("sent SIGQUIT"));
    Ok(())
}

/// Ctrl-C does not end this wait at once, because the trigger cannot go before the socket has come.
fn await_socket(
    preflight: &Preflight,
    triggers: &[Trigger],
    deadline: Deadline,
) -> Result<UnixStream> {
    let pid = preflight.process.pid();
    let since_signal = Deadline::after(deadline.left());
    let mut long_wait = LongWait::default();
    loop {
        if let Some(stream) = preflight.connect(deadline)? {
            return Ok(stream);
        }
        // The usual wait is a millisecond, and waking from even a short sleep can take a tenth of that.
        if since_signal.waited() < USUAL_WAIT && !deadline.passed() {
            std::thread::yield_now();
            continue;
        }
        std::thread::sleep(since_signal.next_pause());
        preflight.process.status()?;
        if since_signal.waited() > UNUSUAL_WAIT && listener::has_given_up(preflight.process)? {
            let reason = listener::why_not_started(preflight.process)?;
            return preflight
                .connect(deadline)?
                .ok_or(Error::CannotListen { pid, reason });
        }
        if deadline.passed()
            || since_signal.waited() > HANDSHAKE_TIMEOUT && wait::check_interrupt().is_err()
        {
            let cause = listener::why_unanswered(preflight.process)?;
            let trigger = triggers.last().map(Trigger::path);
            return Err(Error::HandshakeTimeout {
                pid,
                waited: deadline.waited(),
                cause,
                trigger,
            });
        }
        long_wait.mention(
            preflight.options,
            since_signal.waited(),
            format_args!("JVM {pid} to open its attach socket"),
        );
    }
}
