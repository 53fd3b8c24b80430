//! Diagnostic commands, and the quoting that their parser needs.

mod command;
mod written_file;

use std::io::Write;

use crate::attach::{Call, Request};
use crate::error::{Error, Result};
use crate::formats::text;
use crate::jvm::Jvm;
use command::Command;
use written_file::{Format, WrittenFile};

/// Commands whose options all start with a dash, so that any other word is a value, even with `=` in it.
const TAKE_VALUES: &[&str] = &[
    "GC.heap_dump",
    "Thread.dump_to_file",
    "JVMTI.agent_load",
    "VM.set_flag",
    "VM.cds",
    "Compiler.directives_add",
    "Compiler.perfmap",
];

impl Jvm {
    /// Runs a diagnostic command and writes its output. Paths are the JVM's.
    ///
    /// `command` goes as it is, so it may be a whole line. Each of `arguments` arrives as one word.
    pub fn jcmd(
        &self,
        command: &str,
        arguments: &[&str],
        mut out: impl Write + Send,
    ) -> Result<()> {
        let (call, command) = (
            self.client.call(),
            Command::parse(line(command, arguments)?),
        );
        let Some(format) = Format::written_by(&command) else {
            return call.stream(&Request::new("jcmd", &[&command.line]), &mut out);
        };
        let reply = match (
            command.name(),
            command.option("name"),
            command.option("filename"),
        ) {
            ("JFR.stop", Some(name), Some(_)) => self.dump_and_stop(&call, &command, name)?,
            _ => self.write_file(&call, &command, format)?,
        };
        out.write_all(&reply).map_err(Error::Output)
    }

    /// Runs a command that writes a file, and gives its reply once the file has been checked.
    fn write_file(&self, call: &Call, command: &Command, format: Format) -> Result<Vec<u8>> {
        let reply = call.bytes(&Request::new("jcmd", &[&command.line]))?;
        self.ensure_written(command, format, &reply)?;
        Ok(reply)
    }

    fn ensure_written(&self, command: &Command, format: Format, reply: &[u8]) -> Result<()> {
        let target = self.target_fs()?;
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

    /// `JFR.stop` discards the recording even if it could not write it (DCmdStop.java), and writes an empty file for
    /// one that is in memory while another runs. So `JFR.dump` writes the file, and only then is the recording stopped.
    fn dump_and_stop(&self, call: &Call, stop: &Command, name: &str) -> Result<Vec<u8>> {
        let dump = Command::parse(stop.line.replacen("JFR.stop", "JFR.dump", 1));
        let reply = match self.write_file(call, &dump, Format::Recording) {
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
        call.text("jcmd", &[&line(stop.name(), &[&format!("name={name}")])?])?;
        // If the recording was started with the same file, the JVM has now written it again.
        self.ensure_written(stop, Format::Recording, &reply)?;
        Ok(text(&reply)
            .replacen("Dumped recording", "Stopped recording", 1)
            .into_bytes())
    }
}

pub fn line(command: &str, arguments: &[&str]) -> Result<String> {
    let command = command.trim();
    if command.is_empty()
        || arguments
            .iter()
            .chain([&command])
            .any(|word| word.contains('\n'))
    {
        return Err(Error::BadArgument(
            "a diagnostic command must be one line, and not an empty one".into(),
        ));
    }
    let takes_values = TAKE_VALUES
        .iter()
        .any(|name| command.split(' ').next() == Some(name));
    let is_key = |key: &str| {
        let is_word = !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.#+".contains(c));
        is_word && (key.starts_with('-') || !takes_values)
    };
    arguments
        .iter()
        .try_fold(command.to_owned(), |line, argument| {
            Ok(
                match argument.split_once('=').filter(|(key, _)| is_key(key)) {
                    Some((key, value)) => format!("{line} {key}={}", quoted(value, false)?),
                    // JDK 8 drops a last word of one character.
                    None => format!(
                        "{line} {}",
                        quoted(argument, argument.contains('=') || argument.len() < 2)?
                    ),
                },
            )
        })
}

fn quoted(value: &str, always: bool) -> Result<String> {
    let is_quoted = |quote| {
        value
            .strip_prefix(quote)
            .and_then(|rest| rest.strip_suffix(quote))
            .is_some_and(|inner| !inner.contains(quote))
    };
    if is_quoted('"') || is_quoted('\'') || !always && !value.contains([' ', '"', '\'']) {
        return Ok(value.to_owned());
    }
    // The parser has no escapes, yet a backslash keeps a quote from closing.
    match ['"', '\'']
        .into_iter()
        .find(|&quote| !value.contains(quote) && !value.ends_with('\\'))
    {
        Some(quote) => Ok(format!("{quote}{value}{quote}")),
        None => Err(Error::BadArgument(format!(
            "the JVM cannot take {value}: it has both kinds of quote, or ends in a backslash"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::line;

    #[test]
    fn quotes_values_and_leaves_options() {
        for (command, arguments, expected) in [
            (
                "GC.heap_dump",
                &["-gz=1", "/a b/c"][..],
                r#"GC.heap_dump -gz=1 "/a b/c""#,
            ),
            ("GC.heap_dump", &["a=b"], r#"GC.heap_dump "a=b""#),
            (
                "JFR.start",
                &["name=x", "filename=/a b"],
                r#"JFR.start name=x filename="/a b""#,
            ),
            (
                "VM.log",
                &["what=gc=debug", "output='a b'"],
                "VM.log what=gc=debug output='a b'",
            ),
            ("VM.log list", &[], "VM.log list"),
            (
                "X",
                &["/d/a=b", r#"say "hi" now"#, "1"],
                r#"X "/d/a=b" 'say "hi" now' "1""#,
            ),
        ] {
            assert_eq!(line(command, arguments).unwrap(), expected);
        }
        for impossible in ["a\nb", "it's \"x\"", "a b\\"] {
            assert!(line("X", &[impossible]).is_err(), "{impossible}");
        }
    }
}
