//! What tells a task from another with the same key.

use spidercube::Schema;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The digest of a result whose task was not seen, as in version 1. It matches every task.
pub(crate) const UNKNOWN: u64 = 0;

/// The columns of the tasks, and which of them count.
pub(crate) struct Digester {
    pub schema: Schema,
    pub ignored: Vec<usize>,
}

impl Digester {
    /// Never [`UNKNOWN`], and even, since a result file has another use for the last bit.
    pub fn of(&self, task: &[u8]) -> u64 {
        let hash = if self.ignored.is_empty() { xxh3_64(task) } else { self.without_ignored(task) };
        (hash & !1).max(2)
    }

    fn without_ignored(&self, task: &[u8]) -> u64 {
        let (mut hash, mut start, mut rest) = (0, 0, task);
        for (at, column) in self.schema.0.iter().enumerate() {
            let begins = task.len() - rest.len();
            rest = column.kind.split(rest).1;
            if self.ignored.contains(&at) {
                (hash, start) = (xxh3_64_with_seed(&task[start..begins], hash), task.len() - rest.len());
            }
        }
        xxh3_64_with_seed(&task[start..], hash)
    }
}
