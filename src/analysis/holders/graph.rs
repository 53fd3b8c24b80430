//! Which object refers to which, in about 4 bytes for each reference.

use std::io;

use super::budget::Budget;

/// The cursor at the end of an object's references.
pub const END: u32 = u32::MAX;
/// Marks an object's last reference.
const LAST: u32 = 1 << 31;

/// Objects are known by their index.
pub struct Graph {
    /// A cursor at the references of each object. It is their position in `targets`, or the only
    /// reference itself.
    pub cursors: Vec<u32>,
    pub targets: Vec<u32>,
    /// The latest reference of the object that is being added, and where its others start.
    pending: u32,
    start: usize,
}

impl Graph {
    pub fn new(objects: usize, budget: &Budget) -> io::Result<Self> {
        Ok(Self {
            cursors: budget.filled(objects, END)?,
            targets: Vec::new(),
            pending: END,
            start: 0,
        })
    }

    /// Adds a reference of the object that the next call of [`Graph::end_object`] names.
    #[inline(always)]
    pub fn refer_to(&mut self, target: Option<u32>, budget: &Budget) -> io::Result<()> {
        let Some(target) = target else { return Ok(()) };
        if self.pending != END && self.pending != target {
            budget.push(&mut self.targets, self.pending)?;
        }
        self.pending = target;
        Ok(())
    }

    #[inline(always)]
    pub fn end_object(&mut self, object: u32, budget: &Budget) -> io::Result<()> {
        let mut cursor = self.pending | LAST;
        if self.targets.len() > self.start {
            budget.push(&mut self.targets, cursor)?;
            if self.targets.len() >= LAST as usize {
                return Err(too_many_references());
            }
            cursor = self.start as u32;
            self.start = self.targets.len();
        }
        self.cursors[object as usize] = cursor;
        self.pending = END;
        Ok(())
    }

    /// A cursor that gives this one object.
    pub fn cursor_at(object: u32) -> u32 {
        object | LAST
    }

    /// The reference at a cursor that is not at the end, and the cursor after it.
    #[inline(always)]
    pub fn advance(&self, cursor: u32) -> (u32, u32) {
        let mut target = cursor;
        if cursor & LAST == 0 {
            target = self.targets[cursor as usize];
        }
        if target & LAST == 0 {
            (target, cursor + 1)
        } else {
            (target & !LAST, END)
        }
    }
}

#[cold]
fn too_many_references() -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it has more than {LAST} references"),
    )
}
