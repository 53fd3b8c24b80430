//! Diagnostic commands, and the check of the files that they write.

mod command;
mod quoting;
mod written_file;

use std::io::Write;

pub use quoting::line;

use super::{Call, Request};
use crate::error::{Error, Result};
use crate::formats::text;
use command::Command;
use written_file::{Format, WrittenFile};

impl Call<'_> {
    /// Runs a diagnostic command and writes its output.
    pub fn jcmd(
        &self,
        command: &str,
        arguments: &[&str],
        out: &mut (impl Write + Send),
    ) -> Result<()> {
        let command = Command::parse(line(command, arguments)?);
        let Some(format) = Format::written_by(&command) else {
            return self.stream(&Request::new("jcmd", &[&command.line]), out);
        };
        let reply = match (
            command.name(),
            command.option("name"),
            command.option("filename"),
        ) {
            ("JFR.stop", Some(name), Some(_)) => self.dump_and_stop(&command, name)?,
            _ => self.write_file(&command, format)?,
        };
        out.write_all(&reply).map_err(Error::Output)?;
        out.flush().map_err(Error::Output)
    }

    /// Runs a command that writes a file, and gives its reply once the file has been checked.
    fn write_file(&self, command: &Command, format: Format) -> Result<Vec<u8>> {
        let reply = self.bytes(&Request::new("jcmd", &[&command.line]))?;
        self.ensure_written(command, format, &reply)?;
        Ok(reply)
    }

    fn ensure_written(&self, command: &Command, format: Format, reply: &[u8]) -> Result<()> {
        let target = self.client.target_fs()?;
        match WrittenFile::of(format, command, &text(reply), target.status.inner_pid) {
            Some(file) if file.is_cut(&target) => Err(Error::Refused {
                operation: command.name().into(),
                reason: format!(
                    "{} was not written to its end; its disk may be full",
                    file.path.display()
                ),
            }),
            _ => Ok(()),
        }
    }

    /// `JFR.stop` discards the recording even if it could not write it (DCmdStop.java), and writes
    /// an empty file for one that is in memory while another runs. So `JFR.dump` writes the file,
    /// and only then is the recording stopped.
    fn dump_and_stop(&self, stop: &Command, name: &str) -> Result<Vec<u8>> {
        let dump = Command::parse(stop.line.replacen("JFR.stop", "JFR.dump", 1));
        let reply = match self.write_file(&dump, Format::Recording) {
            Err(Error::Refused { reason, .. }) => {
                let reason =
                    format!("nothing was stopped, since the file could not be written: {reason}");
                return Err(Error::Refused {
                    operation: stop.name().into(),
                    reason,
                });
            }
            reply => reply?,
        };
        self.text("jcmd", &[&line(stop.name(), &[&format!("name={name}")])?])?;
        // If the recording was started with the same file, the JVM has now written it again.
        self.ensure_written(stop, Format::Recording, &reply)?;
        Ok(text(&reply)
            .replacen("Dumped recording", "Stopped recording", 1)
            .into_bytes())
    }
}
