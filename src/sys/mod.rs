//! Every `unsafe` block of the crate: system calls that `nix` does not wrap safely.
#![allow(unsafe_code)]

pub mod credentials;
pub mod directory;
pub mod keeper;
pub mod pidfd;
pub mod signals;
pub mod socket;
