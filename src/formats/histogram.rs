//! The class histogram.

use std::collections::HashMap;

use serde::Serialize;

/// How much of the heap one class takes. In a difference the figures are signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClassUsage {
    /// The name as in Java source, such as `byte[]`.
    pub name: String,
    /// The number of objects.
    pub instances: i64,
    /// Their shallow size.
    pub bytes: i64,
}

/// The classes on a heap, largest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Histogram {
    /// One row for each class. A name recurs if several class loaders define it.
    pub classes: Vec<ClassUsage>,
}

impl Histogram {
    /// Parses the reply to `inspectheap`.
    pub fn parse(text: &str) -> Self {
        Self {
            classes: text.lines().filter_map(parse_row).collect(),
        }
    }

    /// What has changed since `earlier`, by name, with the largest growth in bytes first.
    pub fn growth_since(&self, earlier: &Self) -> Self {
        let mut changes: HashMap<&str, (i64, i64)> = HashMap::new();
        for (sign, histogram) in [(1, self), (-1, earlier)] {
            for class in &histogram.classes {
                let (instances, bytes) = changes.entry(&class.name).or_default();
                *instances = instances.saturating_add(class.instances.saturating_mul(sign));
                *bytes = bytes.saturating_add(class.bytes.saturating_mul(sign));
            }
        }
        let mut classes = Vec::new();
        for (name, (instances, bytes)) in changes {
            if instances != 0 || bytes != 0 {
                classes.push(ClassUsage {
                    name: name.into(),
                    instances,
                    bytes,
                });
            }
        }
        classes.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.name.cmp(&b.name)));
        Self { classes }
    }
}

/// Reads `1: 9 9000 [B (java.base@17)`: the rank, the instances, their bytes and the class.
fn parse_row(line: &str) -> Option<ClassUsage> {
    let (rank, rest) = line.split_once(':')?;
    rank.trim().parse::<u64>().ok()?;
    let (instances, rest) = rest.trim_start().split_once(' ')?;
    let (bytes, name) = rest.trim_start().split_once(' ')?;
    let without_module = name.rsplit_once(" (").map_or(name, |(name, _)| name);
    Some(ClassUsage {
        name: source_name(without_module.trim()),
        instances: instances.parse().ok()?,
        bytes: bytes.parse().ok()?,
    })
}

/// Turns the JVM's name for an array, such as `[[B` or `[La.B;`, into `byte[][]` or `a.B[]`.
pub fn source_name(descriptor: &str) -> String {
    let element = descriptor.trim_start_matches('[');
    let dimensions = descriptor.len() - element.len();
    if dimensions == 0 {
        return descriptor.to_owned();
    }
    let element = match element {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        class => class
            .strip_prefix('L')
            .unwrap_or(class)
            .trim_end_matches(';'),
    };
    element.to_owned() + &"[]".repeat(dimensions)
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::formats::for_any;

    #[test]
    fn names_read_as_in_source_and_growth_outranks_size() {
        let before = Histogram::parse(
            " num #instances\n---\n 1: 9 9000 [[B (java.base@17)\n 2: 1 10 [La.B;\n 3: 1 8 Gone\nTotal 11 9018\n",
        );
        let after =
            Histogram::parse(" 1: 9 9000 [[B (java.base@17)\n 2: 3 30 [La.B;\n 3: 2 20 [La.B;\n");
        assert_eq!(
            before.classes[0],
            ClassUsage {
                name: "byte[][]".into(),
                instances: 9,
                bytes: 9000
            }
        );
        let growth: Vec<_> = after
            .growth_since(&before)
            .classes
            .into_iter()
            .map(|class| (class.name, class.bytes))
            .collect();
        assert_eq!(growth, [("a.B[]".into(), 40), ("Gone".into(), -8)]);
    }

    #[test]
    fn rows_are_read_at_any_width() {
        let name = "[a-z][a-z.$/]{0,20}";
        let instances = 0..i64::MAX;
        let bytes = 0..i64::MAX;
        let width = 0..20usize;
        for_any(
            (name, instances, bytes, width),
            |(name, instances, bytes, width)| {
                let parsed = Histogram::parse(&format!(
                    "{:width$}: {instances:width$} {bytes:width$}  {name}\n",
                    1
                ));
                assert_eq!(
                    parsed.classes,
                    [ClassUsage {
                        name,
                        instances,
                        bytes
                    }]
                );
            },
        );
    }
}
