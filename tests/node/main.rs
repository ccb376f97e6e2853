//! Tests of the real server over real sockets. They need nothing but this checkout.

#[path = "../support.rs"]
mod support;
mod transcripts;
