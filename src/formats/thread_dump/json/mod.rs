//! The forms of dumps that are JSON.
//!
//! A scanner counts brackets, and each thread is parsed as soon as it closes. So a huge dump needs
//! no more memory than its threads, and one that was cut off loses only its last thread.

pub mod dump_to_file;
pub mod thread_list;

/// Finds the bytes that give JSON its structure, in text that comes line by line.
#[derive(Default)]
struct Lexer {
    in_string: bool,
    /// Whether the last line ended in a backslash, which escapes the first byte of the next.
    is_escaped: bool,
}

impl Lexer {
    /// The index of the next brace, or of the next quote that ends a string, from `next` on.
    #[inline]
    fn find(&mut self, line: &[u8], mut next: usize) -> Option<usize> {
        next += usize::from(std::mem::take(&mut self.is_escaped));
        loop {
            let rest = line.get(next..)?;
            let at = next
                + if self.in_string {
                    memchr::memchr2(b'"', b'\\', rest)?
                } else {
                    memchr::memchr3(b'"', b'{', b'}', rest)?
                };
            next = at + 1;
            match line[at] {
                b'\\' => {
                    self.is_escaped = next == line.len();
                    next += 1;
                }
                b'"' if !self.in_string => self.in_string = true,
                _ => {
                    self.in_string = false;
                    return Some(at);
                }
            }
        }
    }

    /// Whether a line can go on with JSON in which every number follows a key.
    fn accepts(&self, line: &[u8]) -> bool {
        let first = line.trim_ascii_start().first();
        self.in_string || first.is_none_or(|byte| b"\"{}[],:".contains(byte))
    }
}

#[derive(PartialEq, Eq)]
pub enum Progress {
    More,
    Done,
    /// This line is no part of the JSON, so the dump was cut off.
    Broken,
}

/// Writers differ in which numbers they quote, and a tool that saves the JSON again may add a
/// fraction.
fn number(json: &str) -> Option<u64> {
    json.trim_matches('"').trim_end_matches(".0").parse().ok()
}
