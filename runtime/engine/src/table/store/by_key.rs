//! The rows of a part in the order of their keys, or of their priorities.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;

use super::{Index, Position, SEARCHES_KEPT, Store};
use crate::key::{Key, Side, Span};
use crate::plan::TablePlan;
use crate::predicate::Filter;
use crate::rows::{Rows, SharedRow};

/// A search that passes over this many rows is remembered.
const LONG_SEARCH: usize = 64;
/// An index with more matches than this would have to sort them again for each page.
const MOST_SORTED: usize = 4096;

/// Rows with equal keys are oldest first.
type Place = (Key, Position);

#[derive(Default)]
pub(super) struct ByKey {
    pub places: BTreeSet<Place>,
    /// No row before the place matches, so taking by predicate does not rescan what it left.
    searched: VecDeque<(Filter, Place)>,
}

impl ByKey {
    pub fn add(&mut self, plan: &TablePlan, row: &[u8], position: Position) {
        let place = (plan.key_of(row), position);
        for (filter, clear_until) in &mut self.searched {
            if place < *clear_until && filter.matches(&plan.schema, row) {
                *clear_until = place.clone();
            }
        }
        self.places.insert(place);
    }
}

/// How much to cut off one end of a part, as charges. Rows with equal keys are never parted.
#[derive(Clone, Copy)]
pub(in crate::table) struct Portion {
    /// It comes as close to this as it can.
    pub wanted: u64,
    /// It stops once it has this much.
    pub enough: u64,
    /// It never exceeds this.
    pub most: u64,
}

impl Store {
    /// The keys to search for `filter`, if going by key is the best way.
    #[inline]
    pub(super) fn span_to_search(&self, plan: &TablePlan, filter: &Filter) -> Option<Span> {
        if plan.priority.is_some() {
            return Some(Span::default());
        }
        if !plan.is_ordered() || self.index_for(filter).is_some() {
            return None;
        }
        Some(plan.span(filter)).filter(|span| filter.is_all() || !span.is_everything())
    }

    /// The rows from `from` on, for as long as `span` lasts, and whether each matches.
    #[inline]
    fn rows_by_key<'a>(
        &'a self,
        plan: &'a TablePlan,
        filter: &'a Filter,
        from: &Place,
        span: &'a Span,
    ) -> impl Iterator<Item = (&'a Place, bool)> + use<'a> {
        let inside = self.by_key.places.range(from..).take_while(|(key, _)| span.ends_after(key));
        inside.map(|place| (place, filter.matches(&plan.schema, self.row(self.slot(place.1)).bytes())))
    }

    /// The first match from position `from` of the first key of `span`, which then begins at that match.
    /// From position 0, `span` is all that the filter allows.
    #[inline]
    pub(super) fn next_match_by_key(
        &mut self,
        plan: &TablePlan,
        filter: &Filter,
        span: &mut Span,
        from: Position,
    ) -> Option<Position> {
        let (is_first, mut start) = (from == 0, (std::mem::take(&mut span.start), from));
        if let Some(matches) = self.indexed_matches(plan, filter, LONG_SEARCH) {
            let position;
            (span.start, position) = matches.filter(|place| *place >= start).min()?;
            return Some(position);
        }
        let known = self.by_key.searched.iter().position(|(earlier, _)| is_first && earlier == filter);
        if let Some(at) = known {
            start = self.by_key.searched[at].1.clone();
        }
        let (mut passed, mut last) = (0, None);
        let matches = self.rows_by_key(plan, filter, &start, span).any(|(place, matches)| {
            (passed, last) = (passed + 1, Some(place));
            matches
        });
        let place = last?.clone();
        match known {
            Some(at) => self.by_key.searched[at].1 = place.clone(),
            None if is_first && passed >= LONG_SEARCH => {
                self.by_key.searched.push_front((filter.clone(), place.clone()));
                self.by_key.searched.truncate(SEARCHES_KEPT);
            }
            None => {}
        }
        span.start = place.0;
        matches.then_some(place.1)
    }

    /// The matches in no order, if an index narrows them down to at most `most` rows.
    #[inline]
    fn indexed_matches<'a>(
        &'a self,
        plan: &'a TablePlan,
        filter: &'a Filter,
        most: usize,
    ) -> Option<impl Iterator<Item = Place> + use<'a>> {
        let is_short = |&(index, hash): &(&Index, u64)| index.positions(hash, 0).nth(most).is_none();
        let (index, hash) = self.index_for(filter).filter(is_short)?;
        Some(index.positions(hash, 0).filter_map(|position| {
            let row = self.row(self.slot(position)).bytes();
            filter.matches(&plan.schema, row).then(|| (plan.key_of(row), position))
        }))
    }

    /// The match with the highest key within `span`, which is not empty. Of equal keys it is the newest.
    pub fn last_match(&self, plan: &TablePlan, filter: &Filter, span: &Span) -> Option<SharedRow<'_>> {
        let row = |position: Position| self.row(self.slot(position));
        if let Some(matches) = self.indexed_matches(plan, filter, LONG_SEARCH) {
            return matches.filter(|(key, _)| span.ends_after(key)).max().map(|(_, position)| row(position));
        }
        let end = span.end.clone().map_or(Bound::Unbounded, |end| Bound::Excluded((end, 0)));
        let inside = self.by_key.places.range((Bound::Included((span.start.clone(), 0)), end));
        inside.rev().map(|&(_, position)| row(position)).find(|row| filter.matches(&plan.schema, row.bytes()))
    }

    /// The first matches within `span`, up to about `bytes`, and the key of the next if there is one.
    pub fn page(&self, plan: &TablePlan, filter: &Filter, span: &Span, bytes: usize) -> (Rows, Option<Key>) {
        let Some(matches) = self.indexed_matches(plan, filter, MOST_SORTED) else {
            let rows = self.rows_by_key(plan, filter, &(span.start.clone(), 0), span);
            return self.fill_page(rows.filter_map(|(place, matches)| matches.then_some(place)), bytes);
        };
        let mut matches: Vec<Place> =
            matches.filter(|(key, _)| span.start <= *key && span.ends_after(key)).collect();
        matches.sort_unstable();
        self.fill_page(matches.iter(), bytes)
    }

    fn fill_page<'a>(
        &self,
        matches: impl Iterator<Item = &'a Place>,
        mut room: usize,
    ) -> (Rows, Option<Key>) {
        let (mut page, mut last) = (Rows::default(), None);
        for (key, position) in matches {
            if room == 0 && last != Some(key) {
                return (page, Some(key.clone()));
            }
            let row = self.row(self.slot(*position));
            page.push(row);
            (room, last) = (room.saturating_sub(row.with_length().len()), Some(key));
        }
        (page, None)
    }

    /// The charge of the rows that `portion` takes from one end of a part that owns `own`, and the
    /// boundary that cuts them off. The last part keeps its last key, for lack of a boundary above it.
    pub fn measure(&self, plan: &TablePlan, own: &Span, side: Side, portion: Portion) -> Option<(u64, Key)> {
        let mut entries = self.by_key.places.iter();
        let mut inwards = || if side == Side::Lower { entries.next() } else { entries.next_back() };
        let (mut charge, mut last_taken, mut first_left) = (0, None, None);
        let mut entry = inwards();
        while let Some((key, _)) = entry {
            let mut equals = 0;
            while let Some((_, position)) = entry.filter(|(other, _)| other == key) {
                equals += plan.charge(self.slot(*position).row_len());
                entry = inwards();
            }
            let must_stay = entry.is_none() && side == Side::Lower && own.end.is_none();
            if must_stay
                || charge >= portion.enough
                || charge + equals > portion.most
                || charge + equals / 2 > portion.wanted
            {
                first_left = Some(key);
                break;
            }
            (charge, last_taken) = (charge + equals, Some(key));
        }
        let boundary = match (side, last_taken?, first_left) {
            (Side::Lower, taken, Some(left)) => left.shortened_above(taken),
            (Side::Upper, taken, Some(left)) => taken.shortened_above(left),
            (Side::Lower, _, None) => own.end.clone()?,
            (Side::Upper, _, None) => own.start.clone(),
        };
        Some((charge, boundary))
    }

    /// Removes the rows on one side of `boundary`.
    pub fn cut(&mut self, plan: &TablePlan, side: Side, boundary: &Key) -> Rows {
        let mut cut = self.by_key.places.split_off(&(boundary.clone(), 0));
        if side == Side::Lower {
            std::mem::swap(&mut cut, &mut self.by_key.places);
        }
        let mut rows = Rows::default();
        for (_, position) in cut {
            self.vacate(plan, position, &mut rows);
        }
        self.tidy(plan);
        rows
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Column, ColumnType, Limit, Packed, Placement, Plan, RoleSet, Scalar, Schema};

    /// Rows are a key and a kind, of a byte each.
    fn plan(indexes: Vec<usize>) -> TablePlan {
        let column = |name: &str| Column::new(name, ColumnType::Scalar(Scalar::U8));
        let (schema, nobody) = (Schema(vec![column("key"), column("kind")]), RoleSet::default());
        let queue = Plan::new(vec![0], Vec::new()).queue("", schema, nobody, nobody);
        TablePlan { placement: Placement::Ordered, capacity: u64::MAX, indexes, key: vec![0], ..queue }
    }

    fn add(store: &mut Store, plan: &TablePlan, rows: &[[u8; 2]]) {
        let mut packed = Packed::default();
        rows.iter().for_each(|row| packed.push(2, |buffer| buffer.extend(row)).unwrap());
        store.add(plan, packed, false);
    }

    fn filter(text: &str, plan: &TablePlan) -> Filter {
        Filter::bind(&text.parse().unwrap(), &plan.schema).unwrap()
    }

    #[test]
    fn pages_of_a_long_index_ascend_by_key() {
        let (plan, count) = (plan(vec![1]), 4 * MOST_SORTED);
        let (mut store, rare) = (Store::new(&plan), filter("kind == 1", &plan));
        let mut rows: Vec<[u8; 2]> = (0..count).map(|at| [(at * 7 / 3) as u8, (at % 2) as u8]).collect();
        add(&mut store, &plan, &rows);
        let (mut read, mut next) = (Vec::new(), Some(Key::default()));
        while let Some(start) = next {
            let page;
            (page, next) = store.page(&plan, &rare, &Span { start, end: None }, 1000);
            read.extend(page.iter().map(|row| <[u8; 2]>::try_from(row.bytes()).unwrap()));
        }
        rows.retain(|&[_, kind]| kind == 1);
        rows.sort_unstable();
        assert_eq!(read, rows);
    }

    #[test]
    fn takes_and_steals_get_the_highest_priorities_and_of_equal_ones_the_oldest() {
        for (indexes, rows) in [(vec![], 400), (vec![1], 400), (vec![1], 40)] {
            let plan = TablePlan {
                placement: Placement::Local,
                key: Vec::new(),
                priority: Some(0),
                ..plan(indexes)
            };
            for (text, kinds) in [("kind < 4", 0..4), ("kind == 2", 2..3)] {
                let (mut store, filter) = (Store::new(&plan), filter(text, &plan));
                let mut rows: Vec<[u8; 2]> =
                    (0..rows).map(|at: u32| [(at * at % 23) as u8, (at % 4) as u8]).collect();
                add(&mut store, &plan, &rows);
                rows.retain(|[_, kind]| kinds.contains(kind));
                rows.sort_by_key(|&[priority, _]| std::cmp::Reverse(priority));
                let mut found = store.take_half(&plan, &filter, u64::MAX, false);
                assert_eq!(found.len(), rows.len() / 2);
                store.take(&plan, &filter, Limit::rows(usize::MAX), &mut found);
                assert!(found.iter().map(SharedRow::bytes).eq(rows.iter().map(|row| &row[..])));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn takes_of_a_rare_kind_find_the_lowest_key_as_rows_come_and_go(
            turns in prop::collection::vec((prop::collection::vec((any::<u8>(), 0..120_u8), 0..200), 0..2_u8), 1..30),
        ) {
            let plan = plan(Vec::new());
            let (mut store, mut model) = (Store::new(&plan), Vec::new());
            for (rows, kind) in turns {
                let rows: Vec<[u8; 2]> = rows.into_iter().map(Into::into).collect();
                add(&mut store, &plan, &rows);
                model.extend(rows);
                model.sort_unstable();
                let (mut taken, rare) = (Rows::default(), filter(&format!("key >= 9 and kind == {kind}"), &plan));
                store.take(&plan, &rare, Limit::rows(2), &mut taken);
                let expected: Vec<[u8; 2]> = model.extract_if(.., |row| row[0] >= 9 && row[1] == kind).take(2).collect();
                prop_assert_eq!(Vec::from_iter(taken.iter().map(|row| row.bytes().to_vec())), expected);
            }
        }
    }
}
