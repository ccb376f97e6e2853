//! Runs commands on many shards in one order, without doing I/O.
