//! What the frames of a stack hold on to.
//!
//! A frame that has made a call is read as a collector reads it, by its oop map or its bytecode.
//! Every word for which there is no such map is listed too, with less [`Trust`].

mod frames;

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::walker::{Physical, Walker};
use super::{RawFrame, StackCopy, Trace};
use crate::memory::address::Address;
use crate::memory::arch::Cpu;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{MethodBody, Objects};
use crate::memory::vm::Vm;
use frames::{Callee, CompiledSite};

/// How sure it is that a value is the address of a live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Certain,
    /// A map says so, but the frame may be on its way into or out of a `StackChunk`.
    Probable,
    /// It is a word of a Java frame, which may as well be a number or stale.
    Doubtful,
    /// The same in a frame that was running, where it may also point into an array.
    Running,
    /// It is most likely something else, and counts only if nothing else holds the object.
    Stray,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub value: u64,
    /// The index of its Java frame.
    pub frame: u32,
    pub trust: Trust,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JavaFrame {
    pub method: u64,
    pub bci: Option<u64>,
}

#[derive(Clone, Default)]
pub struct StackRoots {
    /// The frames, innermost first.
    pub frames: Vec<JavaFrame>,
    pub slots: Vec<Slot>,
    /// The objects whose monitors the frames have entered.
    pub monitors: Vec<u64>,
    /// The `JNIHandleBlock` of each native call that has called Java again, with its frame.
    pub handle_blocks: Vec<(u32, u64)>,
    /// How many of the frames are those of a mounted virtual thread.
    pub mounted: Option<usize>,
}

impl StackRoots {
    /// Takes out the frames of the mounted virtual thread, and leaves those of its carrier.
    pub fn split_off_mounted(&mut self) -> Self {
        let count = self.mounted.take().unwrap_or(0);
        let is_mounted = |slot: &mut Slot| (slot.frame as usize) < count;
        let mounted = Self {
            frames: self.frames.drain(..count).collect(),
            slots: self.slots.extract_if(.., is_mounted).collect(),
            ..Self::default()
        };
        for slot in &mut self.slots {
            slot.frame -= count as u32;
        }
        mounted
    }
}

/// A thread that was stopped outside a safepoint.
pub struct Running {
    pub cpu: Cpu,
    pub registers: Vec<u64>,
    /// Whether it ran Java code, and not the VM's.
    pub is_in_java: bool,
}

pub struct RootFinder<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    pub walker: Walker<'a>,
    /// Only values in this range are kept.
    heap: Range<u64>,
    bodies: HashMap<u64, Rc<MethodBody>>,
    /// The key is the method and the bci.
    locals: HashMap<(u64, u64), Option<Rc<[usize]>>>,
    sites: HashMap<u64, Rc<CompiledSite>>,
}

/// One stack or chunk while its frames are read.
struct Scan<'a> {
    stack: &'a StackCopy,
    roots: &'a mut StackRoots,
    objects: &'a Objects<'a>,
    heap: Range<u64>,
    /// The most that any slot is trusted.
    best_trust: Trust,
    /// Whether a collector has compressed the wide oops in place.
    is_compressed: bool,
}

impl Scan<'_> {
    /// Adds a value to the latest frame.
    fn add(&mut self, value: u64, trust: Trust) {
        if self.heap.contains(&value) {
            self.roots.slots.push(Slot {
                value,
                frame: self.roots.frames.len().saturating_sub(1) as u32,
                trust: trust.max(self.best_trust),
            });
        }
    }

    fn add_wide(&mut self, word: u64, trust: Trust) {
        match (self.is_compressed, trust) {
            (false, _) => self.add(word, trust),
            (true, Trust::Certain) => self.add(self.objects.widen(word as u32), trust),
            (true, _) => self.add(self.objects.widen(word as u32), Trust::Stray),
        }
    }

    /// Adds a word that may be a wide oop, or two narrow ones.
    fn add_unknown(&mut self, word: u64, trust: Trust) {
        self.add(word, trust);
        if self.objects.has_narrow_oops() {
            self.add(self.objects.widen(word as u32), Trust::Stray);
            self.add(self.objects.widen((word >> 32) as u32), Trust::Stray);
        }
    }

    fn add_all(&mut self, addresses: Range<u64>, trust: Trust) {
        for word in self.stack.words(addresses) {
            self.add_unknown(word, trust);
        }
    }
}

impl<'a> RootFinder<'a> {
    pub fn new(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
        heap: Range<u64>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            vm,
            objects,
            walker: Walker::thorough(vm, objects)?,
            heap,
            bodies: HashMap::default(),
            locals: HashMap::default(),
            sites: HashMap::default(),
        })
    }

    /// `stack` reaches from the anchor, or from a running thread's stack pointer, to its base.
    pub fn of_stack(
        &mut self,
        stack: &StackCopy,
        anchor: RawFrame,
        running: Option<&Running>,
    ) -> StackRoots {
        let in_java = running.filter(|running| running.is_in_java);
        let trace = self
            .walker
            .walk(stack, anchor, in_java.map(|running| running.cpu));
        let physical = self.walker.take_physical();
        let mut roots = StackRoots::default();
        // The first frames of a running thread are found by heuristics.
        let best_trust = in_java.map_or(Trust::Certain, |_| Trust::Doubtful);
        let mut scan = self.scan(stack, &mut roots, best_trust);
        if let Some(running) = running {
            let (trust, end) = match running.is_in_java {
                true => (Trust::Running, self.end_of_running(stack, &physical)),
                false if anchor.sp == 0 => (Trust::Stray, u64::MAX),
                false => (Trust::Stray, anchor.sp),
            };
            for &register in &running.registers {
                scan.add_unknown(register, trust);
            }
            scan.add_all(running.cpu.frame.sp..end, trust);
        }
        self.add_frames(&mut scan, &physical, &trace);
        roots.monitors = trace.monitors.iter().map(|&(_, oop)| oop).collect();
        roots
    }

    /// Adds the frames of a `StackChunk` beneath those that `roots` has.
    pub fn add_chunk(&mut self, address: u64, roots: &mut StackRoots) -> Result<(), Fault> {
        let chunk = self.walker.copy_chunk(address)?;
        let mut trace = Trace::default();
        if let Err(fault) = self.walker.walk_chunk(&chunk, &mut trace) {
            trace.incomplete = Some(fault);
        }
        let physical = self.walker.take_physical();
        let mut scan = self.scan(&chunk.stack, roots, Trust::Probable);
        scan.is_compressed = chunk.has_bitmap() && self.objects.has_narrow_oops();
        self.add_frames(&mut scan, &physical, &trace);
        roots
            .monitors
            .extend(trace.monitors.iter().map(|&(_, oop)| oop));
        Ok(())
    }

    /// Adds every word of `memory`, for which there is no map at all.
    pub fn add_strays(&self, memory: &StackCopy, roots: &mut StackRoots) {
        let mut scan = self.scan(memory, roots, Trust::Stray);
        scan.add_all(0..u64::MAX, Trust::Stray);
    }

    fn scan<'s>(
        &self,
        stack: &'s StackCopy,
        roots: &'s mut StackRoots,
        best_trust: Trust,
    ) -> Scan<'s>
    where
        'a: 's,
    {
        Scan {
            stack,
            roots,
            objects: self.objects,
            heap: self.heap.clone(),
            best_trust,
            is_compressed: false,
        }
    }

    fn add_frames(&mut self, scan: &mut Scan, physical: &[Physical], trace: &Trace) {
        let mut callee = Callee::Other;
        let mut understood_end = 0;
        for frame in physical {
            let Ok(added) = self.add_frame(scan, frame, &callee) else {
                return scan.add_all(understood_end..u64::MAX, Trust::Stray);
            };
            callee = added;
            if let Physical::Interpreted { frame, .. } | Physical::Compiled { frame, .. } = frame {
                understood_end = frame.sp;
            }
        }
        let is_whole = matches!(
            trace.incomplete,
            None | Some(Fault::HalfBuiltFrame | Fault::FramesOnHeap)
        );
        if !is_whole {
            scan.add_all(understood_end..u64::MAX, Trust::Stray);
        }
    }

    /// Where the part of a running thread's stack ends that no map describes. It takes in the first
    /// whole frame, which has the arguments of the running method.
    fn end_of_running(&self, stack: &StackCopy, physical: &[Physical]) -> u64 {
        let (frame, is_caller) = match physical {
            [Physical::Running { .. }, caller, ..] => (caller, true),
            [first, ..] => (first, false),
            [] => return u64::MAX,
        };
        match frame {
            Physical::Interpreted { frame, .. } if is_caller => frame.fp,
            Physical::Interpreted { frame, .. } => match self.first_local(stack, *frame) {
                Ok(first_local) => first_local.slot(1),
                Err(_) => u64::MAX,
            },
            Physical::Compiled { frame, site } => frame.sp.plus(site.blob.frame_size),
            _ => u64::MAX,
        }
    }
}
