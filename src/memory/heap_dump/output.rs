//! Writing what has been marked.
//!
//! The objects are encoded on a second thread, since the kernel takes as long to accept the bytes.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::SystemTime;

use super::encoder::{Encoder, HiddenStatics};
use super::marker::inconsistent;
use super::names::Names;
use super::reach::Reachable;
use crate::error::{Doing, Error};
use crate::formats::hprof::writer::{EMPTY_TRACE, Root, Writer};
use crate::memory::fault::Failure;
use crate::memory::stack::Trust;
use crate::sys::cancel::Cancel;
use crate::sys::thread::join;

const QUEUED_BUFFERS: usize = 2;

pub fn write(
    mut reachable: Reachable,
    mut names: Names,
    out: &mut dyn Write,
    time: SystemTime,
    cancel: &Cancel,
) -> Result<(), Failure> {
    let hidden = HiddenStatics::new(reachable.heap, &mut names);
    let mut write_now = |buffer: Vec<u8>| out.write_all(&buffer).map(|()| buffer);
    let mut writer = Writer::start(&mut write_now, time).map_err(Error::Output)?;
    write_metadata(&reachable, names, &hidden, &mut writer).map_err(Error::Output)?;
    write_roots(&mut reachable, &mut writer)?;
    writer.suspend().map_err(Error::Output)?;

    let (vm, heap, marks) = (reachable.vm, reachable.heap, &reachable.marker.marks);
    let (send_full, full) = mpsc::sync_channel(QUEUED_BUFFERS);
    let (send_empty, empty) = mpsc::channel();
    let encode = move || {
        let mut hand_over = |buffer| match send_full.send(buffer) {
            Ok(()) => Ok(empty.try_recv().unwrap_or_default()),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        };
        Encoder { heap, marks }.write_objects(Writer::resume(&mut hand_over))
    };
    std::thread::scope(|scope| {
        let encoder = std::thread::Builder::new().spawn_scoped(scope, encode);
        let encoder = encoder.doing("start a thread")?;
        for buffer in full {
            cancel.check()?;
            vm.memory.ensure_in_time()?;
            out.write_all(&buffer).map_err(Error::Output)?;
            let _ = send_empty.send(buffer);
        }
        match join(encoder).map_err(Error::Output)? {
            Some(address) => Err(inconsistent(vm, address)),
            None => Ok(out.flush().map_err(Error::Output)?),
        }
    })
}

fn write_metadata(
    reachable: &Reachable,
    names: Names,
    hidden: &HiddenStatics,
    writer: &mut Writer,
) -> io::Result<()> {
    let (heap, marks) = (reachable.heap, &reachable.marker.marks);
    for (id, name) in names.into_sorted() {
        writer.string(id, &name)?;
    }
    let classes = (1..).zip(&heap.table.classes);
    let classes = classes.filter(|(_, class)| marks.contains(class.mirror));
    for (serial, class) in classes.clone() {
        writer.load_class(serial, class.mirror, class.name)?;
    }
    writer.trace(EMPTY_TRACE, 0, &[])?;
    for (id, &frame) in (1..).zip(&reachable.traces.frames) {
        writer.frame(id, frame)?;
    }
    for (serial, thread) in (1..).zip(&reachable.threads) {
        if thread.object != 0 {
            writer.trace(EMPTY_TRACE + serial, serial, &thread.frames)?;
        }
    }
    for (_, class) in classes {
        writer.class(&Encoder { heap, marks }.class_dump(class, hidden))?;
    }
    Ok(())
}

fn write_roots(reachable: &mut Reachable, writer: &mut Writer) -> Result<(), Failure> {
    let mut write_marked = |reachable: &Reachable, root, object| {
        if reachable.marker.marks.contains(object) {
            writer.root(root, object).map_err(Error::Output)?;
        }
        Ok::<_, Error>(())
    };
    for index in 0..reachable.threads.len() {
        reachable.marker.check()?;
        let thread = index as u32 + 1;
        let trace = EMPTY_TRACE + thread;
        write_marked(
            reachable,
            Root::Thread { thread, trace },
            reachable.threads[index].object,
        )?;
        let stack = reachable.take_stack(index)?;
        for slot in stack.slots {
            if slot.trust != Trust::Stray {
                write_marked(reachable, reachable.root_in_frame(thread, slot), slot.value)?;
            }
        }
        for object in stack.monitors {
            write_marked(reachable, Root::Monitor, object)?;
        }
    }
    for &(root, object) in &reachable.roots {
        write_marked(reachable, root, object)?;
    }
    Ok(())
}
