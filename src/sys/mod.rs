//! What rattach needs of the kernel. Every `unsafe` block of the crate is here, behind functions
//! that are either safe with any argument or marked `unsafe` themselves.
#![allow(unsafe_code)]

pub mod burst;
pub mod cancel;
pub mod capture;
mod child;
pub mod cleaner;
pub mod credentials;
pub mod handler;
mod helper;
pub mod hold;
pub mod mapping;
pub mod pending_file;
pub mod pidfd;
mod ptrace;
pub mod readers;
pub mod registers;
pub mod restart;
mod shared_memory_child;
pub mod signals;
pub mod socket;
pub mod tasks;
pub mod thread;
mod timer;
pub mod wait;
