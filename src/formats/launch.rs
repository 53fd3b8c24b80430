//! A Java command line.

use std::iter::Peekable;
use std::str::Chars;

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
    /// Parses the words after `java`. `read` gives the text of an `@argfile`; one that cannot be read
    /// stands in for the main class, so that no argument, which may be a secret, is taken for it.
    pub fn parse(
        command_line: impl IntoIterator<Item = String>,
        mut read: impl FnMut(&str) -> Option<String>,
    ) -> Self {
        let mut launch = Self::default();
        let mut is_value = false;
        for word in command_line {
            let mut expanded = None;
            if let Some(path) = word.strip_prefix('@').filter(|_| launch.main.is_none()) {
                expanded = read(path).and_then(|text| unambiguous_words(&text));
                is_value &= expanded.is_some();
            }
            for word in expanded.unwrap_or_else(|| vec![word]) {
                launch.add(word, &mut is_value);
            }
        }
        launch
    }

    /// Takes the next word. `is_value` tells whether it belongs to the option before it.
    fn add(&mut self, word: String, is_value: &mut bool) {
        if self.main.is_some() {
            self.arguments.push(word);
        } else if let Some(module) = word.strip_prefix("--module=") {
            self.main = Some(module.to_owned());
        } else if *is_value || word.starts_with('-') {
            *is_value = !*is_value && TAKES_VALUE.contains(&word.as_str());
            self.options.push(word);
        } else {
            self.main = Some(word);
        }
    }

    /// Whether the last option that names this boolean flag turns it on.
    pub fn enables(&self, flag: &str) -> bool {
        let mut switches = self
            .options
            .iter()
            .rev()
            .filter_map(|option| option.strip_prefix("-XX:")?.strip_suffix(flag));
        switches.find(|sign| matches!(*sign, "+" | "-")) == Some("+")
    }

    /// What follows `prefix` in the last option that starts with it.
    pub fn value(&self, prefix: &str) -> Option<&str> {
        self.options
            .iter()
            .rev()
            .find_map(|option| option.strip_prefix(prefix))
    }

    /// Whether the JVM was told to leave SIGQUIT alone.
    pub fn reduces_signals(&self) -> bool {
        self.options.iter().any(|option| option == "-Xrs") || self.enables("ReduceSignalUsage")
    }
}

/// Splits a variable such as `JAVA_TOOL_OPTIONS`, or a `-XX:VMOptionsFile`. These have quotes, but neither escapes
/// nor comments (`parse_options_buffer` in HotSpot's arguments.cpp).
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' | '\'' => word
                .get_or_insert_default()
                .extend(chars.by_ref().take_while(|&inner| inner != c)),
            ' ' | '\t'..='\r' => words.extend(word.take()),
            c => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// The options in a `-XX:Flags` file, which has comments, and no `-XX:` before each setting.
pub fn flags_file_options(text: &str) -> Vec<String> {
    let settings = text.lines().flat_map(|line| {
        words(line)
            .into_iter()
            .take_while(|word| !word.starts_with('#'))
    });
    settings.map(|setting| format!("-XX:{setting}")).collect()
}

/// What the launcher does with the unquoted text right before a comment, as in `-Da=b#comment`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BeforeComment {
    /// From JDK 26 on it ends the word.
    Kept,
    Dropped,
}

/// The words of an `@argfile`, unless it depends on the JDK which of them is the main class.
fn unambiguous_words(text: &str) -> Option<Vec<String>> {
    let main_of = |words: Vec<String>| {
        let mut launch = Launch::default();
        let mut is_value = false;
        for word in words {
            launch.add(word, &mut is_value);
        }
        (launch.main, is_value)
    };
    let words = argfile_words(text, BeforeComment::Kept);
    (main_of(words.clone()) == main_of(argfile_words(text, BeforeComment::Dropped)))
        .then_some(words)
}

/// Splits an `@argfile` as the launcher does (`nextToken` in libjli's args.c).
fn argfile_words(text: &str, before_comment: BeforeComment) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    // What is left of a word before a comment, up to its last quote, is joined to the next word.
    let (mut quoted_length, mut follows_comment) = (0, false);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '#' => {
                while chars.next_if(|&c| !is_line_end(c)).is_some() {}
                if before_comment == BeforeComment::Kept
                    && word.as_ref().is_some_and(|word| word.len() > quoted_length)
                {
                    words.extend(word.take());
                    quoted_length = 0;
                }
                word = word
                    .filter(|_| quoted_length > 0)
                    .map(|word| word[..quoted_length].to_owned());
            }
            '"' | '\'' => {
                let word = word.get_or_insert_default();
                read_quoted(&mut chars, c, word);
                quoted_length = word.len();
            }
            c if c.is_ascii_whitespace() && follows_comment => continue,
            c if c.is_ascii_whitespace() => {
                words.extend(word.take());
                quoted_length = 0;
            }
            c => word.get_or_insert_default().push(c),
        }
        follows_comment = c == '#';
    }
    words.extend(word.filter(|word| !word.is_empty() && !follows_comment));
    words
}

/// Reads up to the closing quote or the end of the line. A backslash escapes a character or continues the line.
fn read_quoted(chars: &mut Peekable<Chars>, quote: char, word: &mut String) {
    while let Some(c) = chars.next_if(|&c| !is_line_end(c)) {
        if c == quote {
            return;
        }
        if c != '\\' {
            word.push(c);
            continue;
        }
        match chars.next() {
            Some('\n' | '\r') => while chars.next_if(char::is_ascii_whitespace).is_some() {},
            Some('n') => word.push('\n'),
            Some('r') => word.push('\r'),
            Some('t') => word.push('\t'),
            Some('f') => word.push('\x0c'),
            escaped => word.extend(escaped),
        }
    }
}

fn is_line_end(c: char) -> bool {
    c == '\n' || c == '\r'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(line: &str) -> Launch {
        Launch::parse(words(line), |_| {
            Some("# -Xrs\r\n-XX:+A \"-Dx=a b\"\r\n-cp lib".into())
        })
    }

    #[test]
    fn finds_the_main_class_behind_options_and_argfiles() {
        let launch = parse("@args --add-opens a/b=c app.Main -Xrs @mention");
        assert_eq!(launch.main.as_deref(), Some("app.Main"));
        assert_eq!(launch.arguments, ["-Xrs", "@mention"]);
        assert_eq!(launch.value("-Dx="), Some("a b"));
        assert!(launch.enables("A") && !launch.reduces_signals());
        assert_eq!(
            parse("-jar -Xmx1g app.jar x").main.as_deref(),
            Some("app.jar")
        );
        assert_eq!(
            parse("-p mods -m app/app.Main").main.as_deref(),
            Some("app/app.Main")
        );
    }

    #[test]
    fn the_last_setting_of_a_flag_wins() {
        assert!(!parse("-XX:+A -XX:-A -XX:+NotA Main").enables("A"));
    }

    #[test]
    fn each_source_has_its_own_syntax() {
        let text = "a\\ b#c \"d\\\" e\" # f\n'g \\\r\n   h\\t\ni";
        assert_eq!(
            argfile_words(text, BeforeComment::Kept),
            ["a\\", "b", "g h\t", "i"]
        );
        assert_eq!(
            argfile_words("\"d\\\" e\" 'f'x#c\n g", BeforeComment::Dropped),
            ["d\" e", "fg"]
        );
        assert_eq!(words("a#b 'c\\' \"d\ne\" #f"), ["a#b", "c\\", "d\ne", "#f"]);
        assert_eq!(
            flags_file_options("+A # +B\nC='d e'#f"),
            ["-XX:+A", "-XX:C=d e#f"]
        );
    }

    #[test]
    fn an_unreadable_argfile_stands_in_for_the_main_class() {
        for line in ["@gone secret", "-cp @gone secret"] {
            assert_eq!(
                Launch::parse(words(line), |_| None).main.as_deref(),
                Some("@gone")
            );
        }
        let ambiguous = Launch::parse(words("@args Main"), |_| Some("-Da='b'c#\nsecret".into()));
        assert_eq!(ambiguous.main.as_deref(), Some("@args"));
    }

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn quoted_words_come_back_whole(given in prop::collection::vec("[^\"]{0,12}", 0..6)) {
            let text: String = given.iter().map(|word| format!("\"{word}\" ")).collect();
            prop_assert_eq!(words(&text), given);
        }

        #[test]
        fn escaped_words_come_back_whole(given in prop::collection::vec("[a-z \"'#\\\\\né]{0,12}", 0..6)) {
            let escape = |word: &str| word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let text: String = given.iter().map(|word| format!("\"{}\" # it's\n", escape(word))).collect();
            prop_assert_eq!(argfile_words(&text, BeforeComment::Kept), given);
        }

        #[test]
        fn no_argfile_has_more_words_than_characters(text in "[a \"'#\\\\\n\ré]{0,30}") {
            prop_assert!(argfile_words(&text, BeforeComment::Kept).len() <= text.len());
        }
    }
}
