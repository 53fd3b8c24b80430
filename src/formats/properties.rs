//! Java properties, as `Properties.store` writes them: ASCII, one entry a line.

use std::collections::BTreeMap;

/// Decodes every entry.
///
/// `\uXXXX` stands for a UTF-16 unit, so a pair of them can be one character. That is why no
/// properties crate serves here: they reject emoji.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let entries = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries
        .map(|line| {
            let mut chars = line.chars();
            (decode(&mut chars, Some('=')), decode(&mut chars, None))
        })
        .collect()
}

fn decode(chars: &mut std::str::Chars, end: Option<char>) -> String {
    let mut units = Vec::new();
    while let Some(c) = chars.next().filter(|&c| Some(c) != end) {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                units.push(
                    u16::from_str_radix(&chars.take(4).collect::<String>(), 16).unwrap_or(0xfffd),
                );
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(c),
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    #[test]
    fn decodes_every_escape() {
        let parsed = super::parse("#date\na\\ b\\=c=\\ x\\:y\\t\\n\\\\\\uD83D\\uDE00\nempty=\n");
        assert_eq!(
            parsed,
            [
                ("a b=c".into(), " x:y\t\n\\😀".into()),
                ("empty".into(), String::new())
            ]
            .into()
        );
    }

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn any_text_survives_escaping(key: String, value: String) {
            let escape = |text: &str| text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>();
            let parsed = super::parse(&format!("{}={}\n", escape(&key), escape(&value)));
            prop_assert_eq!(parsed, [(key, value)].into());
        }
    }
}
