//! Java properties, as `Properties.store` writes them: ASCII, one entry a line.

use std::collections::BTreeMap;
use std::str::Chars;

use super::unescape;

const REPLACEMENT_UNIT: u16 = char::REPLACEMENT_CHARACTER as u16;

/// Decodes every entry.
///
/// `\uXXXX` stands for a UTF-16 unit, so a pair of them can be one character. That is why no
/// properties crate serves here: they reject emoji.
pub fn parse(text: &str) -> BTreeMap<String, String> {
    let mut properties = BTreeMap::new();
    for line in text.lines() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let mut chars = line.chars();
        let key = decode_until(&mut chars, Some('='));
        let value = decode_until(&mut chars, None);
        properties.insert(key, value);
    }
    properties
}

/// Decodes up to an `end` that is not escaped, or else to the end of the line.
fn decode_until(chars: &mut Chars, end: Option<char>) -> String {
    let mut units = Vec::new();
    while let Some(mut c) = chars.next() {
        if Some(c) == end {
            break;
        }
        if c == '\\' {
            let escaped = chars.next().unwrap_or('\\');
            if escaped == 'u' {
                let digits: String = chars.take(4).collect();
                units.push(u16::from_str_radix(&digits, 16).unwrap_or(REPLACEMENT_UNIT));
                continue;
            }
            c = unescape(escaped);
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::formats::for_any;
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

    #[test]
    fn any_text_survives_escaping() {
        let key = any::<String>();
        let value = any::<String>();
        for_any((key, value), |(key, value)| {
            let escape = |text: &str| {
                text.encode_utf16()
                    .map(|unit| format!("\\u{unit:04X}"))
                    .collect::<String>()
            };
            let parsed = super::parse(&format!("{}={}\n", escape(&key), escape(&value)));
            assert_eq!(parsed, [(key, value)].into());
        });
    }
}
