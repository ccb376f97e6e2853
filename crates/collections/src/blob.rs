//! Shared, immutable bytes behind one word.
//!
//! A fat `Arc` would widen each of a table's spill slots by half, and a thin one has a header of 16
//! bytes, which pushes common lengths such as 500 into the allocator's next size.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering, fence};

/// The bytes follow it in the same allocation.
struct Header {
    owners: AtomicU32,
    len: u32,
}

pub struct Blob(NonNull<Header>);

// SAFETY: the bytes never change, and the count of owners is atomic.
unsafe impl Send for Blob {}
// SAFETY: as above.
unsafe impl Sync for Blob {}

fn layout(len: u32) -> Layout {
    Layout::from_size_align(size_of::<Header>() + len as usize, align_of::<Header>())
        .expect("a size that fits")
}

impl Blob {
    pub fn new(bytes: &[u8]) -> Self {
        let len = u32::try_from(bytes.len()).expect("words are bounded");
        // SAFETY: the layout isn't empty, and has room for the header and then the bytes.
        unsafe {
            let start = NonNull::new(alloc::alloc(layout(len)).cast::<Header>());
            let header = start.unwrap_or_else(|| alloc::handle_alloc_error(layout(len)));
            header.write(Header { owners: AtomicU32::new(1), len });
            header
                .add(1)
                .cast::<u8>()
                .as_ptr()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Self(header)
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the allocation lives as long as any owner.
        unsafe { self.0.as_ref() }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let len = self.header().len as usize;
        // SAFETY: `new` has written that many bytes behind the header.
        unsafe { std::slice::from_raw_parts(self.0.add(1).cast().as_ptr(), len) }
    }
}

impl Clone for Blob {
    #[inline]
    fn clone(&self) -> Self {
        // A count that wrapped around would free the bytes too early.
        if self.header().owners.fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl Drop for Blob {
    #[inline]
    fn drop(&mut self) {
        if self.header().owners.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: this was the last owner, and the layout is the one that `new` used.
            unsafe { alloc::dealloc(self.0.cast().as_ptr(), layout(self.header().len)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Blob;

    #[test]
    fn clones_outlive_the_original_on_other_threads() {
        for len in [0, 1, 500, 70_000] {
            let bytes = Vec::from_iter((0..len).map(|index| index as u8));
            let clones = vec![Blob::new(&bytes); 4];
            let threads =
                Vec::from_iter(clones.into_iter().map(|b| std::thread::spawn(move || b.to_vec())));
            threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), bytes));
        }
    }
}
