//! Finding the parts of a frame in its text.

use std::ops::Range;

/// Where the parts of a frame lie in its text. A part that is missing has an empty range.
pub struct Layout {
    pub class: Range<usize>,
    pub method_name: Range<usize>,
    pub module: Range<usize>,
    pub location: Range<usize>,
}

impl Layout {
    pub fn of(text: &str) -> Self {
        let bytes = text.as_bytes();
        let method_end = memchr::memchr(b'(', bytes).unwrap_or(text.len());
        let class_start = class_start(&bytes[..method_end]);
        let (class_end, name_start) = match memchr::memrchr(b'.', &bytes[class_start..method_end]) {
            Some(dot) => (class_start + dot, class_start + dot + 1),
            None => (class_start, class_start),
        };

        let inner_start = text.len().min(method_end + 1);
        let inner_end = match memchr::memrchr(b')', &bytes[inner_start..]) {
            Some(length) => inner_start + length,
            None => text.len(),
        };
        let location = last_segment(bytes, inner_start..inner_end);

        let module = if class_start > 0 {
            last_segment(bytes, 0..class_start - 1)
        } else if location.start > inner_start {
            last_segment(bytes, inner_start..location.start - 1)
        } else {
            inner_start..inner_start
        };
        Self {
            class: class_start..class_end,
            method_name: name_start..method_end,
            module,
            location,
        }
    }
}

/// Where the class begins, after any class loader and module, each of which ends in a slash.
fn class_start(qualified: &[u8]) -> usize {
    for slash in memchr::memrchr_iter(b'/', qualified) {
        // The name of a hidden class, such as a lambda's, ends in a slash and a number.
        if !qualified.get(slash + 1).is_some_and(u8::is_ascii_digit) {
            return slash + 1;
        }
    }
    0
}

/// The part of `range` that follows its last slash, or all of it.
fn last_segment(text: &[u8], range: Range<usize>) -> Range<usize> {
    match memchr::memrchr(b'/', &text[range.clone()]) {
        Some(slash) => range.start + slash + 1..range.end,
        None => range,
    }
}
