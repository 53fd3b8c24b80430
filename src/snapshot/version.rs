//! The version of Java, in each of the ways in which JVMs write it.

use std::fmt;

/// A version of Java, such as `1.8.0_192`, `25.0.2+10` or `28-ea`. `Display` gives it as it was
/// written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JavaVersion {
    text: Box<str>,
    feature: u32,
    update: Option<u32>,
}

impl JavaVersion {
    /// Reads a version of Java, or one of those that HotSpot had for itself up to Java 8, such as
    /// `25.472-b08`. Gives `None` unless the text begins with a number.
    pub fn parse(text: &str) -> Option<Self> {
        let (release, suffix) = split_release(text);
        let numbers: Vec<u32> = release
            .split(['.', '_'])
            .map_while(|number| number.parse().ok())
            .collect();
        let has_build = suffix.starts_with("-b");
        let (feature, update) = match numbers[..] {
            [] | [1] => return None,
            // Up to Java 8 the form is 1.FEATURE.0_UPDATE.
            [1, feature, ..] => (feature, numbers.get(3).copied()),
            // HotSpot's own form is MAJOR.MINOR-bBUILD. Only in Java 8 is MINOR the update.
            [major, minor] if has_build && major >= 25 => (8, Some(minor)),
            [major, _] if has_build && major >= 21 => (7, None),
            [_, _] if has_build => (6, None),
            // Since Java 9 the form is FEATURE.INTERIM.UPDATE.PATCH (JEP 322).
            [feature, ..] => (feature, numbers.get(2).copied()),
        };
        Some(Self {
            text: text.into(),
            feature,
            update,
        })
    }

    /// The feature number, such as 8 or 21.
    pub fn feature(&self) -> u32 {
        self.feature
    }

    /// The update number if it is written: 192 in `1.8.0_192`, 2 in `25.0.2`, and none in `25`.
    pub fn update(&self) -> Option<u32> {
        self.update
    }

    /// Whether this is an early-access build, such as `26-ea+3`.
    pub fn is_early_access(&self) -> bool {
        let (_, suffix) = split_release(&self.text);
        suffix.starts_with("-ea")
    }
}

/// Splits a version after its leading numbers.
fn split_release(text: &str) -> (&str, &str) {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_');
    text.split_at(text.len() - suffix.len())
}

impl fmt::Display for JavaVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}
