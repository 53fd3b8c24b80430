//! A JVM's memory as it was when it was read, kept in ours. Tests can change it at will.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{CaptureRequest, CapturedThread, MappedFile, Registers, Source, ThreadCopy};
use crate::error::Error;
use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::pages::PAGE_SIZE;

/// Takes each page from another source when it is first read, until [`Recording::finish`]. That
/// source should stand still meanwhile. Clones share one recording.
#[derive(Clone)]
pub struct Recording(Arc<Mutex<State>>);

struct State {
    origin: Option<Box<dyn Source>>,
    pid: u32,
    machine: u16,
    auxv: Vec<u8>,
    mapped_files: Vec<MappedFile>,
    /// The key is the page's address.
    pages: BTreeMap<u64, Vec<u8>>,
    /// The registers of the threads that have been captured, by nid.
    registers: BTreeMap<u32, Registers>,
}

impl Recording {
    pub fn of(origin: impl Source + 'static) -> Result<Self, Error> {
        Ok(Self(Arc::new(Mutex::new(State {
            pid: origin.pid(),
            machine: origin.machine(),
            auxv: origin.auxv(),
            mapped_files: origin.mapped_files()?,
            origin: Some(Box::new(origin)),
            pages: BTreeMap::new(),
            registers: BTreeMap::new(),
        }))))
    }

    /// Lets go of the origin. A page that has not been read by now counts as unmapped.
    pub fn finish(&self) {
        self.state().origin = None;
    }

    /// The address of each page that has been read, in rising order.
    pub fn page_addresses(&self) -> Vec<u64> {
        self.state().pages.keys().copied().collect()
    }

    /// Overwrites an aligned word in a recorded page.
    pub fn set_word(&self, address: u64, value: u64) {
        let offset = address as usize % PAGE_SIZE;
        let mut state = self.state();
        let page = state.page(address - offset as u64).unwrap();
        page[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn page(&mut self, address: u64) -> Result<&mut [u8], Fault> {
        match self.pages.entry(address) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => {
                let origin = self.origin.as_ref().ok_or(Fault::Unmapped)?;
                let mut page = vec![0; PAGE_SIZE];
                origin.read(address, &mut page)?;
                Ok(unknown.insert(page))
            }
        }
    }

    fn registers(&mut self, request: &mut CaptureRequest) -> Result<Registers, Fault> {
        if let Some(origin) = &self.origin {
            let for_origin = CaptureRequest {
                copy: ThreadCopy {
                    record_address: request.copy.record_address,
                    record: request.copy.record,
                    stack_range: request.copy.stack_range.clone(),
                    stack: request.copy.stack,
                },
                ..*request
            };
            if let Some(captured) = origin.capture_thread(for_origin)? {
                self.registers.insert(request.nid, captured.registers);
            }
        }
        let registers = self.registers.get(&request.nid);
        registers.copied().ok_or(Fault::CannotStop)
    }
}

impl Source for Recording {
    fn pid(&self) -> u32 {
        self.state().pid
    }

    fn machine(&self) -> u16 {
        self.state().machine
    }

    fn auxv(&self) -> Vec<u8> {
        self.state().auxv.clone()
    }

    fn mapped_files(&self) -> Result<Vec<MappedFile>, Error> {
        Ok(self.state().mapped_files.clone())
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        let mut state = self.state();
        let mut done = 0;
        while done < buffer.len() {
            let next = address.plus(done as u64);
            let offset = next as usize % PAGE_SIZE;
            let length = (PAGE_SIZE - offset).min(buffer.len() - done);
            let page = state.page(next - offset as u64)?;
            buffer[done..done + length].copy_from_slice(&page[offset..offset + length]);
            done += length;
        }
        Ok(())
    }

    fn capture_thread(&self, mut request: CaptureRequest) -> Result<Option<CapturedThread>, Fault> {
        let registers = self.state().registers(&mut request)?;
        request.serve_from(self, registers, registers.native_stack_pointer())
    }

    /// A recording has no list of threads, so it takes the memory's word for every nid.
    fn has_thread(&self, _nid: u32) -> bool {
        true
    }

    fn thread_name(&self, nid: u32) -> Option<String> {
        Some(format!("thread {nid}"))
    }
}
