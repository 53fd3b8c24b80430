//! The step from a mounted virtual thread's frames to those of its carrier.

use super::{Physical, Walker};
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::stack::{RawFrame, StackCopy, Trace};
use crate::snapshot::Frame;

/// A `ContinuationEntry` has fewer words than this.
const LONGEST_CONTINUATION_ENTRY: i64 = 128;

impl Walker<'_> {
    /// The carrier's first frame beneath those of a virtual thread. The tables do not describe the
    /// `ContinuationEntry` between the two, but it is short and ends with a return into
    /// `Continuation.run`.
    pub(super) fn carrier_frame(
        &mut self,
        stack: &StackCopy,
        frame: RawFrame,
        trace: &mut Trace,
    ) -> Result<RawFrame, Fault> {
        for words in 2..LONGEST_CONTINUATION_ENTRY {
            let Ok(caller) = self.arch.caller_above(stack, frame.sp.slot(words)) else {
                break;
            };
            if let Some(java_frame) = self.innermost_frame(stack, caller)
                && java_frame.method() == "jdk.internal.vm.Continuation.run"
            {
                trace.mounted = Some(trace.frames.len());
                self.note(Physical::Carrier);
                return Ok(caller);
            }
        }
        Err(Fault::NoCarrier)
    }

    fn innermost_frame(&mut self, stack: &StackCopy, frame: RawFrame) -> Option<Frame> {
        if self.code.is_interpreter(frame.pc) {
            let method = stack.word(frame.fp.slot(self.slots.method)).ok()?;
            return self.decoder.frame(method, None).ok();
        }
        let site = self.call_site(frame.pc).ok()?;
        let (java_frame, _) = site.frames.first()?;
        Some(java_frame.clone())
    }
}
