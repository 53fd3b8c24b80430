//! The reply to `GC.heap_info`, which each collector words in its own way.

use super::size::parse_printed_size;

/// Sums the bytes that the heap's parts are said to use.
pub fn heap_used(info: &str) -> Option<u64> {
    let mut total: Option<u64> = None;
    for line in info.lines() {
        // The metaspace comes last, and is not part of the heap.
        if line.trim_start().starts_with("Metaspace") {
            break;
        }
        for used in line.split(',').filter_map(used_in_phrase) {
            total = Some(total.unwrap_or(0).saturating_add(used));
        }
    }
    total
}

/// The bytes in use in the metaspace. `VM.metaspace` has the same line.
pub fn metaspace_used(info: &str) -> Option<u64> {
    let mut lines = info
        .lines()
        .filter(|line| line.trim_start().starts_with("Metaspace"));
    lines.find_map(|line| used_in_phrase(line.split(',').next()?))
}

/// Shenandoah writes `4096K used`, and the other collectors write `used 4096K`.
fn used_in_phrase(phrase: &str) -> Option<u64> {
    let words: Vec<_> = phrase.split_whitespace().collect();
    words.windows(2).find_map(|pair| match pair {
        ["used", amount] | [amount, "used"] => parse_printed_size(amount),
        _ => None,
    })
}

/// The committed bytes in the reply to `VM.metaspace basic scale=1`. The last line of the paragraph
/// on virtual space has the total.
pub fn committed_metaspace(reply: &str) -> Option<u64> {
    let (_, rest) = reply.split_once("Virtual space:\n")?;
    let total = rest
        .lines()
        .take_while(|line| line.contains(" reserved,"))
        .last()?;
    let (_, committed) = total.split_once(" reserved,")?;
    committed.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_the_used_heap_of_each_collector() {
        for (info, kilobytes) in [
            (
                " garbage-first heap   total 387072K, used 1024K [0x06, 0x08)\n Metaspace  used 3451K, capacity 4486K\n",
                1024,
            ),
            (
                " PSYoungGen  total 113152K, used 7K [0x07)\n  eden space 97280K, 8% used [0x07)\n ParOldGen  total 9K, used 5K [0x06)\n",
                12,
            ),
            (
                " ZHeap           used 10M, capacity 378M, max capacity 6028M\n",
                10 << 10,
            ),
            (
                "Shenandoah Heap\n 6028M max, 6028M soft max, 378M committed, 4096K used\n",
                4096,
            ),
        ] {
            assert_eq!(super::heap_used(info), Some(kilobytes << 10), "{info}");
        }
    }
}
