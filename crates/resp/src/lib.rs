//! The Redis wire protocol: requests in, replies out.

mod double;
mod frame;
mod number;
mod output;
mod quoting;
mod reply;
mod request;
mod words;

pub use double::{DoubleBuffer, parse_double, parse_double_leniently};
pub use frame::{Frame, encode_request};
pub use number::parse_integer;
pub use output::Output;
pub use quoting::{UnbalancedQuotes, split_line};
pub use reply::{Deferred, Mark, OpenHeader, Protocol, Reply};
pub use request::{MAX_BULK_BYTES, MAX_REQUESTS, ProtocolError, Request, RequestParser, Requests};
pub use words::{Span, Words, WordsBuf, WordsIter};
