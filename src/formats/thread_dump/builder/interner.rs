//! Keeping each distinct frame, stack and class name of a dump once.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::formats::thread_dump::limits::Usage;
use crate::snapshot::{Frame, Stack};

/// A frame's index in the [`Interner`]. It is cheaper to copy and compare than a frame.
pub type FrameId = u32;

#[derive(Default)]
pub struct Interner {
    frames: Vec<Frame>,
    frame_ids: HashMap<FrameText, FrameId>,
    stacks: HashMap<Box<[FrameId]>, Stack>,
    classes: HashSet<Arc<str>>,
}

impl Interner {
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Takes bytes, so that a line that has been seen before need not be decoded.
    #[inline]
    pub fn known_frame(&self, text: &[u8]) -> Option<FrameId> {
        self.frame_ids.get(text).copied()
    }

    pub fn new_frame(&mut self, text: &str, usage: &mut Usage) -> FrameId {
        usage.keep_frame(text);
        let id = self.frames.len() as FrameId;
        let frame = Frame::parse(text);
        self.frame_ids.insert(FrameText(frame.clone()), id);
        self.frames.push(frame);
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

/// A frame as a key that is looked up by its bytes.
#[derive(PartialEq, Eq)]
struct FrameText(Frame);

impl Borrow<[u8]> for FrameText {
    fn borrow(&self) -> &[u8] {
        self.0.as_str().as_bytes()
    }
}

impl Hash for FrameText {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_str().as_bytes().hash(state);
    }
}
