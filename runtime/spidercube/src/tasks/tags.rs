//! Carries a number from each task to its result, unseen by the roles between them.
//!
//! A rank remembers the tag of each task that it hands out. It adds the tag behind the columns of the
//! first row with that key that leads on to the results, and the rank of a later stage takes it off again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use spidercube_engine::{MAX_ROW_BYTES, Packed, Plan, RoleId, Rows, Schema, TableId, row_at};
use spidercube_supervisor::Use;

use super::Supervision;

/// By key.
#[derive(Default)]
pub(crate) struct Tags(Mutex<FxHashMap<u64, u64>>);

impl Tags {
    pub fn lock(&self) -> MutexGuard<'_, FxHashMap<u64, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The columns of a result, and the tag that [`Books::admit`](crate::Books::admit) gave its task.
#[inline]
pub fn untag<'a>(schema: &Schema, row: &'a [u8]) -> (&'a [u8], Option<u64>) {
    let rest = schema.0.iter().fold(row, |rest, column| column.kind.split(rest).1);
    (&row[..row.len() - rest.len()], rest.try_into().ok().map(u64::from_le_bytes))
}

impl Supervision {
    /// Whether the rows that a role inserts into a table carry tags.
    #[inline]
    pub fn carries_tags(&self, role: RoleId, table: TableId) -> bool {
        let is_onward = self.stages[role]
            .as_ref()
            .is_some_and(|stage| !stage.is_awaited && stage.uses[table] == Use::Onward);
        is_onward && self.keys[table].is_some() && table != self.tasks.table.id
    }

    /// Whether a role passes on the tags of its tasks.
    pub fn passes_tags(&self, plan: &Plan, role: RoleId) -> bool {
        (0..plan.tables.len())
            .any(|table| plan.tables[table].producers.contains(role) && self.carries_tags(role, table))
    }

    /// Adds `rows`, each behind its length, to `packed` with their tags.
    pub fn tag(&self, plan: &Plan, table: TableId, rows: &[u8], packed: &mut Packed) {
        let (mut tags, mut offset) = (self.tags.lock(), 0);
        while let Some((row, next)) = row_at(rows, offset) {
            let key = self.key_of(plan, table, row).and_then(Result::ok);
            let tag = key
                .and_then(|key| tags.remove(&key))
                .filter(|_| row.len() + 8 <= MAX_ROW_BYTES)
                .map(u64::to_le_bytes);
            push(packed, row, tag.as_ref().map_or(&[], |tag| tag));
            offset = next;
        }
    }

    /// The rows of a later stage, as their producer made them.
    pub fn without_tags(&self, plan: &Plan, role: RoleId, table: TableId, rows: &Rows) -> Rows {
        let (mut tags, mut packed, passes) =
            (self.tags.lock(), Packed::default(), self.passes_tags(plan, role));
        for row in rows.iter() {
            let (row, tag) = untag(&plan.tables[table].schema, row.bytes());
            tags.extend(self.key_of(plan, table, row).and_then(Result::ok).zip(tag).filter(|_| passes));
            push(&mut packed, row, &[]);
        }
        packed.into()
    }

    /// Rows that were sent ahead, as they go back into their table.
    pub fn give_back(&self, plan: &Plan, table: TableId, rows: Rows) -> Rows {
        let mut packed = Packed::default();
        self.tag(plan, table, rows.pack().as_bytes(), &mut packed);
        if table == self.tasks.table.id { rows } else { packed.into() }
    }
}

#[inline]
fn push(packed: &mut Packed, row: &[u8], tag: &[u8]) {
    let encode =
        |buffer: &mut Vec<u8>| [row, tag].into_iter().for_each(|part| buffer.extend_from_slice(part));
    packed.push(row.len() + tag.len(), encode).expect("its size has been checked");
}
