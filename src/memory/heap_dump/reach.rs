//! Finding every object that is reachable, and the roots from which it is.
//!
//! What is certain is marked first. Most doubtful words then lead to objects that are marked
//! already, and the others are looked at one by one.

use std::rc::Rc;

use foldhash::HashMap;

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
            let is_virtual_thread =
                |object: super::heap::Object| object.class.shape.kind == Kind::VirtualThread;
            if self
                .heap
                .object(thread.mounted)
                .is_some_and(is_virtual_thread)
            {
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

    /// Reads the virtual threads and chunks that have been reached, and tells whether there were
    /// any.
    fn add_frames_on_heap(&mut self, names: &mut Names) -> Result<bool, Failure> {
        let has_any = !self.marker.virtual_threads.is_empty() || !self.marker.chunks.is_empty();
        while let Some(object) = self.marker.virtual_threads.pop() {
            self.marker.check()?;
            let on_stack = self.mounted.remove(&object);
            let mut stack = on_stack.as_deref().cloned().unwrap_or_default();
            self.add_chunks_of(object, &mut stack)?;
            // One without frames has not started, or has ended.
            if on_stack.is_some() || !stack.frames.is_empty() || !stack.slots.is_empty() {
                let serial = self.add_thread(object, &stack, true, names)?;
                self.threads[serial as usize - 1].on_stack = on_stack;
            }
        }
        // These are of continuations that the application uses itself.
        while self.marker.virtual_threads.is_empty()
            && let Some(chunk) = self.marker.chunks.pop()
        {
            if self.owned_chunks.contains(chunk) {
                continue;
            }
            let mut stack = StackRoots::default();
            self.finder.add_chunk(chunk, &mut stack)?;
            for slot in stack.slots {
                self.add_slot(slot, Root::Unknown)?;
                if slot.trust != Trust::Stray {
                    self.roots.push((Root::Unknown, slot.value));
                }
            }
        }
        Ok(has_any)
    }

    fn add_chunks_of(
        &mut self,
        virtual_thread: u64,
        stack: &mut StackRoots,
    ) -> Result<(), Failure> {
        let objects = self.objects;
        let mut chunk = self.heap.tail_chunk(objects, virtual_thread)?;
        let mut seen = foldhash::HashSet::default();
        while self.marker.marks.contains(chunk)
            && self
                .heap
                .object(chunk)
                .is_some_and(|found| found.class.shape.kind == Kind::StackChunk)
            && seen.insert(chunk)
        {
            self.owned_chunks.insert(chunk);
            self.finder.add_chunk(chunk, stack)?;
            chunk = objects.reference(chunk, "parent")?;
        }
        Ok(())
    }

    /// All that a thread's frames hold. Those on the heap are read again, since they may be many.
    pub fn take_stack(&mut self, index: usize) -> Result<StackRoots, Failure> {
        let thread = &mut self.threads[index];
        let mut stack = *thread.on_stack.take().unwrap_or_default();
        if thread.is_virtual {
            let object = thread.object;
            self.add_chunks_of(object, &mut stack)?;
        }
        Ok(stack)
    }

    fn try_candidates(&mut self, locator: &mut Locator<'a>) -> Result<(), Failure> {
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.sort_by_key(|candidate| (candidate.slot.trust, candidate.slot.value));
        for Candidate { slot, root } in candidates {
            if self.marker.marks.contains(slot.value) {
                continue;
            }
            self.marker.check()?;
            let Some(object) = locator.object_around(slot.value, &self.marker.marks) else {
                continue;
            };
            // A compiled loop may keep only a pointer to the present element.
            let is_derived = object.address != slot.value;
            let is_array = matches!(object.class.shape.kind, Kind::Array(_));
            if is_derived && !(is_array && slot.trust == Trust::Running)
                || self.marker.marks.contains(object.address)
            {
                continue;
            }
            let mut is_marked = self.marker.try_mark(object.address)?;
            if !is_marked && locator.may_be_unfinished(&object) {
                is_marked = self.marker.mark_alone(&object)?;
                self.heap.for_each_reference(&object, |value| {
                    let slot = Slot {
                        value,
                        trust: Trust::Stray,
                        ..slot
                    };
                    self.candidates
                        .extend(is_marked.then_some(Candidate { slot, root }));
                });
            }
            if is_marked && (is_derived || slot.trust == Trust::Stray) {
                self.roots.push((root, object.address));
            }
        }
        Ok(())
    }
}
