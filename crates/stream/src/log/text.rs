//! Compression of a block's free text, and each thread's cache of inflated text.

use std::cell::RefCell;
use std::collections::VecDeque;

use triomphe::Arc;
use zstd::bulk::{Compressor, Decompressor};

use super::cursor::Identity;

/// Negative levels skip entropy coding, which is all that shrinks tokens and IDs.
const ZSTD_LEVEL: i32 = 1;
const MIN_DEFLATED_TEXT_BYTES: usize = 128;
/// Bounds the time to seal or inflate a block, and the size of a cache entry.
pub const MAX_DEFLATED_TEXT_BYTES: usize = 64 << 10;
const CACHED_BLOCKS: usize = 16;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(ZSTD_LEVEL).expect("zstd has this level"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    /// Most recently used first.
    static CACHE: RefCell<VecDeque<Inflated>> = const { RefCell::new(VecDeque::new()) };
}

/// The text of one block.
#[derive(Clone)]
pub struct Inflated(Arc<(Identity, Vec<u8>)>);

impl Inflated {
    #[inline]
    pub fn block(&self) -> Identity {
        self.0.0
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0.1
    }
}

/// Compresses `text`, if that saves enough to pay for inflating it later.
pub fn deflate(text: &[u8]) -> Option<Vec<u8>> {
    if !(MIN_DEFLATED_TEXT_BYTES..=MAX_DEFLATED_TEXT_BYTES).contains(&text.len()) {
        return None;
    }
    let deflated = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(text)).ok()?;
    (deflated.len() <= text.len() - text.len() / 8).then_some(deflated)
}

/// Returns `None` unless `deflated` holds exactly `len` bytes.
pub fn inflate(block: Identity, deflated: &[u8], len: usize) -> Option<Inflated> {
    let cached = CACHE.with_borrow_mut(|cache| {
        let text = cache.remove(cache.iter().position(|text| text.block() == block)?)?;
        cache.push_front(text.clone());
        Some(text)
    });
    if cached.is_some() || len > MAX_DEFLATED_TEXT_BYTES {
        return cached;
    }
    #[cfg(test)]
    INFLATIONS.set(INFLATIONS.get() + 1);
    let mut text = Vec::with_capacity(len);
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(deflated, &mut text)).ok()?;
    (text.len() == len).then(|| remember(block, text))
}

pub fn remember(block: Identity, text: Vec<u8>) -> Inflated {
    let text = Inflated(Arc::new((block, text)));
    CACHE.with_borrow_mut(|cache| {
        cache.truncate(CACHED_BLOCKS - 1);
        cache.push_front(text.clone());
    });
    text
}

#[cfg(test)]
thread_local!(pub static INFLATIONS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
