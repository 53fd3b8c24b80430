//! A lock and its owner, in each of the ways in which dumps word them.

use crate::formats::starts_with_any;
use crate::snapshot::LockRelation;

pub struct LockLine<'a> {
    pub relation: LockRelation,
    pub id: &'a str,
    /// The class, which is empty if the line has lost it.
    pub class: &'a str,
    pub owner: Option<Owner>,
}

/// How a waiting thread names the owner of its lock.
pub struct Owner {
    pub id: Option<u64>,
    pub name: Option<String>,
}

/// How a lock's line begins. The first entry that matches counts.
const RELATIONS: &[(&str, LockRelation)] = &[
    ("locked synchronizer ", LockRelation::Holds),
    ("locked ", LockRelation::Holds),
    ("parking to wait for ", LockRelation::ParksOn),
    ("waiting to lock ", LockRelation::Enters),
    // JDK 11 says this of any waiter, so only the state tells whether it has been notified.
    ("waiting to re-lock in wait() ", LockRelation::WaitsOn),
    (
        "waiting on the Class initialization monitor for ",
        LockRelation::AwaitsClass,
    ),
    ("waiting on", LockRelation::WaitsOn),
    ("blocked on", LockRelation::Enters),
    ("parked on", LockRelation::ParksOn),
    ("(entered lock", LockRelation::Holds),
    ("locks ", LockRelation::Holds),
    ("on ", LockRelation::WaitsOn),
];
const BEFORE_OWNER: [&str; 3] = ["owned by", "Owned by", "owner "];
const NOBODY: &[&str] = &["<unowned>", "<unknown>", "null", "\"null\""];
const LOCK_WORDS: [&str; 9] = [
    "lock", "locked", "locks", "blocked", "parking", "monitor", "owned", "held", "holding",
];

impl<'a> LockLine<'a> {
    /// Reads a line that says in words how the thread relates to the lock.
    pub fn parse(line: &'a str) -> Option<Self> {
        let bytes = line.as_bytes();
        let initial = bytes.first()?.to_ascii_lowercase();
        for (words, relation) in RELATIONS {
            if words.as_bytes()[0] != initial {
                continue;
            }
            // Only the first letter may be a capital.
            if bytes[1..].starts_with(&words.as_bytes()[1..]) {
                let object = line[words.len()..].trim_start_matches([':', ' ']);
                return Self::of(*relation, object);
            }
        }
        Self::of_debugger(line)
    }

    /// Reads `waiting for main@1 to release lock on <0x1f> (a a.B)`, from IntelliJ's debugger.
    fn of_debugger(line: &'a str) -> Option<Self> {
        let rest = line.strip_prefix("waiting for ")?;
        let (owner, object) = rest.rsplit_once(" to release lock on ")?;
        let owner = Owner {
            name: Some(without_object_number(owner).to_owned()),
            id: None,
        };
        Some(Self {
            owner: Some(owner),
            ..Self::of(LockRelation::Enters, object)?
        })
    }

    /// Reads the lock in `BLOCKED on a.B@1f owned by "other" Id=2`.
    pub fn after_state(text: &'a str) -> Option<Self> {
        let at = memchr::memchr(b'@', text.as_bytes())?;
        let start = text[..at].rfind(" on ")? + " on ".len();
        let object = &text[start..];
        Self::of(
            LockRelation::WaitsOn,
            object.strip_prefix("lock=").unwrap_or(object),
        )
    }

    /// Reads `<0x1f> (a a.B)`, `<a.B@1f>`, `(a a.B@1f)` or `a.B@1f`, and an owner if one follows.
    pub fn of(relation: LockRelation, text: &'a str) -> Option<Self> {
        let (id, class, rest) = if relation == LockRelation::AwaitsClass {
            (text, "java.lang.Class", "")
        } else {
            by_address(text).or_else(|| by_hash(text))?
        };
        Some(Self {
            relation,
            id,
            class,
            owner: Owner::named_in(rest),
        })
    }
}

/// The id and the class in `<0x1f> (a a.B)`, and what follows them.
fn by_address(text: &str) -> Option<(&str, &str, &str)> {
    let (id, rest) = split_hex_number(text.strip_prefix('<')?)?;
    let rest = rest.strip_prefix('>')?.trim_start();
    if let [b'(', b'a', b' ', class @ ..] = rest.as_bytes()
        && let Some(length) = memchr::memchr(b')', class)
    {
        let (class, rest) = rest["(a ".len()..].split_at(length);
        return Some((id, class, &rest[1..]));
    }
    Some((id, "", rest))
}

/// The id and the class in `a.B@1f`, and what follows them.
fn by_hash(text: &str) -> Option<(&str, &str, &str)> {
    let object = text.strip_prefix("(a ").or(text.strip_prefix('<'));
    let (class, rest) = object.unwrap_or(text).split_once('@')?;
    let (id, rest) = split_hex_number(rest)?;
    let is_one_word = !class.is_empty() && !class.contains([' ', '"']);
    is_one_word.then_some((id, class, rest))
}

fn split_hex_number(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    let length = digits.bytes().position(|byte| !byte.is_ascii_hexdigit());
    let length = length.unwrap_or(digits.len());
    let (number, rest) = text.split_at(text.len() - digits.len() + length);
    let goes_on = rest.starts_with(|next: char| next.is_alphanumeric() || next == '.');
    (length > 0 && !goes_on).then_some((number, rest))
}

/// IntelliJ's debugger calls a thread `main@1`.
pub fn without_object_number(name: &str) -> &str {
    match name.rsplit_once('@') {
        Some((own, number)) if number.parse::<u64>().is_ok() => own,
        _ => name,
    }
}

/// Whether text that was not understood has a word for holding or awaiting a lock.
pub fn speaks_of_locks(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| LOCK_WORDS.iter().any(|of| word.eq_ignore_ascii_case(of)))
}

/// Whether text has an object such as `a.B@1f`.
pub fn names_object(text: &str) -> bool {
    let mut after_marks = text.split('@').skip(1);
    after_marks.any(|rest| split_hex_number(rest).is_some())
}

impl Owner {
    pub fn with_id(id: u64) -> Self {
        Self {
            id: Some(id),
            name: None,
        }
    }

    pub fn named_in(text: &str) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        let (_, owner) = BEFORE_OWNER
            .iter()
            .find_map(|words| text.split_once(words))?;
        let owner = owner.trim_start_matches([':', ' ']);
        (!starts_with_any(owner, NOBODY)).then(|| Self::parse(owner))
    }

    /// Reads `"name" Id=7`, `"name" t@7`, `name, id=7`, `#7` or a name alone.
    fn parse(text: &str) -> Self {
        let quoted = text.strip_prefix('"');
        let (name, fields) = match quoted.and_then(|rest| rest.rsplit_once('"')) {
            Some(both) => both,
            None if text.starts_with('#') => ("", text),
            None => {
                let end = text.rfind(" Id=").or(text.rfind(" id="));
                let (name, fields) = text.split_at(end.unwrap_or(text.len()));
                (name.trim_end_matches(','), fields)
            }
        };
        Self {
            id: fields.split([' ', ',', '(']).find_map(thread_id),
            name: (!name.is_empty()).then(|| name.to_owned()),
        }
    }
}

/// Reads one of the words by which a thread is referred to.
pub fn thread_id(word: &str) -> Option<u64> {
    if let Some(address) = word.strip_prefix("J9VMThread:0x") {
        return u64::from_str_radix(address, 16).ok();
    }
    let marks = ["Id=", "id=", "t@", "#"];
    let digits = marks.iter().find_map(|mark| word.strip_prefix(mark))?;
    digits.parse().ok()
}
