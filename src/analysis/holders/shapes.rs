//! The sizes that objects have on the heap.
//!
//! A dump tells neither how large a header is nor whether pointers are compressed. But its ids are
//! addresses, so the distance from one object to the next shows which layout the JVM has.

use std::io;

use super::budget::Budget;
use super::index::Index;
use super::kinds::Role;

/// What a `java.lang.Class` takes besides its statics, to within a few words on every JDK.
pub const CLASS_BYTES: u64 = 96;
/// An object may lie before a hole but never overlaps the next, so one overlap outweighs many fits.
const OVERLAP_WEIGHT: i64 = 4;

/// What objects of one class, and arrays of one length, have in common.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub kind: u32,
    pub role: Role,
    pub is_array: bool,
    pub primitive_bytes: u64,
    pub references: u32,
    /// The whole size, once [`measure`] has run.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    header: u64,
    array_header: u64,
    reference: u64,
}

/// The first is the usual one, and wins a tie. Without compressed class pointers an array's header
/// was padded until JDK 22 (JDK-8139457). Compact headers and 32-bit JVMs have the last sizes.
const HEADERS: [(u64, u64); 4] = [(12, 16), (16, 24), (16, 20), (8, 12)];

impl Layout {
    fn size(self, shape: &Shape, alignment: u64) -> u64 {
        let header = if shape.is_array {
            self.array_header
        } else {
            self.header
        };
        let fields = shape.primitive_bytes + u64::from(shape.references) * self.reference;
        (header + fields).next_multiple_of(alignment)
    }
}

/// Gives each shape its size. `shape_of` has the shape of each object in the index.
pub fn measure(
    shapes: &mut [Shape],
    shape_of: &[u32],
    index: &Index,
    budget: &Budget,
) -> io::Result<()> {
    let mut least_gaps = budget.filled(shapes.len(), u64::MAX)?;
    let mut id_bits = 0;
    let mut previous = 0;
    index.for_each(|object, id| {
        if object > 0 {
            let least = &mut least_gaps[shape_of[object - 1] as usize];
            *least = id.wrapping_sub(previous).min(*least);
        }
        id_bits |= id;
        previous = id;
    });
    let alignment = 1 << id_bits.trailing_zeros().clamp(3, 8);

    let mut best = None;
    for (header, array_header) in HEADERS {
        for reference in [4, 8] {
            let layout = Layout {
                header,
                array_header,
                reference,
            };
            let mut score = 0;
            for (shape, &gap) in shapes.iter().zip(&least_gaps) {
                let size = layout.size(shape, alignment);
                if shape.role != Role::Class {
                    score += i64::from(size == gap) - OVERLAP_WEIGHT * i64::from(size > gap);
                }
            }
            // Ids that are no addresses fit no layout.
            if best.is_none_or(|(best_score, _)| score > best_score && score > 0) {
                best = Some((score, layout));
            }
        }
    }
    if let Some((_, layout)) = best {
        for shape in shapes {
            shape.bytes = layout.size(shape, alignment);
        }
    }
    budget.free(least_gaps);
    Ok(())
}
