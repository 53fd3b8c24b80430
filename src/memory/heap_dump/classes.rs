//! Every loaded class, by way of the `ClassLoaderData` graph.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::names::Names;
use super::shape::{DeclaredField, Kind, Shape, type_of};
use crate::formats::hprof::tags::BasicType;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::Objects;
use crate::memory::layout::Field;
use crate::memory::vm::Vm;

const MOST_CLASSES: usize = 1 << 22;
/// This counts an inherited field once for each class that has it.
const MOST_FIELDS: usize = 1 << 25;
const MOST_NAME_BYTES: usize = 1 << 29;
/// The pages of the metaspace are dropped after so many classes, since they are read only once.
const CLASSES_BETWEEN_FORGETTING: usize = 2048;

pub struct Class {
    pub shape: Shape,
    pub klass: u64,
    pub mirror: u64,
    /// The id of its name.
    pub name: u32,
    pub superclass: u64,
    pub loader: u64,
    /// The mirror of the elements' class, if this is an array of objects.
    pub element: u64,
    /// The array with the strings, method handles and call sites of its constant pool.
    pub resolved_references: u64,
    pub statics: Vec<DeclaredField>,
    pub fields: Vec<DeclaredField>,
}

/// The classes that live for as long as a loader does. The boot loader is 0.
pub struct Loader {
    pub object: u64,
    pub classes: Range<usize>,
}

pub struct ClassTable {
    pub classes: Vec<Class>,
    pub loaders: Vec<Loader>,
    /// The index of each class by its Klass.
    pub indices: HashMap<u64, usize>,
}

/// The fields that the tables of JDK 8 lack are placed by their neighbours (classLoaderData.hpp,
/// klass.hpp).
struct Links {
    next_data: Field,
    first_klass: Field,
    next_klass: Field,
    /// Whether a `ClassLoaderData` is that of one hidden class, which may die before its loader.
    is_for_one_class: Field,
}

impl Links {
    fn of(vm: &Vm) -> Result<Self, Failure> {
        let tables = vm.tables;
        let next_data = tables.field("ClassLoaderData::_next")?;
        let sibling = tables.field("Klass::_next_sibling")?;
        let or_near = |names, neighbour: Field, distance, size| {
            let offset = neighbour.offset.wrapping_add_signed(distance);
            tables.optional(names).unwrap_or(Field { offset, size })
        };
        let flag = "ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_unsafe_anonymous|ClassLoaderData::_is_anonymous";
        Ok(Self {
            next_data,
            first_klass: or_near("ClassLoaderData::_klasses", next_data, -32, 8),
            next_klass: or_near("Klass::_next_link", sibling, 8, 8),
            is_for_one_class: or_near(flag, next_data, -38, 1),
        })
    }
}

impl ClassTable {
    pub fn read(vm: &Vm, objects: &Objects, names: &mut Names) -> Result<Self, Failure> {
        const LOADER: &str = "ClassLoaderData::_class_loader";
        let (memory, links) = (vm.memory, Links::of(vm)?);
        let mut table = Self {
            classes: Vec::new(),
            loaders: Vec::new(),
            indices: HashMap::default(),
        };
        let mut seen = HashSet::default();
        let mut visit = |address| match seen.insert(address) && seen.len() < MOST_CLASSES {
            true => Ok(()),
            false => Err(Fault::DamagedKlass),
        };
        let mut field_count = 0;
        let mut data = vm.get_static("ClassLoaderDataGraph::_head")?;
        while data != 0 {
            visit(data)?;
            let loader =
                objects.root(vm.get(data, LOADER)?, vm.tables.is_a(LOADER, "OopHandle"))?;
            let first = table.classes.len();
            let mut klass = memory.get(data, links.first_klass)?;
            while klass != 0 {
                visit(klass)?;
                if let Some(class) = read_class(vm, objects, names, klass, loader)? {
                    field_count += class.fields.len() + class.statics.len();
                    table.indices.insert(klass, table.classes.len());
                    table.classes.push(class);
                }
                if field_count > MOST_FIELDS || names.bytes > MOST_NAME_BYTES {
                    return Err(Fault::DamagedKlass.into());
                }
                if table
                    .classes
                    .len()
                    .is_multiple_of(CLASSES_BETWEEN_FORGETTING)
                {
                    memory.forget_all();
                }
                klass = memory.get(klass, links.next_klass)?;
            }
            if memory.get(data, links.is_for_one_class)? == 0 {
                table.loaders.push(Loader {
                    object: loader,
                    classes: first..table.classes.len(),
                });
            }
            data = memory.get(data, links.next_data)?;
        }
        table.lay_out(objects, names)?;
        memory.forget_all();
        Ok(table)
    }

    pub fn by_klass(&self, klass: u64) -> Option<&Class> {
        Some(&self.classes[*self.indices.get(&klass)?])
    }

    /// Gives each class the fields of its ancestors, and turns its superclass into a mirror.
    fn lay_out(&mut self, objects: &Objects, names: &mut Names) -> Result<(), Fault> {
        let special = [
            ("java/lang/Class", Kind::Mirror),
            ("java/lang/VirtualThread", Kind::VirtualThread),
            ("jdk/internal/vm/StackChunk", Kind::StackChunk),
        ]
        .map(|(name, kind)| (names.id(name), kind));
        let weak_classes = [
            "java/lang/ref/WeakReference",
            "java/lang/ref/PhantomReference",
        ]
        .map(|name| names.id(name));
        let reference = names.id("java/lang/ref/Reference");
        // A collector links the references that it has found through `discovered`.
        let [referent, discovered] = ["referent", "discovered"].map(|name| names.id(name));

        let mut steps = 0;
        for index in 0..self.classes.len() {
            let class = &self.classes[index];
            let layout_helper = objects.classes.layout_helper(class.klass)?;
            let mut shape = Shape::of(layout_helper, objects.oop_bytes())?;
            if let Some((_, kind)) = special.iter().find(|(name, _)| *name == class.name) {
                shape.kind = *kind;
            }
            let mut is_weak_class = false;
            let mut next = Some(class).filter(|_| layout_helper > 0);
            while let Some(ancestor) = next {
                is_weak_class |= weak_classes.contains(&ancestor.name);
                for &field in &ancestor.fields {
                    let is_weak = ancestor.name == reference
                        && (field.name == discovered || field.name == referent && is_weak_class);
                    shape.add(field, is_weak, objects.oop_bytes())?;
                }
                steps += 1 + ancestor.fields.len();
                next = self.by_klass(ancestor.superclass);
                if steps > 2 * MOST_FIELDS || next.is_none() && ancestor.superclass != 0 {
                    return Err(Fault::DamagedKlass);
                }
            }
            self.classes[index].shape = shape;
        }
        // The superclass of an array is `Object`, whatever the JVM uses for its type checks.
        let object_name = names.id("java/lang/Object");
        let object = self.classes.iter().find(|class| class.name == object_name);
        let object = object.ok_or(Fault::DamagedKlass)?.mirror;
        for index in 0..self.classes.len() {
            let class = &self.classes[index];
            self.classes[index].superclass = match class.shape.kind {
                Kind::Array(_) => object,
                _ => self
                    .by_klass(class.superclass)
                    .map_or(0, |parent| parent.mirror),
            };
        }
        Ok(())
    }
}

/// Gives nothing for a class that is still being loaded. Its `superclass` is a Klass as yet.
fn read_class(
    vm: &Vm,
    objects: &Objects,
    names: &mut Names,
    klass: u64,
    loader: u64,
) -> Result<Option<Class>, Failure> {
    let classes = &objects.classes;
    let layout_helper = classes.layout_helper(klass)?;
    let mirror = objects.mirror(klass)?;
    let is_array = layout_helper < 0;
    // The first state of a class is `allocated`.
    if mirror == 0 || !is_array && vm.get(klass, "InstanceKlass::_init_state")? & 0xff == 0 {
        return Ok(None);
    }
    let mut class = Class {
        shape: Shape::of(layout_helper, objects.oop_bytes())?,
        klass,
        mirror,
        name: names.id(&classes.internal_name(klass)?),
        superclass: vm.get(klass, "Klass::_super")?,
        loader,
        element: 0,
        resolved_references: 0,
        statics: Vec::new(),
        fields: Vec::new(),
    };
    if class.shape.kind == Kind::Array(BasicType::Object) {
        class.element = objects.mirror(vm.get(klass, "ObjArrayKlass::_element_klass")?)?;
    }
    if is_array {
        return Ok(Some(class));
    }
    for info in classes.declared_fields(klass)? {
        let field = DeclaredField {
            name: names.id(&classes.field_symbol(klass, &info, info.name_index)?),
            kind: type_of(&classes.field_symbol(klass, &info, info.signature_index)?)?,
            offset: info.offset,
            is_injected: info.is_injected,
        };
        match info.is_static {
            true => class.statics.push(field),
            false => class.fields.push(field),
        }
    }
    class.resolved_references = objects.root(resolved_references_handle(vm, klass)?, true)?;
    Ok(Some(class))
}

fn resolved_references_handle(vm: &Vm, klass: u64) -> Result<u64, Failure> {
    let pool = vm.get(klass, "InstanceKlass::_constants")?;
    if let Some(handle) = vm.tables.optional("ConstantPool::_resolved_references") {
        return Ok(vm.memory.get(pool, handle)?);
    }
    // A class that has not been linked has no cache.
    match vm.get(pool, "ConstantPool::_cache")? {
        0 => Ok(0),
        cache => vm.get(cache, "ConstantPoolCache::_resolved_references"),
    }
}
