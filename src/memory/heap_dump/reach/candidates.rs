//! The words that may be all that holds an object.

use super::{Candidate, Reachable};
use crate::memory::fault::Failure;
use crate::memory::heap_dump::doubtful::Locator;
use crate::memory::heap_dump::shape::Kind;
use crate::memory::heap_dump::types::TypeCheck;
use crate::memory::stack::{Slot, Trust};

impl<'a> Reachable<'a> {
    pub(super) fn try_candidates(&mut self, locator: &mut Locator<'a>) -> Result<(), Failure> {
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
            let types = TypeCheck {
                vm: self.vm,
                objects: self.objects,
                heap: self.heap,
            };
            let is_newest = locator.may_be_unfinished(&object);
            let is_marked = (!is_newest || types.is_well_typed(&object)?)
                && self.marker.try_mark(object.address)?;
            // An object that is half made does not exist yet, but may be all that holds the values
            // which it has been given.
            if !is_marked && is_newest && self.unfinished.insert(object.address) {
                self.heap.for_each_reference(&object, |value| {
                    let slot = Slot {
                        value,
                        trust: Trust::Stray,
                        ..slot
                    };
                    self.candidates
                        .extend((value != 0).then_some(Candidate { slot, root }));
                });
            }
            if is_marked && (is_derived || slot.trust == Trust::Stray) {
                self.roots.push((root, object.address));
            }
        }
        Ok(())
    }
}
