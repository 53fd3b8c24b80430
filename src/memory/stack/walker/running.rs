//! The first frame of a thread that was stopped while it ran Java code, and so has no anchor.

use super::{Physical, Walker};
use crate::memory::address::Address;
use crate::memory::arch::Cpu;
use crate::memory::fault::Fault;
use crate::memory::stack::debug_info::DebugInfo;
use crate::memory::stack::decoder::is_bci;
use crate::memory::stack::{RawFrame, StackCopy, Trace};

impl Walker<'_> {
    /// Adds the frame of a thread that was stopped at any instruction, and gives the frame from
    /// which an ordinary walk goes on.
    pub(super) fn running_frame(
        &mut self,
        stack: &StackCopy,
        cpu: Cpu,
        trace: &mut Trace,
    ) -> Result<RawFrame, Fault> {
        let frame = cpu.frame;
        if self.code.is_interpreter(frame.pc) {
            // The register points into the method of the frame only while that frame is whole.
            let is_whole = frame.fp > frame.sp && !is_bci(cpu.bcp);
            if is_whole && let Ok(caller) = self.interpreted_frame(stack, frame, cpu.bcp, trace) {
                return Ok(caller);
            }
            trace.incomplete = Some(Fault::HalfBuiltFrame);
            return Ok(frame);
        }
        if self.code.is_nmethod(frame.pc) {
            self.add_frames_near(frame.pc, trace)?;
            let blob = self.code.blob(frame.pc)?;
            return self.arch.caller_of_running(&self.code, stack, &blob, cpu);
        }
        let caller = self.arch.java_caller(&self.code, stack, cpu)?;
        if self.code.is_interpreter(caller.pc) || self.call_site(caller.pc).is_ok() {
            return Ok(caller);
        }
        // The caller has made a leaf call, for which it has no PcDesc.
        self.add_frames_near(caller.pc, trace)?;
        let frame_size = self.code.blob(caller.pc)?.frame_size;
        self.arch.caller_above(stack, caller.sp.plus(frame_size))
    }

    /// Adds the frames for a pc in an nmethod that may have no PcDesc for it.
    fn add_frames_near(&mut self, pc: u64, trace: &mut Trace) -> Result<(), Fault> {
        let blob = self.code.blob(pc)?;
        let info = DebugInfo::read(&self.code, &blob)?;
        let scopes = if self.takes_likely_scopes {
            info.scopes_after(pc)?
        } else {
            info.scopes_near(pc)?
        };
        self.note(Physical::Running { pc });
        if scopes.is_empty() {
            let method = blob.method.ok_or(Fault::InvalidMethod)?;
            trace.frames.push(self.decoder.frame(method, None)?);
        }
        for scope in scopes {
            trace
                .frames
                .push(self.decoder.frame(scope.method, Some(scope.bci))?);
        }
        Ok(())
    }
}
