//! Whether a JVM has the memory and descriptors that serving us would take.
//!
//! An OutOfMemoryError that we cause ends a JVM that has `-XX:+ExitOnOutOfMemoryError`. In any
//! other, a class that fails to initialise stays unusable, for the application too.
//! `Properties.store` alone loads the time zones and the locale data.

use bytesize::ByteSize;

use super::{Call, Preflight};
use crate::detect::Runtime;
use crate::error::{Error, Result};
use crate::formats::heap_info;
use crate::formats::perfdata::Counters;
use crate::formats::size::parse_size;
use crate::formats::stats::Stats;
use crate::memory::Reader;

/// The listener's thread object takes a few kilobytes. The rest is for the counters' lag.
const LISTENER_HEAP: u64 = 256 << 10;
const JAVA_HEAP: u64 = 4 << 20;
const JAVA_METASPACE: u64 = 4 << 20;
/// A waiting listener has reserved one descriptor, which looks free.
const JAVA_DESCRIPTORS: u64 = 4;

/// Fails if the heap may have no room for the listener, whose start would then run several full
/// collections in vain.
pub fn ensure_heap_for_listener(preflight: &Preflight) -> Result<()> {
    match heap_shortage(preflight, LISTENER_HEAP) {
        Some(reason) => Err(Error::CannotListen {
            pid: preflight.pid(),
            reason,
        }),
        None => Ok(()),
    }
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
    if let Some(shortage) = heap_shortage(&preflight, JAVA_HEAP) {
        return refuse(shortage);
    }
    match metaspace_shortage(call, preflight.runtime())? {
        Some(shortage) => refuse(shortage),
        None => Ok(()),
    }
}

/// The words for a heap that is full.
pub fn describe_full_heap(used: u64, max: u64) -> String {
    format!(
        "its heap is full, with {} of {} in use",
        ByteSize(used),
        ByteSize(max)
    )
}

fn heap_shortage(preflight: &Preflight, needed: u64) -> Option<String> {
    let counters = match &preflight.runtime().counters {
        Some(counters) => counters,
        None => &preflight.client.memory.glance(Reader::counters)??,
    };
    let mut stats = Stats::from(counters);
    // Eden may have filled up since the collection that the counters tell of. It matters only if
    // the old generation cannot take what we need, which spares most JVMs this reading.
    if stats.has_stale_heap()
        && old_free(counters) < needed + LISTENER_HEAP
        && let Some(usage) = preflight.client.memory.glance(Reader::heap_usage)
    {
        stats.update_heap(&usage);
    }
    let (used, max) = (stats.heap_used?, stats.heap_max?);
    let free = max
        .saturating_sub(used)
        .saturating_sub(unusable_bytes(counters, max));
    // A tiny heap never has much free.
    (free < needed.min(max / 4)).then(|| describe_full_heap(used, max))
}

fn old_free(counters: &Counters) -> u64 {
    let figure = |name| {
        counters
            .number(&format!("sun.gc.generation.1.{name}"))
            .unwrap_or(0)
    };
    u64::try_from(figure("maxCapacity").saturating_sub(figure("space.0.used"))).unwrap_or(0)
}

/// The part of a heap's free space that cannot take new objects.
fn unusable_bytes(counters: &Counters, max: u64) -> u64 {
    if counters.text("sun.gc.policy.name") == Some("GarbageFirst") {
        // G1 allocates in whole regions, and leaves a few partly filled (heapRegionBounds.hpp).
        let region = (max / 2048).clamp(1 << 20, 32 << 20);
        return 3 * region;
    }
    let survivor = |space: u8, figure: &str| {
        let bytes = counters.number(&format!("sun.gc.generation.0.space.{space}.{figure}"));
        u64::try_from(bytes.unwrap_or(0)).unwrap_or(0)
    };
    let free_in = |space| survivor(space, "capacity").saturating_sub(survivor(space, "used"));
    free_in(1).saturating_add(free_in(2))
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
