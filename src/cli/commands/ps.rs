//! `ps`: the JVMs that the caller can see.

use std::io::{self, Write};

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::JvmInfo;
use crate::cli::Context;
use crate::cli::failure::Usage;
use crate::cli::output::{Output, or_dash, size};
use crate::cli::printer::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// Add each JVM's arguments, which may hold secrets
    #[arg(short, long)]
    long: bool,
}

pub struct Listing {
    jvms: Vec<JvmInfo>,
    with_arguments: bool,
    only_pids: bool,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Listing> {
        if context.target.is_some() {
            bail!(Usage::new("ps takes no target", "run `rattach ps`"));
        }
        let jvms = crate::list_jvms()?;
        if crate::process::listing::are_others_hidden() {
            let note = "/proc is mounted with hidepid, so other users' JVMs are missing";
            context.console.note(note);
        }
        Ok(Listing {
            jvms,
            with_arguments: self.long,
            only_pids: context.global.quiet,
        })
    }
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = Vec::new();
        for jvm in &self.jvms {
            let mut entry = json!(jvm);
            if self.with_arguments {
                entry["arguments"] = json!(jvm.arguments);
            }
            entries.push(entry);
        }
        json!({"jvms": entries}).serialize(serializer)
    }
}

impl Printable for Listing {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        if self.only_pids {
            for jvm in &self.jvms {
                writeln!(out, "{}", jvm.pid)?;
            }
            return Ok(());
        }
        let header = ["PID", "USER", "JAVA", "UPTIME", "HEAP", "CONTAINER", "MAIN"];
        out.table(header, self.jvms.iter().map(|jvm| self.row(jvm)))
    }
}

impl Listing {
    fn row(&self, jvm: &JvmInfo) -> [String; 7] {
        let used = or_dash(jvm.heap_used.map(size));
        let heap = jvm.heap_max.map(|max| format!("{used}/{}", size(max)));
        let mut main = jvm.main.clone();
        if self.with_arguments {
            main += &format!("  {}", jvm.arguments.join(" "));
        }
        [
            jvm.pid.to_string(),
            jvm.user.clone(),
            or_dash(jvm.version.as_ref()),
            uptime(jvm.uptime_seconds),
            or_dash(heap),
            or_dash(jvm.container.as_ref()),
            main,
        ]
    }
}

fn uptime(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}
