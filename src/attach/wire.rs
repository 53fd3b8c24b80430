//! The bytes of a request.

use std::fmt;

use crate::error::{Error, Result};
use crate::snapshot::JavaVersion;

pub const GET_VERSION: &[u8] = b"1\0getversion\0options\0\0\0";

const V1_NAME_LIMIT: usize = 16;
const V1_ARGUMENT_LIMIT: usize = 1024;
const V2_REQUEST_LIMIT: usize = 256 << 10;

/// What a JVM offers beyond protocol 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protocol {
    version_2: bool,
    streaming: bool,
}

impl Protocol {
    /// What a JVM of this Java version offers, if it is too old to be worth asking.
    pub fn of_version(version: &JavaVersion) -> Option<Self> {
        // Protocol 2 came with JDK 24.
        (version.feature() < 24).then(Self::default)
    }

    /// Reads the reply to `getversion`, which a JVM before 24 does not know.
    pub fn parse(reply: &[u8]) -> Self {
        let text = String::from_utf8_lossy(reply);
        let mut words = text.split([' ', ',', '\n']);
        match words.next().and_then(|version| version.parse::<u32>().ok()) {
            Some(version) => Self {
                version_2: version >= 2,
                streaming: words.any(|word| word == "streaming"),
            },
            None => Self::default(),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let version = if self.version_2 { 2 } else { 1 };
        let streaming = if self.streaming {
            " with streaming"
        } else {
            ""
        };
        write!(f, "protocol {version}{streaming}")
    }
}

/// An operation and its three arguments.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub name: &'a str,
    pub arguments: [&'a str; 3],
}

impl<'a> Request<'a> {
    pub fn new(name: &'a str, given: &[&'a str]) -> Self {
        Self {
            name,
            arguments: std::array::from_fn(|index| given.get(index).copied().unwrap_or_default()),
        }
    }

    /// The operation, or for `jcmd` the diagnostic command.
    pub fn title(&self) -> &'a str {
        match self.name {
            "jcmd" => self.arguments[0]
                .split_whitespace()
                .next()
                .unwrap_or(self.name),
            name => name,
        }
    }

    /// Whether the JVM serves it with Java code, for which it may have to open files.
    pub fn runs_java(&self) -> bool {
        let title = self.title();
        matches!(
            title,
            "properties"
                | "agentProperties"
                | "load"
                | "VM.system_properties"
                | "Thread.dump_to_file"
        )
    }

    /// Whether it is worth a round trip to learn the protocol first.
    pub fn needs_protocol(&self) -> bool {
        let may_write_while_paused = matches!(
            self.name,
            "threaddump" | "inspectheap" | "dumpheap" | "jcmd"
        );
        may_write_while_paused || self.over_v1_limit().is_some()
    }

    /// Refuses what no JVM could take, so that none is bothered for it.
    pub fn ensure_sendable(&self) -> Result<()> {
        let has_nul = |text: &&str| text.contains('\0');
        if has_nul(&self.name) || self.arguments.iter().any(has_nul) {
            return Err(Error::BadArgument(
                "an argument cannot contain a NUL character".into(),
            ));
        }
        Ok(())
    }

    pub fn encode(&self, protocol: Protocol) -> Result<Vec<u8>> {
        // A streaming JVM writes to the socket with the application paused, and is several times
        // slower at it.
        let options = if protocol.streaming {
            " streaming=0"
        } else {
            ""
        };
        let body = format!("{}{options}\0{}\0", self.name, self.arguments.join("\0"));
        if protocol.version_2 {
            let bytes = body.len();
            if bytes > V2_REQUEST_LIMIT {
                return Err(Error::TooLong {
                    bytes,
                    limit: V2_REQUEST_LIMIT,
                });
            }
            return Ok(format!("2\0{bytes}\0{body}").into_bytes());
        }
        if let Some((bytes, limit)) = self.over_v1_limit() {
            return Err(Error::TooLong { bytes, limit });
        }
        Ok(format!("1\0{body}").into_bytes())
    }

    /// The length of a word that is too long for protocol 1, and its limit.
    fn over_v1_limit(&self) -> Option<(usize, usize)> {
        for argument in self.arguments {
            if argument.len() > V1_ARGUMENT_LIMIT {
                return Some((argument.len(), V1_ARGUMENT_LIMIT));
            }
        }
        (self.name.len() > V1_NAME_LIMIT).then_some((self.name.len(), V1_NAME_LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_for_each_protocol() {
        let encode = |offer: &str| {
            Request::new("jcmd", &["help"])
                .encode(Protocol::parse(offer.as_bytes()))
                .unwrap()
        };
        assert_eq!(
            encode("Operation getversion not recognized!"),
            b"1\0jcmd\0help\0\0\0"
        );
        assert_eq!(encode("1 streaming"), b"1\0jcmd streaming=0\0help\0\0\0");
        assert_eq!(encode("2"), b"2\x0012\0jcmd\0help\0\0\0");
        assert_eq!(
            encode("2 other,streaming"),
            b"2\x0024\0jcmd streaming=0\0help\0\0\0"
        );
    }

    #[test]
    fn refuses_what_does_not_fit() {
        let encode = |argument: &str, offer: &[u8]| {
            Request::new("jcmd", &[argument]).encode(Protocol::parse(offer))
        };
        assert!(encode(&"é".repeat(512), b"").is_ok());
        assert!(matches!(
            encode(&"é".repeat(513), b""),
            Err(Error::TooLong {
                bytes: 1026,
                limit: 1024
            })
        ));
        assert!(matches!(
            encode(&"x".repeat(1 << 18), b"2"),
            Err(Error::TooLong { limit: 262_144, .. })
        ));
        assert!(Request::new("jcmd", &["a\0b"]).ensure_sendable().is_err());
    }
}
