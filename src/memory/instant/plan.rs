//! Which pages a pass takes.

use std::ops::Range;

use super::Copier;
use crate::error::Result;
use crate::memory::source::untouched::Origin;
use crate::process::Mapping;

/// The bookkeeping for this much address space takes 400 MB.
const MOST_ADDRESS_SPACE: u64 = 2 << 40;
/// No library or class archive has a larger mapping.
const LARGEST_ARCHIVE: u64 = 256 << 20;

impl Copier<'_> {
    /// Wants what is in use of the heap, and all private memory outside it. Nothing tells which
    /// pages of the C heap are HotSpot's.
    pub(super) fn plan(&mut self) -> Result<()> {
        let heap = self.reader.heap_spaces(self.deadline())?;
        self.space.update(&self.process)?;
        let mut wanted = Vec::new();
        for mapping in &self.space.mappings {
            let addresses = &mapping.addresses;
            let has_no_file = matches!(self.space.origin(mapping), Origin::Process);
            let first = heap
                .used
                .partition_point(|used| used.end <= addresses.start);
            for used in &heap.used[first..] {
                if used.start >= addresses.end {
                    break;
                }
                wanted.push((common(used, addresses), has_no_file));
            }
            if !mapping.is_shared {
                for outside in [0..heap.reserved.start, heap.reserved.end..u64::MAX] {
                    let is_forced = has_no_file && may_be_hotspots(mapping);
                    wanted.push((common(&outside, addresses), is_forced));
                }
            }
        }
        wanted.retain(|(addresses, _)| !addresses.is_empty());
        let total: u64 = wanted
            .iter()
            .map(|(range, _)| range.end - range.start)
            .sum();
        if total > MOST_ADDRESS_SPACE {
            return Err(self.refusal("it has mapped over 2 TiB of private memory"));
        }
        self.store.want_nothing();
        for (addresses, is_forced) in wanted {
            self.store.want(addresses, is_forced);
        }
        Ok(())
    }
}

/// Whether a mapping could hold what HotSpot changes. Without its file, the pages that have not
/// been written must be copied too, since they may have been by the time that they are needed.
fn may_be_hotspots(mapping: &Mapping) -> bool {
    mapping.is_writable && mapping.addresses.end - mapping.addresses.start <= LARGEST_ARCHIVE
}

fn common(first: &Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}
