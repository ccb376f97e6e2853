//! The changes that a command can make to a stream.

use resp::Words;
use stream::log::{Block, Marks};
use stream::{
    Claim, Consumer, Counters, Delivery, EntryId, Pending, Position, Stream, Token, TokenWindow,
    Trim, Visit,
};

use crate::value::COSTLY_ITEMS;
use crate::{Event, Millis, event};

#[derive(Debug)]
pub enum StreamEffect<'a> {
    /// Adds an entry, remembers its token, and then trims.
    Append {
        id: EntryId,
        fields: Words<'a>,
        token: Option<Token<'a>>,
        trim: Option<Trim>,
    },
    /// Counts the entries that it removes.
    Trim(Trim),
    /// Counts the entries that existed.
    Delete(&'a [EntryId]),
    /// Takes an ID off the pending lists of all groups.
    DropReferences(EntryId),
    SetCounters(Counters),
    /// Adds saved entries, less the marked ones.
    LoadBlock(Block, Marks),
    /// Changes the group of this name.
    Group(&'a [u8], GroupEffect<'a>),
    Tokens(TokenEffect<'a>),
}

#[derive(Debug)]
pub enum GroupEffect<'a> {
    /// Sets the group's position, and creates it if it is new.
    Place(Position),
    Destroy,
    /// Notes that a consumer has called, and nothing else.
    See(Visit<'a>),
    /// Removes a consumer and its pending entries.
    RemoveConsumer(&'a [u8]),
    /// Hands over the entries after the group's position.
    Deliver(Visit<'a>, Delivery),
    /// Makes entries pending for a consumer. Rereading its own doesn't make it active.
    Assign {
        visit: Visit<'a>,
        claims: &'a [Claim],
        delivered_at: Millis,
        is_active: bool,
    },
    /// Makes an entry pending for nobody.
    Release(Claim),
    /// Counts the entries that were pending.
    Acknowledge(&'a [EntryId]),
    /// Speeds up later claims. It changes no reply, so a replay can do without it.
    SkipDeleted,
    LoadConsumer(&'a [u8], Consumer),
    LoadPending(&'a [Pending]),
}

#[derive(Debug)]
pub enum TokenEffect<'a> {
    Record(Token<'a>, EntryId),
    CountDuplicate,
    /// Forgets all tokens too.
    SetWindow(TokenWindow),
    /// Forgets a bounded number of the tokens whose time is up.
    Expire(Millis),
    LoadCounts {
        added: u64,
        duplicates: u64,
    },
}

impl StreamEffect<'_> {
    /// What a stream needs done once its `upkeep_due` has passed. Repeating it moves that time on.
    pub(crate) fn upkeep(_stream: &Stream, now: Millis) -> Self {
        Self::Tokens(TokenEffect::Expire(now))
    }

    /// Whether this may free so much that it should happen on another thread.
    #[inline]
    pub(crate) fn frees_much(&self, stream: &Stream) -> bool {
        match self {
            Self::Append { trim: Some(trim), .. } | Self::Trim(trim) => {
                trim.limit > COSTLY_ITEMS && stream.trimmed_at_once(trim) > COSTLY_ITEMS
            }
            Self::Group(name, GroupEffect::Destroy) => {
                stream.group(name).is_some_and(|group| group.item_count() > COSTLY_ITEMS)
            }
            Self::Tokens(TokenEffect::SetWindow(_)) => stream.tokens().remembered() > COSTLY_ITEMS,
            _ => false,
        }
    }

    /// Whether no reply need wait for this. An idle worker's polling then costs no fsync each time.
    #[inline]
    pub(crate) fn is_minor(&self, stream: &Stream) -> bool {
        match self {
            Self::Group(name, GroupEffect::See(visit)) => {
                stream.group(name).is_some_and(|group| group.consumer(visit.consumer).is_some())
            }
            Self::Group(_, GroupEffect::SkipDeleted) => true,
            _ => false,
        }
    }

    /// What clients hear of, if this is applied to `stream` and changes it.
    #[cold]
    pub(crate) fn event(&self, stream: &Stream) -> &'static Event {
        let (group, effect) = match self {
            Self::Append { .. } => return event!(STREAM "xadd"),
            Self::Trim(_) => return event!(STREAM "xtrim"),
            Self::Delete(_) => return event!(STREAM "xdel"),
            Self::SetCounters(_) => return event!(STREAM "xsetid"),
            Self::Group(name, effect) => (stream.group(name), effect),
            _ => return Event::SILENT,
        };
        match (group, effect) {
            (None, _) => event!(STREAM "xgroup-create"),
            (_, GroupEffect::Place(_)) => event!(STREAM "xgroup-setid"),
            (_, GroupEffect::Destroy) => event!(STREAM "xgroup-destroy"),
            (_, GroupEffect::RemoveConsumer(_)) => event!(STREAM "xgroup-delconsumer"),
            (
                Some(group),
                GroupEffect::See(visit)
                | GroupEffect::Deliver(visit, _)
                | GroupEffect::Assign { visit, .. },
            ) if group.consumer(visit.consumer).is_none() => event!(STREAM "xgroup-createconsumer"),
            _ => Event::SILENT,
        }
    }

    /// Returns what the effect counts, or 0.
    #[inline]
    pub fn apply(&self, stream: &mut Stream) -> usize {
        match *self {
            Self::Append { id, fields, token, ref trim } => {
                stream.append(id, fields.iter());
                if let Some(token) = token {
                    stream.tokens_mut().record(token, id);
                }
                return trim.as_ref().map_or(0, |trim| stream.trim(trim));
            }
            Self::Trim(trim) => return stream.trim(&trim),
            Self::Delete(ids) => return ids.iter().filter(|&&id| stream.delete(id)).count(),
            Self::DropReferences(id) => stream.drop_references(id),
            Self::SetCounters(counters) => stream.set_counters(counters),
            Self::LoadBlock(ref block, deleted) => stream.load_block(block.clone(), deleted),
            Self::Group(name, ref effect) => return effect.apply(stream, name),
            Self::Tokens(ref effect) => effect.apply(stream),
        }
        0
    }
}

impl GroupEffect<'_> {
    #[inline]
    fn apply(&self, stream: &mut Stream, group: &[u8]) -> usize {
        match *self {
            Self::Place(position) => stream.place_group(group, position),
            Self::Destroy => stream.remove_group(group),
            Self::See(visit) => stream.see_consumer(group, visit),
            Self::RemoveConsumer(consumer) => stream.remove_consumer(group, consumer),
            Self::Deliver(visit, ref delivery) => stream.deliver(group, visit, delivery),
            Self::Assign { visit, claims, delivered_at, is_active } => {
                stream.assign(group, visit, claims, delivered_at, is_active);
            }
            Self::Release(claim) => stream.release(group, claim),
            Self::Acknowledge(ids) => return stream.acknowledge(group, ids),
            Self::SkipDeleted => stream.skip_deleted(group),
            Self::LoadConsumer(name, consumer) => stream.load_consumer(group, name, consumer),
            Self::LoadPending(entries) => stream.load_pending(group, entries),
        }
        0
    }
}

impl TokenEffect<'_> {
    fn apply(&self, stream: &mut Stream) {
        let tokens = stream.tokens_mut();
        match *self {
            Self::Record(token, id) => tokens.record(token, id),
            Self::CountDuplicate => tokens.count_duplicate(),
            Self::SetWindow(window) => tokens.set_window(window),
            Self::Expire(now) => tokens.expire(now),
            Self::LoadCounts { added, duplicates } => tokens.load_counts(added, duplicates),
        }
    }
}

#[cfg(test)]
mod tests {
    use stream::{References, Threshold};

    use super::*;

    #[test]
    fn only_a_trim_that_will_remove_many_entries_frees_much() {
        let mut stream = Stream::default();
        for ms in 1..=2 * COSTLY_ITEMS as u64 {
            stream.append(EntryId::new(ms, 0), [&b"field"[..], b"value"].into_iter());
        }
        let frees_much = |stream: &Stream, len, references| {
            let trim = Trim { threshold: Threshold::MaxLen(len), limit: usize::MAX, references };
            StreamEffect::Trim(trim).frees_much(stream)
        };
        assert!(frees_much(&stream, 0, References::Respect));
        stream.place_group(b"has read nothing", Position::default());
        assert!(!frees_much(&stream, 0, References::Respect));
        assert!(frees_much(&stream, 0, References::Keep));
        assert!(!frees_much(&stream, COSTLY_ITEMS, References::Keep));
    }
}
