//! Hashed tables. A row stays with the owner of its key's value.

use super::Table;
use super::kind::{Kind, Place};
use crate::predicate::Filter;

pub(crate) struct Keyed {
    pub column: usize,
}

impl Kind for Keyed {
    const IS_PLACED_BY_KEY: bool = true;

    #[inline]
    fn part_for(table: &Table<Self>, row: &[u8]) -> usize {
        table.plan.owner_of_hash(table.plan.schema.value(row, table.kind.column).hash())
    }

    #[inline]
    fn place(table: &Table<Self>, filter: &Filter) -> Place {
        let owner = |hash| Place::One(table.plan.parts[table.plan.owner_of_hash(hash)]);
        filter.only_hash(table.kind.column).map_or(Place::Everywhere, owner)
    }
}
