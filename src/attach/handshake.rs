//! Getting a connection: use the socket if it is there, or else make the JVM open it.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::preflight::Survey;
use super::trigger::Trigger;
use super::wire::Protocol;
use super::{Client, HANDSHAKE_TIMEOUT, leftovers, listener, socket};
use crate::error::{Doing, Error, Result};
use crate::options::LongWait;
use crate::process::{Dir, View};
use crate::sys::wait::{self, Deadline, HeldSignals};

const USUAL_WAIT: Duration = Duration::from_millis(3);
/// After this long without a socket, we look at what has become of the signal.
const UNUSUAL_WAIT: Duration = Duration::from_millis(200);
/// For this long, what the checks found of the JVM's limits is taken to hold.
const FRESH: Duration = Duration::from_millis(20);

pub fn connect(client: &Client, deadline: Deadline) -> Result<UnixStream> {
    let Client { process, options, .. } = client;
    let mut long_wait = LongWait::default();
    loop {
        let survey = Survey::new(process, options)?;
        if let Some(stream) = usual_socket(&survey, deadline) {
            return Ok(stream);
        }
        let stream = match survey.connect_or_clear(deadline) {
            Ok(None) => start_listener(&survey, deadline)?,
            Ok(stream) => {
                let view = survey.view()?;
                survey.dirs()?.iter().for_each(|dir| tidy(view, dir));
                stream
            }
            Err(error) if survey.may_outgrow(&error) && !deadline.passed() => {
                long_wait.mention(options, deadline.waited(), format_args!("JVM {} to finish starting", process.pid()));
                wait::pause(deadline.next_pause()).map(|()| None)?
            }
            Err(error) => return Err(error),
        };
        if let Some(stream) = stream {
            // The checks have read the counters, which may spare us a question.
            let version = survey.runtime().version(None);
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
    Error::HandshakeTimeout { pid, waited: deadline.waited(), cause, trigger: None }
}

/// The common case, in which no signal is needed and so no proof. The full checks explain any failure.
fn usual_socket(survey: &Survey, deadline: Deadline) -> Option<UnixStream> {
    let view = survey.view().ok()?;
    let dir = view.dir(survey.options.socket_dir.as_deref().unwrap_or(Path::new("/tmp"))).ok()?.ok()?;
    // A stopped JVM would take the connection, and run the request long after we have gone.
    dir.entry(socket::name(view)).ok().and_then(|_| survey.running().ok())?;
    let stream = socket::connect(view, &dir, deadline).ok()??;
    tidy(view, &dir);
    survey.options.step(format_args!("connected to the socket in {}", dir.path.display()));
    Some(stream)
}

/// Removes what clients have left that were killed.
fn tidy(view: &View, socket_dir: &Dir) {
    Trigger::remove_orphan(view, socket_dir);
    leftovers::clear_marked(view, socket_dir);
}

/// Gives `None` if another client got there first, so that it is time to look again.
fn start_listener(survey: &Survey, deadline: Deadline) -> Result<Option<UnixStream>> {
    let _held = HeldSignals::begin()?;
    let mut triggers = Vec::new();
    for dir in survey.trigger_dirs()? {
        let Some(trigger) = Trigger::lock(survey.view()?, dir, survey.options, deadline)? else { return Ok(None) };
        survey.ensure_trusted(trigger.owner()?, trigger.path())?;
        survey.options.step(format_args!("locked {}", trigger.path().display()));
        triggers.push(trigger);
    }
    let outcome = survey.connect(deadline).transpose().unwrap_or_else(|| {
        signal_once(survey, &mut triggers)?;
        await_socket(survey, &triggers, deadline)
    });
    if matches!(outcome, Ok(_) | Err(Error::Exited { .. } | Error::CannotListen { .. })) {
        triggers.iter_mut().for_each(|trigger| trigger.needed = false);
    }
    outcome.map(Some)
}

fn signal_once(survey: &Survey, triggers: &mut [Trigger]) -> Result<()> {
    let (process, view) = (survey.process, survey.view()?);
    let was_signalled = triggers.iter().any(|trigger| trigger.needed);
    if was_signalled && !listener::has_given_up(process)? {
        survey.options.step(format_args!("an earlier SIGQUIT is still unanswered, so none is sent"));
        return Ok(());
    }
    for dir in survey.trigger_dirs()? {
        socket::remove_dead(view, dir)?;
    }
    // We may have waited for the lock, so look once more.
    let now = View::current(process)?;
    now.ensure_running()?;
    if !now.status.catches_quit {
        return Err(Error::NotReady { pid: process.pid() });
    }
    if survey.age() > FRESH {
        Survey::new(process, survey.options)?.limits()?;
    }
    wait::check_interrupt()?;
    view.act(|| process.signal(Signal::SIGQUIT))?.doing(format_args!("signal JVM {}", process.pid()))?;
    triggers.iter_mut().for_each(Trigger::mark_signalled);
    survey.options.step(format_args!("sent SIGQUIT"));
    Ok(())
}

/// Ctrl-C does not end this wait at once, because the trigger cannot go before the socket has come.
fn await_socket(survey: &Survey, triggers: &[Trigger], deadline: Deadline) -> Result<UnixStream> {
    let pid = survey.process.pid();
    let since_signal = Deadline::after(deadline.left());
    let mut long_wait = LongWait::default();
    loop {
        if let Some(stream) = survey.connect(deadline)? {
            return Ok(stream);
        }
        // The usual wait is a millisecond, and waking from even a short sleep can take a tenth of that.
        if since_signal.waited() < USUAL_WAIT && !deadline.passed() {
            std::thread::yield_now();
            continue;
        }
        std::thread::sleep(since_signal.next_pause());
        survey.process.status()?;
        if since_signal.waited() > UNUSUAL_WAIT && listener::has_given_up(survey.process)? {
            let reason = listener::why_not_started(survey.process)?;
            return survey.connect(deadline)?.ok_or(Error::CannotListen { pid, reason });
        }
        if deadline.passed() || since_signal.waited() > HANDSHAKE_TIMEOUT && wait::check_interrupt().is_err() {
            let cause = listener::why_unanswered(survey.process)?;
            let trigger = triggers.last().map(Trigger::path);
            return Err(Error::HandshakeTimeout { pid, waited: deadline.waited(), cause, trigger });
        }
        long_wait.mention(survey.options, since_signal.waited(), format_args!("JVM {pid} to open its attach socket"));
    }
}
