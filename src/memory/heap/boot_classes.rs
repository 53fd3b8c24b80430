//! Finding the JDK's classes by name.

use super::Objects;
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::vm::Vm;

const OBJECT_KLASS: &str = "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]\
    |SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]";
const MOST_CLASSES: usize = 1 << 18;

/// The Klass of each of these classes, if the boot loader has loaded it.
pub fn boot_classes<const N: usize>(
    vm: &Vm,
    objects: &Objects,
    names: [&str; N],
) -> Result<[Option<u64>; N], Failure> {
    let mut found = [None; N];
    let mut is_complete_with = |klass| {
        let name = objects.classes.name(klass)?;
        if let Some(index) = names.iter().position(|&wanted| wanted == name) {
            found[index] = Some(klass);
        }
        Ok(!found.contains(&None))
    };
    if vm.tables.has("ClassLoaderData::_klasses") {
        walk_loader(vm, &mut is_complete_with)?;
    } else {
        walk_dictionary(vm, &mut is_complete_with)?;
    }
    Ok(found)
}

/// Takes a Klass, and tells whether the walk may end.
type Visit<'a> = &'a mut dyn FnMut(u64) -> Result<bool, Failure>;

fn walk_loader(vm: &Vm, visit: Visit) -> Result<(), Failure> {
    let loader_data = vm.get(
        vm.get_static(OBJECT_KLASS)?,
        "Klass::_class_loader_data|InstanceKlass::_class_loader_data",
    )?;
    let next = vm.tables.field("Klass::_next_link")?;
    let mut klass = vm.get(loader_data, "ClassLoaderData::_klasses")?;
    for _ in 0..MOST_CLASSES {
        if klass == 0 || visit(klass)? {
            break;
        }
        klass = vm.memory.get(klass, next)?;
    }
    Ok(())
}

/// JDK 8 has one hash table for the classes of all loaders (dictionary.hpp).
fn walk_dictionary(vm: &Vm, visit: Visit) -> Result<(), Failure> {
    let table = vm.get_static("SystemDictionary::_dictionary")?;
    let buckets = vm.get(table, "BasicHashtable<mtInternal>::_buckets")?;
    let size = vm.get(table, "BasicHashtable<mtInternal>::_table_size")?;
    let next = vm.tables.field("BasicHashtableEntry<mtInternal>::_next")?;
    let klass = vm.tables.field("IntptrHashtableEntry::_literal")?;
    let mut classes = 0;
    for bucket in 0..size.min(MOST_CLASSES as u64) {
        let mut entry = vm.memory.word(buckets.slot(bucket as i64))?;
        while entry != 0 {
            classes += 1;
            if classes > MOST_CLASSES || visit(vm.memory.get(entry, klass)?)? {
                return Ok(());
            }
            // The lowest bit marks an entry from the shared archive.
            entry = vm.memory.get(entry, next)? & !1;
        }
    }
    Ok(())
}
