//! Gathering a JVM's options from everywhere that it takes them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::CLOCK_SLACK;
use crate::formats::launch::{Launch, flags_file_options, words};
use crate::process::{Process, Status, TargetFs};

const OPTIONS_FILE_LIMIT: u64 = 4 << 20;
/// The target chooses how many files it names.
const FILES_LIMIT: usize = 16;

/// The JVM's options, those that rank lowest first, and its main class and arguments.
pub fn read(process: &Process, status: &Status, target: Option<&TargetFs>) -> Launch {
    let mut files = OptionFiles { target, opened: 0 };
    let environment = process.environment(status).unwrap_or_default();
    let variable = |name: &str| {
        let value = environment
            .iter()
            .find_map(|entry| entry.strip_prefix(name));
        words(value.unwrap_or_default())
    };

    let mut command_line = process.command_line(status).unwrap_or_default().into_iter();
    let program = command_line.next().unwrap_or_default();
    let mut given = variable("JAVA_TOOL_OPTIONS=");
    let mut launch;
    if status.name == "java" || Path::new(&program).ends_with("java") {
        // This variable cannot name the main class, so it is parsed apart from the command line.
        given.extend(Launch::parse(variable("JDK_JAVA_OPTIONS="), |path| files.text(path)).options);
        launch = parse_command_line(process, command_line, &mut files);
    } else {
        launch = parse_other_launcher(command_line);
    }
    given.append(&mut launch.options);
    given.extend(variable("_JAVA_OPTIONS="));

    for option in given {
        let included = option
            .strip_prefix("-XX:VMOptionsFile=")
            .and_then(|path| files.text(path));
        launch.options.push(option);
        launch.options.extend(words(&included.unwrap_or_default()));
    }
    if let Some(path) = launch.value("-XX:Flags=")
        && let Some(settings) = files.text(path)
    {
        launch.options.splice(..0, flags_file_options(&settings));
    }
    launch
}

/// Where the JVM may keep its socket and counters. It ignores an alternative that it cannot use or
/// does not know.
pub fn temp_dirs(launch: &Launch) -> Vec<PathBuf> {
    match launch.value("-XX:AltTempDir=") {
        Some(alternative) if alternative.starts_with('/') => {
            vec![alternative.into(), "/tmp".into()]
        }
        _ => vec!["/tmp".into()],
    }
}

/// Other launchers pass on what looks like a JVM option, and the JDK's own tools what follows -J.
fn parse_other_launcher(command_line: impl Iterator<Item = String>) -> Launch {
    let mut launch = Launch::default();
    for word in command_line {
        if word.starts_with("-X") || word.starts_with("-J-") {
            launch
                .options
                .push(word.trim_start_matches("-J").to_owned());
        } else {
            launch.arguments.push(word);
        }
    }
    launch
}

/// An `@argfile` that has changed since the launch no longer tells which word was the main class,
/// and so stands in for it. The word that is now in that place may be a secret.
fn parse_command_line(
    process: &Process,
    words: impl Iterator<Item = String>,
    files: &mut OptionFiles,
) -> Launch {
    let mut changed_file = None;
    let mut launch = Launch::parse(words, |path| {
        let (text, modified) = files.read(path)?;
        if let (Ok(file_age), Ok(process_age)) = (modified.elapsed(), process.age())
            && file_age + CLOCK_SLACK < process_age
        {
            changed_file = Some(format!("@{path}"));
        }
        Some(text)
    });
    if let Some(stand_in) = changed_file {
        launch.arguments.splice(..0, launch.main.replace(stand_in));
    }
    launch
}

/// Reads the files that a JVM's options name.
struct OptionFiles<'a> {
    target: Option<&'a TargetFs<'a>>,
    opened: usize,
}

impl OptionFiles<'_> {
    fn text(&mut self, path: &str) -> Option<String> {
        self.read(path).map(|(text, _)| text)
    }

    /// The whole text, and when it was last changed.
    fn read(&mut self, path: &str) -> Option<(String, SystemTime)> {
        self.opened += 1;
        if self.opened > FILES_LIMIT {
            return None;
        }
        let file = self.target?.open(Path::new(path)).ok()?.ok()?;
        let metadata = file
            .metadata()
            .ok()
            .filter(|metadata| metadata.len() <= OPTIONS_FILE_LIMIT)?;
        let mut bytes = Vec::new();
        // Files in /proc and /sys have no size, and reading some of them has an effect.
        file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
        Some((
            String::from_utf8_lossy(&bytes).into_owned(),
            metadata.modified().ok()?,
        ))
    }
}
