//! Every condition for an attach, with its outcome.

use std::time::Duration;

use super::conditions::{self, Condition, TO_CONNECT, TO_SIGNAL};
use super::{Client, Preflight, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::process::Process;
use crate::sys::wait::Deadline;

/// A listener that is well answers in under a millisecond.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// One condition for an attach.
#[derive(Debug)]
#[non_exhaustive]
pub struct Check {
    /// A short, stable name.
    pub name: &'static str,
    /// What was found, or why the condition fails.
    pub outcome: Result<String>,
}

/// Whether a JVM can be attached.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The conditions in the order in which an attach tests them. One that cannot be tested,
    /// because of an earlier failure, is left out.
    pub checks: Vec<Check>,
}

/// Tests every condition, and asks a JVM that already listens one question.
pub fn diagnose(client: &Client) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    if diagnosis.test_all(client) == Socket::Listening {
        diagnosis.add("socket", ask_listener(client));
    }
    diagnosis
}

/// Fails with the error that an attach would give. Asks the JVM nothing.
pub fn ensure_attachable(client: &Client) -> Result<()> {
    let mut diagnosis = Diagnosis::default();
    diagnosis.test_all(client);
    diagnosis.into_result()
}

#[derive(PartialEq)]
enum Socket {
    Listening,
    NotListening,
    Untested,
}

impl Diagnosis {
    /// Whether every check passed.
    pub fn is_attachable(&self) -> bool {
        self.checks.iter().all(|check| check.outcome.is_ok())
    }

    /// The error that an attach would give.
    pub fn into_result(self) -> Result<()> {
        for check in self.checks {
            check.outcome?;
        }
        Ok(())
    }

    fn test_all(&mut self, client: &Client) -> Socket {
        let preflight = match client.preflight() {
            Ok(preflight) => preflight,
            Err(error) => {
                self.add("running", Err(error));
                return Socket::Untested;
            }
        };
        self.test(&preflight, &TO_CONNECT);
        if self.is_hopeless() || conditions::running(&preflight).is_err() {
            return Socket::Untested;
        }
        match preflight.connect(Deadline::after(ANSWER_TIMEOUT)) {
            Ok(Some(_)) => return Socket::Listening,
            Ok(None) => self.add(
                "socket",
                Ok("none yet, so the first attach sends SIGQUIT".into()),
            ),
            Err(error) => self.add("socket", Err(error)),
        }
        self.test(&preflight, &TO_SIGNAL);
        Socket::NotListening
    }

    fn test(&mut self, preflight: &Preflight, conditions: &[Condition]) {
        for (name, test) in conditions {
            self.add(name, test(preflight));
            if self.is_hopeless() {
                break;
            }
        }
    }

    /// Records a check, unless it fails in the same words as an earlier one.
    fn add(&mut self, name: &'static str, outcome: Result<String>) {
        if let Err(error) = &outcome
            && self
                .failures()
                .any(|earlier| earlier.to_string() == error.to_string())
        {
            return;
        }
        self.checks.push(Check { name, outcome });
    }

    /// Whether the process is no HotSpot JVM, so that no further check makes sense.
    fn is_hopeless(&self) -> bool {
        self.failures()
            .any(|error| error.kind() == ErrorKind::NoJvm || matches!(error, Error::OpenJ9 { .. }))
    }

    fn failures(&self) -> impl Iterator<Item = &Error> {
        self.checks
            .iter()
            .filter_map(|check| check.outcome.as_ref().err())
    }
}

fn ask_listener(client: &Client) -> Result<String> {
    let mut options = client.options.clone();
    options.no_signal = true;
    let quiet = Client::new(Process::open(client.pid())?, options);
    quiet
        .call_within(ANSWER_TIMEOUT)
        .bytes(&Request::new("printflag", &["MaxHeapSize"]))?;
    Ok("the JVM listens and answers, so no signal is needed".into())
}
