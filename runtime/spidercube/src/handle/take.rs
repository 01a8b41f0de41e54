//! `select_and_delete`, and the one-row `select`, which finds its row the same way.

use std::time::Duration;

use spidercube_engine::{Fetch, Filter, Limit, Outcome, Placement, Predicate, Rows};

use super::{Access, Call, Handle, Port, bind};
use crate::error::Error;
use crate::record::{Record, Records};
use crate::row::{Row, decode_all, decode_first};
use crate::table::Table;

const ONE: Limit = Limit::rows(1);

/// What a call with a time limit found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found<T> {
    /// A match.
    Some(T),
    /// Nothing yet, but a match may still come.
    NotYet,
    /// Every producer has closed, and no match remains.
    Ended,
}

impl<T> Found<T> {
    /// The same, with `convert` applied to a match.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Found<U> {
        match self {
            Self::Some(found) => Found::Some(convert(found)),
            Self::NotYet => Found::NotYet,
            Self::Ended => Found::Ended,
        }
    }

    /// The match, if there was one.
    #[inline]
    pub fn into_option(self) -> Option<T> {
        match self {
            Self::Some(found) => Some(found),
            Self::NotYet | Self::Ended => None,
        }
    }
}

impl Handle<'_> {
    /// Takes a matching row, which no other caller gets. Waits while one may still come, and gives
    /// `None` once every producer has closed and no match remains anywhere.
    #[inline]
    pub fn select_and_delete<R: Row>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
    ) -> Result<Option<R>, Error> {
        Ok(self.fetch(table, predicate, ONE, true, None, decode_first)?.into_option())
    }

    /// Takes the matching rows that are at hand, up to `limit`, and waits only for the first.
    /// Gives none at the end.
    pub fn select_and_delete_batch<R: Row>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
        limit: impl Into<Limit>,
    ) -> Result<Vec<R>, Error> {
        Ok(self
            .fetch(table, predicate, limit.into(), true, None, decode_all)?
            .into_option()
            .unwrap_or_default())
    }

    /// [`select_and_delete`](Self::select_and_delete) with a time limit.
    pub fn try_select_and_delete<R: Row>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
        timeout: Duration,
    ) -> Result<Found<R>, Error> {
        self.fetch(table, predicate, ONE, true, Some(timeout), decode_first)
    }

    /// [`select_and_delete_batch`](Self::select_and_delete_batch) with a time limit.
    pub fn try_select_and_delete_batch<R: Row>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
        limit: impl Into<Limit>,
        timeout: Duration,
    ) -> Result<Found<Vec<R>>, Error> {
        self.fetch(table, predicate, limit.into(), true, Some(timeout), decode_all)
    }

    /// Reads one matching row, from this rank's part if that has one, or gives `None` if the table
    /// has none now.
    #[inline]
    pub fn select_one<R: Row>(&self, table: Table<R>, predicate: &Predicate) -> Result<Option<R>, Error> {
        Ok(self.try_wait_for(table, predicate, Duration::ZERO)?.into_option())
    }

    /// Reads one matching row, waiting while one may still come.
    pub fn wait_for<R: Row>(&self, table: Table<R>, predicate: &Predicate) -> Result<Option<R>, Error> {
        Ok(self.fetch(table, predicate, ONE, false, None, decode_first)?.into_option())
    }

    /// [`wait_for`](Self::wait_for) with a time limit.
    #[inline]
    pub fn try_wait_for<R: Row>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
        timeout: Duration,
    ) -> Result<Found<R>, Error> {
        self.fetch(table, predicate, ONE, false, Some(timeout), decode_first)
    }

    /// Any of these calls, for a caller that reads encoded rows. It takes up to `taken` rows, or with `None`
    /// reads one, and adds them to `found`. Without a `timeout` it waits while a match may still come.
    #[inline]
    pub fn find_records(
        &self,
        table: Table<Record>,
        predicate: &Predicate,
        (taken, timeout): (Option<Limit>, Option<Duration>),
        found: &mut Records,
    ) -> Result<Found<()>, Error> {
        self.fetch(table, predicate, taken.unwrap_or(ONE), taken.is_some(), timeout, |rows| {
            found.extend(rows)
        })
    }

    #[inline]
    fn fetch<R, T>(
        &self,
        table: Table<R>,
        predicate: &Predicate,
        limit: Limit,
        remove: bool,
        timeout: Option<Duration>,
        decode: impl FnOnce(&Rows) -> T,
    ) -> Result<Found<T>, Error> {
        let plan = self.table(table, if remove { Access::Remove } else { Access::Read })?;
        if remove && plan.placement == Placement::Replicated {
            return Err(Error::Replicated(plan.name.clone()));
        }
        // A queue's usual call then copies no filter, which would stall the processor.
        let mut fetch = Fetch { filter: Filter::ALL, limit, remove };
        if !matches!(predicate, Predicate::All) {
            fetch.filter = bind(plan, predicate)?;
        }
        let mut rows = self.incoming.borrow_mut();
        let outcome = match &self.port {
            Port::Rank(caller, Some(tasks)) if remove && tasks.stage.inputs.contains(&table.id) => {
                self.has_partial_view.set(!tasks.supervision.tasks.is_live);
                tasks.take(caller, table.id, fetch.clone(), timeout, &mut rows)
            }
            Port::Rank(caller, _) => caller.fetch(table.id, &fetch, timeout, &mut rows),
            Port::Worker(proxy) if remove && proxy.has_tasks_in(table.id) => {
                self.has_partial_view.set(!proxy.is_live || proxy.predecessors > 0);
                proxy.take_tasks(table.id, fetch.clone(), timeout, &mut rows)
            }
            Port::Worker(proxy) => Some(proxy.perform(Call::Fetch(table.id, fetch.clone(), timeout))),
        };
        let Some(outcome) = outcome else {
            let found = decode(&rows);
            rows.clear();
            return Ok(Found::Some(found));
        };
        Ok(match self.unless_deadlocked(outcome)? {
            Outcome::Rows(rows) => Found::Some(decode(&rows)),
            Outcome::NotYet => Found::NotYet,
            _ => Found::Ended,
        })
    }
}
