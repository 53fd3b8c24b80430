//! Keeping each distinct frame, stack and class name of a dump once.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::formats::thread_dump::limits::Usage;
use crate::snapshot::{Frame, Stack};

/// A frame's index in the [`Interner`]. It is cheaper to copy and compare than a frame.
pub type FrameId = u32;

#[derive(Default)]
pub struct Interner {
    frames: Vec<Frame>,
    frame_ids: HashMap<Arc<[u8]>, FrameId>,
    stacks: HashMap<Box<[FrameId]>, Stack>,
    classes: HashSet<Arc<str>>,
}

impl Interner {
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Takes bytes, so that a line that has been seen before need not be decoded.
    #[inline(always)]
    pub fn known_frame(&self, text: &[u8]) -> Option<FrameId> {
        self.frame_ids.get(text).copied()
    }

    pub fn new_frame(&mut self, text: &str, usage: &mut Usage) -> FrameId {
        usage.keep_frame(text);
        let id = self.frames.len() as FrameId;
        let text = Arc::<str>::from(text);
        self.frame_ids.insert(text.clone().into(), id);
        self.frames.push(Frame::parse_shared(text));
        id
    }

    pub fn stack(&mut self, ids: &[FrameId], usage: &mut Usage) -> Stack {
        if let Some(known) = self.stacks.get(ids) {
            return known.clone();
        }
        usage.keep_stack(ids.len());
        let frame = |&id: &FrameId| self.frames[id as usize].clone();
        let stack: Stack = ids.iter().map(frame).collect();
        self.stacks.insert(ids.into(), stack.clone());
        stack
    }

    pub fn class(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.classes.get(name) {
            return known.clone();
        }
        let class = Arc::<str>::from(name);
        self.classes.insert(class.clone());
        class
    }
}
