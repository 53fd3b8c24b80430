//! Names and numbers as a reader wants them.

/// A class without its package, and without its outer class unless the rest would say too little.
pub fn short_name(class: &str) -> &str {
    // The address in a hidden class's name follows a dot or a plus sign.
    let class = class.split("+0x").next().unwrap_or(class);
    let class = class.split(".0x").next().unwrap_or(class);
    let name = class.rsplit('.').next().unwrap_or(class);
    match name.rsplit_once('$') {
        Some((outer, inner))
            if inner.starts_with(char::is_uppercase)
                && !outer.ends_with('$')
                && !["Entry", "Node", "Segment"].contains(&inner.trim_end_matches("[]")) =>
        {
            inner
        }
        _ => name,
    }
}

/// A number with a comma before every third digit.
pub fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    let mut at = text.len();
    while at > 3 {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

/// A size in decimal units, with two or three digits.
pub fn size(bytes: u64) -> String {
    let mut value = bytes as f64;
    let mut units = ["B", "kB", "MB", "GB", "TB"].as_slice();
    while value >= 999.5 && units.len() > 1 {
        value /= 1000.0;
        units = &units[1..];
    }
    let decimals = usize::from(value < 9.95 && bytes >= 1000);
    format!("{value:.decimals$} {}", units[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_short() {
        for (class, name) in [
            ("com.acme.Post$Parcel", "Parcel"),
            ("java.util.HashMap$Node[]", "HashMap$Node[]"),
            ("a.B$1", "B$1"),
            ("a.B$$Lambda$3+0x0000000800c03000", "B$$Lambda$3"),
            ("a.B$$Lambda.0x0000000800c03000", "B$$Lambda"),
        ] {
            assert_eq!(short_name(class), name);
        }
        assert_eq!([999, 3_500_000].map(grouped), ["999", "3,500,000"]);
        let sizes = [16, 1234, 999_600, 940_400_000].map(size);
        assert_eq!(sizes, ["16 B", "1.2 kB", "1.0 MB", "940 MB"]);
    }
}
