//! Making a target's text safe for a terminal.

/// Spells out each control character that is not in `keep`.
pub fn escape_controls(text: &str, keep: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if !is_control(c) || keep.contains(&c) {
            escaped.push(c);
        } else if matches!(c, '\n' | '\t' | '\r') {
            escaped.extend(c.escape_default());
        } else {
            // This is the notation of Java and JSON, so JSON on a terminal stays valid.
            escaped += &format!("\\u{:04x}", u32::from(c));
        }
    }
    escaped
}

/// Unicode's bidirectional controls count too, because they reorder the text around them.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
