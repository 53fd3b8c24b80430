//! A process's open files.

use nix::fcntl::OFlag;

use super::TargetFs;
use super::dir::numbers_in;

impl TargetFs<'_> {
    /// The numbers of the process's descriptors, or none if we may not list them.
    pub fn descriptors(&self) -> impl Iterator<Item = u32> + use<> {
        let name = self.status.entry("fd");
        let dir = self
            .process
            .open_guarded(&self.status, &name, OFlag::O_DIRECTORY);
        dir.into_iter().flat_map(numbers_in)
    }

    /// How many descriptors count against a limit. It bounds their numbers, so one that was
    /// inherited with a higher number takes no place.
    pub fn descriptors_under(&self, limit: u64) -> u64 {
        let counts = |&number: &u32| u64::from(number) < limit;
        self.descriptors().filter(counts).count() as u64
    }

    /// How many sockets the process has open whose name ends like this: listeners, and the
    /// connections that they have accepted. The kernel remembers the name that a socket was bound
    /// to, even after a rename.
    pub fn sockets_bound_to(&self, end_of_name: &str) -> usize {
        const INODE_COLUMN: usize = 6;
        let table = self
            .process
            .read(&self.status.entry("net/unix"))
            .unwrap_or_default();
        let mut links = Vec::new();
        for line in String::from_utf8_lossy(&table).lines() {
            if line.ends_with(end_of_name)
                && let Some(inode) = line.split_whitespace().nth(INODE_COLUMN)
            {
                links.push(std::path::PathBuf::from(format!("socket:[{inode}]")));
            }
        }
        if links.is_empty() {
            return 0;
        }
        let is_one = |number: &u32| {
            self.link(&format!("fd/{number}"))
                .is_ok_and(|link| links.contains(&link))
        };
        self.descriptors().filter(is_one).count()
    }
}
