//! Naming a file that holds no dump that can be read.

use std::fmt;

use memchr::memmem;

/// What a file is, if it is not a thread dump in a known form. `Display` completes "it is".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnreadForm(&'static str);

const MAGICS: [(&[u8], UnreadForm); 13] = [
    (b"JAVA PROFILE ", UnreadForm::HEAP_DUMP),
    (b"FLR\0", UnreadForm::RECORDING),
    (b"\x7fELF", UnreadForm::ELF),
    (b"\xfd7zXZ\0", UnreadForm("packed with xz")),
    (b"BZh9", UnreadForm("packed with bzip2")),
    (b"\x28\xb5\x2f\xfd", UnreadForm("packed with zstd")),
    (b"7z\xbc\xaf", UnreadForm("a 7z archive")),
    (b"Rar!\x1a", UnreadForm("a RAR archive")),
    (b"%PDF-", UnreadForm("a PDF document")),
    (b"{\\rtf", UnreadForm("an RTF document")),
    (b"\xd0\xcf\x11\xe0", UnreadForm("an Office document")),
    (b"\x89PNG", UnreadForm("a picture")),
    (b"\xff\xd8\xff", UnreadForm("a picture")),
];

/// Words that give a text away. The first entry that matches counts.
const SIGNS: [(&str, UnreadForm); 16] = [
    ("waiting to lock", UnreadForm::UNKNOWN_DUMP),
    ("- locked ", UnreadForm::UNKNOWN_DUMP),
    ("BLOCKED", UnreadForm::UNKNOWN_DUMP),
    ("TIMED_WAITING", UnreadForm::UNKNOWN_DUMP),
    ("RUNNABLE", UnreadForm::UNKNOWN_DUMP),
    (
        "\n----------------- ",
        UnreadForm("a dump of native stacks, as from `jstack -m`"),
    ),
    (
        "Full thread dump",
        UnreadForm("the start of a dump, without a thread"),
    ),
    (
        "Unable to open socket file",
        UnreadForm("the error of a jstack that failed"),
    ),
    (
        "AttachNotSupportedException",
        UnreadForm("the error of a jstack that failed"),
    ),
    ("#instances", UnreadForm("a class histogram")),
    ("Pause Young", UnreadForm("a GC log")),
    ("[GC (", UnreadForm("a GC log")),
    ("goroutine ", UnreadForm("a dump of goroutines")),
    ("(most recent call ", UnreadForm("a Python traceback")),
    ("\tat ", UnreadForm::STACK_TRACE),
    (".java:", UnreadForm::STACK_TRACE),
];

impl UnreadForm {
    pub const HEAP_DUMP: Self = Self("a heap dump");
    pub const RECORDING: Self = Self("a JFR recording");
    pub const ELF: Self = Self("a core file or a program");
    pub const NULS: Self = Self("full of NULs");
    pub const JROCKIT: Self = Self("a dump of JRockit, which is not supported");
    pub const UNKNOWN_DUMP: Self = Self("text about threads in a form that is not known");
    const STACK_TRACE: Self = Self("text with Java frames, but with no thread that they belong to");

    /// The kind of file that has these first bytes, if it cannot be text.
    pub fn of_binary(start: &[u8]) -> Option<Self> {
        let (_, form) = MAGICS.iter().find(|(magic, _)| start.starts_with(magic))?;
        Some(*form)
    }

    /// What the start of a text shows it to be, once no dump has been found in it.
    pub fn of_text(start: &[u8]) -> Option<Self> {
        let has_mark = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
        if !has_mark && memchr::memchr_iter(0, start).count() > start.len() / 8 {
            return Some(Self::NULS);
        }
        let is_in_text = |words: &str| memmem::find(start, words.as_bytes()).is_some();
        let (_, form) = SIGNS.iter().find(|(words, _)| is_in_text(words))?;
        Some(*form)
    }

    /// Whether a deadlock could be in the file.
    pub fn may_show_locks(self) -> bool {
        self == Self::JROCKIT || self == Self::UNKNOWN_DUMP
    }

    pub fn words(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for UnreadForm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "it is {}", self.0)
    }
}

impl std::error::Error for UnreadForm {}
