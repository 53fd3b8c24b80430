//! Whether a reply means success. HotSpot reports most failures as plain text under status 0.

mod signs;

use std::ops::RangeInclusive;

use super::reply::{EDGE_BYTES, last_bytes};
use super::{Reply, Request};
use crate::error::{Error, Result};
use crate::formats::text;
use signs::{SIGNS, Sign};

/// The lengths at which `Thread.dump_to_file -` has cut its reply, without a word.
const INLINE_DUMP_CUT: RangeInclusive<usize> = 15_990..=16_001;

pub const INLINE_DUMP_IS_CUT: &str = "this command stops at 16,000 bytes";

/// The two ends of a reply with status 0.
struct Answer<'a> {
    pid: u32,
    request: &'a Request<'a>,
    head: &'a str,
    last_line: &'a str,
}

/// Reads a whole reply, and gives its body if it means success.
pub fn body(request: &Request, reply: Reply) -> Result<Vec<u8>> {
    let (pid, status) = (reply.pid(), reply.status);
    let body = reply.into_bytes()?;
    let head = &body[..body.len().min(EDGE_BYTES)];
    if status != 0 {
        return Err(refusal_by_status(request, status, &text(head)));
    }
    judge(pid, request, head, last_bytes(&body))?;
    Ok(body)
}

/// Judges a reply with status 0 by the two ends of its body.
pub(super) fn judge(pid: u32, request: &Request, head: &[u8], tail: &[u8]) -> Result<()> {
    let (head, tail) = (text(head), text(tail));
    let first_line = head.lines().next().unwrap_or_default();
    let last_line = tail.trim_end().lines().next_back().unwrap_or_default();
    for line in [first_line, last_line] {
        if reports_exception(line) {
            return Err(refusal(request, line));
        }
    }
    let answer = Answer {
        pid,
        request,
        head: &head,
        last_line,
    };
    if !answer.is_help() {
        for (titles, sign) in SIGNS {
            if titles.contains(&request.title()) {
                answer.check(sign)?;
            }
        }
    }
    if answer.is_inline_dump() && INLINE_DUMP_CUT.contains(&head.len()) {
        return Err(Error::CutShort {
            pid,
            reason: INLINE_DUMP_IS_CUT,
        });
    }
    Ok(())
}

/// The return code of an agent, from the reply to `load`. JDK 8 sends the bare number.
pub fn agent_code(reply: &str) -> Option<i32> {
    reply
        .trim()
        .trim_start_matches("return code: ")
        .parse()
        .ok()
}

impl Answer<'_> {
    fn check(&self, sign: &Sign) -> Result<()> {
        let Self {
            pid,
            request,
            head,
            last_line,
        } = *self;
        let is_silent = head.trim().is_empty();
        let holds = match sign {
            Sign::Silence => is_silent,
            Sign::Speech => !is_silent,
            Sign::Begins(start) => head.starts_with(start),
            Sign::Has(starts) => self.line_with(starts).is_some() || self.is_inline_dump(),
            Sign::Lacks(starts) => match self.line_with(starts) {
                // The reason is the start of the reply, unless that would leave this line out.
                Some(line) if !one_line(head).contains(line.trim()) => {
                    return Err(refusal(request, line));
                }
                Some(_) => false,
                None => true,
            },
            Sign::OpensWithout(starts) => !begins(head.trim_start(), starts),
            Sign::Heeds {
                options,
                reply,
                reason,
            } => {
                if head.starts_with(reply) && self.was_given(options) {
                    return Err(refusal(request, reason));
                }
                true
            }
            Sign::Ends(starts) => {
                // "Found one" begins the report of a deadlock, and "Found 1 deadlock" ends it.
                if !begins(last_line, starts) || last_line.starts_with("Found one") {
                    return Err(Error::CutShort {
                        pid,
                        reason: "its last line is missing",
                    });
                }
                true
            }
            Sign::AgentCode => match agent_code(head) {
                Some(0) => true,
                Some(code) => return Err(refusal(request, &explain_agent_code(request, code))),
                None => false,
            },
        };
        if holds {
            return Ok(());
        }
        Err(refusal(
            request,
            if is_silent {
                "the JVM did not confirm it"
            } else {
                head
            },
        ))
    }

    /// The first line that begins with one of `starts`.
    fn line_with(&self, starts: &[&str]) -> Option<&str> {
        let mut lines = self.head.lines().chain([self.last_line]);
        lines.find(|line| begins(line, starts))
    }

    /// Whether the command was asked for its help, and gave it.
    fn is_help(&self) -> bool {
        let was_asked = self
            .words()
            .any(|word| matches!(word, "-h" | "-help" | "--help"));
        was_asked && self.line_with(&["Impact: ", "Syntax : "]).is_some()
    }

    fn was_given(&self, options: &[&str]) -> bool {
        let mut settings = self.words().filter_map(|word| word.split_once('='));
        settings.any(|(key, _)| options.contains(&key))
    }

    /// Whether this is the dump itself, which `Thread.dump_to_file -` sends in place of a file's
    /// name.
    fn is_inline_dump(&self) -> bool {
        self.request.title() == "Thread.dump_to_file"
            && self
                .head
                .starts_with(|c: char| c == '{' || c.is_ascii_digit())
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.request.arguments[0].split(' ')
    }
}

fn refusal(request: &Request, reason: &str) -> Error {
    Error::Refused {
        operation: request.title().to_owned(),
        reason: one_line(reason),
    }
}

fn refusal_by_status(request: &Request, status: i32, head: &str) -> Error {
    let reason = head
        .trim()
        .trim_start_matches("java.lang.IllegalArgumentException: ");
    if !reason.is_empty() {
        return refusal(request, reason);
    }
    if request.name == "load" {
        return refusal(
            request,
            "the library could not be loaded, or has no Agent_OnAttach",
        );
    }
    refusal(
        request,
        &format!("the JVM answered with status {status} and gave no reason"),
    )
}

fn begins(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}

/// JDK 25 appends an exception to whatever the command has printed: `Static dump:
/// java.io.IOException: ...`.
fn reports_exception(line: &str) -> bool {
    let is_class = |part: &str| {
        begins(part, &["java.", "javax.", "jdk.", "sun.", "com.sun."])
            && part
                .chars()
                .all(|c| c.is_alphanumeric() || ".$".contains(c))
            && (part.ends_with("Exception") || part.ends_with("Error"))
    };
    // A property or a flag may hold any text.
    line.split(": ")
        .take(2)
        .take_while(|part| !part.contains('='))
        .any(is_class)
}

/// The codes from 100 on are those of libinstrument (InvocationAdapter.c), and -4 is `JNI_ENOMEM`.
fn explain_agent_code(request: &Request, code: i32) -> String {
    let is_java = request.arguments[0] == "instrument" || request.arguments[0].contains(".jar");
    let meaning = match code {
        100 if is_java => "the JVM cannot open the jar, or its manifest has no Agent-Class",
        101 if is_java => "the system class loader cannot add the jar to the class path",
        102 if is_java => {
            "the agent class is missing, has no agentmain, or agentmain threw; the JVM's own output has the exception"
        }
        -4 => "the JVM is out of memory",
        _ => "Agent_OnAttach returned an error",
    };
    format!("{meaning} (code {code})")
}

/// The start of a reply, short enough for a message.
fn one_line(reason: &str) -> String {
    let tells_something = |line: &&str| !line.is_empty() && !line.starts_with("Dumping heap to ");
    let lines: Vec<_> = reason
        .lines()
        .map(str::trim)
        .filter(tells_something)
        .take(6)
        .collect();
    lines.join(" ").chars().take(1000).collect()
}
