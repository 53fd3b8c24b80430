//! Secrets that show by the text around them, or by their own look.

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

pub fn url_secrets(text: &str) -> Vec<Range<usize>> {
    if text.contains("://") {
        [user_info(text), queries(text)].concat()
    } else {
        Vec::new()
    }
}

pub fn names_a_credential(name: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    // The shell's working directory is no password.
    name != "PWD"
        && (CREDENTIAL_PARTS.iter().any(|part| lowercase.contains(part))
            || words_of_identifier(name)
                .iter()
                .any(|word| CREDENTIAL_WORDS.contains(&word.as_str())))
}

/// The lowercase words of `db.accessKey` or `DB_ACCESS_KEY`.
pub fn words_of_identifier(name: &str) -> Vec<String> {
    let is_same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name
        .as_bytes()
        .chunk_by(is_same_word)
        .filter(|word| word[0].is_ascii_alphabetic());
    words
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect()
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

/// The password of `user:password@host` or `user/password@host`, and the token of `scheme://token@host`.
fn user_info(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (offset, word) in words(text) {
        // A password may hold an `@` of its own.
        let Some(end) = word.rfind('@') else { continue };
        // ActiveMQ's `host:port@port` has no host after the `@`.
        if word[end + 1..].parse::<u16>().is_ok() {
            continue;
        }
        let authority = word[..end].find("://").map(|scheme_end| scheme_end + 3);
        let user_start = authority.unwrap_or(0);
        let user = &word[user_start..end];
        let start = match (user.find(':'), authority) {
            (Some(colon), _) => Some(user_start + colon + 1),
            (None, Some(_)) => authority,
            (None, None) => user.find('/').map(|slash| slash + 1),
        };
        found.extend(start.map(|start| offset + start..offset + end));
    }
    found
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
            let name_length = parameter
                .trim_end_matches('=')
                .find('=')
                .map_or(0, |equals| equals + 1);
            found.push(start + name_length..start + parameter.len());
            start += parameter.len() + 1;
        }
    }
    found
}

/// The values in `password=x`, `"token": "x y"`, `--secret x` and `Bearer x`.
fn named_values(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut value_end = 0;
    for (offset, name) in runs(text, |c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        let is_scheme = SCHEMES.contains(&name);
        let name_end = offset + name.len();
        if name_end < value_end || !is_scheme && !names_a_credential(name) {
            continue;
        }
        let after_name = &text[name_end..];
        let value = match after_name
            .trim_start_matches(['"', '\''])
            .trim_start()
            .strip_prefix(['=', ':'])
        {
            Some(value) => value.trim_start(),
            None if (is_scheme || name.starts_with("--")) && after_name.starts_with(' ') => {
                after_name.trim_start()
            }
            None => continue,
        };
        let (value, length) = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => (&value[1..], value[1..].find(quote)),
            // In a query the next parameter follows.
            _ if text[..offset].ends_with(['?', '&']) => {
                (value, value.find(|c: char| c == '&' || c.is_whitespace()))
            }
            _ => (value, value.find(char::is_whitespace)),
        };
        let start = text.len() - value.len();
        value_end = start + length.unwrap_or(value.len());
        if !SCHEMES.contains(&&text[start..value_end]) {
            found.push(start..value_end);
        }
    }
    found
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

fn looks_random(run: &[u8]) -> bool {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let groups = || run.chunk_by(|a, b| kind(a) == kind(b));
    groups().filter(|group| group[0].is_ascii_digit()).count() > 2
        || groups().count() * 2 > run.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::mask_ranges;
    use super::secrets_in;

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

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn no_text_around_a_secret_uncovers_it(
            before in "([a-z:/@?&=é\n -]|key){0,12}",
            shape in prop::sample::select(vec!["u:SECRET@h", "/a?b=SECRET", "token=SECRET", "Bearer SECRET"]),
            after in "[a-z:/@?&=\"'é\n -]{0,12}",
        ) {
            let shown = scrub(&format!("{before} x {shape} {after}"));
            prop_assert!(!shown.contains("SECRET"), "{}", shown);
        }
    }
}
