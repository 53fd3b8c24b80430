//! How full the heap is, as its memory or the reply to `GC.heap_info` tells.

use super::heap_info::heap_used;
use super::size::parse_printed_size;

/// The bytes of one space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Space {
    pub used: u64,
    pub capacity: u64,
}

/// The heap at one moment, garbage included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapUsage {
    pub used: u64,
    pub committed: Option<u64>,
    pub parts: Parts,
}

/// What a collector tells of the parts of its heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    /// Serial, Parallel and CMS.
    Spaces { eden: Space, old: Space },
    /// G1, with the bytes of its eden regions.
    Regions { eden: u64 },
    /// ZGC, Shenandoah and Epsilon.
    Unknown,
}

impl HeapUsage {
    /// Parses the reply to `GC.heap_info`.
    pub fn parse(info: &str) -> Option<Self> {
        let mut lines = Vec::new();
        for line in info.lines().map(str::trim_start) {
            if line.starts_with("Metaspace") {
                break;
            }
            lines.push(line);
        }
        let mut committed = None;
        for size in lines.iter().filter_map(|line| committed_in(line)) {
            committed = Some(size.saturating_add(committed.unwrap_or(0)));
        }
        // A young generation's total leaves out the survivor space that is empty.
        if let Some(to_space) = space_named(&lines, "to") {
            committed = committed.map(|total| total.saturating_add(to_space.capacity));
        }
        Some(Self {
            used: heap_used(info)?,
            committed,
            parts: spaces(&lines).or(regions(&lines)).unwrap_or(Parts::Unknown),
        })
    }

    pub fn eden(&self) -> Option<u64> {
        match self.parts {
            Parts::Spaces { eden, .. } => Some(eden.used),
            Parts::Regions { eden } => Some(eden),
            Parts::Unknown => None,
        }
    }
}

fn committed_in(line: &str) -> Option<u64> {
    for phrase in line.split(',') {
        let words: Vec<_> = phrase.split_whitespace().collect();
        if let [.., "total" | "committed", size] | ["capacity", size] | [size, "committed"] =
            words[..]
        {
            return parse_printed_size(size);
        }
    }
    None
}

/// The old generation is the second of two lines such as `Tenured total 9K, used 5K`.
fn spaces(lines: &[&str]) -> Option<Parts> {
    let eden = space_named(lines, "eden")?;
    let old_line = lines
        .iter()
        .filter(|line| line.contains(" total "))
        .nth(1)?;
    let old = Space {
        used: heap_used(old_line)?,
        capacity: committed_in(old_line)?,
    };
    Some(Parts::Spaces { eden, old })
}

/// Parses a line such as `eden space 97280K, 8% used`, which is exact to one percent only.
fn space_named(lines: &[&str], name: &str) -> Option<Space> {
    let line = lines.iter().find_map(|line| line.strip_prefix(name))?;
    let (capacity, rest) = line.trim_start().strip_prefix("space")?.split_once(',')?;
    let capacity = parse_printed_size(capacity.trim())?;
    let percent: u64 = rest.split_once('%')?.0.trim().parse().ok()?;
    Some(Space {
        used: capacity.saturating_mul(percent) / 100,
        capacity,
    })
}

/// Newer JDKs count G1's eden regions. Older ones count the young ones, which include the
/// survivors.
fn regions(lines: &[&str]) -> Option<Parts> {
    let line = lines.iter().find(|line| line.starts_with("region size"))?;
    let size_of = |kind: &str| {
        let (_, rest) = line.split_once(&format!(" {kind} ("))?;
        parse_printed_size(rest.split_once(')')?.0)
    };
    let eden = match size_of("eden") {
        Some(eden) => eden,
        None => size_of("young")?.saturating_sub(size_of("survivors")?),
    };
    Some(Parts::Regions { eden })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;

    const PARALLEL: &str = " PSYoungGen  total 110K, used 27K [0x07)\n  eden space 100K, 25% used [0x07)\n  \
        from space 10K, 20% used [0x07)\n  to   space 10K, 0% used [0x07)\n ParOldGen  total 200K, used 5K [0x06)\n \
        Metaspace  used 3K, capacity 4K, committed 4K";

    #[test]
    fn reads_the_parts_of_each_collector() {
        let space = |used: u64, capacity: u64| Space {
            used: used << 10,
            capacity: capacity << 10,
        };
        let spaces = Parts::Spaces {
            eden: space(25, 100),
            old: space(5, 200),
        };
        for (info, committed_kilobytes, parts) in [
            (PARALLEL, 320, spaces),
            (
                " garbage-first heap   total 9216K, used 5K [0x06)\n  region size 1024K, 3 young (3072K), 1 survivors (1024K)",
                9216,
                Parts::Regions { eden: 2 << 20 },
            ),
            (
                "garbage-first heap   total reserved 99999K, committed 9216K, used 5K [0x06)\n region size 1M, 2 eden (2M), 1 survivor (1M)",
                9216,
                Parts::Regions { eden: 2 << 20 },
            ),
            (
                "ZHeap  used 2M, capacity 8M, max capacity 64M",
                8192,
                Parts::Unknown,
            ),
            (
                "Shenandoah Heap\n 64M max, 64M soft max, 8M committed, 4096K used",
                8192,
                Parts::Unknown,
            ),
        ] {
            let usage = HeapUsage::parse(info).unwrap();
            assert_eq!(usage.committed, Some(committed_kilobytes << 10), "{info}");
            assert_eq!(usage.parts, parts, "{info}");
        }
    }

    #[test]
    fn any_number_in_any_place_is_survived() {
        let place = any::<prop::sample::Index>();
        for_any((place, any::<u64>()), |(place, number)| {
            let mut info = PARALLEL.to_owned();
            info.insert_str(place.index(info.len()), &number.to_string());
            assert!(HeapUsage::parse(&info).is_some());
        });
    }
}
