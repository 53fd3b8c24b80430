//! Waiting for a JVM that may not exist yet.

use std::time::Duration;

use super::{Client, doctor};
use crate::detect::discover::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::options::{LongWait, Options};
use crate::sys::wait::Deadline;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Waits up to `limit`. A process that exists is returned even if it has not become attachable.
pub fn await_attachable(target: &Target, options: &Options, limit: Duration) -> Result<Client> {
    let deadline = Deadline::after(limit);
    let mut long_wait = LongWait::default();
    loop {
        let found = Client::open(target, options.clone());
        let may_change = match &found {
            Ok(client) => doctor::ensure_attachable(client).is_err_and(|error| may_pass(&error)),
            Err(error) => matches!(error, Error::NoProcess { .. } | Error::NoMatch { .. }),
        };
        if !may_change || deadline.passed() {
            return found;
        }
        long_wait.mention(
            options,
            deadline.waited(),
            format_args!("{target} to become attachable"),
        );
        // A search by name reads all of /proc, so a long wait slows down.
        let pause = (deadline.waited() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        options.cancel.sleep(deadline.at_most(pause))?;
    }
}

fn may_pass(error: &Error) -> bool {
    use Error::*;
    match error {
        Disabled { .. } | OpenJ9 { .. } | ForeignHandler { .. } | UnknownHandler { .. } => false,
        _ => matches!(error.kind(), ErrorKind::NoJvm | ErrorKind::Unattachable),
    }
}
