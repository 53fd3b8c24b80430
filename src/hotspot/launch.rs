//! Gathering a JVM's options from everywhere that it takes them.

use std::path::Path;

use crate::formats::launch::{Launch, words};
use crate::process::{Process, Status, View};

const OPTIONS_FILE_LIMIT: u64 = 4 << 20;
/// The target chooses how many files it names.
const FILES_LIMIT: usize = 16;

pub fn read(process: &Process, status: &Status, view: Option<&View>) -> Launch {
    let mut files = 0;
    let mut file = |path: &str| {
        files += 1;
        let bytes = view.filter(|_| files <= FILES_LIMIT)?.read(Path::new(path), OPTIONS_FILE_LIMIT)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let environment = process.environment(status).unwrap_or_default();
    let variable =
        |name: &str| words(environment.iter().find_map(|entry| entry.strip_prefix(name)).unwrap_or_default());

    let mut command_line = process.command_line(status).unwrap_or_default().into_iter();
    let program = command_line.next().unwrap_or_default();
    let mut launch = if status.name == "java" || Path::new(&program).ends_with("java") {
        Launch::parse(variable("JDK_JAVA_OPTIONS=").into_iter().chain(command_line), &mut file)
    } else {
        // Other launchers pass on what looks like a JVM option, the JDK's own after removing -J.
        let (options, arguments): (Vec<_>, _) =
            command_line.partition(|word| word.starts_with("-X") || word.starts_with("-J-"));
        let options = options.iter().map(|option| option.trim_start_matches("-J").to_owned()).collect();
        Launch { options, main: None, arguments }
    };

    for option in
        [variable("JAVA_TOOL_OPTIONS="), std::mem::take(&mut launch.options), variable("_JAVA_OPTIONS=")].concat()
    {
        let included = option.strip_prefix("-XX:VMOptionsFile=").and_then(&mut file);
        launch.options.push(option);
        launch.options.extend(words(&included.unwrap_or_default()));
    }
    let settings = launch.value("-XX:Flags=").and_then(file).unwrap_or_default();
    launch.options.splice(..0, words(&settings).iter().map(|setting| format!("-XX:{setting}")));
    launch
}
