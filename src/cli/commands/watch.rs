use std::io::{self, Write};
use std::num::NonZeroU32;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::{CollectOptions, Error, Health, Jvm, PendingFile, Target, WatchOptions};
use anyhow::Result;
use serde_json::json;

use crate::cli::output::one_line;
use crate::cli::{Context, args};

#[derive(clap::Args)]
pub struct Args {
    /// The time between heartbeats
    #[arg(long, value_name = "DUR", default_value = "5s", value_parser = args::duration)]
    interval: Duration,
    /// How many observations in a row raise an alarm
    #[arg(long, value_name = "N", default_value = "3")]
    misses: NonZeroU32,
    /// Also collect at this CPU use, where 100 is one core
    #[arg(long, value_name = "PCT", value_parser = |text: &str| percentage(text, f64::MAX))]
    cpu: Option<f64>,
    /// Also collect when this much of the heap survives GC
    #[arg(long, value_name = "PCT", value_parser = |text: &str| percentage(text, 100.0))]
    heap: Option<f64>,
    /// Also collect on a deadlock; each heartbeat is then a thread dump
    #[arg(long)]
    deadlock: bool,
    /// Where to put the bundles
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// A shell command to run after each capture, with RATTACH_PID, RATTACH_REASON and RATTACH_BUNDLE set
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    /// End after this many captures
    #[arg(long, value_name = "N", default_value = "3")]
    max: NonZeroU32,
}

/// The captures so far, and the last that was lost.
#[derive(Default)]
struct Captures {
    count: u32,
    lost: Option<Error>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let mut jvm = context.jvm()?;
        // Better to learn of a bad directory now than at night.
        let made = std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.output);
        made.map_err(|cause| Error::BadFile {
            path: self.output.clone(),
            cause,
        })?;
        PendingFile::create(&self.output.join(super::default_name(&jvm)?), false)?;

        let mut captures = Captures::default();
        while let Err(error) = self.watch(context, &jvm, &mut captures) {
            match error.downcast_ref() {
                Some(Error::Exited { .. }) => {
                    report(context, &jvm, "exited", "the JVM has exited", &[])?
                }
                _ => return Err(error),
            }
            let target @ Target::Name(_) = context.target()? else {
                break;
            };
            jvm = loop {
                match Jvm::wait_for(target, context.options(), Duration::from_secs(60)) {
                    // For a moment the old and the new one may both be there.
                    Err(
                        Error::NoMatch { .. }
                        | Error::Ambiguous { .. }
                        | Error::NoProcess { .. }
                        | Error::Exited { .. },
                    ) => std::thread::sleep(Duration::from_millis(250)),
                    found => break found?,
                }
            };
        }
        captures.lost.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Watches one JVM until there have been enough captures.
    fn watch(&self, context: &mut Context, jvm: &Jvm, captures: &mut Captures) -> Result<()> {
        let options = WatchOptions {
            interval: self.interval,
            misses: self.misses.get(),
            cpu: self.cpu,
            heap: self.heap,
            deadlock: self.deadlock,
        };
        let mut watcher = jvm.watch(options)?;
        report(context, jvm, "watching", &jvm.main()?, &[])?;
        while captures.count < self.max.get() {
            let changes = watcher.observe()?;
            for change in &changes {
                report(context, jvm, change.state.name(), &change.message, &[])?;
            }
            if let Some(alarm) = changes.iter().find(|change| change.state.is_alarm()) {
                self.capture(
                    context,
                    jvm,
                    alarm.state.name(),
                    watcher.is_silent(),
                    captures,
                )?;
            }
        }
        Ok(())
    }

    fn capture(
        &self,
        context: &mut Context,
        jvm: &Jvm,
        reason: &str,
        is_hung: bool,
        captures: &mut Captures,
    ) -> Result<()> {
        let path = std::path::absolute(
            self.output
                .join(format!("{}-{reason}.tar.gz", super::default_name(jvm)?)),
        )?;
        captures.count += 1;
        let options = CollectOptions {
            is_hung,
            histogram: reason == Health::Heap.name(),
            ..CollectOptions::default()
        };
        let bundle = match jvm.collect(&path, options) {
            Ok(bundle) => {
                let name = path.to_string_lossy();
                let details = [("reason", reason), ("path", &name)];
                match bundle.shortfall {
                    Some(cause) if !bundle.has_stacks => {
                        let error = Error::NoStacks {
                            path: path.clone(),
                            cause: Box::new(cause),
                        };
                        report(context, jvm, "failed", &error.to_string(), &details)?;
                        captures.lost = Some(error);
                    }
                    _ => report(context, jvm, "collected", &name, &details)?,
                }
                &*path
            }
            Err(error) => {
                report(
                    context,
                    jvm,
                    "failed",
                    &format!("no bundle was written: {error}"),
                    &[("reason", reason)],
                )?;
                captures.lost = Some(error);
                Path::new("")
            }
        };
        let Some(command) = &self.exec else {
            return Ok(());
        };
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(command)
            .env("RATTACH_PID", jvm.pid().to_string())
            .env("RATTACH_REASON", reason)
            .env("RATTACH_BUNDLE", bundle);
        match shell.stdin(Stdio::null()).stdout(io::stderr()).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => report(
                context,
                jvm,
                "failed",
                &format!("the command ended with {status}"),
                &[("reason", reason)],
            ),
            Err(cause) => report(
                context,
                jvm,
                "failed",
                &Error::System {
                    action: "run /bin/sh".into(),
                    cause,
                }
                .to_string(),
                &[("reason", reason)],
            ),
        }
    }
}

fn report(
    context: &mut Context,
    jvm: &Jvm,
    event: &str,
    message: &str,
    more: &[(&str, &str)],
) -> Result<()> {
    let (time, pid) = (
        humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        jvm.pid(),
    );
    let mut line = json!({"time": time, "event": event, "pid": pid, "message": message});
    more.iter()
        .for_each(|&(key, value)| line[key] = value.into());
    context.print(line, |out| {
        writeln!(out, "{time} {pid} {event}: {}", one_line(message))
    })
}

fn percentage(text: &str, most: f64) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|&percent| percent > 0.0 && percent <= most)
        .ok_or("it is not a usable percentage")
}
