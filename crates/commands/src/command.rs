//! How a command is declared. Dispatch, routing, COMMAND, HELP and the reference page all derive
//! from the declaration.

use keyspace::Db;
use resp::Reply;

use crate::{Args, Context, KeySpec, Node, Result, Session, Wait};

/// Declares a family's commands as `pub const COMMANDS`.
///
/// The doc comment is the summary that users see. The syntax has `TOKENS`, `arguments`,
/// `[optional]` parts, `<one | of>` and `repeated...` ones. `arity` counts the name, and is a
/// minimum when negative. A subcommand is named `"container|name"`.
macro_rules! commands {
    ($(
        $(#[doc = $summary:literal])+
        $name:literal $syntax:literal {
            arity: $arity:expr,
            flags: [$($flag:ident),*],
            $(keys: [$($keys:expr),+],)?
            $(split: $merge:ident,)?
            $(tips: [$($tip:expr),+],)?
            run: $kind:ident $(($handler:expr))? $(,)?
        }
    )*) => {
        pub const COMMANDS: &[$crate::Command] = &[$($crate::Command {
            name: $name,
            syntax: $syntax,
            summary: concat!($($summary),+).trim_ascii(),
            arity: $arity,
            flags: &[$($crate::Flag::$flag),*],
            keys: &[$($($keys),+)?],
            split: $crate::command::first(&[$($crate::Merge::$merge)?]),
            tips: &[$($($tip),+)?],
            run: $crate::Run::$kind $(($handler))?,
        }),*];
    };
}
pub(crate) use commands;

pub(crate) const fn first(merge: &[Merge]) -> Option<Merge> {
    merge.first().copied()
}

pub const ON_ALL_PRIMARIES: &str = "request_policy:all_shards";
pub const ON_ALL_NODES: &str = "request_policy:all_nodes";
pub const ALL_MUST_SUCCEED: &str = "response_policy:all_succeeded";
pub const CLIENT_MERGES: &str = "response_policy:special";

pub struct Command {
    pub name: &'static str,
    pub syntax: &'static str,
    pub summary: &'static str,
    pub arity: i32,
    pub flags: &'static [Flag],
    pub keys: &'static [KeySpec],
    /// Set if the command may run as one part per key, with the replies merged.
    pub split: Option<Merge>,
    /// Routing advice for cluster clients, where it doesn't follow from `split`.
    pub tips: &'static [&'static str],
    pub run: Run,
}

/// A handler fails before it changes anything. What it has written by then is taken back.
#[derive(Clone, Copy)]
pub enum Run {
    /// Works on its keys, or on every shard if it declares none.
    Data(fn(&mut Db, Args, &mut Reply) -> Result),
    /// As `Data`, but may return what to wait for instead of replying.
    Blocking(fn(&mut Db, Args, &mut Reply) -> Result<Option<Wait>>),
    /// As `Data`, and looks at the node too.
    Node(fn(&Node, &mut Db, Args, &mut Reply) -> Result),
    /// Runs in the front end, once the connection's earlier commands are done.
    Session(fn(&Node, &mut Session, Args, &mut Reply) -> Result),
    /// Has its keys and a session, and may run other commands.
    Nesting(fn(&mut Context, Args, &mut Reply) -> Result),
    /// Only holds subcommands.
    Container,
}

/// How the replies of a split command's parts become one. The first error wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Each part counts something.
    Sum,
    /// Each part gives an array of one element.
    Concat,
    /// Each part gives OK.
    AllOk,
    /// Each part gives null, or a list of one pair.
    Pairs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Write,
    Readonly,
    /// May use more memory.
    DenyOom,
    Admin,
    PubSub,
    NoScript,
    Blocking,
    /// Allowed while data is being loaded.
    Loading,
    Stale,
    SkipMonitor,
    SkipSlowlog,
    Fast,
    NoAuth,
    NoMandatoryKeys,
    NoAsyncLoading,
    NoMulti,
    AllowBusy,

    // The rest are not flags on the wire.
    /// In the `@dangerous` category.
    Dangerous,
    /// In the `@admin` category.
    ForAdmins,
    /// In the categories of sets, sorted sets and lists.
    ForCollections,
    /// The reply may be huge and isn't deferred, so few run at a time.
    Bulky,
    /// It opens keys that it doesn't declare: any in standalone mode, and in a cluster those of its slot.
    AnyKey,
    /// It is admitted as a write, and if there is no room runs [read-only](Db::is_read_only).
    MayWrite,
    /// It runs at once after MULTI too.
    Unqueued,
    /// It needn't wait for the connection's earlier commands.
    Prompt,
    /// A subscriber may send it in RESP2.
    ForListeners,
}

impl Command {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    #[inline]
    pub fn accepts(&self, word_count: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        word_count == arity || self.arity < 0 && word_count > arity
    }
}
