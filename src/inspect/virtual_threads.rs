//! Virtual threads, which only `Thread.dump_to_file` lists.

use std::collections::BTreeSet;
use std::io::Write;

use crate::analysis::find_deadlocks;
use crate::attach::{Call, Request};
use crate::attach::{jcmd, verdict};
use crate::error::{Error, Result};
use crate::formats::thread_dump;
use crate::jvm::Jvm;
use crate::snapshot::{LockRelation, Snapshot};

/// In how many dumps in a row a cycle must stand, unchanged, to be a deadlock.
const CONFIRMATIONS: usize = 3;
const MOST_DUMPS: usize = 6;

/// One thread's part in a cycle: its id, and the lock that it waits for.
type Wait = (Option<u64>, Box<str>);

impl Jvm {
    /// Adds the virtual threads to an ordinary dump, if the JVM has any to list.
    pub(crate) fn add_virtual_threads(&self, call: &Call, ordinary: &mut Snapshot) -> Result<()> {
        if ordinary.java_version().is_some_and(|version| version < 19)
            || !call.has_virtual_threads()?
        {
            return Ok(());
        }
        let take = || {
            Ok((
                thread_dump::parse_written(|parser| self.all_threads(call, parser))?,
                (),
            ))
        };
        let (mut whole, (), doubtful) = confirm(ordinary, take)?;
        for thread in whole
            .threads
            .iter_mut()
            .filter(|thread| thread.id.is_some_and(|id| doubtful.contains(&id)))
        {
            thread
                .locks
                .retain(|lock| lock.relation == LockRelation::Holds);
        }
        *ordinary = whole;
        Ok(())
    }

    /// The text of `Thread.dump_to_file`, such that it shows no false deadlock when it is added to `ordinary`.
    pub(crate) fn virtual_threads_text(&self, call: &Call, ordinary: &Snapshot) -> Result<String> {
        let take = || {
            let mut bytes = Vec::new();
            self.all_threads(call, &mut bytes)?;
            Ok((thread_dump::parse_one(&bytes), bytes))
        };
        let (_, bytes, doubtful) = confirm(ordinary, take)?;
        let (mut kept, mut is_doubtful) = (String::new(), false);
        for line in crate::formats::text(&bytes).split_inclusive('\n') {
            if let Some((id, _)) = line
                .strip_prefix('#')
                .and_then(|header| header.split_once(" \""))
            {
                is_doubtful = id.parse().is_ok_and(|id| doubtful.contains(&id));
            }
            let is_wait = ["- parking to wait for", "- waiting to lock"]
                .iter()
                .any(|start| line.trim_start().starts_with(start));
            if !(is_doubtful && is_wait) {
                kept += line;
            }
        }
        Ok(kept)
    }

    /// The plain format, because a control character in a thread's name aborts the JSON one.
    pub(crate) fn all_threads(&self, call: &Call, mut sink: impl Write) -> Result<()> {
        let (scratch, fifos) = self.fifos(&self.target_fs()?, &["threads".into()])?;
        let line = jcmd::line(
            "Thread.dump_to_file",
            &["-overwrite", "-format=plain", &scratch.path("threads")],
        )?;
        let request = Request::new("jcmd", &[&line]);
        let mut pending = call.submit(&request)?;
        // The application runs while this command writes, so we can read the FIFO ourselves.
        let copied = pending.copy_meanwhile(&fifos[0], &mut sink);
        let answered = copied.and_then(|()| verdict::body(self.pid(), &request, pending.reply()?));
        match answered {
            Ok(_) => scratch.remove_unused(),
            Err(_) => drop(scratch),
        }
        answered.map(drop)
    }
}

/// The command looks at one thread after another while they run, and so can show a cycle that never was. This takes
/// dumps until one has only cycles that have stood still. If none does, it names the threads of the doubtful ones.
fn confirm<T>(
    ordinary: &Snapshot,
    take: impl Fn() -> Result<(Snapshot, T)>,
) -> Result<(Snapshot, T, BTreeSet<u64>)> {
    let certain = cycles(ordinary);
    let mut earlier: Vec<Vec<BTreeSet<Wait>>> = Vec::new();
    loop {
        let (all, text) = take()?;
        let mut whole = ordinary.clone();
        whole.add_virtual_threads(all);
        let found = cycles(&whole);
        let has_stood = |cycle: &BTreeSet<Wait>| {
            1 + earlier
                .iter()
                .rev()
                .take_while(|cycles| cycles.contains(cycle))
                .count()
                >= CONFIRMATIONS
        };
        let doubtful = found
            .iter()
            .filter(|cycle| !certain.contains(cycle) && !has_stood(cycle));
        let doubtful: BTreeSet<u64> = doubtful
            .flatten()
            .filter_map(|(thread, _)| *thread)
            .collect();
        earlier.push(found);
        if doubtful.is_empty() || earlier.len() == MOST_DUMPS {
            return Ok((whole, text, doubtful));
        }
    }
}

fn cycles(snapshot: &Snapshot) -> Vec<BTreeSet<Wait>> {
    let deadlocks = find_deadlocks(snapshot).into_iter();
    deadlocks
        .map(|deadlock| {
            deadlock
                .waits
                .into_iter()
                .map(|wait| (wait.thread_id, wait.lock.id))
                .collect()
        })
        .collect()
}

impl Call<'_> {
    /// Whether the JVM has a command that lists its virtual threads. Fails if that command can crash it.
    pub(crate) fn has_virtual_threads(&self) -> Result<bool> {
        match self.text("jcmd", &["help Thread.dump_to_file"]) {
            Err(Error::Refused { .. }) => return Ok(false),
            help => help?,
        };
        let reply = self.text("jcmd", &["VM.version"])?;
        let version = reply
            .lines()
            .next()
            .and_then(|line| line.rsplit(' ').next())
            .unwrap_or_default();
        if crashes_listing_virtual_threads(version) {
            return Err(Error::UnsafeVirtualDump {
                pid: self.client.process.pid(),
                version: version.to_owned(),
            });
        }
        Ok(true)
    }
}

/// JDK 25 walks the stack of a virtual thread that is being mounted (JDK-8364343). The fix came late in the early
/// access of 26. A version that cannot be read is not trusted either.
fn crashes_listing_virtual_threads(version: &str) -> bool {
    let feature = version
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap_or_default();
    matches!(feature, "" | "25") || version.starts_with("26-ea")
}
