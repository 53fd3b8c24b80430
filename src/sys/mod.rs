//! Every `unsafe` block of the crate: system calls that `nix` does not wrap safely.
#![allow(unsafe_code)]

pub mod capture;
mod child;
pub mod cleaner;
pub mod credentials;
pub mod directory;
pub mod handler;
mod helper;
pub mod pending_file;
pub mod pidfd;
mod ptrace;
pub mod readers;
pub mod registers;
pub mod signals;
pub mod socket;
pub mod tasks;
mod timer;
pub mod wait;

/// Runs `work` on a new thread, whose state in the kernel ends with it.
fn on_own_thread<T: Send>(work: impl FnOnce() -> std::io::Result<T> + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
