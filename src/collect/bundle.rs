//! The files of a bundle.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use serde_json::json;

use super::CollectOptions;
use super::gather::Evidence;
use crate::analysis::Analyzer;
use crate::analysis::profile::Profile;
use crate::error::{Error, Result};
use crate::formats::dump_files::{CRASH_FILE, THREADS_FILE, VIRTUAL_THREADS_FILE, VITALS_FILE};
use crate::formats::flags::Flag;
use crate::formats::hs_err;
use crate::formats::perfdata::{Counter, Counters};
use crate::formats::thread_dump::parse_one;
use crate::inspect::cpu::name_threads;
use crate::options::Options;
use crate::report::profile::ProfileText;
use crate::report::{FoldedStacks, Report, escape_controls, hot_threads};
use crate::snapshot::Snapshot;
use crate::transfer::heap::gzip::{Gzip, HEAP_LEVEL};
use crate::transfer::heap::{copy_dump, redact_dump};

const TAR_BLOCK: u64 = 512;

struct Archive<'a, W: Write> {
    tar: tar::Builder<W>,
    dir: &'a str,
}

/// The directory that a bundle unpacks into: its own name without the extension.
pub fn directory_name(bundle: &Path) -> String {
    let name = bundle.file_name().unwrap_or_default().to_string_lossy();
    match name
        .split(".tar")
        .next()
        .unwrap_or_default()
        .trim_matches('.')
    {
        "" => "bundle".into(),
        stem => stem.into(),
    }
}

/// Writes the bundle over whatever `file` holds. Only the heap dump takes long enough to be
/// cancelled.
pub fn write(
    evidence: &mut Evidence,
    options: CollectOptions,
    dir: &str,
    mut file: &File,
    progress: &Options,
) -> Result<()> {
    file.set_len(0).map_err(Error::Output)?;
    file.rewind().map_err(Error::Output)?;
    let level = if evidence.heap.is_some() {
        HEAP_LEVEL
    } else {
        Compression::default()
    };
    let gzip = Gzip::new(&mut file as &mut dyn Write, level).map_err(Error::Output)?;
    let mut archive = Archive {
        tar: tar::Builder::new(gzip),
        dir,
    };
    archive
        .all_but_heap(evidence, options)
        .map_err(Error::Output)?;
    if let Some(heap) = &evidence.heap {
        archive.heap(heap, !options.keep_secrets, progress)?;
    }
    let packed = archive.tar.into_inner().map_err(Error::Output)?;
    packed.finish().map_err(Error::Output)
}

impl<W: Write> Archive<'_, W> {
    fn all_but_heap(&mut self, evidence: &mut Evidence, options: CollectOptions) -> io::Result<()> {
        let manifest = json!({
            "format": 1,
            "rattach": env!("CARGO_PKG_VERSION"),
            "time": evidence.started,
            "pid": evidence.pid,
            "main": evidence.main,
            "version": evidence.version,
            "redacted": !options.keep_secrets,
            "steps": evidence.steps,
        });
        self.text("manifest.json", &format!("{manifest:#}\n"))?;
        self.threads(evidence)?;
        if let Some(vitals) = &evidence.vitals {
            self.text(VITALS_FILE, &format!("{:#}\n", json!(vitals)))?;
        }
        if !evidence.observations.is_empty() {
            let lines = evidence
                .observations
                .iter()
                .map(|seen| format!("{}\n", json!(seen)));
            self.text("observations.jsonl", &lines.collect::<String>())?;
        }
        self.settings(evidence)?;
        if let Some(stats) = &evidence.stats {
            self.text("gc.json", &format!("{:#}\n", json!(stats)))?;
        }
        if let Some(counters) = &evidence.counters {
            self.counters(counters)?;
        }
        for (name, text) in &evidence.figures {
            self.text(&format!("{name}.txt"), text)?;
        }
        if let Some(info) = &evidence.vm_info {
            self.text("vm-info.txt", info)?;
        }
        Ok(())
    }

    fn counters(&mut self, counters: &Counters) -> io::Result<()> {
        let mut numbers = Vec::new();
        for (name, value) in counters.iter() {
            // The text counters are copies of the command line.
            if let Counter::Number(number) = value {
                numbers.push(format!("{name}={number}"));
            }
        }
        self.lines("counters.txt", numbers)
    }

    fn heap(&mut self, heap: &File, redact: bool, progress: &Options) -> Result<()> {
        let size = if redact {
            redact_dump(heap, progress, |size| self.begin_heap(size))?
        } else {
            let size = heap.metadata().map_err(Error::Output)?.len();
            let out = self.begin_heap(size).map_err(Error::Output)?;
            copy_dump(heap, out, "compressing", progress)?
        };
        let padding = size.next_multiple_of(TAR_BLOCK) - size;
        io::copy(&mut io::repeat(0).take(padding), self.tar.get_mut())
            .map(drop)
            .map_err(Error::Output)
    }

    /// The builder's own ways to add a file cannot be interrupted.
    fn begin_heap(&mut self, size: u64) -> io::Result<&mut W> {
        let (mut header, path) = self.header("heap.hprof", size);
        self.tar.append_data(&mut header, path, io::empty())?;
        Ok(self.tar.get_mut())
    }

    fn threads(&mut self, evidence: &mut Evidence) -> io::Result<()> {
        let mut analyzer = Analyzer::default().keeping_dumps();
        let mut vitals = evidence.vitals.clone().map(Box::new);
        for (number, dump) in (1..).zip(&evidence.dumps) {
            self.text(&format!("{THREADS_FILE}{number}.txt"), dump)?;
            let mut snapshot = parse_one(dump.as_bytes());
            if number == evidence.dumps.len()
                && let Some(all) = &evidence.virtual_threads
            {
                self.text(VIRTUAL_THREADS_FILE, all)?;
                snapshot.add_virtual_threads(parse_one(all.as_bytes()));
            }
            if number == evidence.dumps.len() {
                snapshot.vitals = vitals.take();
            }
            analyzer.add(snapshot);
        }
        let mut crash = None;
        if let Some(report) = &evidence.crash_report {
            self.text(&format!("{CRASH_FILE}.log"), report)?;
            crash = hs_err::parse(report);
        }
        if crash.is_some() || vitals.is_some() {
            analyzer.add(Snapshot {
                vitals,
                ..crash.unwrap_or_default()
            });
        }
        let analysis = analyzer.finish();
        if let Some(hot) = &mut evidence.hot_threads {
            name_threads(hot, &analysis.last);
            self.text("hot-threads.txt", &hot_threads::table(hot))?;
        }
        if let Some(recording) = &evidence.profile {
            let profile = Profile::of(recording, Vec::new());
            self.text("profile.txt", &ProfileText(&profile).to_string())?;
            let folded = FoldedStacks::of_profile(&profile);
            self.text("profile-folded.txt", &folded.to_string())?;
        }
        if analysis.dumps > 0 {
            let report = Report::new(&analysis);
            self.text("analysis.txt", &report.to_string())?;
            let mut page = Vec::new();
            report.write_html(
                &format!("{} (pid {})", evidence.main, evidence.pid),
                &mut page,
            )?;
            self.add("analysis.html", page.len() as u64, &*page)?;
        }
        Ok(())
    }

    fn settings(&mut self, evidence: &Evidence) -> io::Result<()> {
        let launch = &evidence.launch;
        let options = launch.options.iter();
        self.lines(
            "command-line.txt",
            options.chain([&evidence.main]).chain(&launch.arguments),
        )?;
        self.lines("environment.txt", &evidence.environment)?;
        if let Some(flags) = &evidence.flags {
            let line =
                |flag: &Flag| format!("{} ({})", flag.value.as_option(&flag.name), flag.origin);
            self.lines("flags.txt", flags.iter().map(line))?;
        }
        if let Some(properties) = &evidence.properties {
            let lines = properties
                .iter()
                .map(|(key, value)| format!("{key}={value}"));
            self.lines("properties.txt", lines)?;
        }
        Ok(())
    }

    fn lines(
        &mut self,
        name: &str,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> io::Result<()> {
        let mut text = String::new();
        for line in lines {
            text += &escape_controls(line.as_ref(), &[]);
            text.push('\n');
        }
        self.text(name, &text)
    }

    fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.add(name, text.len() as u64, text.as_bytes())
    }

    fn add(&mut self, name: &str, size: u64, content: impl Read) -> io::Result<()> {
        let (mut header, path) = self.header(name, size);
        self.tar.append_data(&mut header, path, content)
    }

    fn header(&self, name: &str, size: u64) -> (tar::Header, String) {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs(),
        );
        (header, format!("{}/{name}", self.dir))
    }
}
