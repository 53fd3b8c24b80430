//! Finding every object that is reachable, and the roots from which it is.
//!
//! What is certain is marked first. Most doubtful words then lead to objects that are marked
//! already, and the others are looked at one by one.

mod candidates;
mod chunks;

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::bitmap::Bitmap;
use super::classes::Loader;
use super::doubtful::{Locator, Tlab};
use super::globals::global_handles;
use super::heap::Heap;
use super::marker::Marker;
use super::names::Names;
use super::shape::Kind;
use super::threads::ThreadScanner;
use super::traces::Traces;
use crate::formats::hprof::writer::Root;
use crate::memory::fault::Failure;
use crate::memory::heap::Objects;
use crate::memory::stack::{RootFinder, Slot, StackRoots, Trust};
use crate::memory::threads::java_threads;
use crate::memory::vm::Vm;
use crate::sys::cancel::Cancel;

/// A thread of the dump. Its serial is its index plus one.
pub struct Thread {
    pub object: u64,
    pub frames: Rc<[u32]>,
    /// What it holds on a native stack. A million virtual threads may have nothing there.
    on_stack: Option<Box<StackRoots>>,
    is_virtual: bool,
}

/// A word that may lead to an object which is not marked, and the root that it would be.
struct Candidate {
    slot: Slot,
    root: Root,
}

pub struct Reachable<'a> {
    pub vm: &'a Vm<'a>,
    pub heap: &'a Heap<'a>,
    pub marker: Marker<'a>,
    pub traces: Traces<'a>,
    pub threads: Vec<Thread>,
    /// The roots other than the threads and the slots of their frames. Not all are marked.
    pub roots: Vec<(Root, u64)>,
    objects: &'a Objects<'a>,
    finder: RootFinder<'a>,
    candidates: Vec<Candidate>,
    /// The frames that each mounted virtual thread has on its carrier.
    mounted: HashMap<u64, Box<StackRoots>>,
    /// The chunks that belong to a virtual thread.
    owned_chunks: Bitmap,
    unreached_loaders: Vec<&'a Loader>,
    /// How many frames have had their classes made candidates.
    rooted_frames: usize,
    unfinished: HashSet<u64>,
}

impl<'a> Reachable<'a> {
    pub fn find(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
        heap: &'a Heap<'a>,
        names: &mut Names,
        cancel: &'a Cancel,
    ) -> Result<Self, Failure> {
        let mut this = Self {
            vm,
            heap,
            marker: Marker::new(vm, objects, heap, cancel),
            traces: Traces::new(vm, objects, &heap.table)?,
            threads: Vec::new(),
            roots: Vec::new(),
            objects,
            finder: RootFinder::new(vm, objects, heap.image.span.clone())?,
            candidates: Vec::new(),
            mounted: HashMap::default(),
            owned_chunks: Bitmap::new(&heap.image.span),
            unreached_loaders: heap.table.loaders.iter().collect(),
            rooted_frames: 0,
            unfinished: HashSet::default(),
        };
        for handle in global_handles(vm)? {
            if heap.image.span.contains(&handle.object) {
                this.marker.mark(handle.object)?;
                let root = Root::JniGlobal {
                    handle: handle.address,
                };
                this.roots.push((root, handle.object));
            }
        }
        let mut locator = Locator::new(heap, this.add_platform_threads(names)?);
        let mut trust = Trust::Certain;
        loop {
            while this.add_classes(trust)? | this.add_frames_on_heap(names)? {}
            this.add_classes_of_frames();
            if this.candidates.is_empty() {
                return Ok(this);
            }
            this.try_candidates(&mut locator)?;
            trust = Trust::Probable;
        }
    }

    fn add_platform_threads(&mut self, names: &mut Names) -> Result<Vec<Tlab>, Failure> {
        let mut tlabs = Vec::new();
        for address in java_threads(self.vm)? {
            self.marker.check()?;
            let mut scanner = ThreadScanner {
                vm: self.vm,
                objects: self.objects,
                heap: self.heap,
                finder: &mut self.finder,
            };
            let mut thread = scanner.read(address)?;
            tlabs.extend(Some(thread.tlab).filter(|tlab| tlab.start != 0));
            self.marker.mark(thread.object)?;
            if self.heap.kind_at(thread.mounted) == Some(Kind::VirtualThread) {
                self.marker.mark(thread.mounted)?;
                let frames = thread.stack.split_off_mounted();
                self.mounted.insert(thread.mounted, Box::new(frames));
            }
            let serial = self.add_thread(thread.object, &thread.stack, false, names)?;
            self.threads[serial as usize - 1].on_stack = Some(Box::new(thread.stack));
            for slot in thread.handles {
                let root = match thread.object {
                    0 => Root::Unknown,
                    _ => Root::JniLocal {
                        thread: serial,
                        frame: slot.frame,
                    },
                };
                self.add_slot(slot, root)?;
                self.roots.push((root, slot.value));
            }
        }
        Ok(tlabs)
    }

    fn add_thread(
        &mut self,
        object: u64,
        stack: &StackRoots,
        is_virtual: bool,
        names: &mut Names,
    ) -> Result<u32, Failure> {
        self.threads.push(Thread {
            object,
            frames: self.traces.add(&stack.frames, &mut self.finder, names),
            on_stack: None,
            is_virtual,
        });
        let serial = self.threads.len() as u32;
        for &slot in &stack.slots {
            self.add_slot(slot, self.root_in_frame(serial, slot))?;
        }
        Ok(serial)
    }

    pub fn root_in_frame(&self, serial: u32, slot: Slot) -> Root {
        let thread = &self.threads[serial as usize - 1];
        if thread.object == 0 {
            return Root::Unknown;
        }
        // A thread without frames gets -1, which HPROF has for that.
        let last_frame = (thread.frames.len() as u32).wrapping_sub(1);
        let frame = if thread.frames.is_empty() {
            last_frame
        } else {
            slot.frame.min(last_frame)
        };
        Root::JavaFrame {
            thread: serial,
            frame,
        }
    }

    fn add_slot(&mut self, slot: Slot, root: Root) -> Result<(), Failure> {
        match slot.trust {
            _ if self.marker.marks.contains(slot.value) => {}
            Trust::Certain => self.marker.mark(slot.value)?,
            Trust::Probable => _ = self.marker.try_mark(slot.value)?,
            _ => self.candidates.push(Candidate { slot, root }),
        }
        Ok(())
    }

    /// Marks the classes of the loaders that have been reached, and tells whether there were any.
    fn add_classes(&mut self, trust: Trust) -> Result<bool, Failure> {
        let marks = &self.marker.marks;
        let is_reached = |loader: &mut &Loader| loader.object == 0 || marks.contains(loader.object);
        let reached: Vec<_> = self.unreached_loaders.extract_if(.., is_reached).collect();
        for loader in &reached {
            for class in &self.heap.table.classes[loader.classes.clone()] {
                let slot = Slot {
                    value: class.mirror,
                    frame: 0,
                    trust,
                };
                self.add_slot(slot, Root::Unknown)?;
                if loader.object == 0 {
                    self.roots.push((Root::StickyClass, class.mirror));
                }
            }
        }
        Ok(!reached.is_empty())
    }

    /// A method that runs keeps its class alive.
    fn add_classes_of_frames(&mut self) {
        for frame in &self.traces.frames[self.rooted_frames..] {
            let value = self.heap.table.classes[frame.class_serial as usize - 1].mirror;
            let slot = Slot {
                value,
                frame: 0,
                trust: Trust::Stray,
            };
            self.candidates.push(Candidate {
                slot,
                root: Root::Unknown,
            });
        }
        self.rooted_frames = self.traces.frames.len();
    }
}
