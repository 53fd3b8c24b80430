//! Diagnostic commands, and the quoting that their parser needs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;

use super::Jvm;
use crate::attach::Request;
use crate::error::{Error, Result};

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
    pub fn jcmd(&self, command: &str, arguments: &[&str], mut out: impl Write + Send) -> Result<()> {
        let line = line(command, arguments)?;
        let (call, request) = (self.client.call(), Request::new("jcmd", &[&line]));
        if request.title() != "Thread.dump_to_file" || line.split(' ').any(|word| matches!(word, "-" | "\"-\"")) {
            return call.stream(&request, &mut out);
        }
        let reply = call.bytes(&request)?;
        if let Some(path) = crate::formats::text(&reply).trim_end().strip_prefix("Created ") {
            self.ensure_written(Path::new(path))?;
        }
        out.write_all(&reply).map_err(Error::Output)
    }

    /// JDK 21 says "Created" even when its writes have failed. A whole dump ends in a blank line or a brace.
    fn ensure_written(&self, path: &Path) -> Result<()> {
        let view = self.view()?;
        let Ok(Ok(entry)) = view.find(path) else { return Ok(()) };
        let is_dev_full = entry.metadata.file_type().is_char_device() && entry.metadata.rdev() == libc::makedev(1, 7);
        let is_cut = |file: File| {
            let mut end = [0; 3];
            file.read_exact_at(&mut end, entry.metadata.len().saturating_sub(3)).is_err()
                || !end.ends_with(b"\n\n") && !end.trim_ascii_end().ends_with(b"\n}")
        };
        if is_dev_full || view.open(path)?.is_ok_and(is_cut) {
            let reason = format!("{} was not written to its end; its disk may be full", path.display());
            return Err(Error::Refused { operation: "Thread.dump_to_file".into(), reason });
        }
        Ok(())
    }
}

pub fn line(command: &str, arguments: &[&str]) -> Result<String> {
    let command = command.trim();
    if command.is_empty() || arguments.iter().chain([&command]).any(|word| word.contains('\n')) {
        return Err(Error::BadArgument("a diagnostic command must be one line, and not an empty one".into()));
    }
    let takes_values = TAKE_VALUES.iter().any(|name| command.split(' ').next() == Some(name));
    let is_key = |key: &str| {
        let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.#+".contains(c));
        is_word && (key.starts_with('-') || !takes_values)
    };
    arguments.iter().try_fold(command.to_owned(), |line, argument| {
        Ok(match argument.split_once('=').filter(|(key, _)| is_key(key)) {
            Some((key, value)) => format!("{line} {key}={}", quoted(value, false)?),
            // JDK 8 drops a last word of one character.
            None => format!("{line} {}", quoted(argument, argument.contains('=') || argument.len() < 2)?),
        })
    })
}

fn quoted(value: &str, always: bool) -> Result<String> {
    let is_quoted = |quote| {
        value.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)).is_some_and(|inner| !inner.contains(quote))
    };
    if is_quoted('"') || is_quoted('\'') || !always && !value.contains([' ', '"', '\'']) {
        return Ok(value.to_owned());
    }
    // The parser has no escapes, yet a backslash keeps a quote from closing.
    match ['"', '\''].into_iter().find(|&quote| !value.contains(quote) && !value.ends_with('\\')) {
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
            ("GC.heap_dump", &["-gz=1", "/a b/c"][..], r#"GC.heap_dump -gz=1 "/a b/c""#),
            ("GC.heap_dump", &["a=b"], r#"GC.heap_dump "a=b""#),
            ("JFR.start", &["name=x", "filename=/a b"], r#"JFR.start name=x filename="/a b""#),
            ("VM.log", &["what=gc=debug", "output='a b'"], "VM.log what=gc=debug output='a b'"),
            ("VM.log list", &[], "VM.log list"),
            ("X", &["/d/a=b", r#"say "hi" now"#, "1"], r#"X "/d/a=b" 'say "hi" now' "1""#),
        ] {
            assert_eq!(line(command, arguments).unwrap(), expected);
        }
        for impossible in ["a\nb", "it's \"x\"", "a b\\"] {
            assert!(line("X", &[impossible]).is_err(), "{impossible}");
        }
    }
}
