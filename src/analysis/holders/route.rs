//! A path in words, such as `thread "courier" > ThreadLocal`.

use foldhash::HashMap;

use super::contents::Contents;
use super::heap::Heap;
use super::kinds::{Role, THREAD_LOCAL_MAP};
use super::paths::{Step, local_root, thread_root};
use super::words::short_name;
use crate::formats::hprof::Root;
use crate::formats::hprof::tags::sub_record::{ROOT_JNI_GLOBAL, ROOT_MONITOR_USED};
use crate::snapshot::is_jdk_code;

const GAP: &str = "...";

/// What is needed to put nodes into words.
pub struct Namer<'a> {
    pub heap: &'a Heap,
    pub ids: &'a HashMap<u32, u64>,
    pub contents: &'a Contents<'a>,
}

/// The way to an object, without the object.
#[derive(Default)]
pub struct Route {
    hops: Vec<String>,
    /// Whether the last hop names the variable that the object is in.
    ends_in_variable: bool,
    pub thread: Option<String>,
}

impl Route {
    /// The route and then `subject`, with a gap in the middle if it has more than `most_hops`.
    pub fn leading_to(&self, subject: &str, most_hops: usize) -> String {
        let mut hops: Vec<&str> = self.hops.iter().map(String::as_str).collect();
        if hops.len() > most_hops {
            hops.splice(1..hops.len() + 2 - most_hops, [GAP]);
        }
        let separator = if hops.is_empty() {
            ""
        } else if self.ends_in_variable {
            ": "
        } else {
            " > "
        };
        format!("{}{separator}{subject}", hops.join(" > "))
    }

    fn add(&mut self, hop: String, is_variable: bool) {
        if self.hops.last() != Some(&hop) {
            self.hops.push(hop);
        }
        self.ends_in_variable = is_variable;
    }
}

impl Namer<'_> {
    pub fn id(&self, node: u32) -> u64 {
        self.ids.get(&node).copied().unwrap_or_default()
    }

    pub fn role(&self, node: u32) -> Role {
        self.heap.shape(node).role
    }

    pub fn short_name(&self, node: u32) -> &str {
        short_name(&self.heap.kind(node).name)
    }

    /// Whether a step is only the inside of the collection at the step before it.
    pub fn is_inside(&self, path: &[Step], at: usize) -> bool {
        let Some(before) = at.checked_sub(1).map(|before| path[before].node) else {
            return false;
        };
        match self.role(path[at].node) {
            Role::Entry | Role::Part => self.role(before).is_container(),
            Role::ObjectArray => self.role(before).is_collection(),
            Role::Map | Role::List => self.is_wrapper(before),
            _ => false,
        }
    }

    /// Whether this is one of the JDK's collections that leave all their work to another.
    pub fn is_wrapper(&self, node: u32) -> bool {
        let Some(name) = self.heap.kind(node).name.strip_prefix("java.util.") else {
            return false;
        };
        let is_named_so = name.ends_with("Set")
            || name.ends_with("KeySetView")
            || name == "Properties"
            || name.starts_with("Collections$");
        is_named_so && self.role(node) != Role::Class
    }

    pub fn route(&self, path: &[Step], is_from_root: bool) -> Route {
        let mut route = Route::default();
        let Some((last, steps)) = path.split_last() else {
            return route;
        };
        let first = steps.first().unwrap_or(last);
        if is_from_root && !matches!(self.role(first.node), Role::Class | Role::Thread) {
            route.add(self.root_name(first.node).into(), false);
        }
        for (at, step) in steps.iter().enumerate() {
            if !self.is_inside(path, at) {
                self.add_hop(&mut route, *step);
            }
            if self.heap.shape(step.next).kind != self.heap.shape(path[at + 1].node).kind {
                route.add(GAP.into(), false);
            }
        }
        route
    }

    /// A live thread, as `thread "main"`, and its name if the dump has that.
    pub fn thread(&self, node: u32, root: Root) -> (String, Option<String>) {
        let name = self
            .contents
            .reference(self.id(node), "name")
            .and_then(|name| self.contents.text(name));
        // A redacted dump has zeros for a name, and a virtual thread often has none.
        if let Some(name) = name
            && name.chars().any(|letter| letter != '\0')
        {
            return (format!("thread \"{name}\""), Some(name));
        }
        let mut frames = self.heap.catalog.trace(root.detail).rev();
        match frames.find(|(class, _)| !is_jdk_code(class) && !class.contains("$$Lambda")) {
            Some((class, method)) => (
                format!("a thread that runs {}.{method}", short_name(&class)),
                None,
            ),
            None => ("a thread".into(), None),
        }
    }

    fn root_name(&self, node: u32) -> &'static str {
        match self.heap.roots_at(node).next().map(|root| root.tag) {
            Some(ROOT_JNI_GLOBAL) => "native code or the JVM",
            Some(ROOT_MONITOR_USED) => "a monitor",
            _ => "a GC root",
        }
    }

    fn add_hop(&self, route: &mut Route, Step { node, next }: Step) {
        let kind = self.heap.kind(node);
        if let Some(root) = thread_root(self.heap, node) {
            let (thread, name) = self.thread(node, root);
            route.add(thread, false);
            route.thread = name;
            if self.heap.kind(next).name == THREAD_LOCAL_MAP {
                return;
            }
            if let Some(local) = local_root(self.heap, root, next)
                && self.field(node, next).is_none()
            {
                let frame = self
                    .heap
                    .catalog
                    .trace(root.detail)
                    .nth(local.detail as usize);
                let place =
                    frame.map(|(class, method)| format!(" in {}.{method}", short_name(&class)));
                return route.add(format!("local{}", place.unwrap_or_default()), true);
            }
        }
        if kind.name == THREAD_LOCAL_MAP && kind.role == Role::Map {
            return route.add("ThreadLocal".into(), false);
        }
        let name = short_name(&kind.name);
        if kind.role.is_container() || self.is_wrapper(node) {
            return route.add(name.into(), false);
        }
        match (kind.role, self.field(node, next)) {
            (Role::Class, Some(field)) => route.add(format!("static {}.{field}", kind.name), true),
            (Role::Class, None) => route.add(format!("class {}", kind.name), false),
            (_, Some(field)) if field != "referent" => route.add(format!("{name}.{field}"), true),
            _ => route.add(name.into(), false),
        }
    }

    fn field(&self, node: u32, next: u32) -> Option<String> {
        self.contents.field_to(self.id(node), self.id(next))
    }
}
