//! Turning a copy of a thread's stack into Java frames.

mod code;
mod debug_info;
mod decoder;
mod locals;
mod oop_map;
mod roots;
mod walker;

use std::ops::Range;

pub use code::{Blob, CodeCache};
pub use roots::{JavaFrame, RootFinder, Running, Slot, StackRoots, Trust};
pub use walker::Walker;

use super::address::words;
use super::fault::Fault;
use crate::snapshot::Frame;

/// A frame as the machine has it. It may stand for several Java frames, or for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawFrame {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

/// A copy of the used part of a stack.
#[derive(Default)]
pub struct StackCopy {
    /// The address that the first byte was copied from.
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl StackCopy {
    pub fn word(&self, address: u64) -> Result<u64, Fault> {
        let offset = address.wrapping_sub(self.start) as usize;
        match self.bytes.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Ok(u64::from_le_bytes(bytes)),
            None => Err(Fault::OutsideStack),
        }
    }

    /// The words at those of the addresses that the copy has.
    pub fn words(&self, addresses: Range<u64>) -> impl Iterator<Item = u64> {
        let offset = |address: u64| {
            address
                .saturating_sub(self.start)
                .min(self.bytes.len() as u64)
        };
        let offsets = offset(addresses.start) as usize..offset(addresses.end) as usize;
        words(self.bytes.get(offsets).unwrap_or_default())
    }
}

/// What the walk of one stack has found.
#[derive(Default)]
pub struct Trace {
    /// The Java frames, innermost first.
    pub frames: Vec<Frame>,
    /// For each monitor that has been entered, the index of its frame and the oop.
    pub monitors: Vec<(usize, u64)>,
    /// How many of the frames are those of a mounted virtual thread.
    pub mounted: Option<usize>,
    /// Why frames are missing.
    pub incomplete: Option<Fault>,
    /// The highest address that the walk has used.
    pub end: u64,
}

impl Trace {
    pub fn failed(fault: Fault) -> Self {
        Self {
            incomplete: Some(fault),
            ..Self::default()
        }
    }

    /// Notes a monitor of the frame that is added next.
    fn add_monitor(&mut self, oop: u64) {
        if oop != 0 && self.monitors.len() < MOST_MONITORS {
            self.monitors.push((self.frames.len(), oop));
        }
    }
}

/// The most monitors that are listed for one thread.
const MOST_MONITORS: usize = 4096;
