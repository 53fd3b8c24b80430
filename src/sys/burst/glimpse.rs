//! Copying one thread's stack in a burst. Nothing here allocates, locks or panics.

use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use nix::errno::Errno;

use super::Subject;
use crate::sys::capture::{read, with_thread_stopped};
use crate::sys::registers::Registers;

/// A thread that waits for a core stops only once it gets one.
const STOP_TIMEOUT: Duration = Duration::from_millis(200);
const LARGEST_RECORD: usize = 4096;
const ATTEMPTS: usize = 4;

/// Where a thread's record says what it does. The offsets count from the start of the record.
#[derive(Clone, Copy)]
pub struct RecordLayout {
    /// The offset of an int.
    pub state: usize,
    /// The one state in which the thread is stopped. In any other it has an anchor.
    pub stopped_in: u32,
    /// The offsets of the anchor's stack pointer, pc and frame pointer.
    pub anchor: [usize; 3],
    /// How many bytes below the anchor's stack pointer are copied too.
    pub below_anchor: u64,
}

/// One thread at one moment.
#[derive(Clone, Copy, Default)]
pub struct Glimpse {
    pub tid: u32,
    /// Whether the rest is of one moment. If not, the sample is lost.
    pub is_sound: bool,
    /// Whether the kernel calls the thread running.
    pub is_runnable: bool,
    pub state: u32,
    pub anchor: [u64; 3],
    pub was_stopped: bool,
    pub registers: Registers,
    /// The address from which its stack was copied.
    pub stack_start: u64,
    pub(super) stack_length: usize,
}

pub(super) struct Copier<'a> {
    pub memory: &'a File,
    pub layout: RecordLayout,
}

impl Copier<'_> {
    /// Fills `glimpse`, and the start of `stack`. After a failure the thread may still be traced,
    /// and only the end of the helper releases it.
    pub fn copy(
        &self,
        subject: &Subject,
        glimpse: &mut Glimpse,
        stack: &mut [u8],
    ) -> nix::Result<()> {
        for _ in 0..ATTEMPTS {
            (glimpse.state, glimpse.anchor) = self.read_record(subject)?;
            if glimpse.state == self.layout.stopped_in {
                return self.copy_stopped(subject, glimpse, stack);
            }
            self.copy_from_anchor(subject, glimpse, stack)?;
            if self.read_record(subject)?.1 == glimpse.anchor {
                glimpse.is_sound = true;
                break;
            }
        }
        Ok(())
    }

    /// Fails with `EBUSY` if the thread has left the state for that meanwhile. It has then been
    /// copied as it ran.
    fn copy_stopped(
        &self,
        subject: &Subject,
        glimpse: &mut Glimpse,
        stack: &mut [u8],
    ) -> nix::Result<()> {
        let may_stop = || {
            (glimpse.state, glimpse.anchor) = self.read_record(subject)?;
            Ok(glimpse.state == self.layout.stopped_in)
        };
        let copy = |registers: Registers| {
            let (state, anchor) = self.read_record(subject)?;
            let start = registers.native_stack_pointer();
            let length = self.read_stack(&subject.stack, start, stack)?;
            Ok(Glimpse {
                tid: subject.tid,
                is_sound: length > 0,
                is_runnable: true,
                state,
                anchor,
                was_stopped: true,
                registers,
                stack_start: start,
                stack_length: length,
            })
        };
        match with_thread_stopped(subject.tid, STOP_TIMEOUT, may_stop, copy) {
            Ok((copied, _)) => *glimpse = copied,
            Err(Errno::EBUSY) => {
                self.copy_from_anchor(subject, glimpse, stack)?;
                glimpse.is_sound = true;
                return Err(Errno::EBUSY);
            }
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    fn copy_from_anchor(
        &self,
        subject: &Subject,
        glimpse: &mut Glimpse,
        stack: &mut [u8],
    ) -> nix::Result<()> {
        glimpse.stack_start = glimpse.anchor[0].saturating_sub(self.layout.below_anchor);
        glimpse.stack_length = self.read_stack(&subject.stack, glimpse.stack_start, stack)?;
        Ok(())
    }

    fn read_stack(&self, range: &Range<u64>, start: u64, buffer: &mut [u8]) -> nix::Result<usize> {
        if !range.contains(&start) {
            return Ok(0);
        }
        let length = buffer.len().min((range.end - start) as usize);
        read(self.memory, start, &mut buffer[..length])?;
        Ok(length)
    }

    /// Gives the state and the anchor, from a single read.
    fn read_record(&self, subject: &Subject) -> nix::Result<(u32, [u64; 3])> {
        let RecordLayout { state, anchor, .. } = self.layout;
        let first = anchor.into_iter().fold(state, usize::min);
        let last = anchor.into_iter().fold(state, usize::max);
        let mut record = [0; LARGEST_RECORD];
        let used = record.get_mut(first..last.saturating_add(8));
        let address = subject.record.wrapping_add(first as u64);
        read(self.memory, address, used.ok_or(Errno::EFAULT)?)?;
        let word = |offset: usize| {
            let bytes = record.get(offset..).and_then(<[u8]>::first_chunk);
            bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
        };
        Ok((word(state) as u32, anchor.map(word)))
    }
}
