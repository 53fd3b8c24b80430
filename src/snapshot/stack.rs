//! The frames of one thread.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::frame::{Frame, HASHER};

/// A thread's frames, innermost first.
///
/// A stack is cheap to clone and to hash, and stacks with the same frames are equal wherever they
/// came from. So it can be the key by which threads are grouped.
#[derive(Clone, PartialEq, Eq)]
pub struct Stack {
    /// The hash of the frames. It comes first, to be compared first.
    hash: u64,
    frames: SharedFrames,
}

/// Frames that are known to be equal without a comparison if they are shared.
#[derive(Clone, Eq)]
struct SharedFrames(Arc<[Frame]>);

impl PartialEq for SharedFrames {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Stack {
    fn new(frames: Arc<[Frame]>) -> Self {
        Self {
            hash: HASHER.hash_one(&frames),
            frames: SharedFrames(frames),
        }
    }
}

impl Default for Stack {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl From<Vec<Frame>> for Stack {
    fn from(frames: Vec<Frame>) -> Self {
        Self::new(frames.into())
    }
}

impl FromIterator<Frame> for Stack {
    fn from_iter<I: IntoIterator<Item = Frame>>(frames: I) -> Self {
        Self::new(frames.into_iter().collect())
    }
}

impl Deref for Stack {
    type Target = [Frame];

    fn deref(&self) -> &[Frame] {
        &self.frames.0
    }
}

impl<'a> IntoIterator for &'a Stack {
    type Item = &'a Frame;
    type IntoIter = std::slice::Iter<'a, Frame>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
