//! The files that hold the pages which a core leaves out, because they were never written to.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::image::Image;
use super::notes::Mapping;
use crate::error::plain;
use crate::memory::address::words;
use crate::memory::pages::PAGE_SIZE;
use crate::process::Dir;

const PAGES_COMPARED: u64 = 64;
/// A page with fewer words than this that are not zero says too little.
const FEWEST_WORDS: usize = 64;

/// Why a file cannot stand in for the one that was mapped.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error("{}", plain(.0))]
    Io(#[from] io::Error),
    #[error("it is another build, with build id {found} and not {wanted}")]
    OtherBuildId { found: String, wanted: String },
    #[error("it is another build, and differs from the pages that the core has of it")]
    OtherPages,
    #[error("the core has no page of it by which to tell whether it is the same build")]
    NothingToCompare,
}

/// Opens a mapped file under `root`, if it is the one that the process had.
pub fn open(image: &Image, root: &Dir, path: &Path) -> Result<File, Lack> {
    let file = root.resolve(path)?.open()?;
    let mut mappings: Vec<_> = image.notes.mappings.iter().collect();
    mappings.retain(|mapping| mapping.path == path);
    match elf_header_page(image, &mappings) {
        Some(page) => compare_elf_headers(&page, &file)?,
        None => compare_written_pages(image, &mappings, &file)?,
    }
    Ok(file)
}

/// The kernel and `gcore` keep the first page of each ELF file, so that it can be identified.
fn elf_header_page(image: &Image, mappings: &[&Mapping]) -> Option<Vec<u8>> {
    let first = mappings.iter().find(|mapping| mapping.offset == 0)?;
    let page = image.bytes(first.addresses.start, PAGE_SIZE)?;
    page.starts_with(&elf::ELFMAG).then_some(page)
}

fn compare_elf_headers(in_core: &[u8], file: &File) -> Result<(), Lack> {
    let in_file = page_of(file, 0)?;
    match (build_id(in_core), build_id(&in_file)) {
        (Some(wanted), Some(found)) if wanted != found => Err(Lack::OtherBuildId { found, wanted }),
        (Some(_), Some(_)) => Ok(()),
        // The page has the size of every segment, and the place of the section headers.
        _ if in_file.starts_with(in_core) => Ok(()),
        _ => Err(Lack::OtherPages),
    }
}

fn build_id(page: &[u8]) -> Option<String> {
    let header = FileHeader64::<LE>::parse(page).ok()?;
    for segment in header.program_headers(LE, page).ok()? {
        let Ok(Some(mut notes)) = segment.notes(LE, page) else {
            continue;
        };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
                return Some(note.desc().iter().map(|b| format!("{b:02x}")).collect());
            }
        }
    }
    None
}

/// The JVM does not map the header of a class-data archive. But it writes to the region with the
/// classes, so the core has that region, and most of it is still as in the file.
fn compare_written_pages(image: &Image, mappings: &[&Mapping], file: &File) -> Result<(), Lack> {
    let size = |mapping: &Mapping| {
        mapping
            .addresses
            .end
            .saturating_sub(mapping.addresses.start)
    };
    let is_in_core = |mapping: &&&Mapping| image.bytes(mapping.addresses.start, 1).is_some();
    let in_core = mappings.iter().filter(is_in_core);
    let largest = in_core.max_by_key(|mapping| size(mapping));
    let mapping = largest.ok_or(Lack::NothingToCompare)?;

    let pages = size(mapping) / PAGE_SIZE as u64;
    let step = pages.div_ceil(PAGES_COMPARED).max(1);
    let mut verdict = Err(Lack::OtherPages);
    for page in (0..pages).step_by(step as usize) {
        let offset = page * PAGE_SIZE as u64;
        let Some(in_core) = image.bytes(mapping.addresses.start + offset, PAGE_SIZE) else {
            break;
        };
        let in_file = page_of(file, mapping.offset.saturating_add(offset))?;
        match are_alike(&in_core, &in_file) {
            Some(true) => verdict = Ok(()),
            Some(false) => return Err(Lack::OtherPages),
            None => {}
        }
    }
    verdict
}

/// Whether most words of a page are as in the file. Words that are zero there get their values at
/// run time, and relocation moves pointers by whole pages, so neither is a difference.
fn are_alike(in_core: &[u8], in_file: &[u8]) -> Option<bool> {
    let mut compared = 0;
    let mut alike = 0;
    for (now, original) in words(in_core).zip(words(in_file)) {
        if original != 0 {
            compared += 1;
            alike += usize::from(now.wrapping_sub(original) % PAGE_SIZE as u64 == 0);
        }
    }
    (compared >= FEWEST_WORDS).then_some(2 * alike > compared)
}

/// What lies beyond the end of a file reads as zeros, as it does in the last page of a mapping.
fn page_of(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut page = vec![0; PAGE_SIZE];
    file.read_at(&mut page, offset)?;
    Ok(page)
}

/// Reads from an address in a mapping of `file`, and tells how many bytes it had for the buffer.
pub fn read_in(file: &File, mapping: &Mapping, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let length = buffer.len().min((mapping.addresses.end - address) as usize);
    let offset = mapping
        .offset
        .checked_add(address - mapping.addresses.start)?;
    let in_file = file.read_at(&mut buffer[..length], offset).ok()?;
    if in_file == 0 || length - in_file >= PAGE_SIZE {
        return None;
    }
    buffer[in_file..length].fill(0);
    Some(length)
}
