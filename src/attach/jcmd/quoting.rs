//! Putting a command line together for HotSpot's parser (`DCmdArgIter` in diagnosticFramework.cpp).

use crate::error::{Error, Result};

/// Commands whose options all start with a dash, so that any other word is a value, even with `=`
/// in it.
const TAKE_VALUES: &[&str] = &[
    "GC.heap_dump",
    "Thread.dump_to_file",
    "JVMTI.agent_load",
    "VM.set_flag",
    "VM.cds",
    "Compiler.directives_add",
    "Compiler.perfmap",
];

/// A line from which the JVM takes each of `arguments` as one word.
pub fn line(command: &str, arguments: &[&str]) -> Result<String> {
    let command = command.trim();
    let has_line_end = |word: &&str| word.contains('\n');
    if command.is_empty() || has_line_end(&command) || arguments.iter().any(has_line_end) {
        return Err(Error::BadArgument(
            "a diagnostic command must be one line, and not an empty one".into(),
        ));
    }
    let name = command.split(' ').next().unwrap_or_default();
    let is_key = |key: &str| {
        let is_word = !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.#+".contains(c));
        is_word && (key.starts_with('-') || !TAKE_VALUES.contains(&name))
    };
    let mut words = vec![command.to_owned()];
    for argument in arguments {
        words.push(match argument.split_once('=') {
            Some((key, value)) if is_key(key) => format!("{key}={}", quoted_if_needed(value)?),
            Some(_) => quoted(argument)?,
            // JDK 8 drops a last word of one character.
            None if argument.len() < 2 => quoted(argument)?,
            None => quoted_if_needed(argument)?,
        });
    }
    Ok(words.join(" "))
}

fn quoted_if_needed(value: &str) -> Result<String> {
    if value.contains([' ', '"', '\'']) {
        quoted(value)
    } else {
        Ok(value.to_owned())
    }
}

fn quoted(value: &str) -> Result<String> {
    for quote in ['"', '\''] {
        let inner = value
            .strip_prefix(quote)
            .and_then(|rest| rest.strip_suffix(quote));
        if inner.is_some_and(|inner| !inner.contains(quote)) {
            return Ok(value.to_owned());
        }
    }
    // The parser has no escapes, yet a backslash keeps a quote from closing.
    for quote in ['"', '\''] {
        if !value.contains(quote) && !value.ends_with('\\') {
            return Ok(format!("{quote}{value}{quote}"));
        }
    }
    Err(Error::BadArgument(format!(
        "the JVM cannot take {value}: it has both kinds of quote, or ends in a backslash"
    )))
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
