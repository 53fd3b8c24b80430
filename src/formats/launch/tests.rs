use proptest::prelude::*;

use super::argfile::{BeforeComment, words as argfile_words};
use super::*;
use crate::formats::for_any;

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

#[test]
fn quoted_words_come_back_whole() {
    let given = prop::collection::vec("[^\"]{0,12}", 0..6);
    for_any(given, |given| {
        let text: String = given.iter().map(|word| format!("\"{word}\" ")).collect();
        assert_eq!(words(&text), given);
    });
}

#[test]
fn escaped_words_come_back_whole() {
    let given = prop::collection::vec("[a-z \"'#\\\\\né]{0,12}", 0..6);
    for_any(given, |given| {
        let escape = |word: &str| {
            word.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        };
        let text: String = given
            .iter()
            .map(|word| format!("\"{}\" # it's\n", escape(word)))
            .collect();
        assert_eq!(argfile_words(&text, BeforeComment::Kept), given);
    });
}

#[test]
fn no_argfile_has_more_words_than_characters() {
    let text = "[a \"'#\\\\\n\ré]{0,30}";
    for_any(text, |text| {
        assert!(argfile_words(&text, BeforeComment::Kept).len() <= text.len());
    });
}
