//! A profile from thread dumps, for a JVM whose threads we may not trace.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::ProfileOptions;
use super::identify::second_nid;
use super::ledger::{Account, Ledger};
use crate::analysis::profile::{Code, Sighting, Tasks};
use crate::error::{Error, Result};
use crate::inspect::Inspector;
use crate::snapshot::{Snapshot, Thread, ThreadKind, ThreadState};

pub const MOST_DUMPS_A_SECOND: u32 = 5;
/// The pause after a dump is at least this many times as long as the dump.
const THRIFT: u32 = 50;

pub fn sample(inspector: &Inspector, ledger: &mut Ledger, options: &ProfileOptions) -> Result<()> {
    let period = Duration::from_secs(1) / options.rate.get().min(MOST_DUMPS_A_SECOND);
    let mut tasks = Tasks::new(options.app.clone());
    let mut pause = period;
    let mut counted_until = ledger.start;
    let mut from_memory = false;
    while let Some(left) = options.duration.checked_sub(ledger.elapsed()) {
        let slept = inspector.client.sleep(pause.min(left));
        if let Err(Error::Interrupted) = slept {
            break;
        }
        slept?;
        let used_before: HashMap<_, _> = (ledger.accounts.iter())
            .map(|(&tid, account)| (tid, account.thread.cpu))
            .collect();
        ledger.sweep();
        let start = Instant::now();
        // A JVM that has failed to answer is not asked again.
        let dump = if from_memory {
            inspector.forced_threads()?
        } else {
            let answer = inspector.threads_by_any_means()?;
            from_memory = answer.from_memory;
            answer.value
        };
        // The first dump includes the handshake.
        if counted_until != ledger.start {
            pause = period.max(THRIFT * start.elapsed());
        }
        let time = start - std::mem::replace(&mut counted_until, start);
        let by_nid = by_nid(&dump);
        let is_java = |thread: &Thread| thread.kind != ThreadKind::Vm;
        let second_nid = second_nid(by_nid.iter().filter(|it| is_java(it.1)).map(|it| *it.0));
        for (tid, account) in &mut ledger.accounts {
            if !account.is_identified && !account.ask_kernel(ledger.process) {
                continue;
            }
            let thread = by_nid.get(&account.thread.nid).copied();
            name(account, thread, second_nid);
            let Some(thread) = thread else {
                continue;
            };
            let has_run = used_before.get(tid) != Some(&account.thread.cpu);
            let runs = has_run && thread.state == Some(ThreadState::Runnable);
            let (is_wanted, weight) = if options.wall {
                (tasks.is_in_task(&thread.frames, runs), time.as_secs_f64())
            } else {
                (runs && tasks.may_run(&thread.frames), 1.0)
            };
            if is_wanted {
                let is_native = thread.frames[0].is_native();
                let seen = Sighting::of(thread, if is_native { Code::Native } else { Code::Java });
                (ledger.recording).count(&mut account.thread, Some(seen), weight);
            }
        }
    }
    ledger.recording.from_memory = from_memory;
    Ok(())
}

fn by_nid(dump: &Snapshot) -> HashMap<u32, &Thread> {
    let mut threads = HashMap::default();
    for thread in &dump.threads {
        if let Some(nid) = thread.nid {
            threads.insert(nid as u32, thread);
        }
    }
    threads
}

fn name(account: &mut Account, thread: Option<&Thread>, second_nid: u32) {
    if let Some(thread) = thread {
        account.thread.name.clone_from(&thread.name);
        account.thread.state = thread.state;
        account.thread.has_kernel_name = false;
    }
    match thread {
        Some(thread) if thread.kind != ThreadKind::Vm => account.settle_as_java(),
        _ if account.thread.code == Code::Java => {}
        _ => account.settle_as_native(account.thread.nid < second_nid),
    }
}
