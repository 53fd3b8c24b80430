//! Whether a reply means success. HotSpot reports most failures as plain text under status 0.

use crate::attach::{Reply, Request};
use crate::error::{Error, Result};
use crate::formats::text;

/// What tells success from failure in a reply with status 0. Only the start of a line counts, and in
/// replies that quote the application, only places that it cannot reach.
enum Sign {
    /// Success says nothing.
    Silence,
    /// Success says something.
    Speech,
    /// Success begins with this.
    Begins(&'static str),
    /// Success has a line that begins with one of these.
    Has(&'static [&'static str]),
    /// Failure has a line that begins with one of these.
    Lacks(&'static [&'static str]),
    /// Failure has a first line that begins with one of these. The lines after it may quote the application.
    OpensWithout(&'static [&'static str]),
    /// A reply that begins with `reply` has ignored any of these options, for the reason given.
    Heeds {
        options: &'static [&'static str],
        reply: &'static str,
        reason: &'static str,
    },
    /// A whole reply has a last line that begins with one of these.
    Ends(&'static [&'static str]),
    /// The reply is the agent's return code.
    AgentCode,
}

use Sign::*;

/// What each operation or diagnostic command says. Success is matched wherever it has a text of its own.
const SIGNS: &[(&[&str], Sign)] = &[
    (
        &["threaddump", "Thread.print"],
        Ends(&["JNI global ref", "Found "]),
    ),
    (
        &["inspectheap", "GC.class_histogram"],
        Lacks(&["Parallel thread number out of range"]),
    ),
    (&["inspectheap", "GC.class_histogram"], Ends(&["Total "])),
    (
        &["dumpheap", "GC.heap_dump"],
        Has(&["Heap dump file created"]),
    ),
    (&["printflag"], Begins("-XX:")),
    (&["setflag", "VM.set_flag"], Silence),
    (
        &["properties", "agentProperties", "VM.system_properties"],
        Begins("#"),
    ),
    (&["load", "JVMTI.agent_load"], AgentCode),
    (&["help"], Lacks(&["Help unavailable"])),
    (
        &["VM.native_memory"],
        Lacks(&[
            "Native memory tracking is not enabled",
            "Native memory tracking has been shutdown",
            "Detail tracking is not enabled",
            "No baseline",
            "No detail baseline",
            "Incorrect scale value",
            "At most one of",
            "No command to execute",
        ]),
    ),
    (
        &["VM.log"],
        Lacks(&[
            "Invalid ",
            "Error opening log file",
            "Initialization of output",
            "Unsupported log output",
            "No tag set matches",
            "Output options for existing outputs are ignored",
        ]),
    ),
    (
        &["VM.events"],
        OpensWithout(&["The name \"", "Invalid max option"]),
    ),
    (
        &["VM.print_touched_methods"],
        OpensWithout(&["VM.print_touched_methods command requires"]),
    ),
    (
        &["VM.start_java_debugging"],
        OpensWithout(&["Debugging has not been started"]),
    ),
    (
        &["GC.run", "GC.rotate_log"],
        OpensWithout(&["Explicit GC is disabled", "Target VM does not support"]),
    ),
    (
        &["Compiler.memory"],
        OpensWithout(&["Compilation memory statistics disabled"]),
    ),
    (
        &["Compiler.CodeHeap_Analytics"],
        Lacks(&[
            "__ CodeHeapStateAnalytics: Function",
            "CodeHeapStateAnalytics: Function",
            "No aggregated",
        ]),
    ),
    (&["VM.class_hierarchy"], Speech),
    (
        &["AOT.end_recording"],
        OpensWithout(&["AOT.end_recording is unsupported", "Error"]),
    ),
    (&["System.native_heap_info"], OpensWithout(&["Error: "])),
    (&["System.trim_native_heap"], Lacks(&["Not available"])),
    (
        &["Compiler.directives_add"],
        Lacks(&[
            "Could not load file",
            "Parsing of compiler directives failed",
            "Syntax error",
        ]),
    ),
    (
        &["VM.cds"],
        Lacks(&[
            "Invalid command for VM.cds",
            "Dynamic dump is unsupported",
            "Dynamic dump: Dynamic dump is unsupported",
            "Dump dynamic should run with",
            "Dynamic dump: Dump dynamic should run with",
        ]),
    ),
    (&["System.dump_map"], Has(&["Memory map dumped to"])),
    (&["Compiler.perfmap"], Lacks(&["Warning: Failed to create"])),
    (&["JFR.start"], Has(&["Started recording", "Recording "])),
    (&["JFR.dump"], Has(&["Dumped recording"])),
    (&["JFR.stop"], Has(&["Stopped recording"])),
    (
        &["JFR.check"],
        Has(&["Recording", "No available recordings"]),
    ),
    (
        &["JFR.check"],
        Heeds {
            options: &["name"],
            reply: "No available recordings",
            reason: "there is no recording",
        },
    ),
    (
        &["JFR.configure"],
        Has(&[
            "Repository path: ",
            "Preserve repository: ",
            "Dump path: ",
            "Stack depth: ",
            "Global buffer ",
            "Thread buffer size: ",
            "Memory size: ",
            "Max chunk size: ",
            "Sample threads: ",
        ]),
    ),
    (
        &["JFR.configure"],
        Heeds {
            options: &[
                "stackdepth",
                "globalbuffercount",
                "globalbuffersize",
                "thread_buffer_size",
                "memorysize",
                "maxchunksize",
                "samplethreads",
            ],
            reply: "Current configuration",
            reason: "that option cannot be changed once JFR has started",
        },
    ),
    (&["JFR.view"], Speech),
    (
        &["JFR.view"],
        OpensWithout(&[
            "Could not ",
            "No recording data",
            "The argument '",
            "Unknown argument",
            "Option ",
            "Duplicates in",
            "Integer parsing error",
            "Boolean parsing error",
            "Parsing error",
            "Truncate must be",
            "Height must be",
            "Width must be",
            "Too many columns",
        ]),
    ),
    (&["Thread.dump_to_file"], Has(&["Created "])),
    (
        &["GC.class_stats"],
        Lacks(&["GC.class_stats command requires"]),
    ),
    (
        &[
            "ManagementAgent.start",
            "ManagementAgent.start_local",
            "ManagementAgent.stop",
        ],
        Silence,
    ),
];

/// Reads a whole reply, and gives its body if it means success.
pub fn body(pid: u32, request: &Request, reply: Reply) -> Result<Vec<u8>> {
    let status = reply.status;
    let body = reply.into_bytes()?;
    let edge = body.len().min(16 << 10);
    judge(
        pid,
        request,
        status,
        &body[..edge],
        &body[body.len() - edge..],
    )
    .map(|()| body)
}

/// Judges a reply by its status and the two ends of its body.
pub fn judge(pid: u32, request: &Request, status: i32, head: &[u8], tail: &[u8]) -> Result<()> {
    let (head, tail) = (text(head), text(tail));
    let refuse = |reason: &str| {
        Err(Error::Refused {
            operation: request.title().to_owned(),
            reason: one_line(reason),
        })
    };
    if status != 0 {
        return match head
            .trim()
            .trim_start_matches("java.lang.IllegalArgumentException: ")
        {
            "" if request.name == "load" => {
                refuse("the library could not be loaded, or has no Agent_OnAttach")
            }
            "" => refuse(&format!(
                "the JVM answered with status {status} and gave no reason"
            )),
            reason => refuse(reason),
        };
    }
    let last_line = tail.trim_end().lines().next_back().unwrap_or_default();
    if let Some(line) = [head.lines().next().unwrap_or_default(), last_line]
        .into_iter()
        .find(|line| reports_exception(line))
    {
        return refuse(line);
    }
    let has = |starts: &[&str]| head.lines().any(|line| begins(line, starts));
    let asks_for_help = request.arguments[0]
        .split(' ')
        .any(|word| matches!(word, "-h" | "-help" | "--help"))
        && has(&["Impact: ", "Syntax : "]);
    for (_, sign) in SIGNS
        .iter()
        .filter(|(titles, _)| titles.contains(&request.title()) && !asks_for_help)
    {
        let holds = match sign {
            Silence => head.trim().is_empty(),
            Speech => !head.trim().is_empty(),
            Begins(start) => head.starts_with(start),
            Has(starts) => {
                has(starts) || begins(last_line, starts) || is_inline_dump(request, &head)
            }
            Lacks(starts) => match head
                .lines()
                .chain([last_line])
                .find(|line| begins(line, starts))
            {
                Some(line) if !one_line(&head).contains(line.trim()) => return refuse(line),
                failure => failure.is_none(),
            },
            OpensWithout(starts) => !begins(head.trim_start(), starts),
            Heeds {
                options,
                reply,
                reason,
            } if head.starts_with(reply) && has_option(request, options) => {
                return refuse(reason);
            }
            Heeds { .. } => true,
            Ends(starts) if begins(last_line, starts) && !last_line.starts_with("Found one") => {
                true
            }
            Ends(_) => {
                return Err(Error::CutShort {
                    pid,
                    reason: "its last line is missing",
                });
            }
            AgentCode => match head.trim().trim_start_matches("return code: ").parse() {
                Ok(0) => true,
                Ok(code) => return refuse(&explain_agent_code(request, code)),
                Err(_) => false,
            },
        };
        if !holds {
            return refuse(if head.trim().is_empty() {
                "the JVM did not confirm it"
            } else {
                &head
            });
        }
    }
    // What `Thread.dump_to_file -` returns is cut there, without a word.
    match is_inline_dump(request, &head) && (15_990..=16_001).contains(&head.len()) {
        true => Err(Error::CutShort {
            pid,
            reason: "this command stops at 16,000 bytes; use `threaddump --virtual`",
        }),
        false => Ok(()),
    }
}

/// Whether a request failed only because this JVM does not have the command, or has it switched off.
pub fn is_not_offered(error: &Error) -> bool {
    let reasons = [
        "Unknown diagnostic command",
        "Help unavailable",
        "Native memory tracking is not enabled",
    ];
    matches!(error, Error::Refused { reason, .. } if begins(reason, &reasons))
}

fn begins(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}

fn has_option(request: &Request, keys: &[&str]) -> bool {
    request.arguments[0].split(' ').any(|word| {
        word.split_once('=')
            .is_some_and(|(key, _)| keys.contains(&key))
    })
}

fn is_inline_dump(request: &Request, head: &str) -> bool {
    request.title() == "Thread.dump_to_file"
        && head.starts_with(|c: char| c == '{' || c.is_ascii_digit())
}

/// JDK 25 appends an exception to whatever the command has printed: `Static dump: java.io.IOException: ...`.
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

fn one_line(reason: &str) -> String {
    let lines = reason
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("Dumping heap to "));
    lines
        .take(6)
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(1000)
        .collect()
}
