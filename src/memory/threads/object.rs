//! What a thread's `java.lang.Thread` object says.

use super::sample::Record;
use crate::memory::address::Address;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Object, Objects};
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

#[derive(Clone, PartialEq, Eq)]
pub struct ThreadObject {
    pub name: String,
    pub id: u64,
    pub daemon: bool,
    pub priority: u64,
    /// The JVMTI thread state.
    pub status: u64,
    /// The virtual thread that it carries.
    pub carrying: Option<Mounted>,
    /// What it is parked on. If it carries a virtual thread, this is that thread's blocker.
    pub park_blocker: Option<Object>,
    /// The id of the blocker's `exclusiveOwnerThread`.
    pub blocker_owner: Option<u64>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Mounted {
    pub id: u64,
    pub name: String,
}

pub struct ThreadObjects<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    object: Field,
    /// From JDK 16 on, the VM refers to objects through handles.
    pub uses_handles: bool,
    mounted: Option<Field>,
}

impl<'a> ThreadObjects<'a> {
    pub fn new(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Self, Failure> {
        Ok(Self {
            vm,
            objects,
            object: vm
                .tables
                .field("JavaThread::_threadObj|Thread::_threadObj")?,
            uses_handles: vm.tables.is_a("JavaThread::_threadObj", "OopHandle"),
            mounted: vm.tables.optional("JavaThread::_vthread"),
        })
    }

    /// The address of the object of the `JavaThread` at this address, or 0.
    pub fn address(&self, thread: u64) -> Result<u64, Fault> {
        let value = self
            .vm
            .memory
            .current_word(thread.plus(self.object.offset))?;
        self.objects.root(value, self.uses_handles)
    }

    /// The object of the `JavaThread` at this address. A thread that is starting or ending has
    /// none. A `copy` of the `JavaThread` saves reading it again.
    pub fn read(&self, thread: u64, copy: Option<&Record>) -> Result<Option<ThreadObject>, Fault> {
        let objects = self.objects;
        let root = |field: Field| {
            let value = match copy {
                // A thread keeps its handles for life, but a bare oop changes when its object moves.
                Some(record) if self.uses_handles => record.word(field.offset),
                _ => self.vm.memory.current_word(thread.plus(field.offset))?,
            };
            objects.root(value, self.uses_handles)
        };
        let object = root(self.object)?;
        if object == 0 {
            return Ok(None);
        }
        // The object points back at its `JavaThread`, which stray memory does not.
        if objects.number(object, "eetop", 8)? != thread {
            return Err(Fault::ObjectMoved);
        }
        let id = objects.number(object, "tid", 8)?;
        // From JDK 19 on, some fields are in a `Thread.FieldHolder`.
        let holder = if objects.has_field(object, "holder") {
            objects.reference(object, "holder")?
        } else {
            object
        };
        let mounted = match self.mounted.map(root).transpose()? {
            None | Some(0) => object,
            Some(mounted) => mounted,
        };
        // One object can be seen at two addresses while it moves, so the ids are compared.
        let mounted_id = objects.number(mounted, "tid", 8)?;
        let name_of = |thread| objects.string(objects.reference(thread, "name")?);
        let mut carrying = None;
        if mounted_id != id {
            carrying = Some(Mounted {
                id: mounted_id,
                name: name_of(mounted)?,
            });
        }
        let blocker = objects.reference(mounted, "parkBlocker")?;
        Ok(Some(ThreadObject {
            name: name_of(object)?,
            id,
            daemon: objects.number(holder, "daemon", 1)? != 0,
            priority: objects.number(holder, "priority", 4)?,
            status: objects.number(holder, "threadStatus", 4)?,
            carrying,
            park_blocker: objects.describe(blocker)?,
            blocker_owner: exclusive_owner(objects, blocker)?,
        }))
    }
}

/// The id of the thread that owns a park blocker, if that is a lock with an owner.
pub fn exclusive_owner(objects: &Objects, blocker: u64) -> Result<Option<u64>, Fault> {
    if blocker == 0 || !objects.has_field(blocker, "exclusiveOwnerThread") {
        return Ok(None);
    }
    match objects.reference(blocker, "exclusiveOwnerThread")? {
        0 => Ok(None),
        owner => objects.number(owner, "tid", 8).map(Some),
    }
}
