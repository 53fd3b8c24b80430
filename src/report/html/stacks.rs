//! The tables in which a page lists each frame and each stack once. `page/stacks.js` reads them.

use foldhash::HashMap;
use serde::Serialize;

use crate::report::escape_controls;

#[derive(Default, Serialize)]
pub struct Stacks<'a> {
    /// Each frame's method and location, and whether it is the application's.
    frames: Vec<(String, String, bool)>,
    /// The indexes of each stack's frames, innermost first.
    stacks: Vec<Vec<usize>>,
    #[serde(skip)]
    frame_indexes: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Stacks<'a> {
    /// The index of a frame, which is listed now if it is new.
    pub fn frame(
        &mut self,
        method: &'a str,
        location: &'a str,
        is_own: impl FnOnce() -> bool,
    ) -> usize {
        let next = self.frames.len();
        let index = *self.frame_indexes.entry((method, location)).or_insert(next);
        if index == next {
            let [method, location] = [method, location].map(|text| escape_controls(text, &[]));
            self.frames.push((method, location, is_own()));
        }
        index
    }

    /// Lists a stack, and returns its index.
    pub fn add(&mut self, frames: Vec<usize>) -> usize {
        self.stacks.push(frames);
        self.stacks.len() - 1
    }
}
