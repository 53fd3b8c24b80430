//! Short-lived threads.

use std::io;
use std::thread::{Builder, ScopedJoinHandle, scope};

/// Runs `work` on a new thread, whose state in the kernel ends with it.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    scope(|scope| join(Builder::new().spawn_scoped(scope, work)?))
}

/// Waits for a thread. If it has panicked, the panic goes on in the caller.
pub fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    match thread.join() {
        Ok(value) => value,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
