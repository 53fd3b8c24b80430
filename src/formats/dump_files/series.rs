//! Holding the dumps of several files until their order is known.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::bundle::{self, Bundles};
use super::content::{Content, Found};
use super::{directory, too_large};
use crate::snapshot::{Lock, Snapshot, Thread, Vitals};

/// Beyond this, the dumps of a file that can be read again are not held.
const COMFORTABLE_BYTES: usize = 64 << 20;
const LIMIT_BYTES: usize = 1 << 30;
const VITALS_BYTES: u64 = 4 << 20;
/// About what a distinct frame takes, beside its text.
const FRAME_BYTES: usize = 128;

#[derive(Default)]
pub struct Series {
    members: Vec<Member>,
    held_bytes: usize,
    /// The vital signs of bundles, by the names of their files, until they are given to a dump.
    vitals: Vec<(String, Box<Vitals>)>,
    /// Whether the order in which the files were given is not the user's own.
    has_collection: bool,
    /// The name of a file that was passed over, although it may show a deadlock.
    pub unread_dump: Option<String>,
    /// Whether an archive was cut off, so that dumps may be missing.
    pub is_cut: bool,
}

/// One file's dumps, which stay in the order that they have there.
struct Member {
    name: String,
    /// The time of its first dump that has one, in a form that sorts.
    time: Option<String>,
    /// This is empty if the file has to be read again.
    dumps: Vec<Snapshot>,
    place: Option<Place>,
    virtual_threads: Option<Box<Member>>,
    vitals: Option<Box<Vitals>>,
}

/// Where a file can be read again.
pub enum Place {
    Named(PathBuf),
    /// A path below an open directory.
    Below(Rc<File>, PathBuf),
}

impl Series {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn add(&mut self, name: &str, content: Content, place: Option<Place>) -> io::Result<Found> {
        let limit = if place.is_some() {
            COMFORTABLE_BYTES
        } else {
            LIMIT_BYTES
        };
        let mut held_bytes = self.held_bytes;
        let mut dumps = Vec::new();
        let mut time = None;
        let found = content.read_dumps(&mut |dump| {
            if time.is_none() {
                time = dump.time.as_ref().map(|time| time.replace('T', " "));
            }
            held_bytes += weight(&dump);
            if held_bytes <= limit {
                dumps.push(dump);
            }
        })?;
        if !matches!(found, Found::Dumps) {
            return Ok(found);
        }
        if held_bytes <= limit {
            self.held_bytes = held_bytes;
        } else if place.is_some() {
            dumps = Vec::new();
        } else {
            return Err(too_large(
                "its dumps are over the limit of 1 GiB that is held to sort them, unlike files in a directory",
            ));
        }
        self.members.push(Member {
            name: name.to_owned(),
            time,
            dumps,
            place,
            virtual_threads: None,
            vitals: None,
        });
        Ok(found)
    }

    pub fn add_vitals(&mut self, name: &str, content: Content) -> io::Result<()> {
        let mut text = Vec::new();
        content.take(VITALS_BYTES).read_to_end(&mut text)?;
        self.held_bytes += text.len();
        if self.held_bytes > LIMIT_BYTES {
            return Err(too_large("its bundles are over the limit of 1 GiB"));
        }
        self.vitals
            .push((name.to_owned(), serde_json::from_slice(&text)?));
        Ok(())
    }

    /// Puts the files of a directory or an archive in the order of their names, and reads the
    /// bundles among them as bundles.
    pub fn arrange_from(&mut self, first: usize, bundles: &Bundles) {
        self.has_collection = true;
        let mut members = self.members.split_off(first);
        members.retain(|member| !bundles.is_other_file(&member.name));
        members.sort_by_cached_key(|member| natural_key(&member.name));
        for member in members {
            match self.members.last_mut() {
                Some(last) if bundle::has_virtual_threads_of(&member.name, &last.name) => {
                    last.virtual_threads = Some(Box::new(member));
                }
                _ => self.members.push(member),
            }
        }
        self.attach_vitals(first);
    }

    /// Gives each bundle's vital signs to its last dump. The bundle of a JVM that was killed has
    /// nothing else, and gets a dump without threads.
    fn attach_vitals(&mut self, first: usize) {
        let mut last_in_dir = HashMap::default();
        for (index, member) in self.members.iter().enumerate().skip(first) {
            last_in_dir.insert(bundle::split(&member.name).0.to_owned(), index);
        }
        for (name, vitals) in std::mem::take(&mut self.vitals) {
            match last_in_dir.get(bundle::split(&name).0) {
                Some(&index) => self.members[index].vitals = Some(vitals),
                None => self.members.push(Member {
                    name,
                    time: None,
                    dumps: vec![Snapshot::default()],
                    place: None,
                    virtual_threads: None,
                    vitals: Some(vitals),
                }),
            }
        }
    }

    /// Hands on every dump, oldest first. A failure comes with the name of its file.
    pub fn hand_on(mut self, each: &mut dyn FnMut(Snapshot)) -> Result<(), (PathBuf, io::Error)> {
        // In a directory, what has no time comes first, so that an excerpt in a note is not taken
        // for the latest dump.
        if self.has_collection || self.members.iter().all(|member| member.time.is_some()) {
            self.members.sort_by(|one, other| one.time.cmp(&other.time));
        }
        let mut each = |mut dump: Snapshot| {
            if let Some(name) = &self.unread_dump {
                dump.unread_locks = Some(format!("{name} may show some, and is not read"));
                dump.coverage.monitors = false;
            }
            dump.incomplete |= self.is_cut;
            each(dump);
        };
        for member in self.members {
            let name = PathBuf::from(&member.name);
            member.hand_on(&mut each).map_err(|cause| (name, cause))?;
        }
        Ok(())
    }
}

impl Member {
    fn hand_on(self, each: &mut dyn FnMut(Snapshot)) -> io::Result<()> {
        // Only one dump of virtual threads is added, so that the sum stays within twice the limits.
        let mut all_threads = None;
        if let Some(member) = self.virtual_threads {
            member.hand_on(&mut |dump| {
                all_threads.get_or_insert(dump);
            })?;
        }
        let mut each = |mut dump: Snapshot| {
            if let Some(all) = all_threads.take() {
                dump.add_virtual_threads(all);
            }
            dump.vitals.clone_from(&self.vitals);
            each(dump);
        };
        let Some(place) = self.place.filter(|_| self.dumps.is_empty()) else {
            self.dumps.into_iter().for_each(each);
            return Ok(());
        };
        let file = match place {
            Place::Named(path) => File::open(path)?,
            Place::Below(root, path) => directory::open_below(&root, &path)?,
        };
        Content::open(file)?.read_dumps(&mut each).map(drop)
    }
}

/// About how much memory a dump takes.
fn weight(dump: &Snapshot) -> usize {
    let mut bytes = size_of::<Snapshot>() + 8 * FRAME_BYTES;
    let mut stacks = HashSet::default();
    let mut frames = HashSet::default();
    for thread in &dump.threads {
        bytes += 2 * size_of::<Thread>() + thread.name.len();
        for lock in &thread.locks {
            bytes += 2 * size_of::<Lock>() + lock.id.len() + lock.class.len();
        }
        if !stacks.insert(&thread.frames) {
            continue;
        }
        bytes += size_of_val(&*thread.frames);
        for frame in thread.frames.iter().filter(|frame| frames.insert(*frame)) {
            bytes += FRAME_BYTES + frame.as_str().len();
        }
    }
    bytes
}

/// A name with each of its numbers padded, so that `dump-2` sorts before `dump-10`.
fn natural_key(name: &str) -> Vec<u8> {
    const WIDTH: usize = 20;
    let mut key = Vec::new();
    let is_same_kind = |one: &u8, next: &u8| one.is_ascii_digit() == next.is_ascii_digit();
    for run in name.as_bytes().chunk_by(is_same_kind) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + WIDTH.saturating_sub(run.len()), b'0');
        }
        key.extend_from_slice(run);
    }
    key
}
