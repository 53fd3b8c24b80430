//! The files of a bundle.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::gather::Evidence;
use super::{CollectOptions, redact};
use crate::analysis::Analyzer;
use crate::dump_files::{THREADS_FILE, VIRTUAL_THREADS_FILE};
use crate::formats::perfdata::Counter;
use crate::formats::stats::Stats;
use crate::formats::thread_dump::parse_one;
use crate::jvm::cpu::{HotThread, name_threads};
use crate::report::escape_controls;

struct Archive<'a, W: Write> {
    tar: tar::Builder<W>,
    dir: &'a str,
}

/// Redaction comes first, and all that is derived comes from the redacted text.
pub fn write(evidence: &mut Evidence, options: CollectOptions, dir: &str, file: &File) -> io::Result<()> {
    if !options.keep_secrets {
        redact::redact(evidence);
    }
    let level = if evidence.heap.is_some() { Compression::fast() } else { Compression::default() };
    let dir = Some(dir.trim_matches('.')).filter(|dir| !dir.is_empty()).unwrap_or("bundle");
    let mut archive = Archive { tar: tar::Builder::new(GzEncoder::new(BufWriter::new(file), level)), dir };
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
    archive.text("manifest.json", &format!("{manifest:#}\n"))?;
    archive.threads(evidence)?;
    archive.settings(evidence)?;
    if let Some(counters) = &evidence.counters {
        archive.text("gc.json", &format!("{:#}\n", json!(Stats::from(counters))))?;
        // The text counters are copies of the command line.
        let numbers = counters.iter().filter_map(|(name, value)| {
            if let Counter::Number(number) = value { Some(format!("{name}={number}")) } else { None }
        });
        archive.lines("counters.txt", numbers)?;
    }
    for (name, text) in evidence
        .figures
        .iter()
        .map(|(name, text)| (*name, text))
        .chain(evidence.vm_info.iter().map(|info| ("vm-info", info)))
    {
        archive.text(&format!("{name}.txt"), text)?;
    }
    if let Some(heap) = &evidence.heap {
        let size = heap.metadata()?.len();
        archive.add("heap.hprof", size, io::BufReader::with_capacity(1 << 20, heap).take(size))?;
    }
    archive.tar.into_inner()?.finish()?.flush()
}

impl<W: Write> Archive<'_, W> {
    fn threads(&mut self, evidence: &mut Evidence) -> io::Result<()> {
        let mut analyzer = Analyzer::default();
        for (number, dump) in (1..).zip(&evidence.dumps) {
            self.text(&format!("{THREADS_FILE}{number}.txt"), dump)?;
            let mut snapshot = parse_one(dump.as_bytes());
            if let Some(all) = evidence.virtual_threads.as_ref().filter(|_| number == evidence.dumps.len()) {
                self.text(VIRTUAL_THREADS_FILE, all)?;
                snapshot.add_virtual_threads(parse_one(all.as_bytes()));
            }
            analyzer.add(snapshot);
        }
        let analysis = analyzer.finish();
        if let Some(hot) = &mut evidence.hot_threads {
            name_threads(hot, &analysis.last);
            self.text("hot-threads.txt", &HotThread::table(hot))?;
        }
        if analysis.dumps > 0 {
            self.lines("analysis.txt", analysis.text().into_iter().map(|line| line.text))?;
            let mut page = Vec::new();
            analysis.write_html(&format!("{} (pid {})", evidence.main, evidence.pid), &mut page)?;
            self.add("analysis.html", page.len() as u64, &*page)?;
        }
        Ok(())
    }

    fn settings(&mut self, evidence: &Evidence) -> io::Result<()> {
        let launch = &evidence.launch;
        self.lines(
            "command-line.txt",
            launch.options.iter().chain([&evidence.main]).chain(&launch.arguments).cloned(),
        )?;
        self.lines("environment.txt", evidence.environment.iter().cloned())?;
        if let Some(flags) = &evidence.flags {
            self.lines(
                "flags.txt",
                flags.iter().map(|flag| format!("{} ({})", flag.value.as_option(&flag.name), flag.origin)),
            )?;
        }
        if let Some(properties) = &evidence.properties {
            self.lines("properties.txt", properties.iter().map(|(key, value)| format!("{key}={value}")))?;
        }
        Ok(())
    }

    fn lines(&mut self, name: &str, lines: impl Iterator<Item = String>) -> io::Result<()> {
        self.text(name, &lines.map(|line| escape_controls(&line, &[]) + "\n").collect::<String>())
    }

    fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.add(name, text.len() as u64, text.as_bytes())
    }

    fn add(&mut self, name: &str, size: u64, content: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs());
        self.tar.append_data(&mut header, format!("{}/{name}", self.dir), content)
    }
}
