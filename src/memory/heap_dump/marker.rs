//! Marking all that an object leads to, without recursion and in bounded memory.

use foldhash::HashMap;

use super::bitmap::{Backlog, Bitmap};
use super::classes::Class;
use super::heap::{Heap, Object};
use super::shape::Kind;
use crate::formats::hprof::tags::BasicType;
use crate::memory::fault::Failure;
use crate::memory::heap::Objects;
use crate::memory::vm::Vm;
use crate::sys::cancel::Cancel;
use crate::sys::mapping::prefetch;

/// So many objects are being fetched into the cache while one is scanned.
const PREFETCHED: usize = 32;
/// The deadline and the token are checked after so many bytes of objects.
const BYTES_BETWEEN_CHECKS: usize = 16 << 20;

pub struct Marker<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    heap: &'a Heap<'a>,
    cancel: &'a Cancel,
    pub marks: Bitmap,
    unscanned: Backlog,
    /// What the present trial has marked.
    on_trial: Backlog,
    is_trial: bool,
    /// The latest address that was referred to and has no object.
    flaw: Option<u64>,
    unchecked_bytes: usize,
    /// Whether a Klass that is not loaded is one of a class-data archive.
    dormant: HashMap<u64, bool>,
    /// The marked objects whose frames the caller has yet to read.
    pub virtual_threads: Vec<u64>,
    pub chunks: Vec<u64>,
}

impl<'a> Marker<'a> {
    pub fn new(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
        heap: &'a Heap<'a>,
        cancel: &'a Cancel,
    ) -> Self {
        let span = &heap.image.span;
        Self {
            vm,
            objects,
            heap,
            cancel,
            marks: Bitmap::new(span),
            unscanned: Backlog::new(span),
            on_trial: Backlog::new(span),
            is_trial: false,
            flaw: None,
            unchecked_bytes: 0,
            dormant: HashMap::default(),
            virtual_threads: Vec::new(),
            chunks: Vec::new(),
        }
    }

    /// Marks from an object that is known to be alive, so that a flaw is one of the whole heap.
    pub fn mark(&mut self, root: u64) -> Result<(), Failure> {
        self.reach(root);
        self.drain()?;
        match self.flaw {
            Some(address) => Err(inconsistent(self.vm, address)),
            None => Ok(()),
        }
    }

    /// Marks from what may be a dead object, and tells whether it is marked now. A dead object may
    /// refer to memory that has been used again, and then nothing is marked.
    pub fn try_mark(&mut self, root: u64) -> Result<bool, Failure> {
        if self.marks.contains(root) {
            return Ok(true);
        }
        let found = (self.virtual_threads.len(), self.chunks.len());
        self.is_trial = true;
        self.reach(root);
        self.drain()?;
        self.is_trial = false;
        // A great many sound objects are no accident, and need no second look.
        let few = self.on_trial.if_few().unwrap_or_default();
        if self.flaw.take().is_some() || few.iter().any(|&address| self.overlaps(address)) {
            self.unscanned.clear();
            while let Some(address) = self.on_trial.pop() {
                self.marks.remove(address);
            }
            self.virtual_threads.truncate(found.0);
            self.chunks.truncate(found.1);
        }
        self.on_trial.clear();
        Ok(self.marks.contains(root))
    }

    /// Whether the object at this address shares bytes with another that is marked.
    fn overlaps(&self, address: u64) -> bool {
        let Some(object) = self.heap.object(address) else {
            return false;
        };
        let bottom = self.heap.image.bottom(address).unwrap_or(address);
        let previous = self.marks.last_in(bottom..address);
        let previous = previous.and_then(|previous| self.heap.object(previous));
        previous.is_some_and(|previous| previous.end() > address)
            || self.marks.last_in(address + 8..object.end()).is_some()
    }

    #[inline(always)]
    fn reach(&mut self, address: u64) {
        if address == 0 {
            return;
        }
        match self.marks.insert(address) {
            Some(false) => {}
            Some(true) => {
                self.unscanned.push(address);
                if self.is_trial {
                    self.on_trial.push(address);
                }
            }
            None => self.flaw = Some(address),
        }
    }

    /// Scans objects until none is left, or a flaw is found.
    fn drain(&mut self) -> Result<(), Failure> {
        let heap = self.heap;
        let mut queue: [(u64, &[u8]); PREFETCHED] = [(0, &[]); PREFETCHED];
        let (mut taken, mut added) = (0, 0);
        while self.flaw.is_none() {
            while added - taken < PREFETCHED
                && let Some(address) = self.unscanned.pop()
            {
                let bytes = heap.image.bytes_from(address);
                prefetch(bytes);
                queue[added % PREFETCHED] = (address, bytes);
                added += 1;
            }
            if taken == added {
                break;
            }
            let (address, bytes) = queue[taken % PREFETCHED];
            taken += 1;
            let Some(object) = heap.object_in(address, bytes) else {
                self.pass_over(address, bytes);
                continue;
            };
            let is_plain = matches!(object.class.shape.kind, Kind::Instance | Kind::Array(_));
            if !is_plain && !self.scan_special(&object) {
                self.marks.remove(address);
                continue;
            }
            if !self.marks.contains(object.class.mirror) {
                self.reach_rarely(object.class.mirror);
            }
            heap.for_each_reference(
                &object,
                #[inline(always)]
                |referent| self.reach(referent),
            );
            self.unchecked_bytes += object.bytes.len();
            if self.unchecked_bytes > BYTES_BETWEEN_CHECKS {
                self.check()?;
            }
        }
        Ok(())
    }

    /// Fails if the time is up or the call has been cancelled.
    #[cold]
    pub fn check(&mut self) -> Result<(), Failure> {
        self.unchecked_bytes = 0;
        self.vm.memory.ensure_in_time()?;
        Ok(self.cancel.check()?)
    }

    #[inline(never)]
    fn reach_rarely(&mut self, address: u64) {
        self.reach(address);
    }

    /// Tells whether the object belongs in the dump, which the mirror of a class that is not loaded
    /// does not.
    #[inline(never)]
    fn scan_special(&mut self, object: &Object) -> bool {
        match object.class.shape.kind {
            Kind::VirtualThread => self.virtual_threads.push(object.address),
            Kind::StackChunk => self.chunks.push(object.address),
            _ => match self.heap.mirrored(object) {
                Some(class) => self.scan_class(class, object),
                None => return self.heap.mirrored_klass(object) == 0,
            },
        }
        true
    }

    fn scan_class(&mut self, class: &Class, mirror: &Object) {
        for held in [
            class.superclass,
            class.loader,
            class.element,
            class.resolved_references,
        ] {
            self.reach_rarely(held);
        }
        for field in &class.statics {
            if field.kind == BasicType::Object {
                self.reach_rarely(self.heap.reference(mirror.bytes, field.offset as usize));
            }
        }
    }

    /// Deals with an address that has no object of a loaded class. A class-data archive brings
    /// objects whose classes are not loaded yet, and the JVM's own dump has null for those too.
    #[cold]
    fn pass_over(&mut self, address: u64, bytes: &[u8]) {
        let (objects, klass) = (self.objects, self.heap.klass(bytes));
        let is_dormant = || objects.mirror(klass) == Ok(0) && objects.classes.name(klass).is_ok();
        if *self.dormant.entry(klass).or_insert_with(is_dormant) {
            self.marks.remove(address);
        } else {
            self.flaw = Some(address);
        }
    }
}

pub fn inconsistent(vm: &Vm, address: u64) -> Failure {
    let reason =
        format!("its heap is damaged: a reference leads to {address:#x}, which is no object");
    Failure::no_heap_dump(vm, reason)
}
