//! HotSpot's streams of variable-length integers (compressedStream.hpp), which hold line numbers,
//! scopes and field tables.

use crate::memory::address::Address;
use crate::memory::fault::Fault;
use crate::memory::vm::Vm;

pub struct Stream<'a> {
    vm: &'a Vm<'a>,
    position: u64,
}

impl<'a> Stream<'a> {
    pub fn new(vm: &'a Vm<'a>, position: u64) -> Self {
        Self { vm, position }
    }

    pub fn byte(&mut self) -> Result<u32, Fault> {
        let byte = self.vm.memory.number(self.position, 1)?;
        self.position = self.position.plus(1);
        Ok(byte as u32)
    }

    pub fn unsigned(&mut self) -> Result<u32, Fault> {
        decode(self.vm.version >= 20, || self.byte())
    }

    pub fn signed(&mut self) -> Result<i32, Fault> {
        let zigzag = self.unsigned()?;
        Ok((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }
}

/// A number has up to five digits of base 64, and a byte below 192 is its last. From JDK 20 on,
/// each digit is stored plus one, so that no byte is zero (unsigned5.hpp).
fn decode(avoids_zero: bool, mut next: impl FnMut() -> Result<u32, Fault>) -> Result<u32, Fault> {
    let mut sum = 0u32;
    for place in 0..5 {
        let byte = next()?;
        let Some(digit) = byte.checked_sub(avoids_zero.into()) else {
            return Err(Fault::DamagedDebugInfo);
        };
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
            prop_assert_eq!(super::decode(avoids_zero, || bytes.next().ok_or(super::Fault::Unmapped)), Ok(value));
            prop_assert_eq!(bytes.len(), 0);
        }
    }
}
