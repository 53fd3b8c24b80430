//! Sizes with HotSpot's units, each of which is 1024 times the one before.

/// Reads a number as the `java` command line would: `32m`, `4096K`, `0x50` or `-1`.
pub fn parse_size(text: &str) -> Option<i128> {
    let shift = match text.chars().last()?.to_ascii_lowercase() {
        'k' => 10,
        'm' => 20,
        'g' => 30,
        't' => 40,
        _ => 0,
    };
    let digits = if shift == 0 {
        text
    } else {
        &text[..text.len() - 1]
    };
    let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => i128::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    number.checked_mul(1 << shift)
}

/// Reads a size as HotSpot prints it. That always has a unit, and the unit may be the `B` that a
/// command line refuses: `4096K` or `0B`.
pub fn parse_printed_size(text: &str) -> Option<u64> {
    if !text.ends_with(['B', 'K', 'M', 'G']) {
        return None;
    }
    let bytes = parse_size(text.strip_suffix('B').unwrap_or(text))?;
    bytes.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_whole_or_not_at_all() {
        for (text, number) in [
            ("32m", Some(32 << 20)),
            ("2G", Some(2 << 30)),
            ("0x50", Some(80)),
            ("-1", Some(-1)),
            ("10abc", None),
            ("1.5g", None),
            ("m", None),
            ("", None),
        ] {
            assert_eq!(parse_size(text), number, "{text}");
        }
    }

    #[test]
    fn only_a_printed_size_may_be_in_bytes() {
        assert_eq!(parse_printed_size("0B"), Some(0));
        assert_eq!(parse_printed_size("4096K"), Some(4 << 20));
        assert_eq!(parse_printed_size("4096"), None);
        assert_eq!(parse_size("0B"), None);
    }
}
