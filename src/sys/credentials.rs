//! Running a closure under other credentials, while the caller's threads keep their own.

use std::io;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use nix::sched::{CloneFlags, setns};
use rustix::process::{DumpableBehavior, Gid, Uid, dumpable_behavior, set_dumpable_behavior};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::shared_memory_child;
use super::thread::on_own_thread;

/// Effective user and group ids, and the supplementary groups.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Runs `work` on a throw-away thread that has taken `ids`.
pub fn as_user<T: Send>(ids: &Ids, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let _undumpable = Undumpable::begin();
    on_own_thread(|| {
        take(ids)?;
        Ok(work())
    })
}

/// Runs `work` inside another user namespace, under the ids that `ids` finds once it is there.
///
/// The kernel lets only a single-threaded process join, so this runs in a child process that stands
/// in for a thread. As with a thread, a SIGKILL for it ends our whole process.
pub fn in_user_namespace<T: Send>(
    namespace: BorrowedFd,
    ids: impl FnOnce() -> io::Result<Ids> + Send,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    let _undumpable = Undumpable::begin();
    let mut job = Some(|| {
        setns(namespace, CloneFlags::CLONE_NEWUSER)?;
        take(&ids()?)?;
        Ok(work())
    });
    let mut outcome = None;
    let has_finished = AtomicBool::new(false);
    let mut body = || {
        if let Some(job) = job.take() {
            outcome = Some(catch_unwind(AssertUnwindSafe(job)));
        }
        has_finished.store(true, Ordering::Release);
    };
    // SAFETY: if the child was killed, the process ends before this thread uses what it left.
    unsafe { shared_memory_child::run(&mut body) }?;
    if !has_finished.load(Ordering::Acquire) {
        std::process::abort();
    }
    match outcome.expect("the child has finished") {
        Ok(result) => result,
        Err(panic) => resume_unwind(panic),
    }
}

/// Changes the calling thread alone. The real and saved ids stay ours, so that the other user can
/// neither signal nor trace us.
fn take(ids: &Ids) -> io::Result<()> {
    let groups: Vec<_> = ids
        .groups
        .iter()
        .copied()
        .map(Gid::from_raw_unchecked)
        .collect();
    // A user namespace may forbid this. Our groups then stay, and only decide what files we can
    // open.
    let _ = set_thread_groups(&groups);
    set_thread_res_gid(None, Gid::from_raw_unchecked(ids.gid), None)?;
    set_thread_res_uid(None, Uid::from_raw_unchecked(ids.uid), None)?;
    Ok(())
}

/// A change of ids in any thread clears the whole process's dumpable flag. This guard puts the flag
/// back once the last such thread is done.
struct Undumpable;

struct Switched {
    threads: usize,
    /// The flag as the first of those threads found it. "Dumpable for root alone" cannot be set
    /// again, and counts as not dumpable.
    was_dumpable: bool,
}

static SWITCHED: Mutex<Switched> = Mutex::new(Switched {
    threads: 0,
    was_dumpable: false,
});

impl Undumpable {
    fn begin() -> Self {
        let mut switched = SWITCHED.lock().unwrap_or_else(PoisonError::into_inner);
        if switched.threads == 0 {
            switched.was_dumpable = dumpable_behavior() == Ok(DumpableBehavior::Dumpable);
            let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        }
        switched.threads += 1;
        Self
    }
}

impl Drop for Undumpable {
    fn drop(&mut self) {
        let mut switched = SWITCHED.lock().unwrap_or_else(PoisonError::into_inner);
        switched.threads -= 1;
        if switched.threads == 0 && switched.was_dumpable {
            let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
        }
    }
}
