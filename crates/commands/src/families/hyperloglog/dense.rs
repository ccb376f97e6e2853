//! Registers of six bits each, lowest bit first.

use multiversion::multiversion;

use super::estimate::Tally;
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
    for (packed, registers) in
        body.as_chunks::<96>().0.iter().zip(registers.as_chunks_mut::<128>().0)
    {
        // Whole words load faster than three bytes, so the last one needs a byte to spare.
        let (mut padded, mut unpacked) = ([0; 104], [[0; 8]; 16]);
        padded[..96].copy_from_slice(packed);
        for (index, eight) in unpacked.iter_mut().enumerate() {
            let bits = u64::from_le_bytes(*padded[6 * index..].first_chunk().expect("padded"));
            let fours = bits & 0xff_ffff | bits << 8 & 0x00ff_ffff_0000_0000;
            let twos = fours & 0x0fff_0000_0fff | fours << 4 & 0x0fff_0000_0fff_0000;
            *eight =
                (twos & 0x003f_003f_003f_003f | twos << 2 & 0x3f00_3f00_3f00_3f00).to_le_bytes();
        }
        let values = unpacked.as_flattened();
        registers
            .iter_mut()
            .zip(values)
            .for_each(|(register, &value)| *register = value.max(*register));
    }
}

pub(super) fn tally(body: &[u8]) -> Tally {
    let mut registers = [0; REGISTER_COUNT];
    merge(body, &mut registers);
    Tally::of(&registers)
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
