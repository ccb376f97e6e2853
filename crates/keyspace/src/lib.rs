//! A shard's keys, and the effects that change them.
