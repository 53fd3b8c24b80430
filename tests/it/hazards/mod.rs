//! Situations in which other tools harm the target, reach the wrong one, or fail without saying why.

mod containers;
mod files;
mod processes;
mod stalls;
mod users;
