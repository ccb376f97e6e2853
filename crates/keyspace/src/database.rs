//! One shard's part of one numbered database: a table for each slot.

use collections::{KeyHash, Place, Table};
use triomphe::Arc;

use crate::timers::Timers;
use crate::value::Object;
use crate::{SLOT_COUNT, Slot};

const PAGE_SLOTS: usize = 128;

/// Tables come in pages, so that an unused database costs nothing and a clone is quick.
#[derive(Clone, Default)]
struct Page {
    keys: usize,
    tables: Option<Arc<[Table<Object>; PAGE_SLOTS]>>,
}

#[derive(Clone, Default)]
pub(crate) struct Database {
    pages: Vec<Page>,
    keys: usize,
    /// Roughly how large the keys and values are.
    pub(crate) bytes: usize,
    pub(crate) timers: Timers,
}

impl Database {
    pub(crate) fn len(&self) -> usize {
        self.keys
    }

    #[inline]
    pub(crate) fn table(&self, slot: Slot) -> Option<&Table<Object>> {
        let tables = self.pages.get(slot.index() / PAGE_SLOTS)?.tables.as_ref()?;
        Some(&tables[slot.index() % PAGE_SLOTS])
    }

    #[inline(never)]
    pub(crate) fn find(&self, slot: Slot, key: &[u8], hash: KeyHash) -> Option<Place> {
        self.table(slot)?.find(key, hash)
    }

    /// A slot's table, in which the caller is about to add or remove `added` keys.
    #[inline(always)]
    pub(crate) fn table_mut(&mut self, slot: Slot, added: isize) -> &mut Table<Object> {
        if self.pages.is_empty() {
            self.pages.resize_with(SLOT_COUNT / PAGE_SLOTS, Page::default);
        }
        let page = &mut self.pages[slot.index() / PAGE_SLOTS];
        // Even a write of the same number would take the cache line from other cores.
        if added != 0 {
            page.keys = page.keys.wrapping_add_signed(added);
            self.keys = self.keys.wrapping_add_signed(added);
        }
        let tables = page.tables.get_or_insert_with(empty_tables);
        &mut Arc::make_mut(tables)[slot.index() % PAGE_SLOTS]
    }

    /// A clone for an image, which has no use for timers.
    pub(crate) fn without_timers(&self) -> Self {
        Self { pages: self.pages.clone(), timers: Timers::default(), ..*self }
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table<Object>> {
        self.pages.iter().filter_map(|page| page.tables.as_deref()).flatten()
    }

    /// Takes one of a slot's segments out: the one for `hash`, or else any.
    pub(crate) fn take_segment(
        &mut self,
        slot: Slot,
        hash: Option<KeyHash>,
    ) -> Option<Table<Object>> {
        self.table(slot).filter(|table| !table.is_empty())?;
        self.table_mut(slot, 0).take_segment(hash)
    }

    pub(crate) fn nth_key(&self, mut index: usize) -> Option<&[u8]> {
        let mut reaches = |len: usize| {
            index < len || {
                index -= len;
                false
            }
        };
        let page = self.pages.iter().find(|page| reaches(page.keys))?;
        let table = page.tables.as_ref()?.iter().find(|table| reaches(table.len()))?;
        table.nth(index).map(|record| record.key)
    }
}

#[cold]
fn empty_tables() -> Arc<[Table<Object>; PAGE_SLOTS]> {
    Arc::new(std::array::from_fn(|_| Table::default()))
}
