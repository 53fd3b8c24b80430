//! The files of a bundle.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::CollectOptions;
use super::gather::Evidence;
use crate::analysis::Analyzer;
use crate::error::{Error, Result};
use crate::formats::dump_files::{THREADS_FILE, VIRTUAL_THREADS_FILE};
use crate::formats::perfdata::Counter;
use crate::formats::stats::Stats;
use crate::formats::thread_dump::parse_one;
use crate::inspect::cpu::{HotThread, name_threads};
use crate::options::Options;
use crate::report::{Report, escape_controls};
use crate::transfer::heap::copy_dump;

const TAR_BLOCK: u64 = 512;

struct Archive<'a, W: Write> {
    tar: tar::Builder<W>,
    dir: &'a str,
}

/// Writes the bundle over whatever `file` holds. Only the heap dump takes long enough to heed Ctrl-C.
pub fn write(
    evidence: &mut Evidence,
    options: CollectOptions,
    dir: &str,
    mut file: &File,
    progress: &Options,
) -> Result<()> {
    file.set_len(0)
        .and_then(|()| file.rewind())
        .map_err(Error::Output)?;
    let level = if evidence.heap.is_some() {
        Compression::fast()
    } else {
        Compression::default()
    };
    let dir = Some(dir.trim_matches('.'))
        .filter(|dir| !dir.is_empty())
        .unwrap_or("bundle");
    let mut archive = Archive {
        tar: tar::Builder::new(GzEncoder::new(BufWriter::new(file), level)),
        dir,
    };
    archive
        .all_but_heap(evidence, options)
        .map_err(Error::Output)?;
    if let Some(heap) = &evidence.heap {
        archive.heap(heap, progress)?;
    }
    archive
        .tar
        .into_inner()
        .and_then(|packed| packed.finish()?.flush())
        .map_err(Error::Output)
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
            // A heap dump holds every secret that the other files were cleared of.
            "redacted": !options.keep_secrets && evidence.heap.is_none(),
            "steps": evidence.steps,
        });
        self.text("manifest.json", &format!("{manifest:#}\n"))?;
        self.threads(evidence)?;
        self.settings(evidence)?;
        if let Some(counters) = &evidence.counters {
            self.text("gc.json", &format!("{:#}\n", json!(Stats::from(counters))))?;
            // The text counters are copies of the command line.
            let numbers = counters.iter().filter_map(|(name, value)| {
                if let Counter::Number(number) = value {
                    Some(format!("{name}={number}"))
                } else {
                    None
                }
            });
            self.lines("counters.txt", numbers)?;
        }
        for (name, text) in evidence
            .figures
            .iter()
            .map(|(name, text)| (*name, text))
            .chain(evidence.vm_info.iter().map(|info| ("vm-info", info)))
        {
            self.text(&format!("{name}.txt"), text)?;
        }
        Ok(())
    }

    fn heap(&mut self, heap: &File, progress: &Options) -> Result<()> {
        let size = heap.metadata().map_err(Error::Output)?.len();
        let (mut header, path) = self.header("heap.hprof", size);
        // The builder's own ways to add a file cannot be interrupted.
        self.tar
            .append_data(&mut header, path, io::empty())
            .map_err(Error::Output)?;
        copy_dump(heap, self.tar.get_mut(), "compressing", progress)?;
        let padding = size.next_multiple_of(TAR_BLOCK) - size;
        io::copy(&mut io::repeat(0).take(padding), self.tar.get_mut())
            .map(drop)
            .map_err(Error::Output)
    }

    fn threads(&mut self, evidence: &mut Evidence) -> io::Result<()> {
        let mut analyzer = Analyzer::default();
        for (number, dump) in (1..).zip(&evidence.dumps) {
            self.text(&format!("{THREADS_FILE}{number}.txt"), dump)?;
            let mut snapshot = parse_one(dump.as_bytes());
            if let Some(all) = evidence
                .virtual_threads
                .as_ref()
                .filter(|_| number == evidence.dumps.len())
            {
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
        self.lines(
            "command-line.txt",
            launch
                .options
                .iter()
                .chain([&evidence.main])
                .chain(&launch.arguments)
                .cloned(),
        )?;
        self.lines("environment.txt", evidence.environment.iter().cloned())?;
        if let Some(flags) = &evidence.flags {
            self.lines(
                "flags.txt",
                flags
                    .iter()
                    .map(|flag| format!("{} ({})", flag.value.as_option(&flag.name), flag.origin)),
            )?;
        }
        if let Some(properties) = &evidence.properties {
            self.lines(
                "properties.txt",
                properties
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
            )?;
        }
        Ok(())
    }

    fn lines(&mut self, name: &str, lines: impl Iterator<Item = String>) -> io::Result<()> {
        self.text(
            name,
            &lines
                .map(|line| escape_controls(&line, &[]) + "\n")
                .collect::<String>(),
        )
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
