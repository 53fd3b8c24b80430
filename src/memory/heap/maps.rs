//! The entries of a `ConcurrentHashMap` or a `Hashtable`.

use super::objects::Objects;
use crate::memory::fault::Fault;

// A node of a `ConcurrentHashMap` with a negative hash is no entry (ConcurrentHashMap.java).
const MOVED: i32 = -1;
const TREE_BIN: i32 = -2;
const RESERVED: i32 = -3;
/// A table has room for at most this many times the entries that its caller expects.
const BINS_PER_ENTRY: u64 = 4;

/// The addresses of a key and its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MapEntry {
    pub key: u64,
    pub value: u64,
}

/// The entries of a `ConcurrentHashMap`, which must not be more than `most`. As with its own
/// iterator, an entry that is added or removed meanwhile may or may not be among them.
pub fn concurrent_map_entries(
    objects: &Objects,
    map: u64,
    most: usize,
) -> Result<Vec<MapEntry>, Fault> {
    let mut walk = Walk::new(objects, "val", most);
    let table = objects.reference(map, "table")?;
    // The table is made with the first entry.
    if table == 0 {
        return Ok(Vec::new());
    }
    let length = walk.table_length(table)?;
    let mut bins = Vec::new();
    for index in 0..length {
        match objects.element(table, index)? {
            0 => {}
            head => bins.push((head, index)),
        }
    }
    // The nodes of a large map lie on more pages than are cached, so they are visited by address.
    bins.sort_unstable();
    for (head, index) in bins {
        walk.add_bin_with(head, length, index)?;
    }
    Ok(walk.entries)
}

/// The entries of a `Hashtable`, which must not be more than `most`.
pub fn hashtable_entries(objects: &Objects, map: u64, most: usize) -> Result<Vec<MapEntry>, Fault> {
    let mut walk = Walk::new(objects, "value", most);
    let table = objects.reference(map, "table")?;
    for index in 0..walk.table_length(table)? {
        walk.add_chain(objects.element(table, index)?)?;
    }
    // A `Hashtable` that is being rehashed has only some of its entries in its table.
    if walk.entries.len() as u64 != objects.number(map, "count", 4)? {
        return Err(Fault::ObjectMoved);
    }
    Ok(walk.entries)
}

struct Walk<'a> {
    objects: &'a Objects<'a>,
    value_field: &'static str,
    most: usize,
    entries: Vec<MapEntry>,
}

impl<'a> Walk<'a> {
    fn new(objects: &'a Objects<'a>, value_field: &'static str, most: usize) -> Self {
        Self {
            objects,
            value_field,
            most,
            entries: Vec::new(),
        }
    }

    fn table_length(&self, table: u64) -> Result<u64, Fault> {
        let length = self.objects.array_length(table)?;
        if length > BINS_PER_ENTRY.saturating_mul(self.most as u64) {
            return Err(Fault::MapTooLarge);
        }
        Ok(length)
    }

    fn add_concurrent_bin(&mut self, table: u64, length: u64, index: u64) -> Result<(), Fault> {
        match self.objects.element(table, index)? {
            0 => Ok(()),
            head => self.add_bin_with(head, length, index),
        }
    }

    fn add_bin_with(&mut self, head: u64, length: u64, index: u64) -> Result<(), Fault> {
        match self.objects.number(head, "hash", 4)? as i32 {
            // The bin has been split into two of a table that is twice as long.
            MOVED => {
                let next_table = self.objects.reference(head, "nextTable")?;
                if self.table_length(next_table)? != 2 * length {
                    return Err(Fault::ObjectMoved);
                }
                self.add_concurrent_bin(next_table, 2 * length, index)?;
                self.add_concurrent_bin(next_table, 2 * length, index + length)
            }
            TREE_BIN => self.add_chain(self.objects.reference(head, "first")?),
            RESERVED => Ok(()),
            _ => self.add_chain(head),
        }
    }

    fn add_chain(&mut self, mut node: u64) -> Result<(), Fault> {
        while node != 0 {
            if self.entries.len() == self.most {
                return Err(Fault::MapTooLarge);
            }
            self.entries.push(MapEntry {
                key: self.objects.reference(node, "key")?,
                value: self.objects.reference(node, self.value_field)?,
            });
            node = self.objects.reference(node, "next")?;
        }
        Ok(())
    }
}
