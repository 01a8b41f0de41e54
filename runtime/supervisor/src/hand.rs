//! The tasks that a worker has taken and not yet finished.

use std::collections::BTreeMap;

/// A later stage may collect rows for as long as it likes. Past this, the rank keeps no copies.
const MOST_UNANSWERED_BYTES: usize = 256 << 20;

/// A row that a worker is to compute on.
#[derive(Clone, Debug)]
pub struct Task<R> {
    /// The row.
    pub row: R,
    /// The memory that it takes.
    pub bytes: usize,
    /// The key that its result has. The rows of a later stage may have none.
    pub key: Option<u64>,
    /// Whether it is of the job's table of tasks, and so needs exactly one result.
    pub is_first_hand: bool,
    /// How often it has failed by itself. It is `None` until it has been in hand at any failure.
    pub failures: Option<u32>,
}

/// A task is finished when its worker comes for more, having inserted a row with its key. Some
/// workers take several before they answer any, and those stay in hand until they do.
pub(crate) struct Hand<R> {
    /// What the latest call gave, and the keys that have been answered since.
    pub latest: Vec<Task<R>>,
    pub answers: Vec<u64>,
    unanswered: BTreeMap<u64, Vec<Task<R>>>,
    unanswered_bytes: usize,
    pub has_lost_rows: bool,
}

impl<R> Default for Hand<R> {
    fn default() -> Self {
        Self {
            latest: Vec::new(),
            answers: Vec::new(),
            unanswered: BTreeMap::new(),
            unanswered_bytes: 0,
            has_lost_rows: false,
        }
    }
}

impl<R> Hand<R> {
    pub fn unanswered(&self) -> impl Iterator<Item = &Task<R>> {
        self.unanswered.values().flatten()
    }

    /// Moves the tasks that are finished to `finished`.
    #[inline]
    pub fn finish(&mut self, awaits_answers: bool, finished: &mut Vec<Task<R>>) {
        let answered_in_order =
            || self.latest.iter().map(|task| task.key).eq(self.answers.iter().copied().map(Some));
        if !awaits_answers || self.unanswered.is_empty() && answered_in_order() {
            finished.append(&mut self.latest);
        } else {
            self.match_answers(finished);
        }
        self.answers.clear();
    }

    fn match_answers(&mut self, finished: &mut Vec<Task<R>>) {
        for task in self.latest.drain(..) {
            let Some(key) = task.key else {
                finished.push(task);
                continue;
            };
            self.unanswered_bytes += task.bytes;
            self.unanswered.entry(key).or_default().push(task);
        }
        for task in self.answers.iter().filter_map(|key| self.unanswered.remove(key)).flatten() {
            self.unanswered_bytes -= task.bytes;
            finished.push(task);
        }
        if self.unanswered_bytes > MOST_UNANSWERED_BYTES {
            self.has_lost_rows = true;
            finished.extend(self.take_unanswered());
        }
    }

    pub fn take_unanswered(&mut self) -> impl Iterator<Item = Task<R>> + use<R> {
        self.unanswered_bytes = 0;
        std::mem::take(&mut self.unanswered).into_values().flatten()
    }
}
