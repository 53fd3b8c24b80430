//! The methods that move files: heap dumps, agents and bundles.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::Jvm;
use crate::analysis::Holders;
#[cfg(feature = "bundle")]
use crate::collect::{self, Bundle, CollectOptions};
use crate::error::Result;
use crate::inspect::holders;
use crate::transfer::agent;
use crate::transfer::heap::{self, HeapDumpOptions};

impl Jvm {
    /// Dumps the heap to `path` in the caller's file system, with mode 0600, and tells the size.
    ///
    /// The name appears only once the dump is whole and its structure has been checked.
    pub fn dump_heap(&self, path: &Path, options: HeapDumpOptions) -> Result<u64> {
        heap::to_path(self.client().open_ended_call(), path, options)
    }

    /// Dumps the heap to `out`, and tells how many bytes were written.
    ///
    /// The dump goes to a temporary file first, so that a slow `out` does not lengthen the JVM's
    /// pause.
    pub fn dump_heap_to(&self, out: impl Write, options: HeapDumpOptions) -> Result<u64> {
        heap::to_writer(self.client().open_ended_call(), out, options)
    }

    /// Finds the few objects that retain most of the heap, as [`find_holders`](crate::find_holders)
    /// does in a file. The dump goes to a temporary file that has no name.
    ///
    /// It is made from memory, with the short pause, if that is possible. Otherwise the JVM writes
    /// it, unless `options.force` is set. The options for the file have no effect.
    pub fn holders(&self, options: HeapDumpOptions) -> Result<Holders> {
        holders::in_jvm(self.client(), options)
    }

    /// Loads a `.jar` or `.so` agent from the caller's file system, or else from the JVM's.
    ///
    /// The file is checked first, and copied in if the JVM cannot read it. Gives the path that the
    /// JVM loaded.
    pub fn load_agent(&self, agent: &Path, options: &str) -> Result<PathBuf> {
        agent::load_file(&self.client().open_ended_call(), agent, options)
    }

    /// Loads the agent `libNAME.so` from the JDK or the JVM's library path.
    pub fn load_library(&self, name: &str, options: &str) -> Result<()> {
        agent::load_library(&self.client().open_ended_call(), name, options)
    }

    /// Writes a `.tar.gz` of mode 0600 with thread dumps, their analysis, flags, properties and
    /// more. Forces no GC, and walks the heap only if that is brief or was asked for.
    ///
    /// The timeout in the options bounds each step. A step that fails does not stop the others. The
    /// JVM's death or a cancellation does, and what has been gathered is still written.
    #[cfg(feature = "bundle")]
    pub fn collect(&self, path: &Path, options: CollectOptions) -> Result<Bundle> {
        collect::collect(&self.inspector, path, options, None)
    }
}
