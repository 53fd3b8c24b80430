//! Whether the fields of an object hold what their types allow. Those of an object that the JVM has
//! not finished making hold whatever was in that memory before.

use super::heap::{Heap, Object};
use crate::memory::address::Address;
use crate::memory::fault::Failure;
use crate::memory::heap::Objects;
use crate::memory::vm::Vm;

const MOST_SUPERTYPES: u64 = 1 << 16;

pub struct TypeCheck<'a> {
    pub vm: &'a Vm<'a>,
    pub objects: &'a Objects<'a>,
    pub heap: &'a Heap<'a>,
}

impl TypeCheck<'_> {
    pub fn is_well_typed(&self, object: &Object) -> Result<bool, Failure> {
        let classes = &self.objects.classes;
        let klass = object.class.klass;
        if let Some(element) = classes.internal_name(klass)?.strip_prefix('[') {
            let mut outcome = Ok(true);
            self.heap.for_each_reference(object, |value| {
                if matches!(outcome, Ok(true)) {
                    outcome = self.allows(element, value);
                }
            });
            return outcome;
        }
        for owner in self.superclasses(klass)? {
            for field in classes.declared_fields(owner)? {
                let signature = classes.field_symbol(owner, &field, field.signature_index)?;
                if !field.is_static && signature.starts_with(['L', '[']) {
                    let value = self.heap.reference(object.bytes, field.offset as usize);
                    if !self.allows(&signature, value)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    fn allows(&self, signature: &str, value: u64) -> Result<bool, Failure> {
        let Some(object) = self.heap.object(value) else {
            return Ok(value == 0);
        };
        let (classes, klass) = (&self.objects.classes, object.class.klass);
        let Some(wanted) = signature.strip_prefix('L') else {
            // Arrays of objects may stand for each other.
            let name = classes.internal_name(klass)?;
            let is_of_objects = |name: &str| name.starts_with("[L") || name.starts_with("[[");
            return Ok(name == signature || is_of_objects(&name) && is_of_objects(signature));
        };
        for supertype in self
            .superclasses(klass)?
            .into_iter()
            .chain(self.interfaces(klass)?)
        {
            if classes.internal_name(supertype)? == wanted.trim_end_matches(';') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A class and its ancestors.
    fn superclasses(&self, mut klass: u64) -> Result<Vec<u64>, Failure> {
        let mut chain = Vec::new();
        while klass != 0 && (chain.len() as u64) < MOST_SUPERTYPES {
            chain.push(klass);
            klass = self.vm.get(klass, "Klass::_super")?;
        }
        Ok(chain)
    }

    fn interfaces(&self, klass: u64) -> Result<Vec<u64>, Failure> {
        let vm = self.vm;
        let array = vm.get(klass, "Klass::_secondary_supers")?;
        let first = array.plus(vm.tables.offset("Array<Klass*>::_data[0]")?);
        let mut interfaces = Vec::new();
        for index in 0..vm
            .get(array, "Array<Klass*>::_length")?
            .min(MOST_SUPERTYPES)
        {
            interfaces.push(vm.memory.word(first.slot(index as i64))?);
        }
        Ok(interfaces)
    }
}
