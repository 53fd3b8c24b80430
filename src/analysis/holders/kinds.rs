//! What sorts of object a heap has. Classes of one name are one kind, whatever their loaders.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;
use super::catalog::Catalog;

/// The JDK's collections, without the `java.util.` in front. Subclasses count too.
const MAPS: [&str; 7] = [
    "HashMap",
    "Hashtable",
    "IdentityHashMap",
    "TreeMap",
    "WeakHashMap",
    "concurrent.ConcurrentHashMap",
    "concurrent.ConcurrentSkipListMap",
];
const LISTS: [&str; 16] = [
    "ArrayDeque",
    "ArrayList",
    "Arrays$ArrayList",
    "ImmutableCollections$ListN",
    "LinkedList",
    "PriorityQueue",
    "Vector",
    "concurrent.ArrayBlockingQueue",
    "concurrent.ConcurrentLinkedDeque",
    "concurrent.ConcurrentLinkedQueue",
    "concurrent.CopyOnWriteArrayList",
    "concurrent.LinkedBlockingDeque",
    "concurrent.LinkedBlockingQueue",
    "concurrent.LinkedTransferQueue",
    "concurrent.PriorityBlockingQueue",
    "concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue",
];
pub const THREAD_LOCAL_MAP: &str = "java.lang.ThreadLocal$ThreadLocalMap";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Map,
    List,
    /// The node that a collection has for each of its entries.
    Entry,
    /// Anything else that only a collection has: its table, or a node of its index.
    Part,
    ObjectArray,
    PrimitiveArray,
    Class,
    Loader,
    Thread,
}

impl Role {
    #[inline(always)]
    pub fn is_collection(self) -> bool {
        matches!(self, Self::Map | Self::List)
    }

    #[inline(always)]
    pub fn is_inner(self) -> bool {
        matches!(self, Self::Entry | Self::Part)
    }

    /// Whether objects in this role are there to hold many others.
    #[inline(always)]
    pub fn is_container(self) -> bool {
        self.is_collection() || self.is_inner() || self == Self::ObjectArray
    }

    pub fn of_instances(class: u64, catalog: &Catalog) -> Self {
        for ancestor in catalog.classes.lineage(class) {
            let role = Self::of_name(&catalog.class_name(ancestor.id));
            if role != Self::Plain {
                return role;
            }
        }
        Self::Plain
    }

    pub fn of_object_array(name: &str) -> Self {
        if Self::of_name(name.trim_end_matches("[]")).is_inner() {
            return Self::Part;
        }
        Self::ObjectArray
    }

    fn of_name(name: &str) -> Self {
        match name {
            "java.lang.Thread" => return Self::Thread,
            "java.lang.ClassLoader" => return Self::Loader,
            THREAD_LOCAL_MAP => return Self::Map,
            "java.lang.ThreadLocal$ThreadLocalMap$Entry" => return Self::Entry,
            _ => {}
        }
        let Some(name) = name.strip_prefix("java.util.") else {
            return Self::Plain;
        };
        if MAPS.contains(&name) {
            return Self::Map;
        }
        if LISTS.contains(&name) {
            return Self::List;
        }
        match name.split_once('$') {
            Some((outer, inner)) if MAPS.contains(&outer) || LISTS.contains(&outer) => {
                match inner {
                    "Node" | "Entry" | "DualNode" => Self::Entry,
                    "TreeBin" | "ForwardingNode" | "ReservationNode" | "Index" => Self::Part,
                    _ => Self::Plain,
                }
            }
            _ => Self::Plain,
        }
    }
}

pub struct Kind {
    /// The name of the objects' class. A class object has its own name, and the role of a class.
    pub name: String,
    pub role: Role,
}

#[derive(Default)]
pub struct Kinds {
    pub list: Vec<Kind>,
    numbers: HashMap<(String, bool), u32>,
}

impl Kinds {
    pub fn number(&mut self, name: String, role: Role, budget: &Budget) -> io::Result<u32> {
        let key = (name, role == Role::Class);
        if let Some(&number) = self.numbers.get(&key) {
            return Ok(number);
        }
        budget.take_entry::<((String, bool), u32)>()?;
        budget.take(2 * key.0.capacity())?;
        let number = self.list.len() as u32;
        budget.push(
            &mut self.list,
            Kind {
                name: key.0.clone(),
                role,
            },
        )?;
        self.numbers.insert(key, number);
        Ok(number)
    }
}
