//! Whether a JVM has the memory and descriptors that serving us would take.
//!
//! An OutOfMemoryError that we cause ends a JVM that has `-XX:+ExitOnOutOfMemoryError`. In any
//! other, a class that fails to initialise stays unusable, for the application too.
//! `Properties.store` alone loads the time zones and the locale data.

use bytesize::ByteSize;

use super::{Call, Preflight};
use crate::detect::Runtime;
use crate::detect::safepoint::{self, Safepoint};
use crate::error::{Error, Result};
use crate::formats::heap_info;
use crate::formats::heap_room::{self, HeapRoom};
use crate::formats::perfdata::Counters;
use crate::formats::size::parse_size;
use crate::memory::Reader;

/// The listener's thread object takes a few kilobytes. The rest is for the counters' lag.
const LISTENER_HEAP: u64 = 256 << 10;
const JAVA_HEAP: u64 = 4 << 20;
const JAVA_METASPACE: u64 = 4 << 20;
/// A waiting listener has reserved one descriptor, which looks free.
const JAVA_DESCRIPTORS: u64 = 4;
/// No healthy JVM has spent this much of its CPU time in the pauses of collections.
const DESPERATE_GC_SHARE: f64 = 0.4;

/// What is known of the room in a heap.
enum Sight {
    Seen(HeapRoom),
    /// The memory cannot be read, and the counters may show more room than there is.
    Doubtful(HeapRoom, Counters),
    Unseen,
}

/// Fails if the heap has no room for the listener, whose start would then run several full
/// collections in vain. A JVM that would die of that is not given the benefit of the doubt.
pub fn ensure_heap_for_listener(preflight: &Preflight) -> Result<()> {
    let pid = preflight.pid();
    let sight = look_at_heap(preflight, LISTENER_HEAP);
    if let Some(reason) = sight.shortage(LISTENER_HEAP) {
        return Err(Error::CannotListen { pid, reason });
    }
    if dies_of_full_heap(preflight.runtime())
        && !preflight.options.signal_unchecked
        && let Some(sign) = sight.sign_of_shortage(preflight)
    {
        return Err(Error::HeapMayBeFull { pid, sign });
    }
    Ok(())
}

/// The words for a heap that is so full that it explains why no listener has started.
pub fn explain_by_heap(preflight: &Preflight) -> Option<String> {
    let sight = look_at_heap(preflight, LISTENER_HEAP);
    // A collector gives up well before the last byte is used.
    let tenth = sight.room().map_or(0, |room| room.max / 10);
    sight.shortage(tenth).or_else(|| {
        let sign = sight.sign_of_shortage(preflight)?;
        Some(format!("its heap is full, it seems: {sign}"))
    })
}

/// Whether an OutOfMemoryError would end the JVM, or run a command that usually does.
pub fn dies_of_full_heap(runtime: &Runtime) -> bool {
    let launch = &runtime.launch;
    launch.enables("ExitOnOutOfMemoryError")
        || launch.enables("CrashOnOutOfMemoryError")
        || launch.value("-XX:OnOutOfMemoryError=").is_some()
}

/// Fails unless the JVM can run Java code for us, and load the classes for that.
pub fn ensure_room_for_java(call: &Call) -> Result<()> {
    let preflight = call.client.preflight()?;
    let refuse = |shortage| {
        Err(Error::NoRoomForJava {
            pid: preflight.pid(),
            shortage,
        })
    };
    if let Err(shortage) = preflight
        .target_fs()?
        .ensure_spare_descriptors(JAVA_DESCRIPTORS)
    {
        return refuse(shortage.to_string());
    }
    if let Some(shortage) = look_at_heap(&preflight, JAVA_HEAP).shortage(JAVA_HEAP) {
        return refuse(shortage);
    }
    match metaspace_shortage(call, preflight.runtime())? {
        Some(shortage) => refuse(shortage),
        None => Ok(()),
    }
}

/// Reads memory only if the counter file leaves doubt, which spares most JVMs that reading.
fn look_at_heap(preflight: &Preflight, needed: u64) -> Sight {
    let from_counters = |counters: &Counters| match HeapRoom::from_counters(counters) {
        Some(room) if heap_room::may_hide_shortage(counters, needed + LISTENER_HEAP) => {
            Sight::Doubtful(room, counters.clone())
        }
        Some(room) => Sight::Seen(room),
        None => Sight::Unseen,
    };
    let file = preflight.runtime().counters.as_ref();
    let sight = file.map_or(Sight::Unseen, from_counters);
    if matches!(sight, Sight::Seen(_)) {
        return sight;
    }
    let memory = &preflight.client.memory;
    if let Some(room) = memory.glance(Reader::heap_room) {
        return Sight::Seen(room);
    }
    // The tables do not describe the spaces of every collector.
    if file.is_none()
        && let Some(counters) = memory.glance(Reader::counters).flatten()
    {
        return from_counters(&counters);
    }
    sight
}

impl Sight {
    fn room(&self) -> Option<&HeapRoom> {
        match self {
            Self::Seen(room) | Self::Doubtful(room, _) => Some(room),
            Self::Unseen => None,
        }
    }

    fn shortage(&self, needed: u64) -> Option<String> {
        let room = self.room().filter(|room| room.lacks(needed))?;
        Some(format!("its heap is full, with {room}"))
    }

    /// What suggests that a heap is full whose room cannot be seen.
    fn sign_of_shortage(&self, preflight: &Preflight) -> Option<String> {
        match self {
            Self::Seen(_) => None,
            Self::Doubtful(room, counters) => {
                let sign = heap_room::sign_of_shortage(counters)?;
                Some(format!("{sign}, with {room}"))
            }
            Self::Unseen => {
                let share = safepoint::share_of_cpu(preflight.process)?;
                if share >= DESPERATE_GC_SHARE {
                    let percent = share * 100.0;
                    return Some(format!("collections took {percent:.0}% of its CPU time"));
                }
                let now = safepoint::observe(preflight.target_fs().ok()?).ok()?;
                (now == Safepoint::Working).then(|| "it is busy collecting".into())
            }
        }
    }
}

/// The counters have the metaspace only as of the last collection, so the JVM is asked.
fn metaspace_shortage(call: &Call, runtime: &Runtime) -> Result<Option<String>> {
    let limit = runtime
        .launch
        .value("-XX:MaxMetaspaceSize=")
        .and_then(parse_size);
    let Some(Ok(limit)) = limit.map(u64::try_from) else {
        return Ok(None);
    };
    // From JDK 25 on, the first command leaves the metaspace out.
    for command in ["GC.heap_info", "VM.metaspace basic"] {
        let reply = match call.brief().text("jcmd", &[command]) {
            Err(Error::Refused { .. }) => continue,
            reply => reply?,
        };
        if let Some(used) = heap_info::metaspace_used(&reply) {
            let is_short = used.saturating_add(JAVA_METASPACE) > limit;
            let (used, limit) = (ByteSize(used), ByteSize(limit));
            return Ok(is_short.then(|| format!("{used} of its {limit} of metaspace are in use")));
        }
    }
    Ok(None)
}
