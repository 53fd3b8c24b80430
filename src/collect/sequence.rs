//! Running steps one after another, and recording how each went.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::CollectOptions;
use crate::attach::{Call, Client, capabilities};
use crate::error::{Error, Result};

/// One step of a collection, as the manifest records it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// What it gathers.
    pub name: String,
    /// How it went.
    pub outcome: Outcome,
    /// How long it took.
    pub millis: u64,
    /// Why it failed or was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether the reason may hold text of the JVM's, and so a secret.
    #[serde(skip)]
    pub(super) may_quote_jvm: bool,
}

/// How a [`Step`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Its result is in the bundle.
    Ok,
    /// It was tried in vain.
    Failed,
    /// This JVM does not have it, or it was not worth trying.
    Skipped,
}

pub struct Sequence<'a> {
    client: &'a Client,
    pub steps: Vec<Step>,
    /// A heap dump is worth the attempt to attach to a JVM whose heap is full.
    wants_heap: bool,
    /// Whether the JVM has failed to answer, so that it is not asked again.
    pub is_silent: bool,
    pub silenced_by: Option<Error>,
    /// The JVM's death or a cancellation, after which every step is skipped.
    pub ended_by: Option<Error>,
    pub last_failure: Option<Error>,
}

impl<'a> Sequence<'a> {
    pub fn new(client: &'a Client, options: CollectOptions) -> Self {
        Self {
            client,
            steps: Vec::new(),
            wants_heap: options.heap,
            is_silent: options.is_hung,
            silenced_by: None,
            ended_by: None,
            last_failure: None,
        }
    }

    pub fn step<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        if let Some(reason) = &self.ended_by {
            self.skip(name, reason.to_string());
            return None;
        }
        let start = Instant::now();
        let result = self.client.options.cancel.check().and_then(|()| work());
        let failure = result.as_ref().err();
        self.steps.push(Step {
            name: name.to_owned(),
            outcome: failure.map_or(Outcome::Ok, outcome_of),
            millis: start.elapsed().as_millis() as u64,
            reason: failure.map(Error::to_string),
            may_quote_jvm: failure.is_some_and(may_quote_jvm),
        });
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.learn_from(error);
                None
            }
        }
    }

    /// A step for which a later one can stand in, so that it counts as skipped if it fails.
    pub fn attempt<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let value = self.step(name, work);
        if value.is_none()
            && let Some(step) = self.steps.last_mut()
        {
            step.outcome = Outcome::Skipped;
        }
        value
    }

    /// A step that needs an answer from the JVM.
    pub fn ask<T>(
        &mut self,
        name: &str,
        limit: Duration,
        work: impl FnOnce(&Call) -> Result<T>,
    ) -> Option<T> {
        if self.is_silent && self.ended_by.is_none() {
            self.skip(name, "the JVM does not answer".into());
            return None;
        }
        let call = self.call(limit);
        self.step(name, || work(&call))
    }

    pub fn call(&self, limit: Duration) -> Call<'a> {
        let call = self.client.call_within(limit);
        if self.wants_heap {
            call
        } else {
            call.cautious()
        }
    }

    /// A step that the JVM's memory can serve if the JVM does not.
    pub fn ask_or_read<T>(
        &mut self,
        name: &str,
        limit: Duration,
        ask: impl FnOnce(&Call) -> Result<T>,
        read: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        if !self.is_silent
            && let Some(answer) = self.ask(name, limit, ask)
        {
            return Some(answer);
        }
        self.step(&format!("{name}-from-memory"), read)
    }

    pub fn sleep_until(&mut self, due: Instant) {
        if self.ended_by.is_some() {
            return;
        }
        if let Err(error) = self
            .client
            .sleep(due.saturating_duration_since(Instant::now()))
        {
            self.learn_from(error);
        }
    }

    fn learn_from(&mut self, error: Error) {
        match error {
            Error::Exited { pid } | Error::Died { pid } => {
                self.ended_by = Some(Error::Died { pid })
            }
            Error::Interrupted => self.ended_by = Some(error),
            _ if error.memory_would_answer() => {
                self.is_silent = true;
                self.silenced_by = Some(error);
            }
            _ => self.last_failure = Some(error),
        }
    }

    fn skip(&mut self, name: &str, reason: String) {
        self.steps.push(Step {
            name: name.to_owned(),
            outcome: Outcome::Skipped,
            millis: 0,
            reason: Some(reason),
            may_quote_jvm: false,
        });
    }
}

fn outcome_of(failure: &Error) -> Outcome {
    use Error::*;
    match failure {
        NoCounters { .. }
        | Interrupted
        | UnsafeVirtualDump { .. }
        | NoVirtualThreads { .. }
        | WouldPause { .. } => Outcome::Skipped,
        NoRoomForJava { .. } => Outcome::Skipped,
        _ if capabilities::is_not_offered(failure) => Outcome::Skipped,
        _ => Outcome::Failed,
    }
}

/// The listed messages are made of our own words and of figures.
fn may_quote_jvm(failure: &Error) -> bool {
    use Error::*;
    !matches!(
        failure,
        NoSpareThread { .. }
            | CannotListen { .. }
            | HeapMayBeFull { .. }
            | NoRoomForJava { .. }
            | WouldPause { .. }
            | Disabled { .. }
            | ReplyTimeout { .. }
            | ListenerTimeout { .. }
            | HandshakeTimeout { .. }
    )
}
