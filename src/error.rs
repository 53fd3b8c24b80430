//! The library's one error type.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

/// The result of every fallible call in this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `Display` names the cause.
///
/// Messages may quote the target, so escape them before they reach a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each variant's message is its documentation.
pub enum Error {
    #[error("no such process: {pid}")]
    #[non_exhaustive]
    NoProcess { pid: u32 },
    #[error("process {pid} has exited")]
    #[non_exhaustive]
    Exited { pid: u32 },
    #[error("process {pid} ({name}) is not a JVM")]
    #[non_exhaustive]
    NotJvm {
        pid: u32,
        name: String,
        children: Vec<u32>,
    },
    #[error("process {pid} has loaded libjvm.so but is not running a JVM")]
    #[non_exhaustive]
    NoVm { pid: u32 },
    #[error("no JVM has a main class or jar that matches '{name}'")]
    #[non_exhaustive]
    NoMatch { name: String },
    #[error("'{name}' matches several JVMs: {}", list(matches))]
    #[non_exhaustive]
    Ambiguous {
        name: String,
        matches: Vec<(u32, String)>,
    },

    #[error("permission denied: process {pid} runs as uid {} gid {}, and you are uid {} gid {}",
        theirs.0, theirs.1, ours.0, ours.1)]
    #[non_exhaustive]
    WrongUser {
        pid: u32,
        theirs: (u32, u32),
        ours: (u32, u32),
    },
    #[error(
        "permission denied: process {pid} belongs to another user, and /proc is mounted with hidepid"
    )]
    #[non_exhaustive]
    Hidden { pid: u32 },
    #[error("permission denied: looking inside process {pid} needs CAP_SYS_PTRACE")]
    #[non_exhaustive]
    Unreachable { pid: u32 },
    #[error("permission denied: reading the memory of process {pid} needs CAP_SYS_PTRACE{}",
        ptrace_scope.map(|level| format!(", as kernel.yama.ptrace_scope is {level}")).unwrap_or_default())]
    #[non_exhaustive]
    PtraceDenied { pid: u32, ptrace_scope: Option<u8> },
    #[error(
        "cannot stop the threads of process {pid}: another tool is tracing it, or seccomp forbids ptrace"
    )]
    #[non_exhaustive]
    CannotStop { pid: u32 },

    #[error("process {pid} is an OpenJ9 JVM, which is not supported")]
    #[non_exhaustive]
    OpenJ9 { pid: u32 },
    #[error("process {pid} is stopped")]
    #[non_exhaustive]
    Stopped { pid: u32 },
    #[error("process {pid} is frozen by its cgroup ({})", control.display())]
    #[non_exhaustive]
    Frozen { pid: u32, control: PathBuf },
    #[error("attach is disabled in JVM {pid} by -XX:+DisableAttachMechanism")]
    #[non_exhaustive]
    Disabled { pid: u32 },
    #[error("JVM {pid} runs with -Xrs and has lost its attach socket, which cannot be recovered")]
    #[non_exhaustive]
    ReducedSignals { pid: u32 },
    #[error(
        "JVM {pid} is not ready for SIGQUIT: it is starting, shutting down or running with -Xrs"
    )]
    #[non_exhaustive]
    NotReady { pid: u32 },
    #[error(
        "SIGQUIT would not reach JVM {pid}: native code in its process has installed another handler"
    )]
    #[non_exhaustive]
    ForeignHandler { pid: u32 },
    #[error(
        "JVM {pid} is embedded in {host}, which may exit on SIGQUIT, and only ptrace could tell"
    )]
    #[non_exhaustive]
    UnknownHandler { pid: u32, host: String },
    #[error("JVM {pid} has no attach socket yet, and signalling it is not allowed")]
    #[non_exhaustive]
    NoSocket { pid: u32 },
    #[error("JVM {pid} would exit if it could not start its attach thread, and {shortage}")]
    #[non_exhaustive]
    NoSpareThread { pid: u32, shortage: String },
    #[error(
        "this request runs Java code, whose failure could end JVM {pid} or break its classes, and {shortage}"
    )]
    #[non_exhaustive]
    NoRoomForJava { pid: u32, shortage: String },
    #[error("JVM {pid} cannot open its attach socket: {reason}")]
    #[non_exhaustive]
    CannotListen { pid: u32, reason: String },
    #[error(
        "JVM {pid} would die if an attach found its heap full, and the heap cannot be seen: {sign}"
    )]
    #[non_exhaustive]
    HeapMayBeFull { pid: u32, sign: String },
    #[error("JVM {pid} has lost its attach socket, which Java {version} cannot make again")]
    #[non_exhaustive]
    SocketLost { pid: u32, version: String },
    #[error(
        "the pid that JVM {pid} has in its container is unknown: this kernel does not tell, and it has no /proc"
    )]
    #[non_exhaustive]
    UnknownInnerPid { pid: u32 },
    #[error("JVM {pid} cannot use its {}: {reason}", dir.display())]
    #[non_exhaustive]
    UnusableTemp {
        pid: u32,
        dir: PathBuf,
        reason: String,
    },
    #[error("{} of JVM {pid} is in the way of attach: it is {what}", path.display())]
    #[non_exhaustive]
    Obstructed {
        pid: u32,
        path: PathBuf,
        what: String,
    },
    #[error("{} belongs to another process ({}), not to JVM {pid}", path.display(),
        owner.map_or("in another pid namespace".into(), |owner| format!("pid {owner}")))]
    #[non_exhaustive]
    ForeignSocket {
        pid: u32,
        path: PathBuf,
        owner: Option<u32>,
    },
    #[error(
        "listing its virtual threads can crash JVM {pid}: Java {version} has the bug JDK-8364343{}",
        .memory.as_ref().map(|memory| format!("; and {memory}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    UnsafeVirtualDump {
        pid: u32,
        version: String,
        /// Why they could not be read from its memory instead.
        memory: Option<Box<Error>>,
    },
    #[error("JVM {pid} has no virtual threads")]
    #[non_exhaustive]
    NoVirtualThreads { pid: u32 },
    #[error("JVM {pid} publishes no counters: {reason}")]
    #[non_exhaustive]
    NoCounters { pid: u32, reason: String },
    #[error("cannot read the memory of JVM {pid}: {what}")]
    #[non_exhaustive]
    UnknownLayout { pid: u32, what: String },
    #[error("cannot dump the heap of JVM {pid} from its memory: {reason}")]
    #[non_exhaustive]
    NoHeapDump { pid: u32, reason: String },

    #[error("timed out after {}: JVM {pid} did not open its attach socket: {cause}", brief(*waited))]
    #[non_exhaustive]
    HandshakeTimeout {
        pid: u32,
        waited: Duration,
        cause: String,
        trigger: Option<PathBuf>,
    },
    #[error("timed out after {}: JVM {pid} is not answering; the request was not sent", brief(*waited))]
    #[non_exhaustive]
    ListenerTimeout { pid: u32, waited: Duration },
    #[error("timed out after {}: JVM {pid} has not answered {operation}, which may still run", brief(*waited))]
    #[non_exhaustive]
    ReplyTimeout {
        pid: u32,
        waited: Duration,
        operation: String,
    },
    #[error("timed out after {}: the memory of JVM {pid} has not been read to the end", brief(*waited))]
    #[non_exhaustive]
    MemoryTimeout { pid: u32, waited: Duration },
    #[error("the heap dump needs a pause of more than {limit:?}, so JVM {pid} was released")]
    #[non_exhaustive]
    PauseTooLong { pid: u32, limit: Duration },
    #[error("timed out after {}: JVM {pid} gave no moment for a heap dump: {reason}", brief(*waited))]
    #[non_exhaustive]
    NoMoment {
        pid: u32,
        waited: Duration,
        reason: String,
    },
    #[error("{attach}; and {memory}")]
    #[non_exhaustive]
    NoWayIn {
        attach: Box<Error>,
        memory: Box<Error>,
    },
    #[error("interrupted")]
    Interrupted,

    #[error("{operation} failed: {reason}")]
    #[non_exhaustive]
    Refused { operation: String, reason: String },
    #[error("a walk over {} of heap could pause the JVM for more than 50 ms, and was not asked for", ByteSize(*heap_used))]
    #[non_exhaustive]
    WouldPause { heap_used: u64 },
    #[error(
        "rattach could be frozen by cgroup v1 while it holds JVM {pid}, which nothing could then release"
    )]
    #[non_exhaustive]
    CouldBeFrozen { pid: u32 },
    #[error("setflag failed: flag '{name}' cannot be changed while the JVM runs")]
    #[non_exhaustive]
    FixedFlag { name: String },
    #[error("no such flag '{name}'")]
    #[non_exhaustive]
    UnknownFlag {
        name: String,
        similar: Option<String>,
    },
    #[error("no such property '{key}'")]
    #[non_exhaustive]
    UnknownProperty { key: String },
    #[error("the agent {} was not loaded: {reason}", path.display())]
    #[non_exhaustive]
    AgentFailed { path: PathBuf, reason: String },
    #[error("the heap dump is too large to analyse here: {reason}")]
    #[non_exhaustive]
    HeapTooLarge { reason: String },
    #[error("{what} is malformed: {reason}")]
    #[non_exhaustive]
    Malformed { what: &'static str, reason: String },

    #[error("{0}")]
    BadArgument(String),
    #[error("an argument of {bytes} bytes is over this JVM's limit of {limit} bytes")]
    #[non_exhaustive]
    TooLong { bytes: usize, limit: usize },
    #[error("cannot use {}: {}", path.display(), plain(cause))]
    #[non_exhaustive]
    BadFile { path: PathBuf, cause: io::Error },
    #[error("{} already exists", path.display())]
    #[non_exhaustive]
    Exists { path: PathBuf },
    #[error("{} holds no thread dump{}", path.display(), what.map(|what| format!(" that can be read: it is {what}")).unwrap_or_default())]
    #[non_exhaustive]
    NoThreadDump {
        path: PathBuf,
        /// What it is instead, if that is known.
        what: Option<&'static str>,
    },
    #[error("cannot read the core {}: {reason}", path.display())]
    #[non_exhaustive]
    BadCore { path: PathBuf, reason: String },
    #[error("the core needs {}: {reason}", path.display())]
    #[non_exhaustive]
    CoreNeedsFile { path: PathBuf, reason: String },

    #[error("JVM {pid} died before its reply ended, so the output may be truncated")]
    #[non_exhaustive]
    Died { pid: u32 },
    #[error("the reply of JVM {pid} was cut short: {reason}")]
    #[non_exhaustive]
    CutShort { pid: u32, reason: &'static str },
    #[error("{} has no stacks: {cause}", path.display())]
    #[non_exhaustive]
    NoStacks { path: PathBuf, cause: Box<Error> },
    #[error("no room for the heap dump in {place}: it needs about {}, and {} is free", ByteSize(*needed), ByteSize(*free))]
    #[non_exhaustive]
    NoRoom {
        place: String,
        needed: u64,
        free: u64,
    },
    #[error("no room for the heap dump in the directories of JVM {pid}, which must write it there first because {why}: \
        it needs about {}, and {} can be spared", ByteSize(*needed), ByteSize(*free))]
    #[non_exhaustive]
    NoStagingRoom {
        pid: u32,
        why: &'static str,
        needed: u64,
        free: u64,
    },
    #[error(
        "the heap dump was given up so that JVM {pid} could run on: rattach or its disk was held up for seconds"
    )]
    #[non_exhaustive]
    DumpAbandoned { pid: u32 },
    #[error("cannot write the output: {}", plain(.0))]
    Output(io::Error),
    #[error("cannot {action}: {}", plain(cause))]
    #[non_exhaustive]
    System { action: String, cause: io::Error },
}

/// The classes of failure that a script can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The JVM refused, or the operation failed in it.
    Failed,
    /// An argument or input file cannot be used.
    Usage,
    /// There is no such JVM.
    NoJvm,
    /// The caller lacks the rights.
    Permission,
    /// The JVM exists but cannot be attached.
    Unattachable,
    /// A deadline passed.
    Timeout,
    /// Output was lost: a write failed, or the JVM died or cut its reply.
    LostOutput,
    /// The call was [cancelled](crate::Cancel).
    Interrupted,
}

impl Error {
    /// The class of this failure.
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            NoProcess { .. } | Exited { .. } | NotJvm { .. } | NoVm { .. } => ErrorKind::NoJvm,
            NoMatch { .. } | Ambiguous { .. } => ErrorKind::NoJvm,
            WrongUser { .. } | Hidden { .. } | Unreachable { .. } | PtraceDenied { .. } => {
                ErrorKind::Permission
            }
            CannotStop { .. } => ErrorKind::Permission,
            OpenJ9 { .. }
            | Stopped { .. }
            | Frozen { .. }
            | Disabled { .. }
            | ReducedSignals { .. }
            | NotReady { .. }
            | ForeignHandler { .. }
            | UnknownHandler { .. }
            | NoSocket { .. }
            | NoSpareThread { .. }
            | NoRoomForJava { .. }
            | CannotListen { .. }
            | HeapMayBeFull { .. }
            | SocketLost { .. }
            | UnknownInnerPid { .. }
            | UnusableTemp { .. }
            | Obstructed { .. }
            | ForeignSocket { .. }
            | UnsafeVirtualDump { .. }
            | NoVirtualThreads { .. }
            | NoCounters { .. }
            | NoHeapDump { .. }
            | UnknownLayout { .. } => ErrorKind::Unattachable,
            HandshakeTimeout { .. }
            | ListenerTimeout { .. }
            | ReplyTimeout { .. }
            | MemoryTimeout { .. } => ErrorKind::Timeout,
            PauseTooLong { .. } | NoMoment { .. } => ErrorKind::Timeout,
            NoWayIn { attach, .. } => attach.kind(),
            Interrupted => ErrorKind::Interrupted,
            Refused { .. }
            | UnknownFlag { .. }
            | UnknownProperty { .. }
            | AgentFailed { .. }
            | Malformed { .. } => ErrorKind::Failed,
            WouldPause { .. } | FixedFlag { .. } | HeapTooLarge { .. } => ErrorKind::Failed,
            CouldBeFrozen { .. } => ErrorKind::Failed,
            BadArgument(_)
            | TooLong { .. }
            | BadFile { .. }
            | Exists { .. }
            | BadCore { .. }
            | CoreNeedsFile { .. }
            | NoThreadDump { .. } => ErrorKind::Usage,
            Died { .. } | CutShort { .. } | NoStacks { .. } | Output(_) => ErrorKind::LostOutput,
            NoRoom { .. } | NoStagingRoom { .. } | DumpAbandoned { .. } => ErrorKind::LostOutput,
            System { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => {
                ErrorKind::Permission
            }
            System { .. } => ErrorKind::Failed,
        }
    }

    /// Whether a command that can read memory should now do so by itself. With `no_signal` the
    /// caller has said to use a socket or fail.
    pub(crate) fn calls_for_memory(&self) -> bool {
        self.memory_would_answer() && !matches!(self, Self::NoSocket { .. })
    }

    /// Whether this is a live HotSpot JVM that cannot answer, so that only its memory can.
    pub(crate) fn memory_would_answer(&self) -> bool {
        use Error::*;
        match self {
            OpenJ9 { .. } => false,
            // The JVM can still be asked other things.
            NoCounters { .. } | UnsafeVirtualDump { .. } | NoRoomForJava { .. } => false,
            // Its memory has been tried.
            NoVirtualThreads { .. } | NoHeapDump { .. } => false,
            UnknownLayout { .. } | MemoryTimeout { .. } | NoWayIn { .. } => false,
            PauseTooLong { .. } | NoMoment { .. } => false,
            _ => matches!(self.kind(), ErrorKind::Timeout | ErrorKind::Unattachable),
        }
    }
}

/// Names the action that a failed system call was part of.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::System {
            action: action.to_string(),
            cause: cause.into(),
        })
    }
}

/// An I/O error's words, without the errno.
pub(crate) fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error")
        .next()
        .unwrap_or_default()
        .to_owned()
}

fn brief(duration: Duration) -> String {
    format!("{:.1}s", duration.as_secs_f64())
}

fn list(matches: &[(u32, String)]) -> String {
    let entries: Vec<_> = matches
        .iter()
        .map(|(pid, main)| format!("{pid} ({main})"))
        .collect();
    entries.join(", ")
}
