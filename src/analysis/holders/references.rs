//! The second reading of a dump: each object's shape, and its references.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;
use super::catalog::Catalog;
use super::graph::Graph;
use super::index::Index;
use super::kinds::{Kinds, Role};
use super::roots::Roots;
use super::shapes::{CLASS_BYTES, Shape};
use crate::formats::hprof::tags::BasicType;
use crate::formats::hprof::{ClassDump, Item, Reader, id_at, misfit};

/// The shapes of primitive arrays below this length are found without hashing.
const SHORT_ARRAY: usize = 256;
const UNKNOWN: u32 = u32::MAX;

/// What the second reading gives.
pub struct References {
    pub graph: Graph,
    pub kinds: Kinds,
    pub shapes: Vec<Shape>,
    pub shape_of: Vec<u32>,
}

/// How to read the instances of one class.
struct Plan {
    shape: u32,
    body_bytes: usize,
    /// The offsets of the fields that keep an object alive.
    strong: Vec<usize>,
    /// The offset of a referent that stays until memory is short, or until it is finalized.
    lingering: Option<usize>,
    /// The class object, if it could be unloaded: its instances keep it alive.
    class: Option<u32>,
    is_thread: bool,
}

struct Builder<'a> {
    found: References,
    catalog: &'a Catalog,
    index: &'a mut Index,
    budget: &'a Budget,
    /// The shape of each array, by the id of its class or the tag of its elements, and its length.
    arrays: HashMap<(u64, u32), u32>,
    short_arrays: Vec<[u32; SHORT_ARRAY]>,
}

impl References {
    pub fn read(
        reader: &mut Reader,
        catalog: &Catalog,
        index: &mut Index,
        roots: &mut Roots,
        budget: &Budget,
    ) -> io::Result<Self> {
        let found = Self {
            graph: Graph::new(index.count(), budget)?,
            kinds: Kinds::default(),
            shapes: Vec::new(),
            shape_of: budget.filled(index.count(), 0)?,
        };
        let mut builder = Builder {
            found,
            catalog,
            index,
            budget,
            arrays: HashMap::default(),
            short_arrays: vec![[UNKNOWN; SHORT_ARRAY]; BasicType::Long as usize + 1],
        };
        reader.rewind();
        builder.read(reader, roots)?;
        Ok(builder.found)
    }
}

impl Builder<'_> {
    fn read(&mut self, reader: &mut Reader, roots: &mut Roots) -> io::Result<()> {
        let id_bytes = reader.id_bytes;
        let mut plans: HashMap<u64, Plan> = HashMap::default();
        while let Some(item) = reader.next()? {
            let (id, shape) = match item {
                Item::Instance { id, class } => {
                    let body = reader.body()?;
                    let plan = match plans.get(&class) {
                        Some(plan) => plan,
                        None => plans.entry(class).or_insert(self.plan(class, body.len())?),
                    };
                    if body.len() != plan.body_bytes {
                        return Err(misfit(class));
                    }
                    self.add_instance(id, body, plan, roots)?;
                    (id, plan.shape)
                }
                Item::ObjectArray { id, class, length } => {
                    while let Some(piece) = reader.piece()? {
                        let mut offset = 0;
                        while offset < piece.len() {
                            self.refer_to(id_at(piece, offset, id_bytes))?;
                            offset += id_bytes;
                        }
                    }
                    (id, self.array_shape(BasicType::Object, class, length)?)
                }
                Item::PrimitiveArray {
                    id,
                    element,
                    length,
                } => (id, self.primitive_array_shape(element, length)?),
                Item::Class => {
                    let class = reader.class_dump()?;
                    (class.id, self.add_class(&class)?)
                }
                _ => continue,
            };
            let Some(object) = self.index.get(id) else {
                return Err(reader.broken("has the id of no object"));
            };
            self.found.shape_of[object as usize] = shape;
            self.found.graph.end_object(object, self.budget)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn refer_to(&mut self, id: u64) -> io::Result<()> {
        self.found.graph.refer_to(self.index.get(id), self.budget)
    }

    #[inline(always)]
    fn add_instance(
        &mut self,
        id: u64,
        body: &[u8],
        plan: &Plan,
        roots: &mut Roots,
    ) -> io::Result<()> {
        let id_bytes = self.catalog.id_bytes;
        self.found.graph.refer_to(plan.class, self.budget)?;
        for &offset in &plan.strong {
            self.refer_to(id_at(body, offset, id_bytes))?;
        }
        if let Some(offset) = plan.lingering
            && let Some(referent) = self.index.get(id_at(body, offset, id_bytes))
        {
            self.budget
                .push(&mut roots.lingering, (referent, self.index.get(id)))?;
        }
        if plan.is_thread {
            for &(_, local) in roots.locals_of(id) {
                self.refer_to(local)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn plan(&mut self, class: u64, body_bytes: usize) -> io::Result<Plan> {
        let catalog = self.catalog;
        let classes = &catalog.classes;
        let extends = |name| {
            classes
                .lineage(class)
                .any(|ancestor| catalog.is_named(ancestor.id, name))
        };
        let (mut primitive_bytes, mut references) = (0, 0);
        let mut strong = Vec::new();
        let mut lingering = None;
        for (declarer, field) in classes.fields(class, catalog.id_bytes, body_bytes as u64)? {
            if field.kind != BasicType::Object {
                primitive_bytes += field.kind.bytes(0) as u64;
                continue;
            }
            references += 1;
            let is_of_reference = catalog.is_named(declarer, "java/lang/ref/Reference");
            match &*catalog.symbol(field.name) {
                "referent" if is_of_reference => {
                    if extends("java/lang/ref/SoftReference")
                        || extends("java/lang/ref/FinalReference")
                    {
                        lingering = Some(field.offset);
                    }
                }
                // Collectors link the references that they have found through this field.
                "discovered" if is_of_reference => {}
                _ => self.budget.push(&mut strong, field.offset)?,
            }
        }
        self.budget.take_entry::<(u64, Plan)>()?;
        let role = Role::of_instances(class, catalog);
        let may_be_unloaded = classes
            .0
            .get(&class)
            .is_some_and(|class| !catalog.is_permanent(class));
        Ok(Plan {
            shape: self.add_shape(catalog.class_name(class), role, primitive_bytes, references)?,
            body_bytes,
            strong,
            lingering,
            class: if may_be_unloaded {
                self.index.get(class)
            } else {
                None
            },
            is_thread: role == Role::Thread,
        })
    }

    fn add_class(&mut self, class: &ClassDump) -> io::Result<u32> {
        let (mut primitive_bytes, mut references) = (CLASS_BYTES, 0);
        for &(field, value) in &class.statics {
            if field.kind == BasicType::Object {
                references += 1;
                self.refer_to(value)?;
            } else {
                primitive_bytes += field.kind.bytes(0) as u64;
            }
        }
        for id in [
            class.loader,
            class.superclass,
            class.signers,
            class.protection_domain,
        ] {
            self.refer_to(id)?;
        }
        self.add_shape(
            self.catalog.class_name(class.id),
            Role::Class,
            primitive_bytes,
            references,
        )
    }

    #[inline(always)]
    fn primitive_array_shape(&mut self, element: BasicType, length: u32) -> io::Result<u32> {
        if length as usize >= SHORT_ARRAY {
            return self.array_shape(element, element as u64, length);
        }
        let mut shape = self.short_arrays[element as usize][length as usize];
        if shape == UNKNOWN {
            shape = self.array_shape(element, element as u64, length)?;
            self.short_arrays[element as usize][length as usize] = shape;
        }
        Ok(shape)
    }

    fn array_shape(&mut self, element: BasicType, class: u64, length: u32) -> io::Result<u32> {
        if let Some(&shape) = self.arrays.get(&(class, length)) {
            return Ok(shape);
        }
        let shape = if element == BasicType::Object {
            let name = self.catalog.class_name(class);
            let role = Role::of_object_array(&name);
            self.add_shape(name, role, 0, length)?
        } else {
            let name = format!("{element:?}[]").to_lowercase();
            let bytes = u64::from(length) * element.bytes(0) as u64;
            self.add_shape(name, Role::PrimitiveArray, bytes, 0)?
        };
        self.found.shapes[shape as usize].is_array = true;
        self.budget.take_entry::<((u64, u32), u32)>()?;
        self.arrays.insert((class, length), shape);
        Ok(shape)
    }

    fn add_shape(
        &mut self,
        name: String,
        role: Role,
        primitive_bytes: u64,
        references: u32,
    ) -> io::Result<u32> {
        let kind = self.found.kinds.number(name, role, self.budget)?;
        let shape = Shape {
            kind,
            role,
            is_array: false,
            primitive_bytes,
            references,
            bytes: 0,
        };
        self.budget.push(&mut self.found.shapes, shape)?;
        Ok(self.found.shapes.len() as u32 - 1)
    }
}
