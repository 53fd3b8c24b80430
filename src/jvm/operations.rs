//! The operations that are one request and one reply.

use std::collections::BTreeMap;
use std::io::Write;

use super::Jvm;
use crate::attach::{Reply, Request};
use crate::error::Result;
use crate::formats::histogram::Histogram;
use crate::formats::properties;

/// Which objects a heap dump or histogram covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objects {
    /// Those that survive a full GC, which the JVM runs first.
    #[default]
    Live,
    /// Garbage too, with no GC.
    All,
}

impl Objects {
    pub(crate) fn argument(self) -> &'static str {
        match self {
            Self::Live => "-live",
            Self::All => "-all",
        }
    }
}

/// A reply that nobody has judged.
#[derive(Debug)]
pub struct RawReply<'a>(Reply<'a>);

impl RawReply<'_> {
    /// The JVM's status. 0 does not mean that the operation worked.
    pub fn status(&self) -> i32 {
        self.0.status
    }

    /// Writes the body, and fails if the JVM cut it.
    pub fn copy_to(mut self, mut out: impl Write + Send) -> Result<()> {
        self.0.copy_to(&mut out).map(drop)
    }
}

impl Jvm {
    /// Writes the class histogram as the JVM prints it.
    pub fn inspect_heap(&self, objects: Objects, mut out: impl Write + Send) -> Result<()> {
        self.client.call().stream(
            &Request::new("inspectheap", &[objects.argument()]),
            &mut out,
        )
    }

    /// The class histogram.
    pub fn histogram(&self, objects: Objects) -> Result<Histogram> {
        Ok(Histogram::parse(
            &self
                .client
                .call()
                .text("inspectheap", &[objects.argument()])?,
        ))
    }

    /// The system properties.
    pub fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(properties::parse(
            &self.client.call().text("properties", &[])?,
        ))
    }

    /// The properties that the JVM keeps for tools, such as its command line and JMX address.
    pub fn agent_properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(properties::parse(
            &self.client.call().text("agentProperties", &[])?,
        ))
    }

    /// Makes the JVM print a thread dump on its own standard output.
    pub fn data_dump(&self) -> Result<()> {
        let call = self.client.call().brief();
        if call.flag("ReduceSignalUsage")? == crate::FlagValue::Bool(true) {
            return Err(crate::Error::Refused {
                operation: "datadump".into(),
                reason: "a JVM that runs with -Xrs ignores it".into(),
            });
        }
        call.text("datadump", &[]).map(drop)
    }

    /// Sends any operation with up to three arguments, after the same safe handshake. Paths are the JVM's.
    pub fn raw_request(&self, operation: &str, arguments: [&str; 3]) -> Result<RawReply<'_>> {
        self.client
            .call()
            .send(&Request {
                name: operation,
                arguments,
            })
            .map(RawReply)
    }
}
