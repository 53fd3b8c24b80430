//! Situations in which other tools harm the target, reach the wrong one, or fail without saying
//! why.

mod containers;
mod files;
mod kernels;
mod limits;
mod little_memory;
mod processes;
mod stalls;
mod users;

pub use limits::assert_is_read_instead;
