//! Putting one dump together.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::deadlock_report::DeadlockReport;
use super::header::{Header, Style};
use super::limits::Usage;
use super::stack_line::{LockLine, Owner, StackLine};
use super::writer_last::WRITER_CLASS;
use crate::snapshot::{
    Frame, Lock, LockRelation, Snapshot, Stack, Thread, ThreadKind, ThreadState,
};

/// About what the allocator and a table's slot add to each thing that is kept.
const OVERHEAD_BYTES: usize = 64;
/// An analysis copies a thread's name for its pool, its findings and the page.
const NAME_COPIES: usize = 4;

#[derive(Default)]
pub struct Builder {
    pub usage: Usage,
    pub snapshot: Snapshot,
    pub style: Style,
    pub has_banner: bool,
    pub is_from_debugger: bool,
    /// Whether the end marker has been seen.
    pub ended: bool,
    /// Whether the text stopped in mid-line.
    pub cut: bool,
    current: Option<Open>,
    report: DeadlockReport,
    /// Locks whose owner a waiting thread has named.
    owned: Vec<(Owner, Lock)>,
    seen: HashSet<(Option<u64>, Option<u64>)>,
    ends_in_blank_line: bool,
    // A dump repeats itself, so each distinct frame, stack and class is kept once.
    frame_numbers: HashMap<FrameText, u32>,
    frames: Vec<Frame>,
    stack: Vec<u32>,
    stacks: HashMap<Box<[u32]>, Stack>,
    classes: HashSet<Arc<str>>,
}

/// A frame as a key that can be looked up by its bytes.
#[derive(PartialEq, Eq)]
struct FrameText(Frame);

impl std::borrow::Borrow<[u8]> for FrameText {
    fn borrow(&self) -> &[u8] {
        self.0.as_str().as_bytes()
    }
}

impl std::hash::Hash for FrameText {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.as_str().as_bytes().hash(state);
    }
}

/// The thread whose lines are being read.
#[derive(Default)]
struct Open {
    thread: Thread,
    likely_state: Option<ThreadState>,
    in_synchronizers: bool,
    /// `jhsdb` lists an interpreted frame's monitors in the wrong order, and so blames the wrong one for a block.
    lists_oldest_first: bool,
    /// How many frames belong to the carrier, once the mounted thread's have begun.
    carrier_frames: Option<usize>,
    text_bytes: usize,
    longest_frame: usize,
}

impl Builder {
    pub fn is_empty(&self) -> bool {
        self.snapshot.threads.is_empty() && self.current.is_none()
    }

    pub fn has_open_thread(&self) -> bool {
        self.current.is_some()
    }

    /// Whether the thread belongs to this dump. Where dumps have no banner, a repeated thread begins the next.
    pub fn accepts(&mut self, header: &Header) -> bool {
        let ids = (header.thread.id, header.thread.nid);
        let is_repeat = !self.has_banner && ids != (None, None) && self.seen.contains(&ids);
        let is_other_style =
            self.style != header.style && ![self.style, header.style].contains(&Style::Other);
        !self.ended && !is_repeat && !is_other_style
    }

    pub fn begin_thread(&mut self, header: Header) {
        self.end_thread();
        self.report.leave();
        self.report.expect_name(&header.thread.name);
        if !self.has_banner {
            self.seen.insert((header.thread.id, header.thread.nid));
        }
        if self.style == Style::Other {
            self.style = header.style;
        }
        self.ends_in_blank_line = false;
        self.open_thread(header.thread, header.likely_state);
        if let Some(lock) = header.awaited {
            self.add_lock(lock, Some(0));
        }
    }

    fn open_thread(&mut self, thread: Thread, likely_state: Option<ThreadState>) {
        self.usage.threads += 1;
        self.usage.kept_bytes += size_of::<Thread>() + NAME_COPIES * thread.name.len();
        self.current = Some(Open {
            thread,
            likely_state,
            ..Open::default()
        });
    }

    /// Counts a line against the limits, unless it is the log's and not the dump's.
    #[inline(always)]
    pub fn count_line(&mut self, line: &[u8]) {
        let length = line.len() + 1;
        match &mut self.current {
            // The lines of JSON do not end where its threads do, so its scanner measures those.
            _ if self.style == Style::Json => {}
            Some(open) => {
                open.text_bytes += length;
                self.usage.thread_bytes = self.usage.thread_bytes.max(open.text_bytes);
            }
            None if self.report.is_open() => {}
            None => return,
        }
        self.usage.lines += 1;
        self.usage.text_bytes += length;
    }

    pub fn saw_blank_line(&mut self) {
        self.ends_in_blank_line = true;
    }

    pub fn add_known_frame(&mut self, text: &[u8]) -> bool {
        let (Some(open), Some(&number)) = (&mut self.current, self.frame_numbers.get(text)) else {
            return false;
        };
        open.longest_frame = open.longest_frame.max(text.len());
        self.stack.push(number);
        true
    }

    pub fn add_frame(&mut self, text: &str) {
        if !self.add_known_frame(text.as_bytes()) {
            self.usage.kept_bytes += text.len() + 2 * OVERHEAD_BYTES;
            self.stack.push(self.frames.len() as u32);
            let frame = Frame::parse(text);
            self.frame_numbers
                .insert(FrameText(frame.clone()), self.frames.len() as u32);
            self.frames.push(frame);
        }
    }

    /// Takes a line if it belongs under the current thread.
    pub fn stack_line(&mut self, line: &str) -> bool {
        let Some(open) = &mut self.current else {
            return false;
        };
        let Some(line) = StackLine::parse(line, self.style) else {
            return false;
        };
        match line {
            StackLine::Frame(text) => self.add_frame(text),
            StackLine::DebuggerFrame {
                method,
                line,
                is_interpreted,
            } => {
                open.lists_oldest_first |= is_interpreted && self.stack.is_empty();
                self.is_from_debugger = true;
                self.add_frame(&line.map_or_else(
                    || format!("{method}(Native Method)"),
                    |line| format!("{method}(line {line})"),
                ));
            }
            StackLine::State(state) => open.thread.state = state,
            StackLine::Lock(lock) => {
                let frame = (!open.in_synchronizers).then(|| self.stack.len().saturating_sub(1));
                self.add_lock(lock, frame);
            }
            StackLine::Synchronizers => {
                (open.in_synchronizers, self.snapshot.coverage.lock_owners) = (true, true)
            }
            StackLine::Carrying(id) => {
                (open.thread.carrying, open.likely_state) = (id, Some(ThreadState::Runnable))
            }
            StackLine::Mounted => open.carrier_frames = Some(self.stack.len()),
            StackLine::Truncated(reason) => {
                self.usage.kept_bytes += reason.len();
                open.thread.truncated = Some(reason.to_owned());
            }
            StackLine::Detail => {}
        }
        true
    }

    pub fn add_lock(&mut self, line: LockLine, frame: Option<usize>) {
        self.usage.locks += 1;
        self.usage.kept_bytes +=
            2 * size_of::<Lock>() + OVERHEAD_BYTES + 2 * (line.id.len() + line.class.len());
        if let Some(Owner::Name(name)) = &line.owner {
            self.usage.kept_bytes += name.len();
        }
        let class = self.classes.get(&*line.class).cloned().unwrap_or_else(|| {
            let class = Arc::<str>::from(line.class);
            self.classes.insert(class.clone());
            class
        });
        let lock = Lock {
            relation: line.relation,
            id: line.id,
            class,
            frame,
        };
        if let Some(owner) = line.owner {
            self.owned.push((
                owner,
                Lock {
                    relation: LockRelation::Holds,
                    frame: None,
                    ..lock.clone()
                },
            ));
        }
        if let Some(open) = &mut self.current {
            open.thread.locks.push(lock);
        }
    }

    /// A quick test that nearly every line fails.
    pub fn may_be_deadlock_report(&self, trimmed_line: &str) -> bool {
        self.report.is_open() || trimmed_line.starts_with("Found ")
    }

    /// Takes a line if it is part of the JVM's own report of deadlocks.
    pub fn deadlock_report_line(&mut self, line: &str) -> bool {
        let Some(line) = self.report.join(line) else {
            return true;
        };
        let Some(repeated) = self.report.line(super::lines::trim(&line)) else {
            return false;
        };
        self.end_thread();
        if !line.is_empty() {
            self.usage.kept_bytes += 2 * (line.len() + OVERHEAD_BYTES);
        }
        // The report repeats the stacks of its threads. They count only if it was pasted without the dump.
        if let Some(name) = repeated.filter(|_| self.style == Style::Other && !self.has_banner) {
            self.open_thread(
                Thread {
                    name: name.to_owned(),
                    ..Thread::default()
                },
                None,
            );
            self.cut = true;
        }
        true
    }

    pub fn end_of_threads(&mut self) {
        self.end_thread();
        self.ended = !self.is_empty();
    }

    pub fn end_thread_if_begun(&mut self) {
        if !self.stack.is_empty() {
            self.end_thread();
        }
    }

    pub fn end_thread(&mut self) {
        let Some(Open {
            mut thread,
            likely_state,
            carrier_frames,
            lists_oldest_first,
            longest_frame,
            ..
        }) = self.current.take()
        else {
            return;
        };
        let in_top_frame = thread
            .locks
            .iter()
            .take_while(|lock| lists_oldest_first && lock.frame == Some(0))
            .count();
        if let [oldest, .., latest] = &mut thread.locks[..in_top_frame]
            && oldest.relation == LockRelation::Enters
        {
            std::mem::swap(&mut oldest.relation, &mut latest.relation);
        }
        if let Some(count) = carrier_frames {
            let depth = self.stack.len();
            self.stack.rotate_left(count);
            thread
                .locks
                .iter_mut()
                .filter_map(|lock| lock.frame.as_mut())
                .for_each(|frame| *frame = (*frame + depth - count) % depth.max(1));
        }
        self.usage.frames += self.stack.len();
        // Threads share their frames, but what the analysis says of a thread quotes one or two.
        self.usage.kept_bytes += longest_frame;
        thread.frames = match self.stacks.get(&*self.stack) {
            Some(known) => known.clone(),
            None => {
                let frames: Stack = self
                    .stack
                    .iter()
                    .map(|&number| self.frames[number as usize].clone())
                    .collect();
                self.usage.kept_bytes +=
                    size_of_val(&*frames) + size_of_val(&*self.stack) + 4 * OVERHEAD_BYTES;
                self.stacks.insert(self.stack[..].into(), frames.clone());
                frames
            }
        };
        self.stack.clear();
        if thread.kind == ThreadKind::Vm && (thread.state.is_some() || !thread.frames.is_empty()) {
            thread.kind = ThreadKind::Platform;
        }
        if thread.kind != ThreadKind::Vm {
            thread.state = thread
                .state
                .or(likely_state)
                .or_else(|| state_from_stack(&thread));
            settle_locks(&mut thread);
        }
        self.snapshot.threads.push(thread);
    }

    pub fn finish(mut self) -> Option<Snapshot> {
        self.end_thread();
        let threads = &mut self.snapshot.threads;
        if !self.owned.is_empty() {
            let by_id: HashMap<_, _> = threads
                .iter()
                .enumerate()
                .filter_map(|(index, thread)| Some((thread.id?, index)))
                .collect();
            let by_name: HashMap<_, _> = threads
                .iter()
                .enumerate()
                .map(|(index, thread)| (thread.name.clone(), index))
                .collect();
            let mut held: HashSet<_> = threads
                .iter()
                .flat_map(|thread| &thread.locks)
                .filter(|lock| lock.relation == LockRelation::Holds)
                .map(|lock| lock.id.clone())
                .collect();
            for (owner, lock) in std::mem::take(&mut self.owned) {
                let index = match &owner {
                    Owner::Id(id) => by_id.get(id),
                    Owner::Name(name) => by_name.get(name),
                };
                if let Some(&index) = index.filter(|_| held.insert(lock.id.clone())) {
                    threads[index].locks.push(lock);
                }
            }
        }
        let has_locks = threads.iter().any(|thread| !thread.locks.is_empty());
        let is_report_cut = self.report.is_open();
        self.snapshot.reported_deadlocks = std::mem::take(&mut self.report).apply(threads);

        let has_end_marker = self.style.has_end_marker()
            && !self.is_from_debugger
            && self
                .snapshot
                .java_version()
                .is_none_or(|version| version > 5);
        let lacks_an_end = has_end_marker && !(self.ended && self.has_banner)
            || self.style == Style::Plain && (!self.ends_in_blank_line || self.lacks_its_writer());
        self.snapshot.incomplete = self.cut || is_report_cut || lacks_an_end;
        let is_forced = self
            .snapshot
            .vm
            .as_ref()
            .is_some_and(|vm| vm.starts_with(super::FROM_MEMORY));
        let names_classes = self
            .snapshot
            .java_version()
            .is_none_or(|version| version >= 17);
        let coverage = &mut self.snapshot.coverage;
        coverage.class_initialisation =
            names_classes && self.style == Style::HotSpot && !is_forced && !self.is_from_debugger;
        coverage.monitors = has_locks
            || matches!(self.style, Style::HotSpot | Style::Management) && !self.is_from_debugger;
        coverage.lock_owners |= self.style == Style::Management || is_forced;
        if is_forced
            && self
                .snapshot
                .vm
                .as_ref()
                .is_some_and(|vm| vm.contains(super::WITHOUT_LOCKS))
        {
            (coverage.monitors, coverage.lock_owners) = (false, false);
        }
        coverage.virtual_threads = matches!(self.style, Style::Plain | Style::Json);
        (!self.snapshot.threads.is_empty()).then_some(self.snapshot)
    }

    /// `Thread.dump_to_file` lists the thread that runs it too, and rattach puts that one last.
    fn lacks_its_writer(&self) -> bool {
        let has_preamble = self.snapshot.time.is_some() && self.snapshot.vm.is_some();
        has_preamble
            && !self
                .frames
                .iter()
                .any(|frame| frame.method().starts_with(WRITER_CLASS))
    }
}

/// For dumps that give no state: the innermost frame shows whether a thread waits, and a lock line whether it is blocked.
fn state_from_stack(thread: &Thread) -> Option<ThreadState> {
    let method = thread.frames.first()?.method();
    match method.rsplit_once('.')? {
        _ if thread
            .locks
            .iter()
            .any(|lock| lock.relation == LockRelation::Enters) =>
        {
            Some(ThreadState::Blocked)
        }
        ("java.lang.Thread", name) if name.starts_with("sleep") => Some(ThreadState::TimedWaiting),
        ("java.lang.VirtualThread", "parkNanos") => Some(ThreadState::TimedWaiting),
        _ => (is_park(method) || is_wait(method)).then_some(ThreadState::Waiting),
    }
}

fn is_park(method: &str) -> bool {
    method.ends_with("Unsafe.park") || method.starts_with("java.lang.VirtualThread.park")
}

fn is_wait(method: &str) -> bool {
    method.starts_with("java.lang.Object.wait")
}

/// Each style and JDK words these cases differently. Afterwards a thread awaits one thing, and holds only what it owns.
fn settle_locks(thread: &mut Thread) {
    if thread.locks.is_empty() {
        return;
    }
    let top = thread.frames.first().map_or("", Frame::method);
    let awaited = thread
        .locks
        .iter()
        .position(|lock| lock.relation != LockRelation::Holds);
    // Under a compiled wait() the JVM may have no reference to the monitor. It is the one locked last.
    let Some(awaited) = awaited.or_else(|| {
        thread
            .locks
            .iter()
            .position(|lock| is_wait(top) && lock.frame.is_some())
    }) else {
        return;
    };
    let mut awaited = thread.locks.remove(awaited);
    awaited.relation = match awaited.relation {
        LockRelation::AwaitsClass => LockRelation::AwaitsClass,
        _ if thread.state == Some(ThreadState::Blocked) => LockRelation::Enters,
        _ if is_park(top) => LockRelation::ParksOn,
        LockRelation::Holds => LockRelation::WaitsOn,
        relation => relation,
    };
    // A thread may park on an object whose monitor it holds, which says nothing about who will wake it.
    let still_held =
        |lock: &Lock| lock.id != awaited.id || awaited.relation == LockRelation::ParksOn;
    thread
        .locks
        .retain(|lock| lock.relation == LockRelation::Holds && still_held(lock));
    thread.locks.insert(0, awaited);
}
