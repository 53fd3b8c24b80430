//! A strict reader of HPROF with ids of 8 bytes, which shares no code with rattach.

use std::collections::{BTreeMap, HashMap, HashSet};

const OBJECT: u8 = 2;
const CHAR: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Reference(u64),
    /// The bits of any primitive.
    Number(u64),
}

#[derive(Default)]
pub struct Class {
    /// As the JVM has it, such as `java/lang/String`.
    pub name: String,
    pub superclass: u64,
    pub loader: u64,
    pub signers: u64,
    pub protection_domain: u64,
    pub statics: Vec<(String, Value)>,
    pub fields: Vec<(String, u8)>,
}

pub enum Object {
    Instance { class: u64, values: Vec<u8> },
    ReferenceArray { class: u64, elements: Vec<u64> },
    PrimitiveArray { kind: u8, bytes: Vec<u8> },
}

pub struct Root {
    /// The tag of its sub-record, such as 3 for a Java frame and 8 for a thread.
    pub tag: u8,
    pub object: u64,
    /// The serial of its thread, or 0.
    pub thread: u32,
}

#[derive(Default)]
pub struct Hprof {
    pub strings: HashMap<u64, String>,
    pub classes: HashMap<u64, Class>,
    pub objects: HashMap<u64, Object>,
    pub roots: Vec<Root>,
    /// The frames of each thread by its serial, as `Class.method(signature) File:line`.
    pub stacks: HashMap<u32, Vec<String>>,
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("a record is cut off")
    }

    fn number(&mut self, size: usize) -> u64 {
        let bytes = self.take(size).iter();
        bytes.fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }

    fn value(&mut self, kind: u8) -> Value {
        match kind {
            OBJECT => Value::Reference(self.number(8)),
            _ => Value::Number(self.number(size_of_type(kind))),
        }
    }
}

fn size_of_type(kind: u8) -> usize {
    match kind {
        4 | 8 => 1,
        5 | 9 => 2,
        6 | 10 => 4,
        OBJECT | 7 | 11 => 8,
        _ => panic!("no type has the tag {kind}"),
    }
}

impl Hprof {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut input = Input(bytes);
        assert!(input.take(19).starts_with(b"JAVA PROFILE 1.0."));
        assert_eq!(input.number(4), 8);
        input.take(8);
        let mut dump = Self::default();
        let (mut names, mut serials, mut frames) = (HashMap::new(), HashMap::new(), HashMap::new());
        while !input.0.is_empty() {
            let (tag, _time, length) = (input.number(1), input.number(4), input.number(4));
            let mut body = Input(input.take(length as usize));
            match tag {
                1 => {
                    _ = dump
                        .strings
                        .insert(body.number(8), String::from_utf8_lossy(body.0).into())
                }
                2 => {
                    let [serial, id, _trace, name] = [4, 8, 4, 8].map(|size| body.number(size));
                    names.insert(id, dump.strings[&name].clone());
                    serials.insert(serial, dump.strings[&name].clone());
                }
                4 => {
                    let [id, method, signature, file, class, line] =
                        [8, 8, 8, 8, 4, 4].map(|size| body.number(size));
                    let [method, signature] = [method, signature].map(|id| &dump.strings[&id]);
                    let file = dump
                        .strings
                        .get(&file)
                        .map_or("Unknown Source", String::as_str);
                    frames.insert(
                        id,
                        format!(
                            "{}.{method}{signature} {file}:{}",
                            serials[&class], line as i32
                        ),
                    );
                }
                5 => {
                    let [_serial, thread, count] = [4; 3].map(|size| body.number(size));
                    let stack = (0..count).map(|_| frames[&body.number(8)].clone());
                    dump.stacks.insert(thread as u32, stack.collect());
                }
                0x0c | 0x1c => {
                    while !body.0.is_empty() {
                        dump.read_sub_record(&mut body, &names);
                    }
                }
                0x2c => assert!(input.0.is_empty(), "bytes follow the end record"),
                _ => panic!("no record has the tag {tag}"),
            }
        }
        dump
    }

    fn read_sub_record(&mut self, body: &mut Input, names: &HashMap<u64, String>) {
        let (tag, id) = (body.number(1) as u8, body.number(8));
        if !(0x20..=0x23).contains(&tag) {
            let (thread, rest) = match tag {
                0xff | 5 | 7 => (0, 0),
                1 => (0, 8),
                4 | 6 => (body.number(4) as u32, 0),
                2 | 3 | 8 => (body.number(4) as u32, 4),
                _ => panic!("no sub-record has the tag {tag}"),
            };
            body.take(rest);
            return self.roots.push(Root {
                tag,
                object: id,
                thread,
            });
        }
        let _trace = body.number(4);
        let object = match tag {
            0x20 => return self.read_class(body, id, names[&id].clone()),
            0x21 => {
                let (class, length) = (body.number(8), body.number(4));
                let values = body.take(length as usize).to_vec();
                Object::Instance { class, values }
            }
            0x22 => {
                let (length, class) = (body.number(4), body.number(8));
                let elements = (0..length).map(|_| body.number(8)).collect();
                Object::ReferenceArray { class, elements }
            }
            _ => {
                let (length, kind) = (body.number(4) as usize, body.number(1) as u8);
                let bytes = body.take(length * size_of_type(kind)).to_vec();
                Object::PrimitiveArray { kind, bytes }
            }
        };
        assert!(self.objects.insert(id, object).is_none(), "{id:#x} twice");
    }

    fn read_class(&mut self, body: &mut Input, id: u64, name: String) {
        let [superclass, loader, signers, protection_domain, ..] =
            [8, 8, 8, 8, 8, 8, 4].map(|size| body.number(size));
        let mut class = Class {
            name,
            superclass,
            loader,
            signers,
            protection_domain,
            ..Class::default()
        };
        assert_eq!(body.number(2), 0);
        for _ in 0..body.number(2) {
            let (name, kind) = (self.strings[&body.number(8)].clone(), body.number(1));
            class.statics.push((name, body.value(kind as u8)));
        }
        for _ in 0..body.number(2) {
            class
                .fields
                .push((self.strings[&body.number(8)].clone(), body.number(1) as u8));
        }
        self.classes.insert(id, class);
    }

    /// The name of an object's class. That of a primitive array is its type's tag, as in `[8`.
    pub fn class_name(&self, id: u64) -> String {
        match self.objects.get(&id) {
            Some(Object::Instance { class, .. } | Object::ReferenceArray { class, .. }) => {
                self.classes[class].name.clone()
            }
            Some(Object::PrimitiveArray { kind, .. }) => format!("[{kind}"),
            None if self.classes.contains_key(&id) => "java/lang/Class".into(),
            None => panic!("the dump has no object {id:#x}"),
        }
    }

    pub fn instances_of(&self, name: &str) -> Vec<u64> {
        let is_of_class = |object: &Object| matches!(object, Object::Instance { class, .. } if self.classes[class].name == name);
        let found = self
            .objects
            .iter()
            .filter(|(_, object)| is_of_class(object));
        found.map(|(id, _)| *id).collect()
    }

    /// The fields of an instance, each with the class that declares it, those of the subclass first.
    pub fn fields(&self, id: u64) -> Vec<(&str, &str, Value)> {
        let Some(Object::Instance { class, values }) = self.objects.get(&id) else {
            panic!("the dump has no instance {id:#x}");
        };
        let (mut values, mut fields, mut next) = (Input(values), Vec::new(), *class);
        while next != 0 {
            let class = &self.classes[&next];
            for (name, kind) in &class.fields {
                fields.push((&*class.name, &**name, values.value(*kind)));
            }
            next = class.superclass;
        }
        assert!(values.0.is_empty(), "{id:#x} has more bytes than fields");
        fields
    }

    /// The id in a field, or the bits of a primitive.
    pub fn field(&self, id: u64, name: &str) -> u64 {
        let found = self.fields(id).into_iter().find(|field| field.1 == name);
        let (.., Value::Reference(value) | Value::Number(value)) = found.expect(name);
        value
    }

    /// The same for a static field of the one class with this name.
    pub fn static_field(&self, class: &str, name: &str) -> u64 {
        let class = self
            .classes
            .values()
            .find(|found| found.name == class)
            .expect(class);
        let found = class.statics.iter().find(|field| field.0 == name);
        let (_, Value::Reference(value) | Value::Number(value)) = found.expect(name);
        *value
    }

    /// The text of a `String`, or of a `char[]`.
    pub fn text(&self, id: u64) -> String {
        let is_string = matches!(self.objects[&id], Object::Instance { .. });
        let array = if is_string {
            self.field(id, "value")
        } else {
            id
        };
        let Object::PrimitiveArray { kind, bytes } = &self.objects[&array] else {
            panic!("{id:#x} is no string");
        };
        let pairs = bytes.as_chunks().0.iter().copied();
        let units: Vec<_> = match *kind {
            CHAR => pairs.map(u16::from_be_bytes).collect(),
            _ if self.field(id, "coder") == 1 => pairs.map(u16::from_le_bytes).collect(),
            _ => bytes.iter().map(|&byte| byte.into()).collect(),
        };
        String::from_utf16_lossy(&units)
    }

    /// The serial of each thread, by its name.
    pub fn threads(&self) -> BTreeMap<String, u32> {
        let threads = self.roots.iter().filter(|root| root.tag == 8);
        threads
            .map(|root| (self.text(self.field(root.object, "name")), root.thread))
            .collect()
    }

    /// All that an object or a class refers to, without nulls.
    pub fn references(&self, id: u64) -> Vec<u64> {
        let id_in = |value| match value {
            Value::Reference(id) => id,
            Value::Number(_) => 0,
        };
        let mut ids = Vec::new();
        match self.objects.get(&id) {
            Some(Object::Instance { class, .. }) => {
                ids.push(*class);
                ids.extend(self.fields(id).into_iter().map(|field| id_in(field.2)));
            }
            Some(Object::ReferenceArray { class, elements }) => {
                ids.extend(elements.iter().chain([class]))
            }
            Some(Object::PrimitiveArray { .. }) => {}
            None => {
                let class = self
                    .classes
                    .get(&id)
                    .unwrap_or_else(|| panic!("the dump has no object {id:#x}"));
                ids.extend([
                    class.superclass,
                    class.loader,
                    class.signers,
                    class.protection_domain,
                ]);
                ids.extend(class.statics.iter().map(|field| id_in(field.1)));
            }
        }
        ids.retain(|&id| id != 0);
        ids
    }

    /// Asserts that every id is defined, and that a root or a class leads to every object.
    pub fn assert_closed(&self) {
        let mut open: Vec<_> = self.roots.iter().map(|root| root.object).collect();
        open.extend(self.classes.keys());
        let mut reached = HashSet::new();
        while let Some(id) = open.pop() {
            if reached.insert(id) {
                open.extend(self.references(id));
            }
        }
        let loose = self.objects.keys().filter(|id| !reached.contains(id));
        let loose: Vec<_> = loose.map(|&id| self.class_name(id)).take(20).collect();
        assert!(loose.is_empty(), "nothing leads to {loose:?}");
    }
}
