//! Server processes and a plain client for tests and benchmarks.
