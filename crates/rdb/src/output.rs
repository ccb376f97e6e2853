//! Writes RDB's numbers and strings, and sums them up on the way.

use std::io::{self, Write};

use crc_fast::Digest;

use crate::new_digest;

const BUFFER_BYTES: usize = 128 << 10;

/// After a failure it drops whatever it is given, and [`finish`](Self::finish) reports it.
pub(crate) struct Output<'a> {
    sink: &'a mut dyn Write,
    buffer: Vec<u8>,
    digest: Digest,
    outcome: io::Result<()>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(sink: &'a mut dyn Write) -> Self {
        Self { sink, buffer: Vec::new(), digest: new_digest(), outcome: Ok(()) }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.outcome.is_err()
    }

    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        if self.buffer.len() + bytes.len() <= BUFFER_BYTES {
            self.buffer.extend_from_slice(bytes);
        } else {
            self.flush_with(bytes);
        }
    }

    fn flush_with(&mut self, more: &[u8]) {
        for bytes in [&self.buffer, more] {
            if self.outcome.is_ok() {
                self.digest.update(bytes);
                self.outcome = self.sink.write_all(bytes);
            }
        }
        self.buffer.clear();
    }

    pub(crate) fn time(&mut self, ms: i64) {
        self.raw(&ms.to_le_bytes());
    }

    #[inline]
    pub(crate) fn number(&mut self, number: u64) {
        match number {
            ..0x40 => self.raw(&[number as u8]),
            0x40..0x4000 => self.raw(&(number as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => self.raw(&(number | 0x80 << 32).to_be_bytes()[3..]),
            _ => self.raw(&(u128::from(number) | 0x81 << 64).to_be_bytes()[7..]),
        }
    }

    #[inline]
    pub(crate) fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline]
    pub(crate) fn string(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.raw(bytes);
    }

    #[inline]
    pub(crate) fn item(&mut self, item: values::Item) {
        self.string(item.text(&mut itoa::Buffer::new()));
    }

    /// Ends with the checksum of everything.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.flush_with(&[]);
        self.outcome?;
        self.sink.write_all(&self.digest.finalize().to_le_bytes())
    }
}
