//! The bytes of the heap, for quick access at any address.

use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;

use crate::error::plain;
use crate::memory::fault::Failure;
use crate::memory::heap::HeapSpaces;
use crate::memory::source::FileExtent;
use crate::memory::vm::Vm;
use crate::sys::mapping::Mapping;

/// The most that is read into our own memory. It is meant for the objects of a class-data archive.
const MOST_COPIED_BYTES: u64 = 64 << 20;
/// No region of G1 is smaller than this granule.
const GRANULE_SHIFT: u32 = 20;

/// Keeps the bytes that an [`Image`] borrows. Each used space lies within one of its pieces.
pub struct Backing(Vec<Piece>);

struct Piece {
    addresses: Range<u64>,
    bytes: Box<dyn Deref<Target = [u8]>>,
}

impl Backing {
    pub fn of(vm: &Vm, spaces: &HeapSpaces) -> Result<Self, Failure> {
        let mut backing = Self(Vec::new());
        for extent in join(vm.source.file_extents(spaces.reserved.clone())) {
            let length = extent.addresses.end - extent.addresses.start;
            let mapping = Mapping::of(extent.file, extent.offset, length).map_err(|cause| {
                Failure::no_heap_dump(vm, format!("its heap cannot be mapped: {}", plain(&cause)))
            })?;
            backing.0.push(Piece {
                addresses: extent.addresses,
                bytes: Box::new(mapping),
            });
        }
        let mut unmapped: Vec<Range<u64>> = Vec::new();
        for space in &spaces.used {
            if backing.0.iter().any(|piece| piece.covers(space)) {
                continue;
            }
            match unmapped.last_mut() {
                Some(last) if last.end >= space.start => last.end = last.end.max(space.end),
                _ => unmapped.push(space.clone()),
            }
        }
        let mut copied = 0;
        for addresses in unmapped {
            let missing = || {
                let reason = format!("the part of its heap at {:#x} is missing", addresses.start);
                Failure::no_heap_dump(vm, reason)
            };
            copied += addresses.end - addresses.start;
            if copied > MOST_COPIED_BYTES {
                return Err(missing());
            }
            let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
            vm.source
                .read(addresses.start, &mut bytes)
                .map_err(|_| missing())?;
            let bytes = Box::new(bytes);
            backing.0.push(Piece { addresses, bytes });
        }
        Ok(backing)
    }

    fn slice(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let piece = self.0.iter().find(|piece| piece.covers(addresses))?;
        let offset = |address| (address - piece.addresses.start) as usize;
        Some(&piece.bytes[offset(addresses.start)..offset(addresses.end)])
    }
}

impl Piece {
    fn covers(&self, addresses: &Range<u64>) -> bool {
        self.addresses.start <= addresses.start && addresses.end <= self.addresses.end
    }
}

/// Joins the extents that follow each other both in memory and in their file.
fn join(extents: Vec<FileExtent>) -> Vec<FileExtent> {
    let mut joined: Vec<FileExtent> = Vec::new();
    for extent in extents {
        if let Some(last) = joined.last_mut()
            && last.addresses.end == extent.addresses.start
            && last.file.as_raw_fd() == extent.file.as_raw_fd()
            && extent.offset.wrapping_sub(last.offset) == last.addresses.end - last.addresses.start
        {
            last.addresses.end = extent.addresses.end;
        } else if !extent.addresses.is_empty() {
            joined.push(extent);
        }
    }
    joined
}

/// The used parts of the heap. Neighbours are joined, since an object may span several regions.
pub struct Image<'a> {
    /// From the start of the heap to the highest address that is used.
    pub span: Range<u64>,
    spaces: Vec<Space<'a>>,
    /// For each granule of the span, the index of the first space that ends after its start.
    first_spaces: Vec<u32>,
}

struct Space<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Space<'_> {
    #[inline(always)]
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl<'a> Image<'a> {
    pub fn of(backing: &'a Backing, heap: &HeapSpaces) -> Self {
        let mut spaces: Vec<Space> = Vec::new();
        for used in &heap.used {
            if let Some(last) = spaces.last_mut()
                && last.end() >= used.start
                && let Some(bytes) = backing.slice(&(last.start..used.end.max(last.end())))
            {
                last.bytes = bytes;
            } else if let Some(bytes) = backing.slice(used) {
                let start = used.start;
                spaces.push(Space { start, bytes });
            }
        }
        let start = heap.reserved.start;
        let end = spaces.iter().map(Space::end).max().unwrap_or(start);
        let mut first_spaces = Vec::new();
        for (index, space) in spaces.iter().enumerate() {
            let granules = (space.end() - start).div_ceil(1 << GRANULE_SHIFT) as usize;
            first_spaces.resize(granules.max(first_spaces.len()), index as u32);
        }
        Self {
            span: start..end,
            spaces,
            first_spaces,
        }
    }

    #[inline(always)]
    fn space_with(&self, address: u64) -> Option<&Space<'a>> {
        let granule = address.wrapping_sub(self.span.start) >> GRANULE_SHIFT;
        let mut index = *self.first_spaces.get(granule as usize)? as usize;
        while self.spaces.get(index)?.end() <= address {
            index += 1;
        }
        Some(&self.spaces[index]).filter(|space| space.start <= address)
    }

    /// The bytes from an address to the top of its space, or none if it is in no space.
    #[inline(always)]
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        match self.space_with(address) {
            Some(space) => &space.bytes[(address - space.start) as usize..],
            None => &[],
        }
    }

    /// The address of the first object in the space that has this address.
    pub fn bottom(&self, address: u64) -> Option<u64> {
        Some(self.space_with(address)?.start)
    }
}
