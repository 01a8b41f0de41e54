//! Reading the rows at hand.

use super::OpenTable;
use crate::fault::{Kind, Result};
use crate::values::{Element, Values, ValuesMut};

impl OpenTable<'_> {
    /// How many rows are at hand.
    pub fn rows_at_hand(&self) -> usize {
        self.rows.len()
    }

    /// Makes this one of them the row that [`get`](Self::get) reads.
    #[inline]
    pub fn seek(&mut self, row: usize) -> Result<()> {
        if row >= self.rows.len() {
            let problem = format!("table `{}` has only {} rows at hand", self.name, self.rows.len());
            return Err(Kind::Argument.because(problem));
        }
        self.current = row;
        Ok(())
    }

    /// One column of the current row.
    #[inline]
    pub fn get(&self, column: usize) -> Result<Values<'_>> {
        let row = self.rows.get(self.current).ok_or_else(|| {
            Kind::State
                .because(format!("no row of table `{}` is at hand; take or select one first", self.name))
        })?;
        Ok(Values(Element::of(self.schema.0[column].kind), self.schema.content(row, column)))
    }

    /// One column of each row at hand.
    #[inline]
    pub fn each(&self, column: usize) -> impl ExactSizeIterator<Item = Values<'_>> {
        let element = Element::of(self.schema.0[column].kind);
        self.rows.iter().map(move |row| Values(element, self.schema.content(row, column)))
    }

    /// How many values a column has in all the rows at hand.
    pub fn column_length(&self, column: usize) -> usize {
        self.each(column).map(Values::count).sum()
    }

    /// Copies a column of all the rows at hand to the start of `target`, and tells `ends_at` where each ends.
    pub fn copy_column(
        &self,
        column: usize,
        ValuesMut(element, target): ValuesMut<'_>,
        mut ends_at: impl FnMut(usize),
    ) -> Result<()> {
        let (width, mut start) = (element.width(), 0);
        let room = target.len() / width;
        for values in self.each(column) {
            let end = start + values.count();
            let copied = match target.get_mut(start * width..end * width) {
                Some(part) => values.copy_to(ValuesMut(element, part)),
                None => Err(Kind::Argument.because(format!(
                    "there are {} values, and room for {room}",
                    self.column_length(column)
                ))),
            };
            copied.map_err(|fault| self.in_column(column, fault))?;
            ends_at(end);
            start = end;
        }
        Ok(())
    }
}
