//! Secrets that are recognised by the text around them, or by their own shape.

use std::ops::Range;

/// Parts of a name that call its value a credential.
const CREDENTIAL_PARTS: &[&str] = &[
    "apikey",
    "authorization",
    "cookie",
    "credential",
    "passphrase",
    "passw",
    "secret",
    "sessionid",
    "token",
];
/// Words that do so only when they stand alone, as in `DB_PASS` or `accessKey`.
const CREDENTIAL_WORDS: &[&str] = &[
    "auth",
    "jwt",
    "key",
    "pass",
    "pin",
    "pw",
    "pwd",
    "sig",
    "signature",
];
/// Words after which an HTTP header has its credential.
const SCHEMES: &[&str] = &["Bearer", "bearer", "Basic"];
/// No shorter run of letters and digits is taken for a generated key.
const SHORTEST_KEY: usize = 20;

/// Where a text has a secret. The ranges may overlap.
pub fn secrets_in(text: &str) -> Vec<Range<usize>> {
    [credentials_in(text), queries(text)].concat()
}

/// Those secrets that are certain enough to be sought in other texts too.
pub fn credentials_in(text: &str) -> Vec<Range<usize>> {
    [user_info(text), named_values(text), generated_keys(text)].concat()
}

/// The secrets in the URLs of a text, if it has any URL.
pub fn url_secrets(text: &str) -> Vec<Range<usize>> {
    if text.contains("://") {
        [user_info(text), queries(text)].concat()
    } else {
        Vec::new()
    }
}

pub fn names_a_credential(name: &str) -> bool {
    // The shell's working directory is no password.
    if name == "PWD" {
        return false;
    }
    let lowercase = name.to_ascii_lowercase();
    if CREDENTIAL_PARTS.iter().any(|part| lowercase.contains(part)) {
        return true;
    }
    let is_credential_word = |word: &String| CREDENTIAL_WORDS.contains(&word.as_str());
    words_of_identifier(name).iter().any(is_credential_word)
}

/// The lowercase words of `db.accessKey` or `DB_ACCESS_KEY`.
pub fn words_of_identifier(name: &str) -> Vec<String> {
    let is_same_word = |a: &u8, b: &u8| {
        let is_hump = a.is_ascii_lowercase() && b.is_ascii_uppercase();
        a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && !is_hump
    };
    let mut words = Vec::new();
    for chunk in name.as_bytes().chunk_by(is_same_word) {
        if chunk[0].is_ascii_alphabetic() {
            words.push(String::from_utf8_lossy(chunk).to_ascii_lowercase());
        }
    }
    words
}

/// The longest runs of the characters that `belongs` accepts, each with its offset.
fn runs(text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let runs = text
        .split(move |c| !belongs(c))
        .filter(|run| !run.is_empty());
    runs.map(|run| (run.as_ptr().addr() - text.as_ptr().addr(), run))
}

fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    runs(text, |c| !c.is_whitespace())
}

/// The password of `user:password@host` or `user/password@host`, and the token of
/// `scheme://token@host`.
fn user_info(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (offset, word) in words(text) {
        // A password may hold an `@` of its own.
        let Some(end) = word.rfind('@') else { continue };
        // ActiveMQ's `host:port@port` has no host after the `@`.
        if word[end + 1..].parse::<u16>().is_ok() {
            continue;
        }
        if let Some(start) = secret_start(&word[..end]) {
            found.push(offset + start..offset + end);
        }
    }
    found
}

/// Where the secret begins in what stands before an `@`.
fn secret_start(text: &str) -> Option<usize> {
    let Some((scheme, user)) = text.split_once("://") else {
        let separator = text.find(':').or_else(|| text.find('/'))?;
        return Some(separator + 1);
    };
    let user_start = scheme.len() + "://".len();
    match user.find(':') {
        Some(colon) => Some(user_start + colon + 1),
        None => Some(user_start),
    }
}

/// Every value in the query of a URL, whatever its name.
fn queries(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (offset, word) in words(text) {
        let Some((path, query)) = word.split_once('?') else {
            continue;
        };
        let mut start = offset + path.len() + 1;
        for parameter in query.split('&') {
            // An `=` at the end may be Base64's padding, and then the whole parameter is a value.
            let equals = parameter.trim_end_matches('=').find('=');
            let name_length = equals.map_or(0, |equals| equals + 1);
            found.push(start + name_length..start + parameter.len());
            start += parameter.len() + 1;
        }
    }
    found
}

/// The values in `password=x`, `"token": "x y"`, `--secret x` and `Bearer x`.
fn named_values(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut last_value_end = 0;
    for (offset, name) in runs(text, |c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        let name_end = offset + name.len();
        if name_end < last_value_end || !(SCHEMES.contains(&name) || names_a_credential(name)) {
            continue;
        }
        let Some(rest) = skip_to_value(name, &text[name_end..]) else {
            continue;
        };
        let is_in_query = text[..offset].ends_with(['?', '&']);
        let value = value_range(text, text.len() - rest.len(), is_in_query);
        last_value_end = value.end;
        // In `Authorization: Bearer x` the scheme is no secret. It is the next name.
        if !SCHEMES.contains(&&text[value.clone()]) {
            found.push(value);
        }
    }
    found
}

/// Skips what stands between a name and its value, or gives `None` if no value follows.
fn skip_to_value<'a>(name: &str, after_name: &'a str) -> Option<&'a str> {
    let after_quote = after_name.trim_start_matches(['"', '\'']).trim_start();
    if let Some(value) = after_quote.strip_prefix(['=', ':']) {
        return Some(value.trim_start());
    }
    let takes_next_word = SCHEMES.contains(&name) || name.starts_with("--");
    if takes_next_word && after_name.starts_with(' ') {
        return Some(after_name.trim_start());
    }
    None
}

/// The value that begins at `start`, without its quotes.
fn value_range(text: &str, mut start: usize, is_in_query: bool) -> Range<usize> {
    let rest = &text[start..];
    let length = if let Some(quote @ ('"' | '\'')) = rest.chars().next() {
        start += 1;
        rest[1..].find(quote)
    } else {
        rest.find(|c: char| c.is_whitespace() || is_in_query && c == '&')
    };
    match length {
        Some(length) => start..start + length,
        None => start..text.len(),
    }
}

/// Long runs of letters and digits that no person would choose as a name.
fn generated_keys(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (offset, token) in runs(text, |c| c.is_ascii_alphanumeric() || "._-+".contains(c)) {
        for (start, run) in runs(token, |c| c.is_ascii_alphanumeric()) {
            if run.len() < SHORTEST_KEY {
                continue;
            }
            if run.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                found.push(offset + start..offset + start + run.len());
            } else if looks_random(run.as_bytes()) {
                // In Base64 and in a JWT, the punctuation is part of the key.
                found.push(offset..offset + token.len());
            }
        }
    }
    found
}

/// Whether a run changes between digits, capitals and small letters more often than a name does.
fn looks_random(run: &[u8]) -> bool {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let groups: Vec<_> = run.chunk_by(|a, b| kind(a) == kind(b)).collect();
    let numbers = groups.iter().filter(|group| group[0].is_ascii_digit());
    numbers.count() > 2 || groups.len() * 2 > run.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::mask_ranges;
    use super::secrets_in;
    use crate::formats::for_any;

    fn scrub(text: &str) -> String {
        mask_ranges(text, secrets_in(text))
    }

    #[test]
    fn only_the_secret_is_masked() {
        for (name, shown) in [
            ("amqp-app:p@ss@mq", "amqp-app:***@mq"),
            (
                "clone https://abc@127.0.0.1/x",
                "clone https://***@127.0.0.1/x",
            ),
            ("scott/tiger@db", "scott/***@db"),
            (
                "GET /a?token=x&b=y&z HTTP/1.1",
                "GET /a?token=***&b=***&*** HTTP/1.1",
            ),
            ("/a;jsessionid=x", "/a;jsessionid=***"),
            (
                r#"{"accessKey": "a b", "id": 7}"#,
                r#"{"accessKey": "***", "id": 7}"#,
            ),
            ("Authorization: Bearer x y", "Authorization: Bearer *** y"),
            ("run --db-pass x", "run --db-pass ***"),
            ("job-0123456789abcdef01234567-1", "job-***-1"),
            ("as eyJhbGciOiJIUzI1NiJ9.e30.a-b now", "as *** now"),
        ] {
            assert_eq!(scrub(name), shown);
        }
        for name in [
            "qtp1-17-acceptor-0@4b2c-ServerConnector@5a{HTTP/1.1, (http/1.1)}{0.0.0.0:8080}",
            "RMI TCP Connection(2)-127.0.0.1",
            "QuorumPeer[myid=1](plain=0.0.0.0:2181)",
            "org.springframework.kafka.KafkaListenerEndpointContainer#0-0-C-1",
            "Log4j2-TF-1-AsyncLoggerConfig-1",
            "Keep-Alive-Timer",
            "ActiveMQ Transport: tcp:///127.0.0.1:28616@50954",
        ] {
            assert_eq!(scrub(name), name);
        }
    }

    #[test]
    fn no_text_around_a_secret_uncovers_it() {
        let before = "([a-z:/@?&=é\n -]|key){0,12}";
        let shape = prop::sample::select(vec![
            "u:SECRET@h",
            "/a?b=SECRET",
            "token=SECRET",
            "Bearer SECRET",
        ]);
        let after = "[a-z:/@?&=\"'é\n -]{0,12}";
        for_any((before, shape, after), |(before, shape, after)| {
            let shown = scrub(&format!("{before} x {shape} {after}"));
            assert!(!shown.contains("SECRET"), "{}", shown);
        });
    }
}
