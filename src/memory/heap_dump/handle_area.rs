//! The `Handle`s by which the VM's own code keeps objects. During a safepoint one may be all that
//! holds the result of a method that was returning (safepoint.cpp).

use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

const MOST_HANDLES: usize = 1 << 24;
/// A `Thread` has its `HandleArea` this many words after its `OSThread` (thread.hpp).
const AREA_SLOT: i64 = 2;
/// An `Arena` has up to so many words before `_first`, `_chunk`, `_hwm` and `_max` (arena.hpp).
const MOST_LEADING_WORDS: i64 = 3;
/// A `Chunk` begins with the next one and its length, and some releases add a little.
const CHUNK_HEADER_BYTES: std::ops::RangeInclusive<u64> = 16..=32;

/// Gives nothing if the area makes no sense, as it may while its thread changes it.
pub fn read(vm: &Vm, thread: u64) -> Result<Option<Vec<u64>>, Failure> {
    let word = |base: u64, index| vm.memory.word(base.slot(index));
    let os_thread = vm
        .tables
        .offset("JavaThread::_osthread|Thread::_osthread")?;
    let area = word(thread.plus(os_thread), AREA_SLOT)?;
    // The tables do not describe an arena, but only its true fields fit their chunk.
    for first in 0..=MOST_LEADING_WORDS {
        let (last_chunk, top, end) = (
            word(area, first + 1)?,
            word(area, first + 2)?,
            word(area, first + 3)?,
        );
        let Ok(length) = word(last_chunk, 1) else {
            continue;
        };
        let header = end.wrapping_sub(length).wrapping_sub(last_chunk);
        if !CHUNK_HEADER_BYTES.contains(&header) || !(last_chunk..=end).contains(&top) {
            continue;
        }
        let mut objects = Vec::new();
        let mut chunk = word(area, first)?;
        loop {
            let bottom = chunk.plus(header);
            let top = if chunk == last_chunk {
                top
            } else {
                bottom.plus(word(chunk, 1)?)
            };
            let count = top.wrapping_sub(bottom) / 8;
            if count > (MOST_HANDLES - objects.len()) as u64 || count == 0 && chunk != last_chunk {
                return Ok(None);
            }
            for index in 0..count {
                objects.push(word(bottom, index as i64)?);
            }
            if chunk == last_chunk {
                return Ok(Some(objects));
            }
            chunk = word(chunk, 0)?;
        }
    }
    Ok(None)
}
