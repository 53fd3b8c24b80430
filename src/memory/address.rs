//! Address arithmetic on values from the target. They may be anything, so it wraps.

pub trait Address {
    fn plus(self, bytes: u64) -> u64;
    /// The address that lies `index` words further on. The index may be negative.
    fn slot(self, index: i64) -> u64;
}

impl Address for u64 {
    fn plus(self, bytes: u64) -> u64 {
        self.wrapping_add(bytes)
    }

    fn slot(self, index: i64) -> u64 {
        self.wrapping_add_signed(index.wrapping_mul(8))
    }
}

/// The whole words in `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (words, _) = bytes.as_chunks();
    words.iter().map(|&word| u64::from_le_bytes(word))
}
