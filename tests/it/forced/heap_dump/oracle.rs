//! Comparing a dump from memory with the JVM's own, whose collection has changed every id.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::harness::hprof::{Hprof, Object, Value};

const JAVA_FRAME: u8 = 3;
/// A collection changes these fields of a `Reference`.
const COLLECTORS_FIELDS: [&str; 3] = ["next", "discovered", "queue"];

/// The name of a lambda's class is the same in both dumps, since they are of one JVM.
fn is_of_fixture(class: &str) -> bool {
    class.trim_start_matches(['[', 'L']).starts_with("Graphs")
}

/// The values of an object, and of the fixture's objects and arrays that it leads to.
fn describe(dump: &Hprof, value: Value, depth: u32) -> String {
    let id = match value {
        Value::Number(bits) => return bits.to_string(),
        Value::Reference(0) => return "null".into(),
        Value::Reference(id) => id,
    };
    let class = dump.class_name(id);
    let mut parts = Vec::new();
    match dump.objects.get(&id) {
        _ if class == "java/lang/String" => parts.push(dump.text(id)),
        _ if depth == 0 => {}
        Some(Object::PrimitiveArray { bytes, .. }) => {
            let mut hasher = DefaultHasher::new();
            bytes.hash(&mut hasher);
            parts.push(format!("{} bytes, {:x}", bytes.len(), hasher.finish()));
        }
        Some(Object::ReferenceArray { elements, .. }) => {
            parts.push(elements.len().to_string());
            for (index, &element) in elements.iter().enumerate().filter(|(_, id)| **id != 0) {
                parts.push(format!(
                    "{index}={}",
                    describe(dump, Value::Reference(element), depth - 1)
                ));
            }
        }
        Some(Object::Instance { .. }) if is_of_fixture(&class) => {
            for (owner, name, value) in dump.fields(id) {
                if !owner.ends_with("/Reference") || !COLLECTORS_FIELDS.contains(&name) {
                    parts.push(format!(
                        "{owner}.{name}={}",
                        describe(dump, value, depth - 1)
                    ));
                }
            }
            parts.sort();
        }
        _ => {}
    }
    format!("{class}({})", parts.join(", "))
}

/// A line for each of the fixture's objects, classes and statics, and how often it occurs.
fn census(dump: &Hprof) -> BTreeMap<String, usize> {
    let mut lines = Vec::new();
    for &id in dump
        .objects
        .keys()
        .filter(|&&id| is_of_fixture(&dump.class_name(id)))
    {
        lines.push(describe(dump, Value::Reference(id), 4));
    }
    for class in dump
        .classes
        .values()
        .filter(|class| class.name.starts_with("Graphs"))
    {
        let holds = [class.loader, class.signers, class.protection_domain];
        let holds = holds.map(|id| describe(dump, Value::Reference(id), 0));
        let superclass = &dump.classes[&class.superclass].name;
        lines.push(format!(
            "class {} extends {superclass} {holds:?}",
            class.name
        ));
        for (name, value) in &class.statics {
            if !name.starts_with('<') {
                lines.push(format!(
                    "{}.{name}={}",
                    class.name,
                    describe(dump, *value, 2)
                ));
            }
        }
    }
    for (name, serial) in dump
        .threads()
        .into_iter()
        .filter(|(name, _)| name.starts_with("graph-"))
    {
        let mut frames = dump.stacks[&serial].clone();
        frames.retain(|frame| frame.starts_with("Graphs."));
        lines.push(format!("{name} is at {frames:?}"));
        let roots = dump
            .roots
            .iter()
            .filter(|root| root.thread == serial && root.tag == JAVA_FRAME);
        let held: BTreeSet<_> = roots.map(|root| root.object).collect();
        for id in held
            .into_iter()
            .filter(|&id| dump.class_name(id) == "Graphs$Item")
        {
            lines.push(format!(
                "{name} holds {}",
                dump.text(dump.field(id, "label"))
            ));
        }
    }
    let mut counts = BTreeMap::new();
    for line in lines {
        *counts.entry(line).or_default() += 1;
    }
    counts
}

/// The labels of the fixture's items, sorted.
pub fn labels(dump: &Hprof) -> Vec<String> {
    let items = dump.instances_of("Graphs$Item").into_iter();
    let mut labels: Vec<_> = items.map(|id| dump.text(dump.field(id, "label"))).collect();
    labels.sort();
    labels
}

#[track_caller]
pub fn assert_same_graph(ours: &Hprof, own: &Hprof) {
    ours.assert_closed();
    let (our_lines, own_lines) = (census(ours), census(own));
    assert!(own_lines.len() > 1100, "{own_lines:#?}");
    let mut differences = Vec::new();
    for (line, count) in &own_lines {
        // Old builds of JDK 8 keep the referent of a phantom reference.
        if our_lines.get(line) != Some(count) && !line.contains("dead phantom") {
            differences.push(format!("the JVM has {count} of {line:.600}"));
        }
    }
    for (line, count) in &our_lines {
        // The JVM's dump leaves out the operands and monitors of a frame, and on JDK 21 the
        // unmounted virtual threads.
        let is_of_thread = line.starts_with("graph-");
        if own_lines.get(line) != Some(count) && !is_of_thread {
            differences.push(format!("we have {count} of {line:.600}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
