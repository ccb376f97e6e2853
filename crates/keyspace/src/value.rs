//! What a key can hold.

use std::ops::Deref;

use collections::{MAX_INLINE_BYTES, Stored};
use stream::Stream;
use triomphe::Arc;
use values::{Collection, View};

use crate::edits::{self, Edit};
use crate::{Effect, Millis};

/// Values that take longer to free than to hand to another thread.
const COSTLY_BYTES: usize = 1 << 20;
pub(crate) const COSTLY_ITEMS: usize = 10_000;

pub type SharedBytes = Arc<Vec<u8>>;

/// A collection that a key can hold.
pub trait Kind: Collection {
    /// Marks its packed form in a key's record.
    const TAG: u8;
    const NAME: &str;

    fn within(value: Value<'_>) -> Option<Self::View<'_>>;

    #[doc(hidden)]
    fn shared_by(object: &mut Object) -> Option<&mut Arc<Self>>;

    #[doc(hidden)]
    fn into_object(self) -> Object;
}

/// A kind's variant of `Effect` has the kind's name, unless it is given another.
macro_rules! effect_variant {
    ($variant:ident $($kind:ident)?) => {
        Effect::$variant
    };
}

/// Each collection's tag, its type in `values`, the name that TYPE gives it, and its effects.
macro_rules! kinds {
    ($($tag:literal $kind:ident $name:literal $edit:ident $(as $variant:ident)?)*) => {
        /// A value that lives outside its key's record. Clones share it until one is written.
        #[derive(Clone)]
        pub enum Object {
            String(SharedBytes),
            Stream(Arc<Stream>),
            $($kind(Arc<values::$kind>),)*
        }

        #[derive(Clone, Copy)]
        pub enum Value<'a> {
            String(Text<'a>),
            Stream(&'a Stream),
            $($kind(<values::$kind as Collection>::View<'a>),)*
        }

        impl Object {
            pub(crate) fn is_last_reference(&self) -> bool {
                match self {
                    Self::String(bytes) => bytes.is_unique(),
                    Self::Stream(stream) => stream.is_unique(),
                    $(Self::$kind(shared) => shared.is_unique(),)*
                }
            }

            pub(crate) fn is_costly_to_free(&self) -> bool {
                match self {
                    Self::String(bytes) => bytes.len() >= COSTLY_BYTES,
                    Self::Stream(stream) => stream.item_count() >= COSTLY_ITEMS as u64,
                    $(Self::$kind(shared) => {
                        shared.view().len() >= COSTLY_ITEMS || shared.view().bytes() >= COSTLY_BYTES
                    })*
                }
            }

            pub(crate) fn upkeep_due(&self) -> Option<Millis> {
                match self {
                    Self::String(_) => None,
                    Self::Stream(stream) => stream.upkeep_due(),
                    $(Self::$kind(shared) => shared.upkeep_due(),)*
                }
            }

            /// Starts to load the value's own allocation into the cache.
            #[inline]
            pub(crate) fn prefetch(&self) {
                match self {
                    Self::String(_) => {}
                    Self::Stream(stream) => collections::prefetch::<Stream>(stream),
                    $(Self::$kind(shared) => collections::prefetch::<values::$kind>(shared),)*
                }
            }

            /// Follows [`prefetch`](Self::prefetch), one level further.
            #[inline]
            pub(crate) fn warm(&self) {
                match self {
                    Self::String(_) => {}
                    Self::Stream(stream) => stream.warm(),
                    $(Self::$kind(shared) => shared.view().warm(),)*
                }
            }
        }

        impl<'a> Value<'a> {
            /// Roughly how large it is, in constant time.
            #[inline(always)]
            pub fn bytes(self) -> usize {
                match self {
                    Self::String(text) => text.len(),
                    Self::Stream(stream) => stream.log().allocated_bytes(),
                    $(Self::$kind(view) => view.bytes(),)*
                }
            }

            pub fn type_name(self) -> &'static str {
                match self {
                    Self::String(_) => "string",
                    Self::Stream(_) => "stream",
                    $(Self::$kind(_) => $name,)*
                }
            }

            /// The effects that build a collection.
            pub(crate) fn collection_pieces(self, emit: &mut dyn FnMut(Effect)) {
                match self {
                    Self::String(_) | Self::Stream(_) => unreachable!("no collection"),
                    $(Self::$kind(view) => edits::$edit::pieces(view, emit),)*
                }
            }

            #[inline(never)]
            fn of_collection(stored: Stored<'a, &'a Object>) -> Self {
                match stored {
                    $(
                        Stored::Tagged($tag, bytes) => Self::$kind(values::$kind::view_packed(bytes)),
                        Stored::Object(Object::$kind(shared)) => Self::$kind(shared.view()),
                    )*
                    _ => unreachable!("no collection"),
                }
            }
        }

        $(
            impl Kind for values::$kind {
                const TAG: u8 = $tag;
                const NAME: &str = $name;

                #[inline]
                fn within(value: Value<'_>) -> Option<Self::View<'_>> {
                    if let Value::$kind(view) = value { Some(view) } else { None }
                }

                #[inline]
                fn shared_by(object: &mut Object) -> Option<&mut Arc<Self>> {
                    if let Object::$kind(shared) = object { Some(shared) } else { None }
                }

                fn into_object(self) -> Object {
                    Object::$kind(Arc::new(self))
                }
            }

            impl<'a> From<edits::$edit<'a>> for Effect<'a> {
                #[inline]
                fn from(edit: edits::$edit<'a>) -> Self {
                    effect_variant!($($variant)? $kind)(edit)
                }
            }
        )*
    };
}

kinds! {
    1 List "list" ListEffect
    2 Hash "hash" HashEffect
    3 Set "set" SetEffect as Members
    4 SortedSet "zset" SortedSetEffect
}

pub(crate) fn store_string(bytes: &[u8]) -> Stored<'_, Object> {
    if bytes.len() <= MAX_INLINE_BYTES {
        Stored::Inline(bytes)
    } else {
        Stored::Object(Object::String(Arc::new(bytes.to_vec())))
    }
}

impl<'a> From<Stored<'a, &'a Object>> for Value<'a> {
    #[inline(always)]
    fn from(stored: Stored<'a, &'a Object>) -> Self {
        match stored {
            Stored::Inline(bytes) => Self::String(Text::Short(bytes)),
            Stored::Object(Object::String(bytes)) => Self::String(Text::Long(bytes)),
            Stored::Object(Object::Stream(stream)) => Self::Stream(stream),
            _ => Self::of_collection(stored),
        }
    }
}

/// A string value. A reply can keep a long one instead of copying it.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Short(&'a [u8]),
    Long(&'a SharedBytes),
}

impl<'a> Text<'a> {
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}
