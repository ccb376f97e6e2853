//! Reads RDB's numbers and strings, and sums them up on the way.
//!
//! ```text
//! number:  00xxxxxx  |  01xxxxxx xxxxxxxx  |  0x80, u32  |  0x81, u64     (big-endian)
//! string:  number, bytes  |  0xC0, i8  |  0xC1, i16  |  0xC2, i32  |  0xC3, sizes, LZF
//! ```

use std::io::Read;

use crc_fast::Digest;
use resp::MAX_BULK_BYTES;

use crate::error::{Problem, Result, require};
use crate::{lzf, new_digest};

const READ_AHEAD_BYTES: usize = 256 << 10;

pub(crate) struct Input<'a> {
    source: &'a mut dyn Read,
    size: u64,
    buffer: Vec<u8>,
    /// Where the buffer starts in the source. `digest` covers all that lies before.
    start: u64,
    used: usize,
    digest: Digest,
}

impl<'a> Input<'a> {
    pub(crate) fn new(source: &'a mut dyn Read, size: u64) -> Self {
        Self { source, size, buffer: Vec::new(), start: 0, used: 0, digest: new_digest() }
    }

    pub(crate) fn offset(&self) -> u64 {
        self.start + self.used as u64
    }

    /// Of all that has been taken.
    pub(crate) fn checksum(&self) -> u64 {
        let mut digest = self.digest;
        digest.update(&self.buffer[..self.used]);
        digest.finalize()
    }

    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.used < count {
            self.refill(count)?;
        }
        self.used += count;
        Ok(&self.buffer[self.used - count..self.used])
    }

    #[cold]
    fn refill(&mut self, count: usize) -> Result {
        let left = self.size - self.offset();
        require(count as u64 <= left, "it ends too early")?;
        self.digest.update(&self.buffer[..self.used]);
        self.buffer.drain(..self.used);
        (self.start, self.used) = (self.offset(), 0);
        let kept = self.buffer.len();
        self.buffer.resize(left.min(count.max(READ_AHEAD_BYTES) as u64) as usize, 0);
        Ok(self.source.read_exact(&mut self.buffer[kept..])?)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes"))
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub(crate) fn time(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub(crate) fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.number_from(first)
    }

    #[inline]
    fn number_from(&mut self, first: u8) -> Result<u64> {
        match first {
            ..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Problem::Damaged("a length has an unknown encoding")),
        }
    }

    /// Reads a string into `out`, in place of what was there.
    #[inline]
    pub(crate) fn string<'o>(&mut self, out: &'o mut Vec<u8>) -> Result<&'o [u8]> {
        self.string_up_to(MAX_BULK_BYTES, out)
    }

    pub(crate) fn string_up_to<'o>(
        &mut self,
        max_bytes: usize,
        out: &'o mut Vec<u8>,
    ) -> Result<&'o [u8]> {
        let bounded = |len: u64| {
            require(len <= max_bytes as u64, "a string is too long").map(|()| len as usize)
        };
        out.clear();
        let mut print = |number: i32| out.extend(itoa::Buffer::new().format(number).as_bytes());
        match self.byte()? {
            0xc0 => print(i8::from_le_bytes(self.array()?).into()),
            0xc1 => print(i16::from_le_bytes(self.array()?).into()),
            0xc2 => print(i32::from_le_bytes(self.array()?)),
            0xc3 => {
                let (packed, len) = (bounded(self.number()?)?, bounded(self.number()?)?);
                let expanded = lzf::expand(self.take(packed)?, len, out);
                require(expanded.is_some(), "a compressed string doesn't expand")?;
            }
            first => {
                let len = bounded(self.number_from(first)?)?;
                out.extend_from_slice(self.take(len)?);
            }
        }
        Ok(out)
    }
}
