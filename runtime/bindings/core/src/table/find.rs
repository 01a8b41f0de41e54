//! Finding rows, which are then at hand.

use std::borrow::Cow;
use std::time::Duration;

use spidercube::{ALL, Comparison, Found, Predicate};

use super::OpenTable;
use crate::fault::{Fault, Kind, Result};
use crate::values::Values;

/// The ways to look for rows.
#[derive(Clone, Copy, Debug)]
pub enum Search {
    /// Take up to this many.
    Take(usize),
    /// Read one, and leave it in the table.
    Read,
    /// Read the one with the highest key. It never waits.
    Last,
}

impl OpenTable<'_> {
    /// Makes the next search, select or delete match only rows whose column compares so with `value`.
    pub fn require(&mut self, column: usize, comparison: &str, value: Values<'_>) -> Result<()> {
        let comparison = match comparison {
            "==" | "=" => Comparison::Equal,
            "!=" | "/=" => Comparison::NotEqual,
            "<" => Comparison::Less,
            "<=" => Comparison::LessOrEqual,
            ">" => Comparison::Greater,
            ">=" => Comparison::GreaterOrEqual,
            other => {
                return Err(Kind::Argument.because(format!("`{other}` is none of ==, !=, <, <=, > and >=")));
            }
        };
        let named = &self.schema.0[column];
        let value = value.literal(named.kind).map_err(|fault| self.in_column(column, fault))?;
        self.conditions.push(Predicate::Compare(named.name.clone().into(), comparison, value));
        Ok(())
    }

    /// Looks for rows, and says how many are now at hand.
    #[inline]
    pub fn search(
        &mut self,
        search: Search,
        predicate: &str,
        timeout: Option<Duration>,
    ) -> Result<Found<usize>> {
        let (handle, table) = (self.handle, self.table);
        self.rows.clear();
        self.current = 0;
        let predicate = predicate_of(self.name, &mut self.parsed, &mut self.conditions, predicate)?;
        let found = match search {
            Search::Take(0) => return Err(empty_batch()),
            Search::Take(most) => {
                handle.find_records(table, &predicate, (Some(most.into()), timeout), &mut self.rows)?
            }
            Search::Read => handle.find_records(table, &predicate, (None, timeout), &mut self.rows)?,
            Search::Last => handle
                .select_last(table, &predicate)?
                .map_or(Found::Ended, Found::Some)
                .map(|row| self.rows.push(row)),
        };
        Ok(found.map(|()| self.rows.len()))
    }

    /// Removes the matching rows, and counts them.
    pub fn delete(&mut self, predicate: &str) -> Result<u64> {
        let predicate = predicate_of(self.name, &mut self.parsed, &mut self.conditions, predicate)?;
        Ok(self.handle.delete(self.table, &predicate)?)
    }

    /// Starts to read every matching row, as the selection that the caller numbers `id`.
    pub fn select(&mut self, id: u64, predicate: &str) -> Result<()> {
        self.end_selection(id);
        let predicate = predicate_of(self.name, &mut self.parsed, &mut self.conditions, predicate)?;
        self.selections.push((id, self.handle.select(self.table, &predicate)?));
        Ok(())
    }

    /// Puts up to `most` further rows of a selection at hand, and says how many. None ends it.
    pub fn advance(&mut self, id: u64, most: usize) -> Result<usize> {
        if most == 0 {
            return Err(empty_batch());
        }
        let Some((_, selection)) = self.selections.iter_mut().find(|(own, _)| *own == id) else {
            return Err(
                Kind::State.because(format!("this thread has no open select on table `{}`", self.name))
            );
        };
        self.rows.clear();
        selection.take(most).for_each(|row| self.rows.push(row));
        self.current = 0;
        if self.rows.is_empty() {
            self.end_selection(id);
        }
        Ok(self.rows.len())
    }

    /// Ends a selection, if it is open.
    pub fn end_selection(&mut self, id: u64) {
        self.selections.retain(|(own, _)| *own != id);
    }
}

fn empty_batch() -> Fault {
    Kind::Argument.because("a batch has at least one row")
}

/// The predicate `text`, with the conditions that have been waiting for it. No text matches every row.
#[inline]
fn predicate_of<'p>(
    table: &str,
    parsed: &'p mut (String, Predicate),
    conditions: &mut Vec<Predicate>,
    text: &str,
) -> Result<Cow<'p, Predicate>> {
    if text.is_empty() && conditions.is_empty() {
        return Ok(Cow::Borrowed(ALL));
    }
    if parsed.0 != text {
        let predicate = if text.trim().is_empty() { Ok(Predicate::All) } else { text.parse() };
        let predicate = predicate.map_err(|problem| {
            conditions.clear();
            Kind::Argument.because(format!("in a predicate on table `{table}`, {problem}"))
        })?;
        *parsed = (text.to_owned(), predicate);
    }
    if conditions.is_empty() {
        return Ok(Cow::Borrowed(&parsed.1));
    }
    let written = (parsed.1 != Predicate::All).then(|| parsed.1.clone());
    Ok(Cow::Owned(conditions.drain(..).chain(written).reduce(Predicate::and).unwrap_or(Predicate::All)))
}
