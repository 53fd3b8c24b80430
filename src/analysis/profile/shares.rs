//! From samples to time. The kernel knows exactly how much CPU time each thread has used, so the
//! samples only have to say where.

use foldhash::HashMap;

use super::recording::{Code, RecordedThread, Recording, Sighting};
use crate::analysis::groups::{bucket, folded_name, pool_key, shown_name};

/// A thread with fewer samples shares them with the other such threads of its pool.
const ENOUGH_SAMPLES: f64 = 20.0;
/// The name for the CPU time of threads that came and went between two looks.
const BRIEF_THREADS: &str = "(short-lived threads)";

/// The time of one pool, in seconds.
pub struct PoolTime {
    pub name: String,
    pub threads: usize,
    pub cpu: f64,
    pub sightings: HashMap<Sighting, f64>,
    /// The part that has no sample.
    pub unsampled: f64,
}

impl PoolTime {
    fn new(name: &str, threads: usize, cpu: f64) -> Self {
        Self {
            name: name.into(),
            threads,
            cpu,
            sightings: HashMap::default(),
            unsampled: 0.0,
        }
    }

    pub fn total(&self) -> f64 {
        self.sightings.values().sum::<f64>() + self.unsampled
    }

    fn add(&mut self, thread: &RecordedThread, scale: f64) {
        for (sighting, weight) in &thread.weights {
            *self.sightings.entry(sighting.clone()).or_default() += weight * scale;
        }
    }

    /// Spreads the CPU time of these threads evenly over their samples.
    fn spread(&mut self, threads: &[&RecordedThread]) {
        let cpu = cpu_of(threads);
        let samples: f64 = threads.iter().map(|thread| samples_of(thread)).sum();
        if samples == 0.0 {
            self.unsampled += cpu;
            return;
        }
        for thread in threads {
            self.add(thread, cpu / samples);
        }
    }

    fn add_cpu_time(&mut self, threads: &[&RecordedThread]) {
        if threads[0].code != Code::Java {
            let sighting = Sighting::without_stack(threads[0].code);
            self.sightings.insert(sighting, self.cpu);
            return;
        }
        let (known, rest): (Vec<_>, Vec<_>) = threads
            .iter()
            .partition(|thread| samples_of(thread) >= ENOUGH_SAMPLES);
        for thread in known {
            self.spread(&[thread]);
        }
        self.spread(&rest);
    }
}

pub fn by_pool(recording: &Recording) -> Vec<PoolTime> {
    let key = |thread: &&RecordedThread| match thread.code {
        code @ (Code::Gc | Code::Jit) => (code, Vec::new()),
        code => (code, pool_key(&thread.name)),
    };
    let mut pools = Vec::new();
    for threads in bucket(&recording.threads, key) {
        let name = match threads[0].code {
            Code::Gc => "GC".into(),
            Code::Jit => "JIT".into(),
            _ => folded_name(threads.iter().map(|thread| thread.name.as_str())),
        };
        let mut pool = PoolTime::new(shown_name(&name), threads.len(), cpu_of(&threads));
        if recording.is_wall {
            for thread in threads {
                pool.add(thread, 1.0);
            }
        } else {
            pool.add_cpu_time(&threads);
        }
        pools.push(pool);
    }
    let unexplained = recording.cpu.as_secs_f64() - pools.iter().map(|pool| pool.cpu).sum::<f64>();
    // The threads' times are not all of one moment, which explains a small difference.
    if !recording.is_wall && unexplained > 0.02 * recording.cpu.as_secs_f64() {
        let mut pool = PoolTime::new(BRIEF_THREADS, 0, unexplained);
        pool.unsampled = unexplained;
        pools.push(pool);
    }
    pools.retain(|pool| pool.total() > 0.0);
    pools.sort_by(|a, b| b.total().total_cmp(&a.total()));
    pools
}

fn cpu_of(threads: &[&RecordedThread]) -> f64 {
    threads.iter().map(|thread| thread.cpu.as_secs_f64()).sum()
}

fn samples_of(thread: &RecordedThread) -> f64 {
    thread.weights.values().sum()
}
