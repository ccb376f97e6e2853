//! A whole value as the effects that build it, each of bounded size.

use stream::{EntryId, Stream, Tokens};
use values::{Collection, Hash, HashView};

use super::field::{Input, Scratch};
use super::{BadRecord, Change, ReadChange};
use crate::{Edit, Effect, GroupEffect, HashEffect, Millis, StreamEffect, TokenEffect, Value};

const STRING_PIECE_BYTES: usize = 256 << 10;
const PENDING_PER_PIECE: usize = 1024;

/// Applied to a missing key, the effects leave it with this value and deadline.
#[inline]
pub(crate) fn for_each_piece(value: Value, deadline: Option<Millis>, mut emit: impl FnMut(Effect)) {
    match value {
        Value::String(text) if text.len() <= STRING_PIECE_BYTES => {
            return emit(Effect::Set { value: &text, deadline });
        }
        // The last piece goes first, so that the string is allocated once and exactly.
        Value::String(text) => {
            for (index, bytes) in text.chunks(STRING_PIECE_BYTES).enumerate().rev() {
                emit(Effect::Overwrite { offset: index * STRING_PIECE_BYTES, bytes });
            }
        }
        Value::Stream(stream) => stream_pieces(stream, &mut |effect| emit(Effect::Stream(effect))),
        _ => value.collection_pieces(&mut emit),
    }
    if deadline.is_some() {
        emit(Effect::Expire(deadline));
    }
}

fn stream_pieces(stream: &Stream, emit: &mut dyn FnMut(StreamEffect)) {
    emit(StreamEffect::SetCounters(*stream.counters()));
    stream
        .log()
        .blocks()
        .for_each(|(block, deleted)| emit(StreamEffect::LoadBlock(block, deleted)));
    for (name, group) in stream.groups() {
        let mut emit = |effect: GroupEffect| emit(StreamEffect::Group(name, effect));
        emit(GroupEffect::Place(group.position()));
        group.consumers().for_each(|(name, state)| emit(GroupEffect::LoadConsumer(name, *state)));
        let mut pending = group.pending().iter_from(EntryId::MIN).peekable();
        while pending.peek().is_some() {
            let piece: Vec<_> = pending.by_ref().take(PENDING_PER_PIECE).collect();
            emit(GroupEffect::LoadPending(&piece));
        }
    }
    let (tokens, mut emit) = (stream.tokens(), |e: TokenEffect| emit(StreamEffect::Tokens(e)));
    if tokens.window() != Tokens::DEFAULT_WINDOW {
        emit(TokenEffect::SetWindow(tokens.window()));
    }
    if tokens.added() > 0 || tokens.duplicates() > 0 {
        tokens.iter().for_each(|(token, id)| emit(TokenEffect::Record(token, id)));
        emit(TokenEffect::LoadCounts { added: tokens.added(), duplicates: tokens.duplicates() });
    }
}

/// All of a stream's state, without a key: its forms and their fields, one after another.
pub fn encode_stream(stream: &Stream, out: &mut Vec<u8>) {
    stream_pieces(stream, &mut |effect| Change::Effect(&Effect::Stream(effect)).put(out));
}

pub fn decode_stream(bytes: &[u8]) -> Result<Stream, BadRecord> {
    decode(bytes, |stream, effect| match effect {
        Effect::Stream(effect) if effect.fits(stream) => Some(_ = effect.apply(stream)),
        _ => None,
    })
}

/// As [`encode_stream`].
pub fn encode_hash(hash: HashView, out: &mut Vec<u8>) {
    HashEffect::pieces(hash, &mut |effect| Change::Effect(&effect).put(out));
}

pub fn decode_hash(bytes: &[u8]) -> Result<Hash, BadRecord> {
    decode(bytes, |hash: &mut Hash, effect| match effect {
        Effect::Hash(effect) if effect.fits(hash.view()) => Some(_ = effect.apply(hash)),
        _ => None,
    })
}

/// `apply` gives `None` for an effect that doesn't fit.
fn decode<T: Default>(
    mut bytes: &[u8],
    apply: impl Fn(&mut T, Effect) -> Option<()>,
) -> Result<T, BadRecord> {
    let (mut value, mut scratch) = (T::default(), Scratch::default());
    while !bytes.is_empty() {
        let mut input = Input::new(bytes, &mut scratch);
        let Some(Change::Effect(effect)) = ReadChange::take(&mut input) else {
            return Err(BadRecord);
        };
        apply(&mut value, effect).ok_or(BadRecord)?;
        bytes = &bytes[bytes.len() - input.remaining()..];
    }
    Ok(value)
}
