//! Tests of the real server over real sockets. They need nothing but this checkout.

mod order;
#[path = "../support.rs"]
mod support;
mod transcripts;
