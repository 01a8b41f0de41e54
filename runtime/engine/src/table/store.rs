//! The rows of one part, oldest first, with their indexes.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::call::Limit;
use crate::plan::{ROW_OVERHEAD, TablePlan};
use crate::predicate::Filter;
use crate::rows::Packed;

/// Filters whose fruitless searches are remembered.
const SEARCHES_KEPT: usize = 16;
/// Less waste than this is not worth repacking for.
const TOLERATED_WASTE: u64 = 256 << 10;

/// A row's place in the order of arrival.
type Position = u64;

pub(super) struct Stored {
    pub row: Bytes,
    pub stolen: bool,
}

#[derive(Default)]
pub(super) struct Store {
    /// A removed row leaves a gap, except at the front.
    slots: VecDeque<Option<Stored>>,
    front: Position,
    indexes: Vec<Index>,
    /// No row before the position matches, so taking by predicate does not rescan what it left.
    searched: VecDeque<(Filter, Position)>,
    /// Rows share the buffers that they came in, so those behind gaps still take memory.
    waste: u64,
    pub rows: u64,
    pub charged: u64,
}

impl Store {
    pub fn new(plan: &TablePlan) -> Self {
        let indexes = plan.indexes.iter().map(|&column| Index { column, buckets: FxHashMap::default() });
        Self { indexes: indexes.collect(), ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, plan: &TablePlan, stored: Stored) {
        let position = self.end();
        for index in &mut self.indexes {
            index.add(plan.schema.value(&stored.row, index.column).key(), position);
        }
        self.rows += 1;
        self.charged += plan.charge(stored.row.len());
        self.slots.push_back(Some(stored));
    }

    #[inline]
    pub fn end(&self) -> Position {
        self.front + self.slots.len() as Position
    }

    /// Whether a row from `from` on matches.
    pub fn has_match(&mut self, plan: &TablePlan, filter: &Filter, from: Position) -> bool {
        self.next_match(plan, filter, from).is_some()
    }

    /// Shares the oldest matches.
    pub fn copy(&mut self, plan: &TablePlan, filter: &Filter, limit: Limit, mut each: impl FnMut(Bytes)) {
        self.visit(plan, filter, limit, |store, position| each(store.row(position).clone()));
    }

    /// Removes the oldest matches.
    #[inline]
    pub fn take(&mut self, plan: &TablePlan, filter: &Filter, limit: Limit, mut each: impl FnMut(Stored)) {
        self.visit(plan, filter, limit, |store, position| each(store.remove(plan, position)));
        self.tidy(plan);
    }

    /// Removes the older half of the matches, or as many of them as have a charge of `room`.
    pub fn take_half(
        &mut self,
        plan: &TablePlan,
        filter: &Filter,
        mut room: u64,
        round_up: bool,
    ) -> Vec<Bytes> {
        let mut matches = self.rows;
        if !filter.is_all() {
            matches = 0;
            self.visit(plan, filter, Limit::rows(usize::MAX), |_, _| matches += 1);
        }
        let mut rows = Vec::new();
        let mut from = 0;
        for _ in 0..(matches + u64::from(round_up)) / 2 {
            from = self.next_match(plan, filter, from).expect("it was just counted");
            let Some(left) = room.checked_sub(plan.charge(self.row(from).len())) else { break };
            room = left;
            rows.push(self.remove(plan, from).row);
        }
        self.tidy(plan);
        rows
    }

    #[inline]
    fn visit(
        &mut self,
        plan: &TablePlan,
        filter: &Filter,
        limit: Limit,
        mut each: impl FnMut(&mut Self, Position),
    ) {
        let (mut from, mut bytes) = (0, 0);
        for count in 0..limit.rows.max(1) {
            let Some(position) = self.next_match(plan, filter, from) else { return };
            bytes += self.row(position).len();
            if count > 0 && bytes > limit.bytes {
                return;
            }
            each(self, position);
            from = position + 1;
        }
    }

    #[inline]
    fn next_match(&mut self, plan: &TablePlan, filter: &Filter, from: Position) -> Option<Position> {
        if filter.is_all() && from <= self.front {
            return (self.rows > 0).then_some(self.front);
        }
        self.search(plan, filter, from)
    }

    fn search(&mut self, plan: &TablePlan, filter: &Filter, from: Position) -> Option<Position> {
        let matches = |position: &Position| {
            let slot = &self.slots[(position - self.front) as usize];
            slot.as_ref().is_some_and(|stored| filter.matches(&plan.schema, &stored.row))
        };
        if let Some((index, key)) =
            self.indexes.iter().find_map(|index| Some((index, filter.key(index.column)?)))
        {
            return match index.buckets.get(&key)? {
                Bucket::One(position) => {
                    Some(*position).filter(|position| *position >= from && matches(position))
                }
                Bucket::Many(positions) => positions.range(from..).copied().find(matches),
            };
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

    #[inline]
    fn row(&self, position: Position) -> &Bytes {
        &self.slots[(position - self.front) as usize].as_ref().expect("a match is no gap").row
    }

    #[inline]
    fn remove(&mut self, plan: &TablePlan, position: Position) -> Stored {
        let stored = self.slots[(position - self.front) as usize].take().expect("a match is no gap");
        for index in &mut self.indexes {
            index.remove(plan.schema.value(&stored.row, index.column).key(), position);
        }
        self.rows -= 1;
        self.charged -= plan.charge(stored.row.len());
        if position != self.front {
            self.waste += stored.row.len() as u64 + ROW_OVERHEAD;
        }
        while let Some(None) = self.slots.front() {
            self.slots.pop_front();
            self.front += 1;
        }
        stored
    }

    /// Copies the rows out of their buffers once those hold more gaps than rows.
    #[inline]
    fn tidy(&mut self, plan: &TablePlan) {
        if self.waste > self.charged + TOLERATED_WASTE {
            self.repack(plan);
        }
    }

    #[cold]
    fn repack(&mut self, plan: &TablePlan) {
        const ROWS_TOGETHER: usize = 64;
        let old = std::mem::replace(self, Self { front: self.end(), ..Self::new(plan) });
        let mut kept = old.slots.into_iter().flatten().peekable();
        while kept.peek().is_some() {
            let (rows, stolen): (Vec<Bytes>, Vec<bool>) =
                kept.by_ref().take(ROWS_TOGETHER).map(|stored| (stored.row, stored.stolen)).unzip();
            for (row, stolen) in Packed::of(&rows).into_rows().zip(stolen) {
                self.push(plan, Stored { row, stolen });
            }
        }
    }
}

struct Index {
    column: usize,
    buckets: FxHashMap<u64, Bucket>,
}

enum Bucket {
    One(Position),
    Many(BTreeSet<Position>),
}

impl Index {
    fn add(&mut self, key: u64, position: Position) {
        let grow = |bucket: &mut Bucket| match bucket {
            Bucket::One(first) => *bucket = Bucket::Many([*first, position].into()),
            Bucket::Many(positions) => drop(positions.insert(position)),
        };
        self.buckets.entry(key).and_modify(grow).or_insert(Bucket::One(position));
    }

    fn remove(&mut self, key: u64, position: Position) {
        let Entry::Occupied(mut entry) = self.buckets.entry(key) else {
            unreachable!("every row is indexed")
        };
        match entry.get_mut() {
            Bucket::Many(positions) if positions.len() > 1 => drop(positions.remove(&position)),
            _ => drop(entry.remove()),
        }
    }
}
