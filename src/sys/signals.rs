//! Letting Ctrl-C cancel a token, so that a call can tidy up before the process ends.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::cancel::Cancel;

const FATAL_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static TOKEN: OnceLock<Cancel> = OnceLock::new();
/// The signal that has cancelled the token, or 0.
static HELD_SIGNAL: AtomicI32 = AtomicI32::new(0);

impl Cancel {
    /// The process's one token that SIGINT, SIGTERM and SIGHUP cancel.
    ///
    /// The first call installs a handler for those of them that the program neither handles nor
    /// ignores. Such a signal still ends the process at once, unless a call with this token has
    /// something to tidy up. That call then ends early, and the program should go on to
    /// [`Cancel::end_process_if_signalled`].
    pub fn on_fatal_signals() -> Self {
        let install = || {
            let action = SigAction::new(
                SigHandler::Handler(handle),
                SaFlags::SA_RESTART,
                SigSet::empty(),
            );
            for signal in FATAL_SIGNALS {
                if has_default_action(signal) {
                    // SAFETY: `handle` uses only atomics and async-signal-safe calls.
                    let _ = unsafe { sigaction(signal, &action) };
                }
            }
            Self::new()
        };
        TOKEN.get_or_init(install).clone()
    }

    /// Ends the process by the signal that has cancelled [that token](Cancel::on_fatal_signals), if
    /// one has. It first waits until the calls on other threads have tidied up.
    pub fn end_process_if_signalled() {
        let signal = HELD_SIGNAL.load(SeqCst);
        if signal == 0 {
            return;
        }
        while TOKEN.get().is_some_and(Cancel::has_untidy_calls) {
            std::thread::sleep(Duration::from_millis(5));
        }
        raise_with_default_action(signal);
    }
}

extern "C" fn handle(signal: c_int) {
    match TOKEN.get() {
        Some(token) if token.has_untidy_calls() => {
            let errno = nix::errno::Errno::last_raw();
            HELD_SIGNAL.store(signal, SeqCst);
            token.cancel();
            nix::errno::Errno::set_raw(errno);
        }
        _ => raise_with_default_action(signal),
    }
}

fn raise_with_default_action(signal: c_int) {
    // SAFETY: the calls take no pointers, and install no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn has_default_action(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in `action`, for which all zeros are valid
    // too.
    let action = unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_DFL
}
