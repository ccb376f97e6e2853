//! Copy-on-write tables and trees made of bounded segments.
