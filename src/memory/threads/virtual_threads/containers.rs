//! Finding virtual threads. The VM has no list of them, but Java keeps each one in a
//! `ThreadContainer` (ThreadContainers.java).

use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Objects, boot_classes, concurrent_map_entries};
use crate::memory::threads::list;
use crate::memory::vm::Vm;

pub const MOST_THREADS: usize = 1 << 24;
/// Virtual threads came as a preview in this version.
const FIRST_JAVA: u64 = 19;
const DEEPEST_NESTING: usize = 4096;

const VIRTUAL_THREAD: &str = "java.lang.VirtualThread";
const CONTAINERS: &str = "jdk.internal.vm.ThreadContainers";
const TRACKING_ROOT: &str = "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";

pub struct Containers<'a> {
    vm: &'a Vm<'a>,
    objects: &'a Objects<'a>,
    /// These three are Klasses, which a collector never moves.
    virtual_thread: u64,
    registry: u64,
    tracking_root: Option<u64>,
    thread_object_offset: u64,
}

impl<'a> Containers<'a> {
    /// Gives nothing if the JVM has never made a virtual thread. That takes no read of the heap.
    pub fn find(vm: &'a Vm<'a>, objects: &'a Objects<'a>) -> Result<Option<Self>, Failure> {
        if vm.version < FIRST_JAVA {
            return Ok(None);
        }
        let [virtual_thread, registry, tracking_root] =
            boot_classes(vm, objects, [VIRTUAL_THREAD, CONTAINERS, TRACKING_ROOT])?;
        let (Some(virtual_thread), Some(registry)) = (virtual_thread, registry) else {
            return Ok(None);
        };
        let initialised = vm.tables.constant("InstanceKlass::fully_initialized")?;
        if vm.get(virtual_thread, "InstanceKlass::_init_state")? & 0xff != initialised {
            return Ok(None);
        }
        Ok(Some(Self {
            vm,
            objects,
            virtual_thread,
            registry,
            tracking_root,
            thread_object_offset: vm.tables.offset("JavaThread::_threadObj")?,
        }))
    }

    pub fn virtual_thread_klass(&self) -> u64 {
        self.virtual_thread
    }

    /// With `-Djdk.trackAllThreads=false`, Java knows only the threads of executors and scopes.
    pub fn track_all_threads(&self) -> bool {
        self.tracking_root.is_some()
    }

    /// The threads of both kinds, by rising address. Those in a structured scope that a virtual
    /// thread has opened are found through [`Containers::add_children`].
    pub fn threads(&self) -> Result<Vec<u64>, Failure> {
        let objects = self.objects;
        let mut threads = Vec::new();
        if let Some(root) = self.tracking_root {
            self.add_members(objects.static_reference(root, "VTHREADS")?, &mut threads)?;
        }
        let mut references = Vec::new();
        let registry = objects.static_reference(self.registry, "CONTAINER_REGISTRY")?;
        self.add_members(registry, &mut references)?;
        for reference in references {
            let container = objects.reference(reference, "referent")?;
            if container != 0 {
                self.add_members(self.set_of(container)?, &mut threads)?;
            }
        }
        for thread in list::java_threads(self.vm)? {
            // A platform thread that cannot be read is starting or ending, and so has no scopes.
            if let Ok(object) = self.object_of(thread) {
                self.add_children(object, &mut threads).unwrap_or_default();
            }
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads)
    }

    /// Adds the threads of the structured scopes that this thread has opened.
    pub fn add_children(&self, thread: u64, threads: &mut Vec<u64>) -> Result<(), Fault> {
        let mut scope = self.objects.reference(thread, "headStackableScopes")?;
        for _ in 0..DEEPEST_NESTING {
            if scope == 0 {
                break;
            }
            if self.objects.has_field(scope, "flock") {
                self.add_members(self.set_of(scope)?, threads)?;
            }
            scope = self.objects.reference(scope, "previous")?;
        }
        Ok(())
    }

    fn object_of(&self, java_thread: u64) -> Result<u64, Fault> {
        let field = java_thread.wrapping_add(self.thread_object_offset);
        self.objects.root(self.vm.memory.current_word(field)?, true)
    }

    fn set_of(&self, container: u64) -> Result<u64, Fault> {
        let objects = self.objects;
        if let Ok(flock) = objects.reference(container, "flock") {
            return objects.reference(flock, "threads");
        }
        objects
            .reference(container, "threads")
            .or_else(|_| objects.reference(container, "virtualThreads"))
            .or(Err(Fault::UnknownContainer))
    }

    /// Each of these sets is a view of the keys of a `ConcurrentHashMap`.
    fn add_members(&self, set: u64, members: &mut Vec<u64>) -> Result<(), Fault> {
        if set == 0 {
            return Ok(());
        }
        let map = self.objects.reference(set, "map")?;
        let room = MOST_THREADS.saturating_sub(members.len());
        for entry in concurrent_map_entries(self.objects, map, room)? {
            members.push(entry.key);
        }
        Ok(())
    }
}
