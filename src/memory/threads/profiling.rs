//! Naming the threads and stacks that a profile samples. One reading lasts for the whole profile.

use std::ops::Range;

use foldhash::HashMap;

use super::object::ThreadObjects;
use super::sample::{Sample, Sampler};
use super::status::Status;
use super::{BATCH, java_threads};
use crate::analysis::profile::{Code, Sighting};
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Collections, Objects};
use crate::memory::stack::{RawFrame, StackCopy, Walker};
use crate::memory::vm::Vm;
use crate::snapshot::ThreadState;
use crate::sys::burst::{Glimpse, RecordLayout};

/// Where a Java thread lies in the JVM's memory.
#[derive(Clone)]
pub struct ThreadPlace {
    /// The address of the `JavaThread`.
    pub record: u64,
    pub stack: Range<u64>,
}

pub struct ProfileReader<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    collections: Collections<'a>,
    sampler: Sampler<'a>,
    thread_objects: ThreadObjects<'a>,
    walker: Walker<'a>,
    stack: StackCopy,
    pub layout: RecordLayout,
    in_native: u32,
}

impl<'a> ProfileReader<'a> {
    pub(in crate::memory) fn new(
        vm: &'a Vm<'a>,
        objects: &'a Objects<'a>,
    ) -> Result<Self, Failure> {
        let tables = vm.tables;
        let anchor = tables.field("JavaThread::_anchor")?;
        let in_anchor = |name| Ok::<_, Failure>(tables.field(name)?.within(anchor).offset as usize);
        let sampler = Sampler::new(vm)?;
        Ok(Self {
            vm,
            objects,
            collections: Collections::new(vm)?,
            thread_objects: ThreadObjects::new(vm, objects)?,
            walker: Walker::for_profile(vm, objects)?,
            stack: StackCopy::default(),
            layout: RecordLayout {
                state: sampler.state.offset as usize,
                stopped_in: sampler.in_java as u32,
                anchor: [
                    in_anchor("JavaFrameAnchor::_last_Java_sp")?,
                    in_anchor("JavaFrameAnchor::_last_Java_pc")?,
                    in_anchor("JavaFrameAnchor::_last_Java_fp")?,
                ],
                below_anchor: vm.arch()?.bytes_below_anchor(),
            },
            in_native: sampler.in_native as u32,
            sampler,
        })
    }

    /// The Java threads by their nids, or nothing if their list would not hold still.
    pub fn threads(&self) -> Option<HashMap<u32, ThreadPlace>> {
        let mut places = HashMap::default();
        let mut samples = Vec::new();
        for addresses in java_threads(self.vm).ok()?.chunks(BATCH) {
            samples.resize_with(addresses.len(), Sample::default);
            for (sample, &address) in samples.iter_mut().zip(addresses) {
                sample.address = address;
            }
            self.sampler.copy(&mut samples, u64::MAX);
            for sample in samples.iter().filter(|sample| sample.exists) {
                let place = ThreadPlace {
                    record: sample.address,
                    stack: self.sampler.stack_range(&sample.record),
                };
                places.insert(sample.nid, place);
            }
        }
        Some(places)
    }

    /// The name and state of the `JavaThread` at this address, unless a collection is in the way.
    pub fn name_and_state(&mut self, record: u64) -> Option<(String, Option<ThreadState>)> {
        self.collections.begin_period();
        let read = || self.thread_objects.read(record, None);
        let object = self.objects.read_stable(read).ok()??;
        let state = Status::of(object.status).map(|status| status.state);
        let is_calm = self.collections.end_period().is_calm;
        is_calm.then_some((object.name, state))
    }

    /// Must be called after each burst, since classes and code may have come and gone in it.
    pub fn refresh(&mut self) {
        self.walker.refresh();
    }

    /// Gives nothing if the sample is lost.
    pub fn decode(&mut self, glimpse: &Glimpse, stack: &[u8]) -> Option<Sighting> {
        if !glimpse.is_sound {
            return None;
        }
        self.stack.start = glimpse.stack_start;
        stack.clone_into(&mut self.stack.bytes);
        let [sp, pc, fp] = glimpse.anchor;
        let is_in_java = glimpse.state == self.layout.stopped_in;
        let mut cpu = None;
        if glimpse.was_stopped && is_in_java {
            cpu = Some(self.vm.arch().ok()?.cpu(&glimpse.registers));
        }
        let mut trace = self.walker.walk(&self.stack, RawFrame { pc, sp, fp }, cpu);
        let lacks_outer_frames = match trace.incomplete {
            None | Some(Fault::HalfBuiltFrame) => false,
            Some(Fault::TooDeep | Fault::FramesOnHeap) => true,
            Some(_) => return None,
        };
        if let Some(own_frames @ 1..) = trace.mounted {
            trace.frames.truncate(own_frames);
        }
        let code = if is_in_java {
            Code::Java
        } else if glimpse.state == self.in_native {
            Code::Native
        } else {
            Code::Vm
        };
        Some(Sighting {
            frames: trace.frames.into(),
            code,
            lacks_outer_frames,
        })
    }
}
