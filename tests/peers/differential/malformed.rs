//! Bytes that may be no request at all.

use std::io::Read;
use std::net::Shutdown;

use testkit::Server;

use super::seeds;
use crate::{start_redis, support};

const PIECES: &[&str] = &[
    "*",
    "$",
    "*1\r\n",
    "*2\r\n$4\r\nECHO\r\n",
    "$4\r\nPING\r\n",
    "$1\r\n",
    "ECHO ",
    "PING",
    "\r\n",
    "\r\n",
    "\r\n",
    "\n",
    "\r",
    " ",
    "\t",
    "\"",
    "'",
    "\\",
    "\\x4",
    "0",
    "1",
    "-",
    "+",
    "a",
    "536870913",
    "99999999999999999999",
];

/// All that a server sends to a client that writes `input` and no more.
fn answer(server: &Server, input: &[u8]) -> String {
    let (mut client, mut output) = (server.client(), Vec::new());
    // These fail if the server has hung up first.
    _ = client.try_send_raw(input);
    _ = client.socket().shutdown(Shutdown::Write);
    _ = client.socket().read_to_end(&mut output);
    output.escape_ascii().to_string()
}

#[test]
fn noise_gets_the_same_answer() {
    let (ours, redis) = (support::start(2), start_redis());
    let mut inputs = Vec::from(["", "*"].map(|start| start.to_owned() + &"1".repeat(200_000)));
    for mut rng in seeds().map(fastrand::Rng::with_seed) {
        let mut noise =
            || (0..rng.usize(1..10)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>();
        inputs.extend((0..300).map(|_| noise() + "\r\n"));
    }
    for input in inputs {
        assert_eq!(answer(&ours, input.as_bytes()), answer(&redis, input.as_bytes()), "{input:?}");
    }
}
