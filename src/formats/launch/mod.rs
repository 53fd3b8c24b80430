//! A Java command line.

mod argfile;
#[cfg(test)]
mod tests;

use argfile::BeforeComment;

/// Launcher options whose value is the next word.
const TAKES_VALUE: &[&str] = &[
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-reads",
    "--add-exports",
    "--add-opens",
    "--patch-module",
    "--source",
    "--enable-native-access",
    "--enable-final-field-mutation",
];

/// How a JVM was started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The JVM's options. A later one overrides an earlier one.
    pub options: Vec<String>,
    /// The main class, jar or module.
    pub main: Option<String>,
    /// The program's own arguments.
    pub arguments: Vec<String>,
}

impl Launch {
    /// Parses the words after `java`. `read` gives the text of an `@argfile`.
    ///
    /// An `@argfile` that cannot be read stands in for the main class. Otherwise one of the
    /// program's arguments, which may be a secret, could be taken for the main class.
    pub fn parse(
        command_line: impl IntoIterator<Item = String>,
        mut read: impl FnMut(&str) -> Option<String>,
    ) -> Self {
        let mut parser = Parser::default();
        for word in command_line {
            if parser.launch.main.is_some() || !word.starts_with('@') {
                parser.add(word);
            } else if let Some(text) = read(&word[1..])
                && let Some(words) = unambiguous_words(&text)
            {
                for word in words {
                    parser.add(word);
                }
            } else {
                parser.launch.main = Some(word);
            }
        }
        parser.launch
    }

    /// Whether the last option that names this boolean flag turns it on.
    pub fn enables(&self, flag: &str) -> bool {
        for option in self.options.iter().rev() {
            match option.strip_suffix(flag) {
                Some("-XX:+") => return true,
                Some("-XX:-") => return false,
                _ => {}
            }
        }
        false
    }

    /// What follows `prefix` in the last option that starts with it.
    pub fn value(&self, prefix: &str) -> Option<&str> {
        let mut latest_first = self.options.iter().rev();
        latest_first.find_map(|option| option.strip_prefix(prefix))
    }

    /// Whether the JVM was told to leave SIGQUIT alone.
    pub fn reduces_signals(&self) -> bool {
        self.options.iter().any(|option| option == "-Xrs") || self.enables("ReduceSignalUsage")
    }
}

/// Sorts words into options, the main class and arguments.
#[derive(Default)]
struct Parser {
    launch: Launch,
    /// Whether the next word belongs to the option before it.
    expects_value: bool,
}

impl Parser {
    fn add(&mut self, word: String) {
        let launch = &mut self.launch;
        if launch.main.is_some() {
            launch.arguments.push(word);
        } else if let Some(module) = word.strip_prefix("--module=") {
            launch.main = Some(module.to_owned());
        } else if self.expects_value {
            self.expects_value = false;
            launch.options.push(word);
        } else if word.starts_with('-') {
            self.expects_value = TAKES_VALUE.contains(&word.as_str());
            launch.options.push(word);
        } else {
            launch.main = Some(word);
        }
    }
}

/// Splits a variable such as `JAVA_TOOL_OPTIONS`, or a `-XX:VMOptionsFile`. These have quotes, but
/// neither escapes nor comments (`parse_options_buffer` in HotSpot's arguments.cpp).
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' | '\'' => {
                let quoted = chars.by_ref().take_while(|&inner| inner != c);
                word.get_or_insert_default().extend(quoted);
            }
            ' ' | '\t'..='\r' => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// The options in a `-XX:Flags` file, which has comments, and no `-XX:` before each setting.
pub fn flags_file_options(text: &str) -> Vec<String> {
    let mut options = Vec::new();
    for line in text.lines() {
        for setting in words(line) {
            if setting.starts_with('#') {
                break;
            }
            options.push(format!("-XX:{setting}"));
        }
    }
    options
}

/// The words of an `@argfile`, unless it depends on the JDK which of them is the main class.
fn unambiguous_words(text: &str) -> Option<Vec<String>> {
    let outcome = |words: Vec<String>| {
        let mut parser = Parser::default();
        for word in words {
            parser.add(word);
        }
        (parser.launch.main, parser.expects_value)
    };
    let for_new_jdks = argfile::words(text, BeforeComment::Kept);
    let for_old_jdks = argfile::words(text, BeforeComment::Dropped);
    let is_unambiguous = outcome(for_new_jdks.clone()) == outcome(for_old_jdks);
    is_unambiguous.then_some(for_new_jdks)
}
