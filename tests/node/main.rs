//! Tests of the real server over real sockets. They need nothing but this checkout.

mod order;
mod stream_reads;
#[path = "../support.rs"]
mod support;
mod transcripts;
