//! Keeping each distinct frame, stack and class name of a dump once.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::dotted;
use crate::formats::thread_dump::limits::Usage;
use crate::snapshot::{Frame, Stack};

/// A frame's index in the [`Interner`]. It is cheaper to copy and compare than a frame.
pub type FrameId = u32;

#[derive(Default)]
pub struct Interner {
    frames: Vec<Frame>,
    /// The frames by their short hash. The table is then small, and grows without reading them.
    frame_ids: HashMap<u32, FrameId>,
    /// The stacks by the hash of their frames' ids.
    stacks: HashMap<u64, Stack>,
    classes: HashMap<Box<str>, Arc<str>>,
}

impl Interner {
    /// Takes bytes, so that a line that has been seen before need not be decoded. Gives `None` for
    /// new text that is more than a frame, or may have been escaped.
    #[inline(always)]
    pub fn plain_frame(&mut self, text: &[u8], usage: &mut Usage) -> Option<FrameId> {
        let hash = Frame::hash_of(text);
        if let Some(id) = self.known_frame(text, hash) {
            return Some(id);
        }
        let first_sign = memchr::memchr2(b'(', b' ', text).map(|at| text[at]);
        let is_plain = first_sign == Some(b'(')
            && text.last() == Some(&b')')
            && memchr::memchr3(b'&', b'\\', b'"', text).is_none();
        let text = str::from_utf8(text).ok().filter(|_| is_plain)?;
        Some(self.new_frame(text, hash, usage))
    }

    pub fn frame(&mut self, text: &str, usage: &mut Usage) -> FrameId {
        let hash = Frame::hash_of(text.as_bytes());
        match self.known_frame(text.as_bytes(), hash) {
            Some(id) => id,
            None => self.new_frame(text, hash, usage),
        }
    }

    #[inline(always)]
    fn known_frame(&self, text: &[u8], hash: u32) -> Option<FrameId> {
        let id = *self.frame_ids.get(&hash)?;
        (self.frames[id as usize].as_str().as_bytes() == text).then_some(id)
    }

    /// A frame takes the place of another with the same key. Frames compare by their text, so the
    /// only harm is that the other may be kept twice.
    fn new_frame(&mut self, text: &str, hash: u32, usage: &mut Usage) -> FrameId {
        usage.keep_frame(text);
        let id = self.frames.len() as FrameId;
        self.frame_ids.insert(hash, id);
        self.frames.push(Frame::parse_hashed(text, hash));
        id
    }

    pub fn stack(&mut self, ids: &[FrameId], usage: &mut Usage) -> Stack {
        let hash = self.stacks.hasher().hash_one(ids);
        let frames = ids.iter().map(|&id| &self.frames[id as usize]);
        if let Some(known) = self.stacks.get(&hash)
            && known.iter().eq(frames.clone())
        {
            return known.clone();
        }
        usage.keep_stack(ids.len());
        let stack: Stack = frames.cloned().collect();
        self.stacks.insert(hash, stack.clone());
        stack
    }

    pub fn class(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.classes.get(name) {
            return known.clone();
        }
        let class = Arc::<str>::from(dotted(name));
        self.classes.insert(name.into(), class.clone());
        class
    }
}
