//! What the keyspace needs to know of a collection in order to store it.

/// The default is empty. A clone takes bounded time, however large the collection is.
pub trait Collection: Clone + Default + Send + Sync + 'static {
    type View<'a>: View;

    fn view(&self) -> Self::View<'_>;

    /// All of the collection as bytes, if it is small and has no timers. They are never stored on
    /// disk, so their layout may change.
    fn packed(&self) -> Option<&[u8]>;

    /// Reads what [`packed`](Self::packed) gave, in constant time.
    fn view_packed(bytes: &[u8]) -> Self::View<'_>;

    /// Takes over a buffer that holds what [`packed`](Self::packed) gave, or nothing.
    fn from_packed(bytes: Vec<u8>) -> Self;

    /// Gives the buffer back, for reuse.
    fn into_packed(self) -> Option<Vec<u8>>;

    /// A collection with the same content, in bounded time.
    fn from_view(view: Self::View<'_>) -> Self;

    /// The Unix time in milliseconds after which some element has expired.
    #[inline]
    fn upkeep_due(&self) -> Option<i64> {
        None
    }
}

/// A collection to read, whether it lies in a record or in an allocation of its own.
pub trait View: Copy {
    /// The number of elements, in constant time.
    fn len(self) -> usize;

    #[inline]
    fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Roughly how much memory it takes, in constant time.
    fn bytes(self) -> usize;

    /// Starts to load what the next command is likely to touch into the cache.
    #[inline]
    fn warm(self) {}
}

/// The size that the allocator would round up to. It has four for each doubling.
#[inline]
pub(crate) fn snug_size(bytes: usize) -> usize {
    bytes.next_multiple_of(16.max((1 << bytes.ilog2()) / 4))
}

/// Makes room for `extra` bytes. A vector would double; this goes to the allocator's next size.
#[inline]
pub fn reserve_snugly(bytes: &mut Vec<u8>, extra: usize) {
    let needed = bytes.len() + extra;
    if needed > bytes.capacity() {
        bytes.reserve_exact(snug_size(needed) - bytes.len());
    }
}

/// Turns the `old_len` bytes at `at` into room for `new_len`.
#[inline]
pub(crate) fn splice(bytes: &mut Vec<u8>, at: usize, old_len: usize, new_len: usize) -> &mut [u8] {
    if old_len != new_len {
        let end = bytes.len();
        if let Some(extra) = new_len.checked_sub(old_len) {
            reserve_snugly(bytes, extra);
            bytes.resize(end + extra, 0);
        }
        bytes.copy_within(at + old_len..end, at + new_len);
        bytes.truncate(end + new_len - old_len);
    }
    &mut bytes[at..at + new_len]
}
