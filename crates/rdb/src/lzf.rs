//! Expands LZF, in which Redis compresses strings.
//!
//! ```text
//! 000nnnnn, bytes                 n + 1 bytes as they are
//! nnnddddd, dddddddd              n + 2 bytes from d + 1 back
//! 111ddddd, nnnnnnnn, dddddddd    n + 9 bytes from d + 1 back
//! ```

/// Three bytes stand for 264 at most.
const MAX_RATIO: usize = 88;

/// Fills the empty `out`. Fails unless `packed` holds exactly `len` bytes.
pub(crate) fn expand(mut packed: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    out.reserve(len.min(packed.len() * MAX_RATIO));
    while let Some(&control) = packed.split_off_first() {
        let (kind, low) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if kind == 0 {
            out.extend_from_slice(packed.split_off(..=low)?);
        } else {
            let mut next = || packed.split_off_first().map(|&byte| usize::from(byte));
            let end = out.len() + 2 + kind + if kind == 7 { next()? } else { 0 };
            let from = out.len().checked_sub((low << 8 | next()?) + 1)?;
            // A copy may overlap its own output, and then repeats it.
            while out.len() < end {
                out.extend_from_within(from..out.len().min(from + end - out.len()));
            }
        }
        if out.len() > len {
            return None;
        }
    }
    (out.len() == len).then_some(())
}
