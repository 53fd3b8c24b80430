//! How much may be unpacked from one archive, with all that is packed inside it.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};

use super::too_large;

/// Dumps shrink to about a hundredth at best, and one repeated byte to a thousandth.
const RATIO: u64 = 500;
const ALLOWANCE_BYTES: u64 = 256 << 20;
/// The size that is assumed of an archive that comes through a pipe.
const PIPED_BYTES: u64 = 16 << 20;
/// An archive may hold archives, but those may not.
const DEPTH_LIMIT: usize = 2;

pub struct Budget {
    bytes_left: Cell<u64>,
    depth: Cell<usize>,
}

impl Budget {
    pub fn for_archive(file: Option<&File>) -> io::Result<Self> {
        let packed = match file {
            Some(file) => file.metadata()?.len(),
            None => PIPED_BYTES,
        };
        Ok(Self {
            bytes_left: Cell::new(packed.saturating_mul(RATIO).saturating_add(ALLOWANCE_BYTES)),
            depth: Cell::new(0),
        })
    }

    pub fn may_go_deeper(&self) -> bool {
        self.depth.get() < DEPTH_LIMIT
    }

    pub fn is_in_archive(&self) -> bool {
        self.depth.get() > 0
    }

    pub fn inside_archive<T>(&self, read: impl FnOnce() -> T) -> T {
        self.depth.update(|depth| depth + 1);
        let result = read();
        self.depth.update(|depth| depth - 1);
        result
    }

    pub fn charge<R>(&self, input: R) -> Charged<'_, R> {
        Charged {
            input,
            budget: self,
        }
    }
}

/// A reader that fails once the budget is used up.
pub struct Charged<'a, R> {
    input: R,
    budget: &'a Budget,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let Some(left) = self.budget.bytes_left.get().checked_sub(length as u64) else {
            return Err(too_large(format!(
                "the archive unpacks to over the limit of {RATIO} times its size"
            )));
        };
        self.budget.bytes_left.set(left);
        Ok(length)
    }
}
