//! The finished copy as a source of memory.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use foldhash::HashMap;

use super::Copier;
use super::census::Census;
use super::store::{Store, runs};
use crate::error::{Error, Result};
use crate::memory::fault::Fault;
use crate::memory::source::live::LiveSource;
use crate::memory::source::untouched::{AddressSpace, Origin};
use crate::memory::source::{CaptureRequest, CapturedThread, FileExtent, MappedFile, Source};
use crate::process::pagemap::PAGE;
use crate::sys::hold::HeldThread;

/// A JVM as it was at one instant.
pub struct FrozenSource {
    store: Store,
    space: AddressSpace,
    /// This is asked only for what never changes.
    live: Arc<LiveSource>,
    auxv: Vec<u8>,
    /// The key is the nid.
    threads: HashMap<u32, Thread>,
}

struct Thread {
    name: String,
    /// A thread that slept in the kernel throughout has none.
    held: Option<HeldThread>,
}

impl FrozenSource {
    pub(super) fn new(copier: Copier, held: Vec<HeldThread>, census: Census) -> Result<Self> {
        let mut held: HashMap<_, _> = held.into_iter().map(|held| (held.tid, held)).collect();
        let mut threads = HashMap::default();
        for (tid, task) in census.0 {
            let thread = Thread {
                name: task.name,
                held: held.remove(&tid),
            };
            threads.insert(task.nid, thread);
        }
        let source = Self {
            store: copier.store,
            space: copier.space,
            auxv: copier.memory.auxv(),
            live: copier.memory,
            threads,
        };
        source.complete_heap().map_err(Error::Output)?;
        Ok(source)
    }

    /// Makes the file right also for those pages of the heap that the JVM has not written, such as
    /// the objects that it has mapped from its class archive.
    fn complete_heap(&self) -> std::io::Result<()> {
        let Store { file, places, .. } = &self.store;
        file.set_len(places.end())?;
        let mut bytes = [0; PAGE as usize];
        for (start, block) in self.store.blocks() {
            if !places.heap.contains(&start) {
                continue;
            }
            for page in runs(block.wanted & !block.taken).flatten() {
                let address = start + page as u64 * PAGE;
                let is_stale = block.stored >> page & 1 == 1;
                if !is_stale && matches!(self.space.origin_at(address), Some(Origin::Zeros)) {
                    continue;
                }
                let read = self.read_in_page(address, &mut bytes);
                read.map_err(std::io::Error::other)?;
                file.write_all_at(&bytes, address - places.heap.start)?;
            }
        }
        Ok(())
    }

    fn read_in_page(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        if let Some(offset) = self.store.offset_of(address) {
            let read = self.store.file.read_exact_at(buffer, offset);
            return read.map_err(|_| Fault::Unmapped);
        }
        if let Some(read) = self.space.read_unwritten(address, buffer) {
            return read;
        }
        match self.space.mapping_at(address) {
            Some(mapping) if !mapping.is_writable && !mapping.is_shared => {
                self.live.read(address, buffer)
            }
            _ => Err(Fault::Unmapped),
        }
    }
}

impl Source for FrozenSource {
    fn pid(&self) -> u32 {
        self.live.pid()
    }

    fn machine(&self) -> u16 {
        self.live.machine()
    }

    fn auxv(&self) -> Vec<u8> {
        self.auxv.clone()
    }

    fn mapped_files(&self) -> Result<Vec<MappedFile>> {
        self.live.mapped_files()
    }

    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), Fault> {
        while !buffer.is_empty() {
            let length = buffer.len().min((PAGE - address % PAGE) as usize);
            let (part, rest) = buffer.split_at_mut(length);
            self.read_in_page(address, part)?;
            address = address.wrapping_add(length as u64);
            buffer = rest;
        }
        Ok(())
    }

    fn file_extents(&self, addresses: Range<u64>) -> Vec<FileExtent<'_>> {
        let heap = &self.store.places.heap;
        let addresses = addresses.start.max(heap.start)..addresses.end.min(heap.end);
        if addresses.is_empty() {
            return Vec::new();
        }
        vec![FileExtent {
            offset: addresses.start - heap.start,
            addresses,
            file: &self.store.file,
        }]
    }

    fn capture_thread(&self, request: CaptureRequest) -> Result<Option<CapturedThread>, Fault> {
        let thread = self.threads.get(&request.nid).ok_or(Fault::ThreadEnded)?;
        let held = thread.held.as_ref().and_then(HeldThread::registers);
        let (registers, _) = held.ok_or(Fault::DidNotStop)?;
        request.serve_from(self, registers, registers.native_stack_pointer())
    }

    fn vector_registers(&self, stack: Range<u64>) -> Vec<u64> {
        let held = self.threads.values().flat_map(|thread| &thread.held);
        for (registers, vectors) in held.filter_map(HeldThread::registers) {
            if stack.contains(&registers.native_stack_pointer()) {
                return vectors.to_vec();
            }
        }
        Vec::new()
    }

    fn has_thread(&self, nid: u32) -> bool {
        self.threads.contains_key(&nid)
    }

    fn thread_name(&self, nid: u32) -> Option<String> {
        Some(self.threads.get(&nid)?.name.clone())
    }
}
