//! What DUMP returns and RESTORE takes.
//!
//! ```text
//! type u8 | value | version u16 | checksum u64
//! ```
//!
//! FUNCTION DUMP has `opcode u8 | source` for each library in place of the type and the value.
//!
//! A stream or hash that RDB 11 can't hold whole gets an extended payload, whose value is in the form
//! that snapshots use.

use keyspace::record::{decode_hash, decode_stream, encode_hash, encode_stream};
use keyspace::{Libraries, Value};

use crate::error::{Problem, Result, require};
use crate::input::Input;
use crate::output::Output;
use crate::{Decoded, Dialect, WRITTEN_VERSION, checksum_agrees, new_digest, opcode, save, value};

/// "S" and the version of the records: far above any that Redis or Valkey accept.
const EXTENDED_VERSION: u16 = 0x5301;
/// Neither of them has these types, in case one is told to ignore versions.
const EXTENDED_STREAM: u8 = 200;
const EXTENDED_HASH: u8 = 201;

pub fn dump(value: Value) -> Vec<u8> {
    let mut payload = Vec::new();
    let mut output = Output::new(&mut payload);
    let version = match value {
        Value::Stream(stream) if !value::losses(value).is_empty() => {
            let mut encoded = vec![EXTENDED_STREAM];
            encode_stream(stream, &mut encoded);
            output.raw(&encoded);
            EXTENDED_VERSION
        }
        Value::Hash(hash) if !value::losses(value).is_empty() => {
            let mut encoded = vec![EXTENDED_HASH];
            encode_hash(hash, &mut encoded);
            output.raw(&encoded);
            EXTENDED_VERSION
        }
        _ => {
            output.raw(&[value::kind(value)]);
            value::write(&mut output, value);
            WRITTEN_VERSION
        }
    };
    output.raw(&version.to_le_bytes());
    output.finish().expect("a vector takes everything");
    payload
}

pub fn dump_libraries(libraries: &Libraries) -> Vec<u8> {
    let mut payload = Vec::new();
    let mut output = Output::new(&mut payload);
    save::write_libraries(&mut output, libraries);
    output.raw(&WRITTEN_VERSION.to_le_bytes());
    output.finish().expect("a vector takes everything");
    payload
}

/// A payload whose version and checksum are right.
pub struct Payload<'a> {
    body: &'a [u8],
    /// `None` if it is extended.
    dialect: Option<Dialect>,
}

impl<'a> Payload<'a> {
    pub fn verify(bytes: &'a [u8]) -> Option<Self> {
        let (summed, checksum) = bytes.split_last_chunk()?;
        let (body, version) = summed.split_last_chunk()?;
        let dialect = match u16::from_le_bytes(*version) {
            EXTENDED_VERSION => None,
            version => Some(Dialect::of(version)?),
        };
        let mut digest = new_digest();
        digest.update(summed);
        checksum_agrees(u64::from_le_bytes(*checksum), digest.finalize())
            .then_some(Self { body, dialect })
    }

    /// The sources of the libraries in it. The errors are in Redis's words.
    pub fn libraries(&self) -> std::result::Result<Vec<Vec<u8>>, &'static str> {
        let (mut body, size) = (self.body, self.body.len() as u64);
        let (mut input, mut sources) = (Input::new(&mut body, size), Vec::new());
        while input.offset() < size {
            match input.byte() {
                Ok(opcode::FUNCTION) => {}
                Ok(opcode::EARLY_FUNCTION) => return Err("Pre-GA function format not supported"),
                _ => return Err("given type is not a function"),
            }
            let mut source = Vec::new();
            input.string(&mut source).map_err(|_| "Failed loading library payload")?;
            sources.push(source);
        }
        Ok(sources)
    }

    /// `key` is only for messages.
    pub fn decode<'b>(&self, key: &[u8], buffer: &'b mut Vec<u8>) -> Result<Decoded<'b>> {
        let (mut body, size) = (self.body, self.body.len() as u64);
        let value = match self.dialect {
            None => decode_extended(body)
                .ok_or(Problem::Damaged("the extended payload is malformed"))?,
            Some(dialect) => {
                let mut input = Input::new(&mut body, size);
                let kind = input.byte()?;
                let value = value::read(&mut input, (kind, dialect), key, buffer)?;
                require(input.offset() == size, "bytes follow the value").map(|()| value)?
            }
        };
        require(!value.is_empty_collection(), "the value is empty").map(|()| value)
    }
}

fn decode_extended<'a>(body: &[u8]) -> Option<Decoded<'a>> {
    match body.split_first()? {
        (&EXTENDED_STREAM, forms) => Some(Decoded::Stream(decode_stream(forms).ok()?.into())),
        (&EXTENDED_HASH, forms) => decode_hash(forms).ok().map(Decoded::Hash),
        _ => None,
    }
}
