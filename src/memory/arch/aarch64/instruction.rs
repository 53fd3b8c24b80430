//! The few A64 instructions that tell how much of a frame exists.

/// A frame record is the pair of x29 and x30. Sizes and offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// `sub sp, sp, #n`
    Reserve(u64),
    /// `sub sp, sp, xn`
    ReserveUnknown,
    /// `add sp, sp, #n`, or a load of another pair than the record that also adds to sp.
    Release(u64),
    /// `stp x29, x30, [sp, #-n]!`
    PushRecord(u64),
    /// `stp x29, x30, [sp, #n]`
    StoreRecord(u64),
    /// `ldp x29, x30, [sp], #16`
    PopRecord,
    /// `ldp x29, x30, [sp, #n]`
    LoadRecord,
    /// `movz x8, #n`. HotSpot calls C functions through x8.
    SetScratch(u64),
    /// `movk x8, #n`
    ExtendScratch(u64),
    /// `ret`, `b` or `br`, after which the next instruction is reached only by a jump.
    Leave,
    Other,
}

impl Instruction {
    pub fn decode(bytes: [u8; 4]) -> Self {
        let word = u32::from_le_bytes(bytes);
        let is = |mask: u32, pattern: u32| word & mask == pattern;
        let field = |lowest: u32, width: u32| u64::from(word >> lowest) & ((1 << width) - 1);
        let immediate = field(10, 12) << (12 * field(22, 1));
        let pair_offset = field(15, 7) * 8;
        let moved = field(5, 16) << (16 * field(21, 2));

        if is(0xff80_03ff, 0xd100_03ff) {
            Self::Reserve(immediate)
        } else if is(0xffe0_03ff, 0xcb20_03ff) {
            Self::ReserveUnknown
        } else if is(0xff80_03ff, 0x9100_03ff) {
            Self::Release(immediate)
        } else if is(0xffe0_7fff, 0xa9a0_7bfd) {
            // The offset is negative, in seven bits that count words.
            Self::PushRecord(128 * 8 - pair_offset)
        } else if is(0xffe0_7fff, 0xa900_7bfd) {
            Self::StoreRecord(pair_offset)
        } else if word == 0xa8c1_7bfd {
            Self::PopRecord
        } else if is(0xffe0_7fff, 0xa940_7bfd) {
            Self::LoadRecord
        } else if is(0xffe0_03e0, 0xa8c0_03e0) {
            Self::Release(pair_offset)
        } else if is(0xff80_001f, 0xd280_0008) {
            Self::SetScratch(moved)
        } else if is(0xff80_001f, 0xf280_0008) {
            Self::ExtendScratch(moved)
        } else if is(0xfc00_0000, 0x1400_0000) || is(0xffbf_fc1f, 0xd61f_0000) {
            Self::Leave
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instruction::{self, *};

    #[test]
    fn words_from_an_assembler_are_decoded() {
        for (word, expected) in [
            (0xd100_c3ff_u32, Reserve(48)),
            (0xd140_07ff, Reserve(4096)),
            (0xcb28_63ff, ReserveUnknown),
            (0x9100_c3ff, Release(48)),
            (0xa8c1_33e8, Release(16)),
            (0xa9bd_7bfd, PushRecord(48)),
            (0xa902_7bfd, StoreRecord(32)),
            (0xa8c1_7bfd, PopRecord),
            (0xa942_7bfd, LoadRecord),
            (0xd282_4688, SetScratch(0x1234)),
            (0xf2df_ffe8, ExtendScratch(0xffff << 32)),
            (0xd65f_03c0, Leave),
            (0xd61f_0100, Leave),
            (0x17ff_ffff, Leave),
            (0xd63f_0100, Other),
            (0x9100_03fd, Other),
        ] {
            assert_eq!(Instruction::decode(word.to_le_bytes()), expected);
        }
    }
}
