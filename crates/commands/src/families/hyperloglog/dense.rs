//! Registers of six bits each, lowest bit first.

use multiversion::multiversion;

use super::estimate::{self, Histogram};
use super::{REGISTER_COUNT, Registers};

pub(super) const BYTES: usize = REGISTER_COUNT * 6 / 8;

/// Where to write which two bytes, unless the register is that high already.
pub(super) fn raise(body: &[u8], index: usize, value: u8) -> Option<(usize, [u8; 2])> {
    let at = (index * 6 / 8).min(BYTES - 2);
    let (shift, pair) = (index * 6 - at * 8, u16::from_le_bytes([body[at], body[at + 1]]));
    let raised = pair & !(0x3f << shift) | u16::from(value) << shift;
    (pair >> shift & 0x3f < value.into()).then_some((at, raised.to_le_bytes()))
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn merge(body: &[u8], registers: &mut Registers) {
    let mut unpacked = [0; REGISTER_COUNT];
    for (four, &[a, b, c]) in unpacked.as_chunks_mut::<4>().0.iter_mut().zip(body.as_chunks().0) {
        let bits = u32::from_le_bytes([a, b, c, 0]);
        *four =
            (bits & 0x3f | bits << 2 & 0x3f00 | bits << 4 & 0x3f_0000 | bits << 6 & 0x3f00_0000)
                .to_le_bytes();
    }
    registers
        .iter_mut()
        .zip(&unpacked)
        .for_each(|(register, &value)| *register = value.max(*register));
}

pub(super) fn histogram(body: &[u8]) -> Histogram {
    let mut registers = [0; REGISTER_COUNT];
    merge(body, &mut registers);
    estimate::histogram(&registers)
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn pack(registers: &Registers, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + BYTES, 0);
    for (three, &[a, b, c, d]) in
        out[start..].as_chunks_mut::<3>().0.iter_mut().zip(registers.as_chunks().0)
    {
        *three = [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
    }
}
