//! A bound on the memory that an analysis takes.

use std::cell::Cell;
use std::io;

use bytesize::ByteSize;

/// Everything that grows with the dump is charged here before it is allocated.
pub struct Budget {
    limit: u64,
    used: Cell<u64>,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self {
            limit,
            used: Cell::new(0),
        }
    }

    /// Fails unless this much more could be taken.
    pub fn expect(&self, bytes: usize) -> io::Result<()> {
        if self.used.get() + bytes as u64 <= self.limit {
            return Ok(());
        }
        let reason = format!(
            "that takes at least {} of memory, and {} can be spared",
            ByteSize(self.used.get() + bytes as u64),
            ByteSize(self.limit)
        );
        Err(io::Error::new(io::ErrorKind::OutOfMemory, reason))
    }

    pub fn take(&self, bytes: usize) -> io::Result<()> {
        self.expect(bytes)?;
        self.used.set(self.used.get() + bytes as u64);
        Ok(())
    }

    /// Pays for one more entry of a hash map, which has up to three times the room while it grows.
    pub fn take_entry<T>(&self) -> io::Result<()> {
        self.take(4 * size_of::<T>())
    }

    pub fn filled<T: Clone>(&self, length: usize, value: T) -> io::Result<Vec<T>> {
        let mut items = Vec::new();
        self.reserve(&mut items, length)?;
        items.resize(length, value);
        Ok(items)
    }

    #[inline(always)]
    pub fn push<T>(&self, items: &mut Vec<T>, item: T) -> io::Result<()> {
        if items.len() == items.capacity() {
            self.reserve(items, 1)?;
        }
        items.push(item);
        Ok(())
    }

    /// Makes room for more items. A vector grows by an eighth, since all of its room is charged.
    #[cold]
    pub fn reserve<T>(&self, items: &mut Vec<T>, more: usize) -> io::Result<()> {
        let spare = items.capacity() - items.len();
        if spare >= more {
            return Ok(());
        }
        let more = more.max(items.len() / 8 + 64);
        self.take((more - spare) * size_of::<T>())?;
        if items.try_reserve_exact(more).is_err() {
            let reason = format!(
                "that takes at least {} of memory, which the system refuses",
                ByteSize(self.used.get())
            );
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, reason));
        }
        Ok(())
    }

    pub fn free<T>(&self, items: Vec<T>) {
        let bytes = items.capacity() * size_of::<T>();
        self.used.set(self.used.get() - bytes as u64);
    }
}
