//! The wall time of virtual threads that wait without a carrier. Their stacks are on the heap, so
//! they are read as for a dump, as often as that is cheap.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::analysis::profile::{Code, RecordedThread, Recording, Sighting, Tasks};
use crate::inspect::Inspector;
use crate::memory::Reader;
use crate::snapshot::ThreadKind;

/// The pause after a reading is this many times as long as the reading.
const THRIFT: u32 = 30;

pub struct VirtualThreads {
    /// They all count as one thread.
    all: RecordedThread,
    counted_until: Instant,
    pause: Duration,
}

impl VirtualThreads {
    pub fn new() -> Self {
        Self {
            all: RecordedThread::new("(unmounted virtual threads)", Code::Java),
            counted_until: Instant::now(),
            pause: Duration::ZERO,
        }
    }

    pub fn sample(&mut self, inspector: &Inspector, tasks: &mut Tasks, recording: &mut Recording) {
        let time = self.counted_until.elapsed();
        if time < self.pause {
            return;
        }
        self.counted_until = Instant::now();
        if inspector.client.memory.glance(Reader::has_virtual_threads) == Some(true) {
            match inspector.read(Reader::dump_with_virtual_threads) {
                Ok(dump) => {
                    let threads = dump.to_snapshot().threads;
                    let mounted: HashSet<_> = threads.iter().map(|it| it.carrying).collect();
                    for thread in &threads {
                        // A virtual thread is a task, unless it waits for work.
                        if thread.kind == ThreadKind::Virtual
                            && !mounted.contains(&thread.id)
                            && tasks.is_in_task(&thread.frames, true)
                        {
                            let seen = Sighting::of(thread, Code::Vm);
                            recording.count(&mut self.all, Some(seen), time.as_secs_f64());
                        }
                    }
                }
                Err(error) => inspector.note_virtual_threads_left_out(&error),
            }
        }
        self.pause = THRIFT * self.counted_until.elapsed();
    }

    pub fn finish(self, recording: &mut Recording) {
        recording.add(self.all);
    }
}
