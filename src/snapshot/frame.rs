//! One frame of a Java stack.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use serde::{Serialize, Serializer};

use super::layout::Layout;

const NATIVE_METHOD: &str = "Native Method";
const UNKNOWN_SOURCE: &str = "Unknown Source";
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];

/// Whether a class or a method, named with its package, belongs to the JDK.
pub(crate) fn is_jdk_code(name: &str) -> bool {
    let initial = name.as_bytes().first();
    let is_in = |package: &&str| package.as_bytes().first() == initial && name.starts_with(package);
    JDK_PACKAGES.iter().any(is_in)
}

/// The hasher behind every stored hash. There is one per process, so that frames and stacks from
/// different snapshots can be compared.
pub(super) static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A stack frame, such as `java.lang.Thread.run(java.base@21/Thread.java:1583)`.
///
/// A frame is cheap to clone and to hash. It is serialised as the dump printed it, and `Display`
/// leaves out the module.
#[derive(Clone, Eq)]
pub struct Frame(Arc<Parts>);

/// Where in its source a [`Frame`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location<'a> {
    /// The method is native.
    Native,
    /// The class does not name its source file.
    Unknown,
    /// The class names its source file.
    Source {
        /// The file's name, such as `Thread.java`.
        file: &'a str,
        /// The line, if the method has a table of them.
        line: Option<u32>,
    },
}

/// A frame's text, and where each part of it lies. The hash comes first, to be compared first.
///
/// Most of the time for a dump of distinct frames goes on fresh memory, so these are kept few.
#[derive(PartialEq, Eq)]
struct Parts {
    hash: u32,
    text: Box<str>,
    class: Span,
    method_name: Span,
    module: Span,
    location: Span,
    is_native: bool,
    is_jdk: bool,
}

/// A range in half the space, because a dump can have millions of distinct frames.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    start: u32,
    end: u32,
}

impl Frame {
    /// Makes a frame that is written as HotSpot writes it.
    ///
    /// `class` has dots between its packages. `module` may have a version, as in `java.base@21`.
    pub fn new(class: &str, method: &str, module: Option<&str>, location: Location) -> Self {
        let mut text = format!("{class}.{method}(");
        let inner_start = text.len();
        if let Some(module) = module {
            text.push_str(module);
            text.push('/');
        }
        let location_start = text.len();
        // Writing to a string cannot fail.
        let _ = write!(text, "{location})");
        let layout = Layout {
            class: 0..class.len(),
            method_name: class.len() + 1..inner_start - 1,
            module: inner_start..inner_start + module.map_or(0, str::len),
            location: location_start..text.len() - 1,
        };
        Self::with_layout(&text, layout, Self::hash_of(text.as_bytes()))
    }

    /// Reads a frame in HotSpot's notation, `a.B.c(module/B.java:1)`, or in that of
    /// `StackTraceElement`, `loader/module/a.B.c(B.java:1)`. A part that is missing is empty.
    pub fn parse(text: &str) -> Self {
        Self::parse_hashed(text, Self::hash_of(text.as_bytes()))
    }

    /// Reads a frame whose [`Frame::hash_of`] is known already.
    pub(crate) fn parse_hashed(text: &str, hash: u32) -> Self {
        Self::with_layout(text, Layout::of(text), hash)
    }

    /// The text is copied last, because reading a copy that has just been made stalls the CPU.
    fn with_layout(text: &str, layout: Layout, hash: u32) -> Self {
        let location = &text[layout.location.clone()];
        let method = &text[layout.class.start..layout.method_name.end];
        Self(Arc::new(Parts {
            hash,
            is_native: location == NATIVE_METHOD,
            is_jdk: is_jdk_code(method),
            class: layout.class.into(),
            method_name: layout.method_name.into(),
            module: layout.module.into(),
            location: layout.location.into(),
            text: text.into(),
        }))
    }

    /// The hash that a frame with this text has.
    #[inline(always)]
    pub(crate) fn hash_of(text: &[u8]) -> u32 {
        let mut hasher = HASHER.build_hasher();
        hasher.write(text);
        hasher.finish() as u32
    }

    /// The whole frame, as the dump printed it.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The class, such as `java.lang.Thread`.
    pub fn class(&self) -> &str {
        self.part(self.0.class)
    }

    /// The method without its class, such as `run`.
    pub fn method_name(&self) -> &str {
        self.part(self.0.method_name)
    }

    /// The class and method, such as `java.lang.Thread.run`.
    pub fn method(&self) -> &str {
        self.part(Span {
            start: self.0.class.start,
            end: self.0.method_name.end,
        })
    }

    /// The module, with its version if the dump gives one, such as `java.base@21`.
    pub fn module(&self) -> Option<&str> {
        Some(self.part(self.0.module)).filter(|module| !module.is_empty())
    }

    /// The file and line as the dump printed them, or `Native Method` or `Unknown Source`.
    pub fn location(&self) -> &str {
        self.part(self.0.location)
    }

    /// The source file, such as `Thread.java`.
    pub fn file(&self) -> Option<&str> {
        Some(file_and_line(self.location()).0).filter(|file| !file.is_empty())
    }

    /// The line in the source file.
    pub fn line(&self) -> Option<u32> {
        file_and_line(self.location()).1
    }

    /// Whether the method is native.
    pub fn is_native(&self) -> bool {
        self.0.is_native
    }

    /// Whether the class belongs to the JDK.
    pub fn is_jdk(&self) -> bool {
        self.0.is_jdk
    }

    /// Whether [`Frame::method`] contains one of `parts`.
    pub(crate) fn method_contains_any(&self, parts: &[&str]) -> bool {
        let method = self.method();
        parts.iter().any(|part| method.contains(part))
    }

    /// What `Display` writes, in a string that need not grow.
    pub(crate) fn without_module(&self) -> String {
        [self.method(), "(", self.location(), ")"].concat()
    }

    #[inline]
    fn part(&self, span: Span) -> &str {
        let range = span.start as usize..span.end as usize;
        self.0.text.get(range).unwrap_or_default()
    }
}

/// Splits a location into its file, which is empty if it names none, and its line.
fn file_and_line(location: &str) -> (&str, Option<u32>) {
    if location == NATIVE_METHOD || location == UNKNOWN_SOURCE {
        return ("", None);
    }
    // `jhsdb` gives a line without a file.
    if let Some(line) = location.strip_prefix("line ") {
        return ("", line.parse().ok());
    }
    match location.bytes().rposition(|byte| byte == b':') {
        Some(colon) => (&location[..colon], location[colon + 1..].parse().ok()),
        None => (location, None),
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self {
            start: range.start.try_into().unwrap_or(u32::MAX),
            end: range.end.try_into().unwrap_or(u32::MAX),
        }
    }
}

impl PartialEq for Frame {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0.hash);
    }
}

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Frame").field(&self.as_str()).finish()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.without_module())
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Native => f.write_str(NATIVE_METHOD),
            Self::Unknown => f.write_str(UNKNOWN_SOURCE),
            Self::Source { file, line: None } => f.write_str(file),
            Self::Source {
                file,
                line: Some(line),
            } => write!(f, "{file}:{line}"),
        }
    }
}
