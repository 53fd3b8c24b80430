//! HotSpot's streams of variable-length integers, which hold line numbers, scopes and field tables.

use super::pages::Address;
use super::{Read, Vm};

pub struct Stream<'a> {
    vm: &'a Vm<'a>,
    at: u64,
}

impl<'a> Stream<'a> {
    pub fn new(vm: &'a Vm<'a>, at: u64) -> Self {
        Self { vm, at }
    }

    pub fn byte(&mut self) -> Read<u32> {
        let byte = self.vm.memory.number(self.at, 1)?;
        self.at = self.at.plus(1);
        Ok(byte as u32)
    }

    pub fn unsigned(&mut self) -> Read<u32> {
        decode(self.vm.version >= 20, || self.byte())
    }

    pub fn signed(&mut self) -> Read<i32> {
        self.unsigned()
            .map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }
}

/// Up to five digits of base 64, where a byte below 192 is the last. From JDK 20 on, each is stored plus one.
fn decode(avoids_zero: bool, mut next: impl FnMut() -> Read<u32>) -> Read<u32> {
    let mut sum = 0u32;
    for place in 0..5 {
        let byte = next()?;
        let digit = byte
            .checked_sub(avoids_zero.into())
            .ok_or("debug information is damaged")?;
        sum = sum.wrapping_add(digit << (6 * place));
        if byte < 192 {
            break;
        }
    }
    Ok(sum)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn both_encodings_round_trip(wide: u32, shift in 0..32u32, avoids_zero: bool) {
            let (value, excluded) = (wide >> shift, u32::from(avoids_zero));
            let (mut rest, mut bytes, low) = (value, Vec::new(), 192 - excluded);
            while rest >= low && bytes.len() < 4 {
                bytes.push(192 + (rest - low) % 64);
                rest = (rest - low) / 64;
            }
            bytes.push(rest + excluded);
            let mut bytes = bytes.into_iter();
            prop_assert_eq!(super::decode(avoids_zero, || bytes.next().ok_or("too short")), Ok(value));
            prop_assert_eq!(bytes.len(), 0);
        }
    }
}
