//! The methods for flags.

use super::Jvm;
use crate::attach::REPLY_TIMEOUT;
use crate::attach::flags::FlagChange;
use crate::error::Result;
use crate::formats::flags::{Flag, FlagValue};
use crate::inspect::fallback::Answer;

impl Jvm {
    /// The value of one flag. Its type is inferred from the text; [`Jvm::flags`] has the declared
    /// one.
    pub fn flag(&self, name: &str) -> Result<FlagValue> {
        self.client().call().flag(name)
    }

    /// Every flag that the JVM lists, by name.
    pub fn flags(&self) -> Result<Vec<Flag>> {
        self.client().call().flags()
    }

    /// The same as [`Jvm::flags`], read from the JVM's memory.
    pub fn forced_flags(&self) -> Result<Vec<Flag>> {
        self.inspector.forced_flags()
    }

    /// The flags of [`Jvm::flags`], or if attach is impossible or goes unanswered, of
    /// [`Jvm::forced_flags`].
    pub fn flags_by_any_means(&self) -> Result<Answer<Vec<Flag>>> {
        self.inspector.flags_by_any_means()
    }

    /// Sets a flag and reads it back. Takes `true` and `false`, and sizes such as `32m`, on every
    /// JDK.
    pub fn set_flag(&self, name: &str, value: &str) -> Result<FlagChange> {
        self.client()
            .call_within(REPLY_TIMEOUT)
            .set_flag(name, value)
    }
}
