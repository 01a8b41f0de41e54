//! The rows of one part, oldest first, in the buffers that they came in.

mod by_key;
mod index;

use std::collections::VecDeque;

use bytes::Bytes;

pub(super) use by_key::Portion;

use crate::call::Limit;
use crate::plan::{ROW_OVERHEAD, TablePlan};
use crate::predicate::Filter;
use crate::rows::{PREFIX, Packed, Rows, SharedRow, rows_in};
use index::Index;

/// Filters whose fruitless searches are remembered.
const SEARCHES_KEPT: usize = 16;
/// Less waste than this is not worth repacking for.
const TOLERATED_WASTE: u64 = 256 << 10;
const REPACKED_BLOCK_BYTES: usize = 32 << 10;

/// A row's place in the order of arrival.
pub(super) type Position = u64;

struct Block {
    buffer: Bytes,
    rows_left: usize,
    stolen: bool,
}

/// Where a row lies. A removed row leaves a gap, which ends at 0.
#[derive(Clone, Copy)]
struct Slot {
    /// Counts blocks since the first, and wraps.
    block: u32,
    start: u32,
    end: u32,
}

impl Slot {
    #[inline]
    fn row_len(self) -> usize {
        (self.end - self.start) as usize - PREFIX
    }
}

#[derive(Default)]
pub(super) struct Store {
    /// Neither begins with a gap.
    slots: VecDeque<Slot>,
    blocks: VecDeque<Block>,
    front: Position,
    front_block: u32,
    indexes: Vec<Index>,
    /// Empty unless the table is ordered or has priorities.
    by_key: by_key::ByKey,
    /// No row before the position matches, so taking by predicate does not rescan what it left.
    searched: VecDeque<(Filter, Position)>,
    /// An upper bound on the memory of the gaps.
    waste: u64,
    pub rows: u64,
    pub charged: u64,
    /// Whether the latest rows came from a producer, and not from a neighbour.
    pub is_fed: bool,
}

impl Store {
    pub fn new(plan: &TablePlan) -> Self {
        Self { indexes: plan.indexes.iter().map(|&column| Index::new(column)).collect(), ..Self::default() }
    }

    pub fn add(&mut self, plan: &TablePlan, rows: Packed, stolen: bool) {
        if rows.is_empty() {
            return;
        }
        let (buffer, first) = (rows.into_shared(), self.end());
        assert!(u32::try_from(buffer.len()).is_ok(), "a slot cannot point beyond 4 GiB");
        let block = self.front_block.wrapping_add(self.blocks.len() as u32);
        let mut charged = 0;
        for row in rows_in(&buffer, 0..buffer.len()) {
            let slot = Slot { block, start: row.start as u32, end: row.end as u32 };
            charged += plan.charge(slot.row_len());
            self.slots.push_back(slot);
        }
        for index in &mut self.indexes {
            for (position, row) in (first..).zip(rows_in(&buffer, 0..buffer.len())) {
                index.add(plan.schema.value(row.bytes(), index.column).hash(), position);
            }
        }
        if plan.is_sorted() {
            for (position, row) in (first..).zip(rows_in(&buffer, 0..buffer.len())) {
                self.by_key.add(plan, row.bytes(), position);
            }
        }
        let count = self.end() - first;
        self.rows += count;
        self.charged += charged;
        self.is_fed = !stolen;
        self.blocks.push_back(Block { buffer, rows_left: count as usize, stolen });
    }

    /// Puts rows that were taken from the front of a queue back there, and gives the position of the first.
    pub fn put_back(&mut self, plan: &TablePlan, rows: Packed, stolen: bool) -> Position {
        let buffer = rows.into_shared();
        self.front_block = self.front_block.wrapping_sub(1);
        let slot = |row: SharedRow<'_>| Slot {
            block: self.front_block,
            start: row.start as u32,
            end: row.end as u32,
        };
        let slots: Vec<Slot> = rows_in(&buffer, 0..buffer.len()).map(slot).collect();
        self.charged += slots.iter().map(|slot| plan.charge(slot.row_len())).sum::<u64>();
        (self.rows, self.front) = (self.rows + slots.len() as u64, self.front - slots.len() as Position);
        self.blocks.push_front(Block { buffer, rows_left: slots.len(), stolen });
        slots.into_iter().rev().for_each(|slot| self.slots.push_front(slot));
        self.searched.clear();
        self.front
    }

    #[inline]
    pub fn end(&self) -> Position {
        self.front + self.slots.len() as Position
    }

    /// Whether a row from `from` on matches.
    pub fn has_match(&mut self, plan: &TablePlan, filter: &Filter, from: Position) -> bool {
        match self.span_to_search(plan, filter).filter(|_| from <= self.front) {
            Some(mut span) => self.next_match_by_key(plan, filter, &mut span, 0).is_some(),
            None => self.next_match(plan, filter, from).is_some(),
        }
    }

    /// Shows `each` the first matches: the oldest, or those with the lowest keys or highest priorities.
    #[inline]
    pub fn read(
        &mut self,
        plan: &TablePlan,
        filter: &Filter,
        limit: Limit,
        mut each: impl FnMut(SharedRow<'_>),
    ) {
        self.visit(plan, filter, limit, |store, position| {
            each(store.row(store.slot(position)));
            true
        });
    }

    /// Moves the first matches to the empty `taken`, and counts those that had been stolen.
    #[inline]
    pub fn take(&mut self, plan: &TablePlan, filter: &Filter, limit: Limit, taken: &mut Rows) -> usize {
        if filter.is_all() && self.indexes.is_empty() && !plan.is_sorted() {
            return self.take_from_the_front(plan, limit, taken);
        }
        let mut stolen = 0;
        self.visit(plan, filter, limit, |store, position| {
            stolen += usize::from(store.remove(plan, position, taken));
            true
        });
        self.tidy(plan);
        stolen
    }

    /// What a queue needs, a run of neighbouring rows at a time.
    #[inline]
    fn take_from_the_front(&mut self, plan: &TablePlan, limit: Limit, taken: &mut Rows) -> usize {
        let (mut bytes, mut stolen) = (0, 0);
        while let Some(&first) = self.slots.front().filter(|_| taken.len() < limit.rows.max(1)) {
            bytes += first.row_len();
            if bytes > limit.bytes && !taken.is_empty() {
                break;
            }
            let (mut end, mut count, mut charged) = (first.end, 1, plan.charge(first.row_len()));
            for slot in self.slots.as_slices().0.iter().take(limit.rows.max(1) - taken.len()).skip(1) {
                if slot.block != first.block || slot.end == 0 || bytes + slot.row_len() > limit.bytes {
                    break;
                }
                (bytes, charged) = (bytes + slot.row_len(), charged + plan.charge(slot.row_len()));
                (end, count) = (slot.end, count + 1);
            }
            let block = &mut self.blocks[0];
            taken.push_run(&block.buffer, first.start as usize..end as usize, count);
            stolen += if block.stolen { count } else { 0 };
            block.rows_left -= count;
            if count == 1 {
                self.slots.pop_front();
            } else {
                self.slots.drain(..count);
            }
            self.front += count as Position;
            self.rows -= count as u64;
            self.charged -= charged;
            self.trim_front();
        }
        stolen
    }

    /// Removes the first half of the matches, or as many of them as have a charge of `room`.
    pub fn take_half(&mut self, plan: &TablePlan, filter: &Filter, mut room: u64, round_up: bool) -> Rows {
        let mut matches = self.rows;
        if !filter.is_all() {
            matches = 0;
            let twice_what_fits = Limit::rows(2 * (room / ROW_OVERHEAD) as usize + 2);
            self.visit(plan, filter, twice_what_fits, |_, _| {
                matches += 1;
                true
            });
        }
        let (mut taken, half) = (Rows::default(), (matches + u64::from(round_up)) / 2);
        if half > 0 {
            self.visit(plan, filter, Limit::rows(half as usize), |store, position| {
                let Some(left) = room.checked_sub(plan.charge(store.slot(position).row_len())) else {
                    return false;
                };
                room = left;
                store.remove(plan, position, &mut taken);
                true
            });
        }
        self.tidy(plan);
        taken
    }

    /// Shows `each` the first matches, for as long as it says to go on.
    #[inline]
    fn visit(
        &mut self,
        plan: &TablePlan,
        filter: &Filter,
        limit: Limit,
        mut each: impl FnMut(&mut Self, Position) -> bool,
    ) {
        let mut span = self.span_to_search(plan, filter);
        let (mut from, mut bytes) = (0, 0);
        for count in 0..limit.rows.max(1) {
            let next = match &mut span {
                Some(span) => self.next_match_by_key(plan, filter, span, from),
                None => self.next_match(plan, filter, from),
            };
            let Some(position) = next else { return };
            bytes += self.slot(position).row_len();
            if count > 0 && bytes > limit.bytes || !each(self, position) {
                return;
            }
            from = position + 1;
        }
    }

    fn next_match(&mut self, plan: &TablePlan, filter: &Filter, from: Position) -> Option<Position> {
        let matches = |position: &Position| {
            let slot = self.slot(*position);
            slot.end != 0 && filter.matches(&plan.schema, self.row(slot).bytes())
        };
        if let Some((index, hash)) = self.index_for(filter) {
            return index.positions(hash, from).find(matches);
        }
        let known = self.searched.iter().position(|(earlier, _)| earlier == filter);
        let clear_until = known.map_or(0, |at| self.searched[at].1).max(self.front);
        let found = (from.max(clear_until)..self.end()).find(matches);
        if from <= clear_until {
            let clear_until = found.unwrap_or(self.end());
            match known {
                Some(at) => self.searched[at].1 = clear_until,
                None => self.searched.push_front((filter.clone(), clear_until)),
            }
            self.searched.truncate(SEARCHES_KEPT);
        }
        found
    }

    /// An index on a column in which `filter` allows one value, and that value's hash.
    #[inline]
    fn index_for(&self, filter: &Filter) -> Option<(&Index, u64)> {
        self.indexes.iter().find_map(|index| Some((index, filter.only_hash(index.column)?)))
    }

    #[inline]
    fn slot(&self, position: Position) -> Slot {
        self.slots[(position - self.front) as usize]
    }

    #[inline]
    fn row(&self, slot: Slot) -> SharedRow<'_> {
        let block = &self.blocks[slot.block.wrapping_sub(self.front_block) as usize];
        SharedRow { buffer: &block.buffer, start: slot.start as usize, end: slot.end as usize }
    }

    /// Moves a row to `taken`, and says whether it had been stolen.
    fn remove(&mut self, plan: &TablePlan, position: Position, taken: &mut Rows) -> bool {
        if plan.is_sorted() {
            self.by_key.places.remove(&(plan.key_of(self.row(self.slot(position)).bytes()), position));
        }
        self.vacate(plan, position, taken)
    }

    /// The same, for a row that has already left the order of the keys.
    fn vacate(&mut self, plan: &TablePlan, position: Position, taken: &mut Rows) -> bool {
        let slot = self.slot(position);
        let block = &mut self.blocks[slot.block.wrapping_sub(self.front_block) as usize];
        let row = SharedRow { buffer: &block.buffer, start: slot.start as usize, end: slot.end as usize };
        for index in &mut self.indexes {
            index.remove(plan.schema.value(row.bytes(), index.column).hash(), position);
        }
        taken.push(row);
        block.rows_left -= 1;
        if block.rows_left == 0 {
            block.buffer = Bytes::new();
        }
        let stolen = block.stolen;
        self.slots[(position - self.front) as usize].end = 0;
        self.rows -= 1;
        self.charged -= plan.charge(slot.row_len());
        if position != self.front {
            self.waste += slot.row_len() as u64 + ROW_OVERHEAD;
        }
        self.trim_front();
        stolen
    }

    #[inline]
    fn trim_front(&mut self) {
        while self.slots.front().is_some_and(|slot| slot.end == 0) {
            self.slots.pop_front();
            self.front += 1;
        }
        while self.blocks.front().is_some_and(|block| block.rows_left == 0) {
            self.blocks.pop_front();
            self.front_block = self.front_block.wrapping_add(1);
        }
    }

    /// Copies the rows out of their buffers once those may hold more gaps than rows.
    fn tidy(&mut self, plan: &TablePlan) {
        if self.waste <= self.charged + TOLERATED_WASTE {
            return;
        }
        let old = std::mem::replace(self, Self { front: self.end(), is_fed: self.is_fed, ..Self::new(plan) });
        let (mut packed, mut stolen) = (Packed::default(), false);
        for &slot in old.slots.iter().filter(|slot| slot.end != 0) {
            let was_stolen = old.blocks[slot.block.wrapping_sub(old.front_block) as usize].stolen;
            if was_stolen != stolen || packed.byte_len() >= REPACKED_BLOCK_BYTES {
                self.add(plan, std::mem::take(&mut packed), std::mem::replace(&mut stolen, was_stolen));
            }
            packed.extend(old.row(slot).with_length());
        }
        self.add(plan, packed, stolen);
    }
}
