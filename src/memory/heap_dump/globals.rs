//! The handles by which native code and the VM itself keep objects.

use crate::memory::address::{Address, words};
use crate::memory::fault::{Failure, Fault};
use crate::memory::pages::PAGE_SIZE;
use crate::memory::vm::Vm;

const MOST_BLOCKS: u64 = 1 << 21;
const GLOBAL_HANDLES: &str = "JNIHandles::_global_handles";

// The tables do not describe an `OopStorage`. These are words from the start of a storage, of its
// array of blocks, and of a block (oopStorage.hpp, oopStorage.inline.hpp).
const STORAGE_NAME: i64 = 0;
const STORAGE_ARRAY: i64 = 1;
const ARRAY_COUNT: i64 = 1;
const ARRAY_BLOCKS: i64 = 3;
const BLOCK_ALLOCATED: i64 = 64;
const BLOCK_OWNER: i64 = 65;
/// The storages that keep their objects alive, beside that of JNI.
const STRONG_STORAGES: [&str; 3] = ["VM Global", "Thread OopStorage", "JVMTI OopStorage"];
/// There are fewer storages than this in all.
const MOST_STORAGES: i64 = 32;
/// How far from the variable for JNI's storage the list of all storages is looked for.
const SEARCHED_BYTES: u64 = 1 << 20;

/// Until JDK 14 the VM keeps these in plain variables.
const VM_VARIABLES: [&str; 9] = [
    "Universe::_main_thread_group",
    "Universe::_system_thread_group",
    "Universe::_the_empty_class_klass_array",
    "Universe::_null_ptr_exception_instance",
    "Universe::_arithmetic_exception_instance",
    "Universe::_vm_exception",
    "SystemDictionary::_java_system_loader",
    "SystemDictionary::_system_loader_lock_obj",
    "Universe::_mirrors[0]",
];

pub struct Handle {
    pub address: u64,
    /// A free slot may hold anything that is not on the heap.
    pub object: u64,
}

pub fn global_handles(vm: &Vm) -> Result<Vec<Handle>, Failure> {
    let mut handles = Vec::new();
    let jni = vm.get_static(GLOBAL_HANDLES)?;
    if vm.tables.is_a(GLOBAL_HANDLES, "JNIHandleBlock*") {
        add_handle_blocks(vm, jni, &mut handles)?;
    } else {
        add_storage(vm, jni, &mut handles)?;
        for storage in other_storages(vm, jni)? {
            add_storage(vm, storage, &mut handles)?;
        }
    }
    for name in VM_VARIABLES {
        if let Some(variable) = vm.tables.optional(name) {
            let (address, object) = (variable.offset, vm.memory.word(variable.offset)?);
            handles.push(Handle { address, object });
        }
    }
    Ok(handles)
}

/// Adds the handles of a chain of `JNIHandleBlock`s, and of the chains that `PushLocalFrame` has
/// set aside (jniHandles.cpp).
pub fn add_handle_blocks(vm: &Vm, first: u64, handles: &mut Vec<Handle>) -> Result<(), Failure> {
    let capacity = vm
        .tables
        .constant("JNIHandleBlock::block_size_in_oops")?
        .min(64);
    let slots = vm.tables.offset("JNIHandleBlock::_handles")?;
    let next = vm.tables.offset("JNIHandleBlock::_next")?;
    let (mut chain, mut block) = (first, first);
    let mut seen = foldhash::HashSet::default();
    while block != 0 {
        if !seen.insert(block) || seen.len() as u64 > MOST_BLOCKS {
            return Err(Failure::no_heap_dump(vm, "its JNI handles are damaged"));
        }
        let top = vm.get(block, "JNIHandleBlock::_top")?.min(capacity);
        for index in 0..top {
            let address = block.plus(slots).slot(index as i64);
            let object = vm.memory.word(address)?;
            handles.push(Handle { address, object });
        }
        // The blocks after one that is not full are stale.
        block = if top == capacity {
            vm.memory.word(block.plus(next))?
        } else {
            0
        };
        if block == 0 {
            // `_last` lies between `_next` and `_pop_frame_link`.
            chain = vm.memory.word(chain.plus(next).slot(2))?;
            block = chain;
        }
    }
    Ok(())
}

fn add_storage(vm: &Vm, storage: u64, handles: &mut Vec<Handle>) -> Result<(), Failure> {
    let word = |base: u64, index| vm.memory.word(base.slot(index));
    let unknown = || Failure::no_heap_dump(vm, "its global handles have an unknown layout");
    let array = word(storage, STORAGE_ARRAY)?;
    let count = word(array, ARRAY_COUNT)?;
    if count > MOST_BLOCKS {
        return Err(unknown());
    }
    for index in 0..count as i64 {
        let block = word(array, ARRAY_BLOCKS + index)?;
        if word(block, BLOCK_OWNER)? != storage {
            return Err(unknown());
        }
        let allocated = word(block, BLOCK_ALLOCATED)?;
        for slot in (0..64).filter(|slot| allocated >> slot & 1 != 0) {
            let (address, object) = (block.slot(slot), word(block, slot)?);
            handles.push(Handle { address, object });
        }
    }
    Ok(())
}

/// From JDK 14 on an array in libjvm.so lists every storage (oopStorageSet.cpp). It is not
/// exported, but it is the one other place there that points at JNI's storage.
fn other_storages(vm: &Vm, jni: u64) -> Result<Vec<u64>, Failure> {
    let mut storages = Vec::new();
    if vm.version < 14 {
        return Ok(storages);
    }
    let variable = vm.tables.offset(GLOBAL_HANDLES)?;
    let middle = variable - variable % PAGE_SIZE as u64;
    let pages = middle.saturating_sub(SEARCHED_BYTES)..middle.saturating_add(SEARCHED_BYTES);
    let mut bytes = [0; PAGE_SIZE];
    for page in pages.step_by(PAGE_SIZE) {
        if vm.source.read(page, &mut bytes).is_err() {
            continue;
        }
        for (index, _) in words(&bytes).enumerate().filter(|(_, word)| *word == jni) {
            for neighbour in -MOST_STORAGES..MOST_STORAGES {
                let entry = page.slot(index as i64 + neighbour);
                if let Ok(Some(storage)) = strong_storage_at(vm, entry)
                    && !storages.contains(&storage)
                {
                    storages.push(storage);
                }
            }
        }
    }
    Ok(storages)
}

fn strong_storage_at(vm: &Vm, entry: u64) -> Result<Option<u64>, Fault> {
    let storage = vm.memory.word(entry)?;
    let name = vm
        .memory
        .c_string(vm.memory.word(storage.slot(STORAGE_NAME))?)?;
    Ok(STRONG_STORAGES.contains(&name.as_str()).then_some(storage))
}
