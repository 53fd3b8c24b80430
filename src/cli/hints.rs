//! What a user of the command line can do about a failure.

use crate::attach::verdict::INLINE_DUMP_IS_CUT;
use crate::error::Error;
use crate::formats::unread_form::UnreadForm;
use crate::process::listing::are_others_hidden;
use crate::transfer::heap::COULD_BE_FROZEN;

const FORCE: &str =
    "`threaddump --force`, `dumpheap --force` and `printflag --force` read its memory instead";

pub fn hint(error: &Error) -> Option<String> {
    let remedy = remedy(error);
    if !error.memory_would_answer() {
        return remedy;
    }
    match remedy {
        Some(remedy) => Some(format!("{remedy}; {FORCE}")),
        None => Some(FORCE.into()),
    }
}

fn remedy(error: &Error) -> Option<String> {
    use Error::*;
    Some(match error {
        NotJvm { children, .. } if !children.is_empty() => {
            let pids: Vec<_> = children.iter().map(u32::to_string).collect();
            format!("it has a JVM child: use pid {}", pids.join(" or "))
        }
        NoMatch { .. } if are_others_hidden() => {
            "/proc is mounted with hidepid, so run as root or as the JVM's user".into()
        }
        NoWayIn { attach, memory } => return remedy(attach).or_else(|| remedy(memory)),
        NoStacks { cause, .. } => return remedy(cause),
        Hidden { .. } => "run as root, or as the JVM's user".into(),
        FixedFlag { .. } => "`printflag --writable` lists those that can".into(),
        CutShort { reason: INLINE_DUMP_IS_CUT, .. } => "use `threaddump --virtual`".into(),
        NoSpareThread { .. } | NoRoomForJava { .. } => "raise that limit".into(),
        NoProcess { .. } | NotJvm { .. } | NoVm { .. } | NoMatch { .. } => {
            "`rattach ps` lists the running JVMs".into()
        }
        Ambiguous { .. } => "give a pid, or more of the name".into(),
        WrongUser {
            theirs: (uid, gid), ..
        } => format!("run as root, or as uid {uid} and gid {gid}"),
        Unreachable { .. } => {
            "run as root with that capability (docker: --cap-add SYS_PTRACE)".into()
        }
        PtraceDenied { .. } => "run as root with that capability (docker: --cap-add SYS_PTRACE), \
                or as the JVM's user where kernel.yama.ptrace_scope is 0"
            .into(),
        OpenJ9 { .. } => "use the jcmd that comes with OpenJ9".into(),
        Stopped { pid } => format!("resume it with `kill -CONT {pid}`"),
        Frozen { .. } => "thaw it, for instance with `docker unpause`".into(),
        Disabled { .. } | ReducedSignals { .. } => "restart it without that option".into(),
        ForeignHandler { .. } => "start the JVM with -XX:+StartAttachListener".into(),
        UnknownHandler { .. } => {
            "add --signal if you know that it leaves SIGQUIT to the JVM".into()
        }
        HeapMayBeFull { .. } => {
            "run with the right to ptrace, so that rattach can look, or add --signal to take the risk"
                .into()
        }
        NotReady { .. } => "if it is starting, use --wait".into(),
        NoSocket { .. } => {
            "drop --no-signal, or start the JVM with -XX:+StartAttachListener".into()
        }
        UnusableTemp { .. } => "give the JVM a writable directory there, with free inodes".into(),
        Obstructed { .. } => "remove that file".into(),
        ForeignSocket { .. } => {
            "two JVMs with the same pid share that directory: give each its own".into()
        }
        UnsafeVirtualDump { .. } => {
            "with the right to read its memory, as root has, rattach lists them safely; \
                `jcmd Thread.dump_to_file FILE` lists them all, at that risk"
                .into()
        }
        NoStagingRoom { why: COULD_BE_FROZEN, .. } => {
            "add --risk-freeze, with or without --force, if nothing will pause rattach's container, or name a directory of the JVM that has room with `setflag HeapDumpPath DIR`".into()
        }
        NoStagingRoom { .. } => {
            "`dumpheap --force` needs no room there; or name one of its directories that has room with `setflag HeapDumpPath DIR`".into()
        }
        HeapTooLarge { .. } => {
            "run `rattach analyze FILE` on a machine with more memory; `dumpheap` writes that file".into()
        }
        DumpAbandoned { .. } => "the pause of `dumpheap --force` does not wait for the disk".into(),
        CouldBeFrozen { .. } => "add --risk-freeze if nothing will pause rattach's container".into(),
        PauseTooLong { .. } => "allow more with --max-pause, or give rattach more CPU".into(),
        NoMoment { .. } => "wait longer with --timeout".into(),
        NoCounters { .. } => "`jcmd GC.heap_info` shows the heap without them".into(),
        HandshakeTimeout {
            trigger: Some(trigger),
            ..
        } => {
            format!(
                "{} stays, so that the signal does no harm when it recovers",
                trigger.display()
            )
        }
        ListenerTimeout { .. } | ReplyTimeout { .. } => {
            "it may be busy with another request or stuck before a safepoint".into()
        }
        UnknownFlag {
            similar: Some(name),
            ..
        } => format!("did you mean {name}?"),
        CoreNeedsFile { .. } => {
            "give --root a directory that has the JVM's own file at the path that it had, \
                such as its container's image"
                .into()
        }
        NoThreadDump { what: Some(what), .. } => remedy_for_file(what)?.into(),
        Exists { .. } => "choose another name; dumpheap also takes --overwrite".into(),
        _ => return None,
    })
}

fn remedy_for_file(what: &str) -> Option<&'static str> {
    if what == UnreadForm::NULS.words() {
        Some("it may be UTF-16 without a byte-order mark: `iconv -f UTF-16LE -t UTF-8` converts it")
    } else if what == UnreadForm::RECORDING.words() {
        Some("`jfr print --events jdk.ThreadDump FILE | rattach analyze -` reads its dumps")
    } else if what == UnreadForm::ELF.words() {
        Some("for a core, run `rattach --core FILE analyze`")
    } else if what.starts_with("packed with") {
        Some("unpack it first; gzip, tar and zip need no unpacking")
    } else {
        None
    }
}
