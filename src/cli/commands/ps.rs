use std::io::Write;

use crate::JvmInfo;
use anyhow::{Result, bail};
use serde_json::json;

use crate::cli::Context;
use crate::cli::failure::Usage;
use crate::cli::output::{or_dash, size};

#[derive(clap::Args)]
pub struct Args {
    /// Add each JVM's arguments, which may hold secrets
    #[arg(short, long)]
    long: bool,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        if context.target.is_some() {
            bail!(Usage::new("ps takes no target", "run `rattach ps`"));
        }
        let jvms = crate::list_jvms()?;
        if crate::are_others_hidden() {
            context
                .console
                .note("/proc is mounted with hidepid, so other users' JVMs are missing");
        }
        let entry = |jvm: &JvmInfo| {
            let mut entry = json!(jvm);
            if self.long {
                entry["arguments"] = json!(jvm.arguments);
            }
            entry
        };
        let only_pids = context.global.quiet;
        context.print(
            json!({"jvms": jvms.iter().map(entry).collect::<Vec<_>>()}),
            |out| match only_pids {
                true => jvms.iter().try_for_each(|jvm| writeln!(out, "{}", jvm.pid)),
                false => out.table(
                    ["PID", "USER", "JAVA", "UPTIME", "HEAP", "CONTAINER", "MAIN"],
                    jvms.iter().map(|jvm| self.row(jvm)),
                ),
            },
        )
    }

    fn row(&self, jvm: &JvmInfo) -> [String; 7] {
        [
            jvm.pid.to_string(),
            jvm.user.clone(),
            or_dash(jvm.version.as_ref()),
            uptime(jvm.uptime_seconds),
            or_dash(
                jvm.heap_max
                    .map(|max| format!("{}/{}", or_dash(jvm.heap_used.map(size)), size(max))),
            ),
            or_dash(jvm.container.as_ref()),
            if self.long {
                format!("{}  {}", jvm.main, jvm.arguments.join(" "))
            } else {
                jvm.main.clone()
            },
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
