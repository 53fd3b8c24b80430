//! HotSpot's attach protocol: the checks, the handshake, a request, its reply and the verdict on
//! it.
//!
//! A [`Client`] stands for one JVM. An operation takes a [`Call`] from it with the deadline that
//! suits the operation, and sends requests through that.

mod call;
pub mod capabilities;
mod client;
mod conditions;
pub mod doctor;
pub mod flags;
mod handshake;
mod headroom;
pub mod jcmd;
pub mod leftovers;
mod listener;
pub mod operations;
mod pending;
mod preflight;
mod quit_handler;
mod reply;
mod socket;
mod spool;
mod startup;
mod trigger;
pub mod verdict;
mod wire;

use std::time::Duration;

pub use call::Call;
pub use client::Client;
pub use pending::Pending;
pub use preflight::Preflight;
pub use reply::Reply;
pub use spool::decouple;
pub use startup::await_attachable;
pub use wire::Request;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
