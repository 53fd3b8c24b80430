//! The oops of one frame (`frame::oops_do` in frame.cpp).

use std::rc::Rc;

use super::{JavaFrame, RootFinder, Scan, Trust};
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::MethodBody;
use crate::memory::stack::debug_info::{DebugInfo, OopPlace, Scope};
use crate::memory::stack::decoder::{CallSite, is_bci};
use crate::memory::stack::locals::reference_locals;
use crate::memory::stack::oop_map::OopMap;
use crate::memory::stack::walker::Physical;
use crate::memory::stack::{RawFrame, StackCopy};

/// The slot in which an interpreted frame notes the top of its expression stack during a call.
const LAST_SP_SLOT: i64 = -2;
/// The slot in which the frame of a native method keeps its mirror or its result.
const OOP_TEMP_SLOT: i64 = 2;
/// A slot with a smaller magnitude counts words from the frame pointer, and is no address.
const LARGEST_DISTANCE: u64 = 1 << 20;
/// The cache of methods is emptied at this size, since each has its bytecode.
const MOST_BODIES: usize = 4096;

/// What a frame has to know of the one that it has called.
pub enum Callee {
    /// Its locals begin with the arguments, and end at this address.
    Interpreted {
        locals_end: u64,
    },
    /// It has copied so many words of arguments, and no collector updates the originals.
    Compiled {
        parameter_words: u64,
    },
    /// It has saved the caller's registers.
    Stub {
        sp: u64,
        site: Rc<CompiledSite>,
    },
    Other,
}

pub struct CompiledSite {
    frames: Vec<JavaFrame>,
    parameter_words: u64,
    map: Option<OopMap>,
    /// Whether the frame may have oops that its map lacks, such as the arguments of a call that is
    /// being resolved, or a result at a safepoint.
    may_hold_more: bool,
}

fn absolute(frame: RawFrame, slot: u64) -> u64 {
    if slot != 0 && (slot as i64).unsigned_abs() < LARGEST_DISTANCE {
        return frame.fp.slot(slot as i64);
    }
    slot
}

fn java_frames(scopes: Vec<Scope>) -> Vec<JavaFrame> {
    let frame = |scope: Scope| JavaFrame {
        method: scope.method,
        bci: Some(scope.bci),
    };
    scopes.into_iter().map(frame).collect()
}

impl RootFinder<'_> {
    pub(super) fn add_frame(
        &mut self,
        scan: &mut Scan,
        physical: &Physical,
        callee: &Callee,
    ) -> Result<Callee, Failure> {
        match physical {
            Physical::Interpreted { frame, bcp } => {
                return self.add_interpreted(scan, *frame, *bcp, callee);
            }
            Physical::Compiled { frame, site } => {
                return self.add_compiled(scan, *frame, site, callee);
            }
            Physical::Running { pc } => {
                let blob = self.walker.code.blob(*pc)?;
                let scopes = DebugInfo::read(&self.walker.code, &blob)?.scopes_near(*pc)?;
                let mut frames = java_frames(scopes);
                if frames.is_empty() {
                    frames.extend(blob.method.map(|method| JavaFrame { method, bci: None }));
                }
                scan.roots.frames.extend(frames);
            }
            Physical::Entry { handles } => {
                let frame = scan.roots.frames.len() as u32;
                scan.roots
                    .handle_blocks
                    .push((frame, scan.stack.word(*handles)?));
            }
            Physical::Carrier => {
                let count = scan.roots.frames.len();
                scan.roots.mounted = Some(count);
            }
        }
        Ok(Callee::Other)
    }

    pub(super) fn first_local(&self, stack: &StackCopy, frame: RawFrame) -> Result<u64, Fault> {
        let slot = self.walker.arch.locals_slot(self.vm.version);
        Ok(absolute(frame, stack.word(frame.fp.slot(slot))?))
    }

    fn add_interpreted(
        &mut self,
        scan: &mut Scan,
        frame: RawFrame,
        bcp: u64,
        callee: &Callee,
    ) -> Result<Callee, Failure> {
        let (stack, slots) = (scan.stack, self.walker.slots);
        let word = |slot| stack.word(frame.fp.slot(slot));
        let method = word(slots.method)?;
        let body = self.body(method)?;
        let bci = match body.is_native {
            true => None,
            false if is_bci(bcp) => Some(bcp),
            false => Some(bcp.wrapping_sub(body.code_start)),
        };
        scan.roots.frames.push(JavaFrame { method, bci });

        let first_local = self.first_local(stack, frame)?;
        let local = |index: usize| stack.word(first_local.slot(-(index as i64)));
        let bci = bci.unwrap_or(0);
        let known = self.locals.entry((method, bci));
        match known.or_insert_with(|| reference_locals(&body, bci as usize).map(Rc::from)) {
            Some(references) => {
                for &index in references.iter() {
                    scan.add_wide(local(index)?, Trust::Certain);
                }
            }
            None => {
                for index in 0..body.local_words as usize {
                    scan.add_wide(local(index)?, Trust::Doubtful);
                }
            }
        }

        // The monitors lie between the fixed slots and the expression stack, two words for each.
        let monitors = absolute(frame, word(slots.monitor_top)?)..frame.fp.slot(slots.monitor_top);
        for oop in stack.words(monitors.clone()).skip(1).step_by(2) {
            scan.add_wide(oop, Trust::Certain);
        }
        if body.is_native {
            scan.add_wide(word(OOP_TEMP_SLOT)?, Trust::Stray);
        } else {
            let top = match (callee, absolute(frame, word(LAST_SP_SLOT)?)) {
                (Callee::Interpreted { locals_end }, _) => *locals_end,
                (_, 0) => frame.sp,
                (Callee::Compiled { parameter_words }, top) => top.slot(*parameter_words as i64),
                (_, top) => top,
            };
            for operand in stack.words(top..monitors.start) {
                scan.add_wide(operand, Trust::Doubtful);
            }
        }
        let locals_end = first_local.slot(1);
        Ok(Callee::Interpreted { locals_end })
    }

    fn add_compiled(
        &mut self,
        scan: &mut Scan,
        frame: RawFrame,
        call_site: &CallSite,
        callee: &Callee,
    ) -> Result<Callee, Failure> {
        let site = self.compiled_site(call_site)?;
        scan.roots.frames.extend(&site.frames);
        let stack = scan.stack;
        for &place in site.map.iter().flat_map(|map| &map.oops) {
            let (word, is_narrow) = match place {
                OopPlace::Stack { offset, is_narrow } => {
                    (stack.word(frame.sp.plus(offset))?, is_narrow)
                }
                OopPlace::Register { number, is_narrow } => {
                    let word = self.saved_register(stack, frame, number, callee);
                    (word.ok_or(Fault::DamagedDebugInfo)?, is_narrow)
                }
                OopPlace::Constant(_) => continue,
            };
            match is_narrow {
                true => scan.add(self.objects.widen(word as u32), Trust::Certain),
                false => scan.add_wide(word, Trust::Certain),
            }
        }
        if site.may_hold_more {
            scan.add_all(
                frame.sp..frame.sp.plus(call_site.blob.frame_size),
                Trust::Stray,
            );
        }
        Ok(match call_site.blob.method {
            Some(_) => Callee::Compiled {
                parameter_words: site.parameter_words,
            },
            None => Callee::Stub { sp: frame.sp, site },
        })
    }

    fn saved_register(
        &self,
        stack: &StackCopy,
        frame: RawFrame,
        number: u32,
        callee: &Callee,
    ) -> Option<u64> {
        if let Callee::Stub { sp, site } = callee
            && let Some(map) = &site.map
            && let Some((_, offset)) = map.saved_registers.iter().find(|saved| saved.0 == number)
        {
            return stack.word(sp.plus(*offset)).ok();
        }
        self.walker.arch.saved_register(frame, number)
    }

    fn compiled_site(&mut self, call_site: &CallSite) -> Result<Rc<CompiledSite>, Failure> {
        let CallSite { pc, blob, .. } = call_site;
        if let Some(known) = self.sites.get(pc) {
            return Ok(known.clone());
        }
        let map = OopMap::read(&self.walker.code, blob, *pc).ok();
        let mut site = CompiledSite {
            frames: Vec::new(),
            parameter_words: 0,
            may_hold_more: map.is_none(),
            map,
        };
        if let Some(method) = blob.method {
            let body = self.body(method)?;
            site.parameter_words = body.parameter_words;
            site.frames = match body.is_native {
                true => vec![JavaFrame { method, bci: None }],
                false => java_frames(DebugInfo::read(&self.walker.code, blob)?.scopes_at(*pc)?),
            };
        } else {
            // A thread may wait in these stubs for ever, and their unused slots are stale.
            let name = self.walker.code.name(blob.address)?;
            site.may_hold_more |= !name.contains("monitor");
        }
        let site = Rc::new(site);
        self.sites.insert(*pc, site.clone());
        Ok(site)
    }

    pub fn body(&mut self, method: u64) -> Result<Rc<MethodBody>, Failure> {
        if let Some(known) = self.bodies.get(&method) {
            return Ok(known.clone());
        }
        if self.bodies.len() >= MOST_BODIES {
            self.bodies.clear();
        }
        let body = Rc::new(MethodBody::read(self.vm, &self.objects.classes, method)?);
        self.bodies.insert(method, body.clone());
        Ok(body)
    }
}
