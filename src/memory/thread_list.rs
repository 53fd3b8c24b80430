//! Finding the Java threads while they come and go.

use foldhash::HashSet;

use super::{Read, Vm};
use crate::error::Result;

const MOST_THREADS: u64 = 1 << 20;

impl Vm<'_> {
    /// The threads' records, in the order of the JVM's own dump. The list is read until it ends the same way twice.
    pub(super) fn thread_list(&self) -> Result<Vec<u64>> {
        let (memory, tables) = (&self.memory, &self.tables);
        let read: Box<dyn Fn() -> Read<(Vec<u64>, u64)>> =
            match tables.optional("ThreadsSMRSupport::_java_thread_list") {
                Some(current) => {
                    let (length, array) = (
                        tables.field("ThreadsList::_length")?,
                        tables.field("ThreadsList::_threads")?,
                    );
                    Box::new(move || {
                        let list = memory.get_fresh(0, current)?;
                        let mut bytes =
                            vec![0; 8 * memory.get_fresh(list, length)?.min(MOST_THREADS) as usize];
                        memory.fresh(memory.get_fresh(list, array)?, &mut bytes)?;
                        // A list never changes, but it is freed once it has been replaced.
                        let threads = bytes
                            .as_chunks()
                            .0
                            .iter()
                            .map(|&word| u64::from_le_bytes(word))
                            .collect();
                        if memory.get_fresh(0, current)? == list {
                            Ok((threads, 0))
                        } else {
                            Err("its list of threads keeps changing")
                        }
                    })
                }
                None => {
                    let (first, next) = (
                        tables.field("Threads::_thread_list")?,
                        tables.field("JavaThread::_next")?,
                    );
                    Box::new(move || {
                        let (mut threads, mut thread) = (Vec::new(), memory.get_fresh(0, first)?);
                        while thread != 0 && (threads.len() as u64) < MOST_THREADS {
                            threads.push(thread);
                            thread = memory.get_fresh(thread, next)?;
                        }
                        // The newest comes first, so a walk that a dying thread has derailed does not reach the oldest.
                        let oldest = threads.last().copied().unwrap_or(0);
                        if self.version > 8 {
                            threads.reverse();
                        }
                        Ok((threads, oldest))
                    })
                }
            };
        let mut before = None;
        for (mut threads, end) in (0..100).filter_map(|_| read().ok()) {
            if before.replace(end) == Some(end) && !threads.is_empty() {
                let mut seen = HashSet::default();
                threads.retain(|&thread| seen.insert(thread));
                return Ok(threads);
            }
        }
        Err(self.unreadable("it has no list of threads that holds still"))
    }
}
