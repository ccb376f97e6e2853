//! Asks the processor for memory ahead of its use.

const LINE_BYTES: usize = 64;

/// Starts to fetch a value for writing, without waiting for it. One thread at a time uses a shard,
/// so a shared copy would only have to be claimed a second time.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    // The last step reaches the line that an unaligned value ends in.
    let last = size_of::<T>().saturating_sub(1);
    for offset in (0..last).step_by(LINE_BYTES).chain([last]) {
        prefetch_line(start.wrapping_add(offset));
    }
}

#[allow(unsafe_code)]
#[inline(always)]
fn prefetch_line(_address: *const u8) {
    // SAFETY: a prefetch is only a hint. It can't fault, and changes no memory, register or flag.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
