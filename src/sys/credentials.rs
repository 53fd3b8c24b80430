//! Running a closure under other credentials, while the caller's threads keep their own.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::sched::{CloneFlags, clone, setns};
use nix::sys::prctl;
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::on_own_thread;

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
/// The kernel lets only a single-threaded process join, so this runs in a child process that shares
/// our memory and descriptors, while the thread that started it stands still.
pub fn in_user_namespace<T: Send>(
    namespace: BorrowedFd,
    ids: impl FnOnce() -> io::Result<Ids> + Send,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    let _undumpable = Undumpable::begin();
    on_own_thread(|| {
        // Ctrl-C reaches the whole process group, and must not end the child while it holds a lock of ours.
        SigSet::all().thread_block()?;
        let mut job = Some(|| {
            setns(namespace, CloneFlags::CLONE_NEWUSER)?;
            take(&ids()?)?;
            Ok(work())
        });
        let mut result = None;
        let mut stack = vec![0; 1 << 20];
        let run = Box::new(|| {
            result = job.take().map(|job| job());
            0
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK | CloneFlags::CLONE_FILES;
        // SAFETY: CLONE_VFORK suspends this thread until the child has exited, so the child has the
        // closure, the stack and this thread's local storage to itself. Our closures are short and
        // do not recurse, so the stack is ample.
        let child = unsafe { clone(run, &mut stack, flags, Some(libc::SIGCHLD)) }?;
        let _ = waitpid(child, Some(WaitPidFlag::__WALL));
        result.unwrap_or_else(|| Err(io::Error::other("the helper process was killed")))
    })
}

/// Changes the calling thread alone, where libc's wrappers would change every thread. The real and
/// saved ids stay ours, so the other user can neither signal nor trace us.
fn take(ids: &Ids) -> io::Result<()> {
    const UNCHANGED: u32 = u32::MAX;
    // SAFETY: the kernel reads `groups.len()` ids from the pointer; the other calls take no pointers.
    unsafe {
        // A user namespace may forbid this. Ours then stay, and only decide what files we can open.
        libc::syscall(libc::SYS_setgroups, ids.groups.len(), ids.groups.as_ptr());
        Errno::result(libc::syscall(
            libc::SYS_setresgid,
            UNCHANGED,
            ids.gid,
            UNCHANGED,
        ))?;
        Errno::result(libc::syscall(
            libc::SYS_setresuid,
            UNCHANGED,
            ids.uid,
            UNCHANGED,
        ))?;
    }
    Ok(())
}

/// A change of ids in any thread clears the whole process's dumpable flag. This puts it back once
/// the last such thread is done.
struct Undumpable;

/// How many threads have other ids, and the flag as the first of them found it.
static SWITCHED: Mutex<(usize, bool)> = Mutex::new((0, false));

impl Undumpable {
    fn begin() -> Self {
        let (count, was_dumpable) = &mut *SWITCHED.lock().unwrap_or_else(PoisonError::into_inner);
        if *count == 0 {
            // nix takes 2, which is for root alone, for 1. It cannot be set again, so 0 is the nearest that is safe.
            // SAFETY: the call takes no pointers.
            *was_dumpable = unsafe { libc::prctl(libc::PR_GET_DUMPABLE) } == 1;
            let _ = prctl::set_dumpable(false);
        }
        *count += 1;
        Self
    }
}

impl Drop for Undumpable {
    fn drop(&mut self) {
        let (count, was_dumpable) = &mut *SWITCHED.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        if *count == 0 {
            let _ = prctl::set_dumpable(*was_dumpable);
        }
    }
}
