//! Getting a connection.
//!
//! A JVM opens its socket when it gets SIGQUIT and finds the trigger file. So if there is no socket
//! yet, the handshake tests the conditions, creates and locks the trigger, signals, polls for the
//! socket, and removes the trigger.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::conditions::{self, TO_CONNECT, TO_SIGNAL};
use super::trigger::{self, Trigger};
use super::wire::Protocol;
use super::{Client, HANDSHAKE_TIMEOUT, Preflight, headroom, leftovers, listener, socket};
use crate::error::{Doing, Error, Result};
use crate::options::LongWait;
use crate::process::{Dir, TargetFs};
use crate::sys::wait::Deadline;

/// A JVM that is well opens its socket within this time. Until then we poll without sleeping,
/// because waking from even a short sleep takes a good part of it.
const USUAL_WAIT: Duration = Duration::from_millis(3);
/// After this long without a socket, we look at what has become of the signal.
const UNUSUAL_WAIT: Duration = Duration::from_millis(200);
/// For this long, what the checks found of the JVM's limits is taken to hold.
const LIMITS_HOLD: Duration = Duration::from_millis(20);

pub fn connect(client: &Client, deadline: Deadline, is_cautious: bool) -> Result<UnixStream> {
    let options = &client.options;
    let mut long_wait = LongWait::default();
    loop {
        let preflight = client.preflight()?;
        if let Some(stream) = connect_in_usual_place(&preflight, deadline) {
            return Ok(stream);
        }
        match connect_after_checks(&preflight, deadline, is_cautious) {
            Ok(Some(stream)) => {
                // The checks have read the counters, whose version may spare us a question.
                if let Some(version) = preflight.runtime().version(None)
                    && let Some(protocol) = Protocol::of_version(&version)
                {
                    let _ = client.protocol.set(protocol);
                }
                return Ok(stream);
            }
            Ok(None) if deadline.passed() => {
                return Err(trigger::held_by_another(client.pid(), deadline));
            }
            Ok(None) => {}
            Err(error) if preflight.may_be_starting(&error) && !deadline.passed() => {
                long_wait.mention(
                    options,
                    deadline.waited(),
                    format_args!("JVM {} to finish starting", client.pid()),
                );
                options.cancel.sleep(deadline.next_pause())?;
            }
            Err(error) => return Err(error),
        }
    }
}

/// The common case, in which no signal is needed and so no proof. The full checks explain any
/// failure.
fn connect_in_usual_place(preflight: &Preflight, deadline: Deadline) -> Option<UnixStream> {
    let target = preflight.target_fs().ok()?;
    let path = preflight
        .options
        .socket_dir
        .as_deref()
        .unwrap_or(Path::new("/tmp"));
    let dir = target.dir(path).ok()?.ok()?;
    dir.entry(socket::name(target)).ok()?;
    // A stopped JVM would take the connection, and run the request long after we have gone.
    target.ensure_running().ok()?;
    let stream = socket::connect(preflight, &dir, deadline).ok()??;
    tidy(target, &dir);
    Some(stream)
}

/// Gives `None` if another client has just finished a handshake, so that it is time to look again.
fn connect_after_checks(
    preflight: &Preflight,
    deadline: Deadline,
    is_cautious: bool,
) -> Result<Option<UnixStream>> {
    conditions::require(preflight, &TO_CONNECT)?;
    if let Some(stream) = preflight.connect(deadline)? {
        for dir in preflight.dirs()? {
            tidy(preflight.target_fs()?, dir);
        }
        return Ok(Some(stream));
    }
    conditions::require(preflight, &TO_SIGNAL)?;
    if is_cautious {
        headroom::ensure_heap_for_listener(preflight)?;
    }

    let _untidy = preflight.options.cancel.until_tidy();
    let mut triggers = Vec::new();
    for dir in preflight.trigger_dirs()? {
        let Some(trigger) = Trigger::lock(preflight, dir, deadline)? else {
            return Ok(None);
        };
        conditions::ensure_trusted_trigger(preflight, trigger.owner()?, trigger.path())?;
        preflight
            .options
            .step(format_args!("locked {}", trigger.path().display()));
        triggers.push(trigger);
    }
    let outcome = start_listener(preflight, &mut triggers, deadline);
    let is_signal_spent = matches!(
        outcome,
        Ok(_) | Err(Error::Exited { .. } | Error::CannotListen { .. })
    );
    if is_signal_spent {
        for trigger in &mut triggers {
            trigger.is_needed = false;
        }
    }
    outcome.map(Some)
}

/// Removes what clients have left that were killed.
fn tidy(target: &TargetFs, socket_dir: &Dir) {
    Trigger::remove_orphan(target, socket_dir);
    leftovers::clear_marked(target, socket_dir);
}

fn start_listener(
    preflight: &Preflight,
    triggers: &mut [Trigger],
    deadline: Deadline,
) -> Result<UnixStream> {
    // The client that had the lock before us may have done it.
    if let Some(stream) = preflight.connect(deadline)? {
        return Ok(stream);
    }
    let was_signalled = triggers.iter().any(|trigger| trigger.is_needed);
    if was_signalled && !listener::has_given_up(preflight.process)? {
        preflight.options.step(format_args!(
            "an earlier SIGQUIT is still unanswered, so none is sent"
        ));
    } else {
        send_signal(preflight)?;
        for trigger in triggers.iter_mut() {
            trigger.mark_signalled();
        }
        preflight.options.step(format_args!("sent SIGQUIT"));
    }
    await_socket(preflight, triggers, deadline)
}

fn send_signal(preflight: &Preflight) -> Result<()> {
    let process = preflight.process;
    let target = preflight.target_fs()?;
    for dir in preflight.trigger_dirs()? {
        socket::remove_dead(target, dir)?;
    }
    // We may have waited for the lock, so what can change is checked once more.
    let now = TargetFs::current(process)?;
    now.ensure_running()?;
    if !now.status.may_catch(Signal::SIGQUIT) {
        return Err(Error::NotReady { pid: process.pid() });
    }
    if preflight.age() > LIMITS_HOLD {
        conditions::limits(&preflight.client.preflight()?)?;
    }
    preflight.options.cancel.check()?;
    target
        .act(|| process.send_quit())?
        .doing(format_args!("signal JVM {}", process.pid()))
}

/// Cancelling does not end this wait at once, because the trigger cannot go before the socket has
/// come.
fn await_socket(
    preflight: &Preflight,
    triggers: &[Trigger],
    deadline: Deadline,
) -> Result<UnixStream> {
    let Preflight {
        process, options, ..
    } = preflight;
    let pid = process.pid();
    let since_signal = Deadline::after(deadline.left());
    let mut long_wait = LongWait::default();
    loop {
        if let Some(stream) = preflight.connect(deadline)? {
            return Ok(stream);
        }
        if since_signal.waited() < USUAL_WAIT && !deadline.passed() {
            std::thread::yield_now();
            continue;
        }
        std::thread::sleep(since_signal.next_pause());
        process.status()?;
        if since_signal.waited() > UNUSUAL_WAIT && listener::has_given_up(process)? {
            let reason = listener::why_not_started(preflight.client)?;
            return preflight
                .connect(deadline)?
                .ok_or(Error::CannotListen { pid, reason });
        }
        if since_signal.waited() > HANDSHAKE_TIMEOUT {
            options.cancel.check()?;
        }
        if deadline.passed() {
            options.cancel.check()?;
            let cause = listener::why_unanswered(preflight.client)?;
            let trigger = triggers.last().map(Trigger::path);
            return Err(Error::HandshakeTimeout {
                pid,
                waited: deadline.waited(),
                cause,
                trigger,
            });
        }
        long_wait.mention(
            options,
            since_signal.waited(),
            format_args!("JVM {pid} to open its attach socket"),
        );
    }
}
