//! A Java command line.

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
    /// Parses the words after `java`. `read` gives the text of an `@argfile`; one that cannot be read
    /// stands in for the main class, so that no argument, which may be a secret, is taken for it.
    pub fn parse(command_line: impl IntoIterator<Item = String>, mut read: impl FnMut(&str) -> Option<String>) -> Self {
        let mut launch = Self::default();
        let mut is_value = false;
        for word in command_line {
            let file = word.strip_prefix('@').filter(|_| launch.main.is_none());
            for word in file.and_then(&mut read).map_or_else(|| vec![word.clone()], |text| words(&text)) {
                if launch.main.is_some() {
                    launch.arguments.push(word);
                } else if let Some(module) = word.strip_prefix("--module=") {
                    launch.main = Some(module.to_owned());
                } else if is_value || word.starts_with('-') {
                    is_value = !is_value && TAKES_VALUE.contains(&word.as_str());
                    launch.options.push(word);
                } else {
                    launch.main = Some(word);
                }
            }
        }
        launch
    }

    /// Whether the last option that names this boolean flag turns it on.
    pub fn enables(&self, flag: &str) -> bool {
        let mut switches =
            self.options.iter().rev().filter_map(|option| option.strip_prefix("-XX:")?.strip_suffix(flag));
        switches.find(|sign| matches!(*sign, "+" | "-")) == Some("+")
    }

    /// What follows `prefix` in the last option that starts with it.
    pub fn value(&self, prefix: &str) -> Option<&str> {
        self.options.iter().rev().find_map(|option| option.strip_prefix(prefix))
    }

    /// Whether the JVM was told to leave SIGQUIT alone.
    pub fn reduces_signals(&self) -> bool {
        self.options.iter().any(|option| option == "-Xrs") || self.enables("ReduceSignalUsage")
    }
}

/// Splits an options file or variable into words, minding quotes and `#` comments.
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut chars = text.trim_start_matches('\u{feff}').chars();
    while let Some(c) = chars.next() {
        match c {
            '"' | '\'' => word.get_or_insert_default().extend(chars.by_ref().take_while(|&inner| inner != c)),
            '#' if word.is_none() => drop(chars.find(|&inner| inner == '\n')),
            c if c.is_ascii_whitespace() => words.extend(word.take()),
            c => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(line: &str) -> Launch {
        Launch::parse(words(line), |_| Some("# -Xrs\r\n-XX:+A \"-Dx=a b\"\r\n-cp lib".into()))
    }

    #[test]
    fn finds_the_main_class_behind_options_and_argfiles() {
        let launch = parse("@args --add-opens a/b=c app.Main -Xrs @mention");
        assert_eq!(launch.main.as_deref(), Some("app.Main"));
        assert_eq!(launch.arguments, ["-Xrs", "@mention"]);
        assert_eq!(launch.value("-Dx="), Some("a b"));
        assert!(launch.enables("A") && !launch.reduces_signals());
        assert_eq!(parse("-jar -Xmx1g app.jar x").main.as_deref(), Some("app.jar"));
        assert_eq!(parse("-p mods -m app/app.Main").main.as_deref(), Some("app/app.Main"));
    }

    #[test]
    fn the_last_setting_of_a_flag_wins() {
        assert!(!parse("-XX:+A -XX:-A -XX:+NotA Main").enables("A"));
    }

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn quoted_words_come_back_whole(given in prop::collection::vec("[^\"]{0,12}", 0..6)) {
            let text: String = given.iter().map(|word| format!("\"{word}\" ")).collect();
            prop_assert_eq!(words(&text), given);
        }
    }
}
