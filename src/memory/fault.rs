//! What can go wrong inside the reader.

use super::vm::Vm;
use crate::error::Error;

/// Why one read or one walk cannot go on. A stack that ends early is printed with this text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a pointer leads to no memory")]
    Unmapped,
    #[error("a string has no end")]
    EndlessString,
    #[error("the time is up")]
    OutOfTime,

    #[error("an object has moved")]
    ObjectMoved,
    #[error("a map is too large or has no end")]
    MapTooLarge,
    #[error("a name is damaged")]
    DamagedSymbol,
    #[error("a class is damaged")]
    DamagedKlass,
    #[error("a frame has no valid method")]
    InvalidMethod,

    #[error("a return address is in no known code")]
    UnknownCode,
    #[error("a return address is not after a call")]
    NoPcDesc,
    #[error("debug information is damaged")]
    DamagedDebugInfo,
    #[error("a frame's place in its method is not valid")]
    InvalidBci,
    #[error("a frame lies outside the stack")]
    OutsideStack,
    #[error("a stub has no frame")]
    FramelessStub,
    #[error("the carrier's frames were not found")]
    NoCarrier,
    #[error("the thread was entering or leaving a method")]
    BetweenFrames,
    #[error("the thread was entering or leaving a method, so its innermost frames may be missing")]
    HalfBuiltFrame,
    #[error("it is deeper than the JVM's MaxJavaStackTraceDepth")]
    TooDeep,
    #[error("the virtual thread's older frames are on the heap")]
    FramesOnHeap,
    #[error("the virtual thread was moving to or from a carrier")]
    Mounting,
    #[error("its VirtualThread has a layout that is unknown to rattach")]
    UnknownVirtualThread,
    #[error("a ThreadContainer has a layout that is unknown to rattach")]
    UnknownContainer,

    #[error("the thread has ended")]
    ThreadEnded,
    #[error("the thread is not on its own stack")]
    ForeignStack,
    #[error("the thread would not hold still")]
    RestlessThread,
    #[error(
        "it is running, and ptrace may not stop it: is a debugger attached, or ptrace forbidden by seccomp?"
    )]
    CannotStop,
    #[error("it is running, and did not stop in time")]
    DidNotStop,
}

/// Why a whole reading fails.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Something that every JVM has could not be read.
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Source(#[from] Error),

    #[error("it has no libjvm.so")]
    NoLibjvm,
    #[error("its libjvm.so is not a 64-bit ELF library")]
    NotElf,
    #[error("its libjvm.so does not export HotSpot's tables")]
    NoTables,
    #[error("its tables are damaged")]
    DamagedTables,
    #[error("its tables have no end")]
    EndlessTables,
    /// The tables have none of these `|`-separated names.
    #[error("its layout is unknown to rattach, having no {}", .0.replace('|', " or "))]
    NotInTables(String),
    #[error("its ZGC has a layout that is unknown to rattach")]
    UnknownZgc,
    #[error("its collector has spaces that are unknown to rattach")]
    UnknownSpaces,
    #[error("a flag has an unknown type")]
    UnknownFlagType,
    #[error("stacks can be read on x86-64 and aarch64 only")]
    UnknownArchitecture,

    #[error("it has not made its heap yet")]
    NoHeap,
    #[error("it has no list of threads that holds still")]
    RestlessThreadList,
    #[error("its heap would not hold still")]
    RestlessHeap,
}

impl Failure {
    pub fn no_heap_dump(vm: &Vm, reason: impl Into<String>) -> Self {
        Self::Source(Error::NoHeapDump {
            pid: vm.source.pid(),
            reason: reason.into(),
        })
    }

    /// The dump of this JVM is larger than any that rattach keeps.
    pub fn too_large(pid: u32) -> Self {
        let reason = "rattach stops at 2 GiB";
        Self::Source(Error::CutShort { pid, reason })
    }
}
