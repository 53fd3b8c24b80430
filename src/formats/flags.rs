//! JVM flags, as `printflag` and `VM.flags -all` print them.

use std::fmt;

use serde::Serialize;

/// A tag that has one of these words is a flag's kind, and not its origin.
const KIND_WORDS: [&str; 6] = [
    "product",
    "manageable",
    "diagnostic",
    "experimental",
    "develop",
    "commercial",
];

/// The value of a flag.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum FlagValue {
    /// A switch.
    Bool(bool),
    /// Any signed or unsigned 64-bit number, exactly.
    Integer(i128),
    /// A fraction.
    Double(f64),
    /// A string, which is empty if unset.
    Text(String),
}

impl fmt::Display for FlagValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(on) => on.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Double(number) => write!(f, "{number:.6}"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl FlagValue {
    /// Reads a value that HotSpot has printed for a flag of this C++ type.
    fn typed(type_name: &str, text: &str) -> Option<Self> {
        match type_name {
            "bool" => text.parse().ok().map(Self::Bool),
            "double" => text.parse().ok().map(Self::Double),
            "ccstr" | "ccstrlist" => Some(Self::Text(text.to_owned())),
            _ => text.parse().ok().map(Self::Integer),
        }
    }

    /// Reads the reply to `printflag`, where only the value's shape tells its type.
    pub(crate) fn from_option(name: &str, reply: &str) -> Option<Self> {
        let option = reply.strip_prefix("-XX:")?.strip_suffix('\n')?;
        if let Some(rest) = option.strip_prefix(name)
            && let Some(text) = rest.strip_prefix('=')
        {
            let lines = text.replace(&format!(" -XX:{name}="), "\n");
            return Some(Self::from_shape(lines));
        }
        match option.strip_suffix(name)? {
            "+" => Some(Self::Bool(true)),
            "-" => Some(Self::Bool(false)),
            _ => None,
        }
    }

    /// A value is a number only if HotSpot would print that number so. `007` is a string.
    fn from_shape(text: String) -> Self {
        for type_name in ["intx", "double"] {
            if let Some(number) = Self::typed(type_name, &text)
                && number.to_string() == text
            {
                return number;
            }
        }
        Self::Text(text)
    }

    /// The flag as it would stand on a command line.
    pub(crate) fn as_option(&self, name: &str) -> String {
        match self {
            Self::Bool(true) => format!("-XX:+{name}"),
            Self::Bool(false) => format!("-XX:-{name}"),
            // A list holds one line for each time that the option was given.
            value => format!("-XX:{name}={value}").replace('\n', &format!(" -XX:{name}=")),
        }
    }
}

/// A flag with everything that the JVM tells about it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Flag {
    /// The name, without `-XX:`.
    #[serde(skip)]
    pub name: String,
    /// The current value.
    pub value: FlagValue,
    /// HotSpot's name for the type, such as `bool` or `size_t`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Where the value came from, such as `default`, `command line` or `ergonomic`. The listing of
    /// JDK 8 says only `default` or `changed`.
    pub origin: String,
    /// Whether it can be set while the JVM runs.
    pub writable: bool,
}

impl Flag {
    /// Whether the value was set by anyone, the JVM's own ergonomics included.
    pub(crate) fn is_changed(&self) -> bool {
        self.origin != "default"
    }
}

/// Parses the reply to `VM.flags -all`, whose rows read `type name = value {kind} {origin}`.
pub fn parse_listing(listing: &str) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut row = String::new();
    for line in listing.lines().skip_while(|line| line.starts_with('[')) {
        // A value with several lines goes on in rows of "name += more". The last has the kind.
        if !row.is_empty()
            && let Some((_, more)) = line.split_once(" += ")
        {
            row = format!("{}\n{more}", row.trim_end());
        } else {
            row = line.to_owned();
        }
        if let Some(flag) = parse_row(&row) {
            flags.push(flag);
            row.clear();
        }
    }
    flags
}

fn parse_row(row: &str) -> Option<Flag> {
    let (left, right) = row.split_once('=')?;
    let mut head = left.split_ascii_whitespace();
    let (type_name, name) = (head.next()?, head.next()?);
    let (before_tag, tag) = split_last_tag(right)?;
    let (value, kind, origin) = if KIND_WORDS.iter().any(|word| tag.contains(word)) {
        // JDK 8 has no tag for the origin. It writes `:=` for a value that has been changed.
        let origin = if left.ends_with(':') {
            "changed"
        } else {
            "default"
        };
        (before_tag, tag, origin)
    } else {
        let (value, kind) = split_last_tag(before_tag)?;
        (value, kind, tag)
    };
    Some(Flag {
        name: name.trim_end_matches(':').to_owned(),
        value: FlagValue::typed(type_name, value.trim())?,
        type_name: type_name.to_owned(),
        origin: origin.to_owned(),
        writable: kind.contains("manageable") || kind.ends_with(" rw"),
    })
}

/// Splits `text {tag}`.
fn split_last_tag(text: &str) -> Option<(&str, &str)> {
    text.trim_end().strip_suffix('}')?.rsplit_once('{')
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::formats::for_any;

    #[test]
    fn reads_the_rows_of_old_and_new_jdks() {
        let flags = parse_listing(
            "[Global flags]\n    uintx MaxHeapSize  := 18446744073709551615   {product}\n\
             ccstr HeapDumpPath = /a {b}=c   {manageable} {command line}\n\
             ccstrlist OnError = one\n   OnError += two {product} {environment}\n",
        );
        let summary: Vec<_> = flags
            .iter()
            .map(|flag| {
                (
                    flag.value.as_option(&flag.name),
                    &*flag.origin,
                    flag.writable,
                )
            })
            .collect();
        assert_eq!(
            summary,
            [
                (
                    "-XX:MaxHeapSize=18446744073709551615".into(),
                    "changed",
                    false
                ),
                ("-XX:HeapDumpPath=/a {b}=c".into(), "command line", true),
                (
                    "-XX:OnError=one -XX:OnError=two".into(),
                    "environment",
                    false
                ),
            ]
        );
    }

    #[test]
    fn an_option_prints_back_as_it_came() {
        let value = "[0-9]{1,20}|0[.][0-9]{6}|[^\n]{0,12}";
        for_any(value, |value| {
            let option = format!("-XX:Name={value}");
            assert_eq!(
                FlagValue::from_option("Name", &format!("{option}\n"))
                    .unwrap()
                    .as_option("Name"),
                option
            );
        });
    }

    #[test]
    fn any_text_gives_at_most_a_flag_a_line() {
        let text = "[a-z0-9 =:+{}\n]{0,80}";
        for_any(text, |text| {
            assert!(parse_listing(&text).len() <= text.lines().count());
        });
    }
}
