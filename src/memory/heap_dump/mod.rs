//! An HPROF heap dump of a JVM whose memory holds still.
//!
//! The dump has what is reachable, so no dead object is ever parsed. `classes` reads every loaded
//! class, `threads` and `globals` find the roots, `reach` marks from them, and `output` writes the
//! marked objects in the order of their addresses.
//!
//! A soft or final reference keeps its referent, and a weak or phantom one does not. That is what
//! the collection before the JVM's own dump leaves.

mod bitmap;
mod classes;
mod doubtful;
mod encoder;
mod globals;
mod handle_area;
mod heap;
mod image;
mod marker;
mod names;
mod output;
mod reach;
mod shape;
mod threads;
mod traces;
mod types;

use std::io::Write;
use std::time::SystemTime;

use super::address::Address;
use super::fault::Failure;
use super::heap::{HeapSpaces, Objects};
use super::threads::java_threads;
use super::vm::Vm;
use crate::sys::cancel::Cancel;
use classes::ClassTable;
use heap::Heap;
use image::{Backing, Image};
use names::Names;
use reach::Reachable;

/// The spaces of a heap that can be dumped. Any other is refused by name.
pub fn spaces(vm: &Vm) -> Result<HeapSpaces, Failure> {
    vm.arch()?;
    if vm.tables.has("InstanceKlass::_adr_value_klass_members") {
        let reason = "its JDK has value classes, whose layout is unknown to rattach";
        return Err(Failure::no_heap_dump(vm, reason));
    }
    HeapSpaces::read(vm)
}

/// What the JVM is in the middle of, if that makes this instant unusable.
pub fn unfinished_work(vm: &Vm) -> Result<Option<&'static str>, Failure> {
    let heap = vm.get_static("Universe::_collectedHeap")?;
    if vm.get(
        heap,
        "CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active",
    )? != 0
    {
        return Ok(Some("a garbage collection"));
    }
    // Meanwhile the values of the frame are in a buffer of the VM, and not on the stack.
    let unpacked_frames = vm.tables.offset("JavaThread::_vframe_array_head")?;
    for thread in java_threads(vm)? {
        let mut word = [0; 8];
        if vm
            .source
            .read(thread.plus(unpacked_frames), &mut word)
            .is_ok()
            && word != [0; 8]
        {
            return Ok(Some("the deoptimisation of a frame"));
        }
    }
    Ok(None)
}

pub fn write(
    vm: &Vm,
    out: &mut dyn Write,
    time: SystemTime,
    cancel: &Cancel,
) -> Result<(), Failure> {
    let spaces = spaces(vm);
    // During a collection the spaces may make no sense, which is then not the cause.
    if !matches!(spaces, Err(Failure::Source(_)))
        && let Some(work) = unfinished_work(vm)?
    {
        let reason = format!("it was in the middle of {work}");
        return Err(Failure::no_heap_dump(vm, reason));
    }
    let spaces = spaces?;
    let objects = Objects::new(vm)?;
    let backing = Backing::of(vm, &spaces)?;
    let mut names = Names::default();
    let classes = ClassTable::read(vm, &objects, &mut names)?;
    let heap = Heap::new(vm, &objects, Image::of(&backing, &spaces), classes)?;
    let reachable = Reachable::find(vm, &objects, &heap, &mut names, cancel)?;
    output::write(reachable, names, out, time, cancel)
}
