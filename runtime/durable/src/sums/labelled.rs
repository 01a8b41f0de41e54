//! Sums whose arrays no layout lists. A summed column of bytes holds any number of terms, each with a label.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube::{Failure, Scalar};
use spidercube_files::Array;

use super::cell::Cell;
use super::{add_cells, add_numbers, rounded};

/// An array that is added to all others with its label, type and length.
pub struct Term<'a> {
    /// It means nothing to the sum.
    pub label: &'a [u8],
    /// The type of the numbers.
    pub scalar: Scalar,
    /// Their bytes.
    pub numbers: &'a [u8],
}

impl Term<'_> {
    /// Appends it to the content of a column.
    pub fn append_to(&self, content: &mut Vec<u8>) {
        let head = (self.label.len(), self.scalar, self.numbers.len());
        *content = postcard::to_extend(&head, std::mem::take(content)).expect("it has a fixed structure");
        content.extend_from_slice(self.label);
        content.extend_from_slice(self.numbers);
    }
}

/// The totals of some [`Term`]s. Their bits do not depend on the order of those.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LabelledSums(BTreeMap<(Vec<u8>, usize), (Scalar, Vec<Cell>)>);

impl LabelledSums {
    /// Adds the terms in the content of a column.
    pub fn add_terms(&mut self, mut content: &[u8]) -> Result<(), Failure> {
        let damaged = || Failure::new("a summed column of bytes holds something other than terms");
        while !content.is_empty() {
            let (label, scalar, numbers): (usize, Scalar, usize);
            ((label, scalar, numbers), content) =
                postcard::take_from_bytes(content).map_err(|_| damaged())?;
            let label = content.split_off(..label).ok_or_else(damaged)?;
            let numbers = content.split_off(..numbers).ok_or_else(damaged)?;
            let count = numbers.len() / scalar.width();
            let empty = || (widest(scalar), vec![Cell::default(); count]);
            let (_, cells) =
                self.0.entry(([label, &[widest(scalar) as u8]].concat(), count)).or_insert_with(empty);
            add_numbers(cells, scalar, numbers);
        }
        Ok(())
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (key, (scalar, cells)) in &other.0 {
            add_cells(&mut self.0.entry(key.clone()).or_insert((*scalar, Vec::new())).1, cells);
        }
    }

    /// Each label with its total, in the order of the labels.
    pub fn totals(&self) -> Result<Vec<(&[u8], Array)>, Failure> {
        let totals = self
            .0
            .iter()
            .map(|((key, _), (scalar, cells))| Some((&key[..key.len() - 1], rounded(*scalar, cells)?)));
        totals
            .collect::<Option<_>>()
            .ok_or_else(|| Failure::new("a sum of integers does not fit into 64 bits; add floats"))
    }
}

/// The type of a total of such numbers.
pub(super) fn widest(scalar: Scalar) -> Scalar {
    match scalar {
        Scalar::F32 | Scalar::F64 => Scalar::F64,
        Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => Scalar::I64,
        _ => Scalar::U64,
    }
}
