//! The frames that lie on the heap, in `StackChunk`s.

use foldhash::HashSet;

use super::Reachable;
use crate::formats::hprof::writer::Root;
use crate::memory::fault::Failure;
use crate::memory::heap_dump::names::Names;
use crate::memory::heap_dump::shape::Kind;
use crate::memory::stack::{StackRoots, Trust};

impl Reachable<'_> {
    /// Reads the virtual threads and chunks that have been reached, and tells whether there were
    /// any.
    pub(super) fn add_frames_on_heap(&mut self, names: &mut Names) -> Result<bool, Failure> {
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
        let mut seen = HashSet::default();
        while self.marker.marks.contains(chunk)
            && self.heap.kind_at(chunk) == Some(Kind::StackChunk)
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
}
