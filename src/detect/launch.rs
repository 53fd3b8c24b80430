//! Gathering a JVM's options from everywhere that it takes them.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::formats::launch::{Launch, flags_file_options, words};
use crate::process::{Process, Status, TargetFs};

const OPTIONS_FILE_LIMIT: u64 = 4 << 20;
/// The target chooses how many files it names.
const FILES_LIMIT: usize = 16;
/// How far a file's time and the start of a process may be out of step.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

pub fn read(process: &Process, status: &Status, target: Option<&TargetFs>) -> Launch {
    let mut files = OptionFiles { target, opened: 0 };
    let environment = process.environment(status).unwrap_or_default();
    let variable = |name: &str| {
        words(
            environment
                .iter()
                .find_map(|entry| entry.strip_prefix(name))
                .unwrap_or_default(),
        )
    };

    let mut command_line = process.command_line(status).unwrap_or_default().into_iter();
    let program = command_line.next().unwrap_or_default();
    let mut launch = if status.name == "java" || Path::new(&program).ends_with("java") {
        // This variable cannot name the main class, and JDK 8 starts whatever it holds.
        let leading = Launch::parse(variable("JDK_JAVA_OPTIONS="), |path| files.text(path));
        let mut launch = parse_command_line(process, command_line, &mut files);
        launch.options.splice(..0, leading.options);
        launch
    } else {
        // Other launchers pass on what looks like a JVM option, the JDK's own after removing -J.
        let (options, arguments): (Vec<_>, _) =
            command_line.partition(|word| word.starts_with("-X") || word.starts_with("-J-"));
        let options = options
            .iter()
            .map(|option| option.trim_start_matches("-J").to_owned())
            .collect();
        Launch {
            options,
            main: None,
            arguments,
        }
    };

    for option in [
        variable("JAVA_TOOL_OPTIONS="),
        std::mem::take(&mut launch.options),
        variable("_JAVA_OPTIONS="),
    ]
    .concat()
    {
        let included = option
            .strip_prefix("-XX:VMOptionsFile=")
            .and_then(|path| files.text(path));
        launch.options.push(option);
        launch.options.extend(words(&included.unwrap_or_default()));
    }
    let settings = launch
        .value("-XX:Flags=")
        .and_then(|path| files.text(path))
        .unwrap_or_default();
    launch.options.splice(..0, flags_file_options(&settings));
    launch
}

/// An `@argfile` that has changed since the launch no longer tells which word was the main class, and so stands in
/// for it. The word that is now in that place may be a secret.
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
