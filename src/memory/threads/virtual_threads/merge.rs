//! Putting the virtual threads among the platform threads, so that each appears once.

use foldhash::{HashMap, HashSet};

use super::census::Census;
use super::reading::{FIRST_METHOD, Reading};
use super::states::Phase;
use crate::memory::fault::{Failure, Fault};
use crate::memory::stack::{Trace, Walker};
use crate::memory::threads::locks::Locks;
use crate::memory::threads::object::ThreadObject;
use crate::memory::threads::owners::{MonitorOwner, OwnerMarks};
use crate::memory::threads::reader::ThreadReader;
use crate::memory::threads::status::RUNNABLE;
use crate::memory::threads::thread::JavaThread;
use crate::memory::vm::Vm;

/// `Thread.NORM_PRIORITY`, which every virtual thread has.
const PRIORITY: u64 = 5;

/// Adds the virtual threads to `threads`: the mounted ones, and then the others by their ids.
/// The readings were made before those of the platform threads.
pub fn add(
    reader: &ThreadReader,
    census: &mut Census,
    threads: &mut Vec<JavaThread>,
    mut readings: HashMap<u64, Box<Reading>>,
) -> Result<(), Failure> {
    let vm = reader.vm;
    let mut with_older_frames = HashSet::default();
    for carrier in threads.iter().filter(|carrier| lacks_older_frames(carrier)) {
        with_older_frames.extend(carrier.carrying());
    }
    let mut later = HashMap::default();
    if !with_older_frames.is_empty() {
        later = census.read(Some(&with_older_frames))?.readings;
    }

    let mut mounted = Vec::new();
    for carrier in threads.iter_mut() {
        let Some(id) = carrier.carrying() else {
            continue;
        };
        if !readings
            .get(&id)
            .is_some_and(|found| carries(carrier, found))
        {
            continue;
        }
        let Some(reading) = readings.remove(&id) else {
            continue;
        };
        let has_stayed = lacks_older_frames(carrier) && later.get(&id) == Some(&reading);
        let mut thread = take_from(carrier, *reading, has_stayed);
        drop_hidden_frames(&mut thread, &reader.walker);
        drop_hidden_frames(&mut thread, census.walker());
        mounted.push(thread);
    }
    for carrier in threads.iter_mut() {
        // The thread has mounted since the heap was read, and is listed as it was then.
        if carrier
            .carrying()
            .is_some_and(|id| readings.contains_key(&id))
        {
            split_off_mounted(carrier);
        }
    }
    threads.append(&mut mounted);
    threads.reserve(readings.len());
    let mut readings: Vec<_> = readings.into_values().collect();
    readings.sort_by_cached_key(|reading| reading.id);
    for reading in readings {
        let mut thread = match reading.phase {
            Phase::Absent => continue,
            Phase::Mounted => from_heap(vm, reading.without_stack(Fault::Mounting)),
            _ => from_heap(vm, *reading),
        };
        drop_hidden_frames(&mut thread, census.walker());
        threads.push(thread);
    }
    Ok(())
}

fn lacks_older_frames(carrier: &JavaThread) -> bool {
    carrier.trace.incomplete == Some(Fault::FramesOnHeap) && !carrier.is_busy
}

/// Whether the frames on a carrier are known to be this thread's. A running carrier's stack is
/// copied before the heap says whom it carries.
fn carries(carrier: &JavaThread, reading: &Reading) -> bool {
    let carrier_id = carrier.object.as_ref().map(|object| object.id);
    match carrier.owner_marks.id {
        Some(current) => current == reading.id,
        None => !carrier.is_busy || reading.carrier == carrier_id,
    }
}

/// Leaves a carrier with its own frames, and gives the others with their locks.
fn split_off_mounted(carrier: &mut JavaThread) -> (Trace, Locks) {
    let [_, mounted] = carrier.frame_ranges();
    let trace = Trace {
        frames: carrier.trace.frames.drain(mounted.clone()).collect(),
        incomplete: carrier.trace.incomplete,
        ..Trace::default()
    };
    if carrier.trace.mounted.is_some() {
        carrier.trace.incomplete = None;
    }
    carrier.trace.mounted = Some(0);
    let mut locks = std::mem::take(&mut carrier.locks);
    for (frame, object) in locks
        .locked
        .extract_if(.., |(frame, _)| *frame >= mounted.end)
    {
        carrier.locks.locked.push((frame - mounted.end, object));
    }
    (trace, locks)
}

fn take_from(carrier: &mut JavaThread, reading: Reading, has_stayed: bool) -> JavaThread {
    let (mut trace, mut locks) = split_off_mounted(carrier);
    let has_bottom = reading.frames.last().map(|frame| frame.method()) == Some(FIRST_METHOD);
    if has_stayed && (has_bottom || reading.incomplete == Some(Fault::TooDeep)) {
        for (frame, object) in reading.locks.locked {
            locks.locked.push((frame + trace.frames.len(), object));
        }
        trace.frames.extend(reading.frames);
        trace.incomplete = reading.incomplete;
    }
    // While a thread is pinned, the VM keeps its status in the carrier.
    let of_carrier = carrier.object.as_ref();
    let status = of_carrier.map_or(RUNNABLE, |object| object.status);
    let blocker_owner = of_carrier.and_then(|object| object.blocker_owner);
    JavaThread {
        address: carrier.address,
        nid: carrier.nid,
        object: Some(object(reading.id, reading.name, status, blocker_owner)),
        trace,
        locks,
        owner_marks: std::mem::take(&mut carrier.owner_marks),
        pending_monitor: carrier.pending_monitor,
        monitor_owner: std::mem::take(&mut carrier.monitor_owner),
        is_virtual: true,
        ..JavaThread::default()
    }
}

fn from_heap(vm: &Vm, reading: Reading) -> JavaThread {
    let status = match reading.phase {
        Phase::Unmounted(status) => status,
        _ => RUNNABLE,
    };
    JavaThread {
        object: Some(object(
            reading.id,
            reading.name,
            status,
            reading.blocker_owner,
        )),
        trace: Trace {
            frames: reading.frames,
            incomplete: reading.incomplete,
            ..Trace::default()
        },
        locks: reading.locks,
        owner_marks: OwnerMarks {
            stack: 0..0,
            id: Some(reading.id),
        },
        pending_monitor: reading.pending_monitor,
        monitor_owner: MonitorOwner::read(vm, reading.pending_monitor),
        is_virtual: true,
        ..JavaThread::default()
    }
}

fn object(id: u64, name: String, status: u64, blocker_owner: Option<u64>) -> ThreadObject {
    ThreadObject {
        name,
        id,
        daemon: true,
        priority: PRIORITY,
        status,
        carrying: None,
        park_blocker: None,
        blocker_owner,
    }
}

/// Leaves the frames that `Thread.getStackTrace` would give. A monitor of a hidden frame goes to
/// the next frame that shows.
fn drop_hidden_frames(thread: &mut JavaThread, walker: &Walker) {
    let frames = &mut thread.trace.frames;
    let shown_in = |frames: &[_]| {
        frames
            .iter()
            .filter(|frame| !walker.is_hidden(frame))
            .count()
    };
    for (frame, _) in &mut thread.locks.locked {
        let shown_above = shown_in(&frames[..frames.len().min(*frame)]);
        *frame = shown_above.min(shown_in(frames).saturating_sub(1));
    }
    frames.retain(|frame| !walker.is_hidden(frame));
}
