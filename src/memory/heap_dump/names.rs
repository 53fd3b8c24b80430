//! The strings of a dump.

use foldhash::HashMap;

/// Gives each distinct name an id, from 1 on.
#[derive(Default)]
pub struct Names {
    ids: HashMap<Box<str>, u32>,
    pub bytes: usize,
}

impl Names {
    pub fn id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = self.ids.len() as u32 + 1;
        self.ids.insert(name.into(), id);
        self.bytes += name.len();
        id
    }

    /// This looks at every name.
    pub fn text(&self, wanted: u32) -> &str {
        let found = self.ids.iter().find(|(_, id)| **id == wanted);
        found.map_or("", |(name, _)| name)
    }

    pub fn into_sorted(self) -> Vec<(u32, Box<str>)> {
        let mut names: Vec<_> = self.ids.into_iter().map(|(name, id)| (id, name)).collect();
        names.sort_unstable_by_key(|(id, _)| *id);
        names
    }
}
