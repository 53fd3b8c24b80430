//! Every condition for an attach, with its outcome.

use std::time::Duration;

use crate::attach::{Preflight, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::jvm::Jvm;
use crate::sys::wait::Deadline;

/// A listener that is well answers in under a millisecond.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// One condition for an attach.
#[derive(Debug)]
pub struct Check {
    /// A short, stable name.
    pub name: &'static str,
    /// What was found, or why the condition fails.
    pub outcome: Result<String>,
}

/// Whether a JVM can be attached.
#[derive(Debug)]
pub struct Diagnosis {
    /// The conditions in the order in which an attach tests them. One that cannot be tested, because
    /// of an earlier failure, is left out.
    pub checks: Vec<Check>,
}

impl Diagnosis {
    /// Whether every check passed.
    pub fn is_attachable(&self) -> bool {
        self.checks.iter().all(|check| check.outcome.is_ok())
    }

    /// The error that an attach would give.
    pub fn into_result(self) -> Result<()> {
        self.checks
            .into_iter()
            .try_for_each(|check| check.outcome.map(drop))
    }

    /// Records a check, and tells whether there is a point in going on.
    fn add(&mut self, name: &'static str, outcome: Result<String>) -> bool {
        let failure = outcome.as_ref().err();
        let is_final = failure.is_some_and(|error| {
            error.kind() == ErrorKind::NoJvm || matches!(error, Error::OpenJ9 { .. })
        });
        let words = failure.map(Error::to_string);
        if words.is_none()
            || self
                .checks
                .iter()
                .all(|check| check.outcome.as_ref().err().map(Error::to_string) != words)
        {
            self.checks.push(Check { name, outcome });
        }
        !is_final
    }
}

impl Jvm {
    /// Runs the checks that precede an attach. Writes no file, and runs no signal handler in the JVM.
    pub fn doctor(&self) -> Diagnosis {
        self.diagnose(true)
    }

    pub(crate) fn diagnose(&self, ask_listener: bool) -> Diagnosis {
        let mut diagnosis = Diagnosis { checks: Vec::new() };
        let preflight = match self.preflight() {
            Ok(preflight) => preflight,
            Err(error) => {
                return Diagnosis {
                    checks: vec![Check {
                        name: "running",
                        outcome: Err(error),
                    }],
                };
            }
        };
        if !Preflight::TO_CONNECT
            .iter()
            .all(|(name, test)| diagnosis.add(name, test(&preflight)))
            || preflight.running().is_err()
        {
            return diagnosis;
        }
        match preflight
            .connect(Deadline::after(ANSWER_TIMEOUT))
            .map(|stream| stream.is_some())
        {
            Ok(true) if ask_listener => drop(diagnosis.add("socket", self.ask_listener())),
            Ok(true) => {}
            other => {
                diagnosis.add(
                    "socket",
                    other.map(|_| "none yet, so the first attach sends SIGQUIT".into()),
                );
                let _ = Preflight::TO_SIGNAL
                    .iter()
                    .all(|(name, test)| diagnosis.add(name, test(&preflight)));
            }
        }
        diagnosis
    }

    fn ask_listener(&self) -> Result<String> {
        let options = crate::Options {
            no_signal: true,
            ..self.client.options.clone()
        };
        let quiet = Self::open_with(&self.pid().into(), options)?;
        quiet
            .client
            .call_within(ANSWER_TIMEOUT)
            .bytes(&Request::new("printflag", &["MaxHeapSize"]))?;
        Ok("the JVM listens and answers, so no signal is needed".into())
    }
}
