//! What a run of durable work came to.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube::{Failure, Stop, Summary};
use spidercube_files::Tally;

/// The exit status of a job that is done but for rows that are set aside.
pub const SET_ASIDE: u8 = 3;
/// A message lists this many such rows.
const MOST_LISTED: usize = 100;

/// Counts results.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The keys that have one.
    pub keys: u64,
    /// Those that are [kept](crate::Durable::keep).
    pub kept: Tally,
    /// How many results have each value of the [counted](crate::Durable::count_by) column.
    pub counts: BTreeMap<i64, u64>,
    /// The total of each column that is [added up](crate::Durable::add_up).
    #[serde(default)]
    pub sums: BTreeMap<String, u64>,
}

impl Totals {
    pub(crate) fn add_to(&mut self, column: &str, term: u64) {
        match self.sums.get_mut(column) {
            Some(sum) => *sum = sum.wrapping_add(term),
            None => self.sums.extend([(column.to_owned(), term)]),
        }
    }
}

impl<'a> std::iter::Sum<&'a Self> for Totals {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |mut sum, term| {
            sum.keys += term.keys;
            sum.kept.add(&term.kept);
            term.counts.iter().for_each(|(&value, count)| *sum.counts.entry(value).or_default() += count);
            term.sums.iter().for_each(|(column, &term)| sum.add_to(column, term));
            sum
        })
    }
}

/// What a run came to. It is the same on every rank, but for the summary's record and the time of the merge.
#[derive(Clone, Debug)]
#[must_use = "the job may be unfinished; `check` says so"]
pub struct Outcome {
    /// The results of this run and of earlier ones.
    pub totals: Totals,
    /// How many keys earlier runs had done.
    pub resumed: u64,
    /// The key of each row that is set aside, and what it did.
    pub set_aside: BTreeMap<u64, String>,
    /// Why the run ended before the job was done.
    pub stopped: Option<String>,
    /// The counters of the tables, unless no work was left for them.
    pub summary: Option<Summary>,
    /// How long it took from the last commit until the result files had their names.
    pub merge_time: Duration,
}

impl Outcome {
    /// Fails with status 75 if the run stopped early, and with 3 if rows are set aside.
    pub fn check(&self) -> Result<(), Failure> {
        let is_hopeless =
            self.summary.as_ref().is_some_and(|summary| summary.stopped == Some(Stop::Hopeless));
        if let Some((key, cause)) =
            self.set_aside.first_key_value().filter(|_| is_hopeless && self.totals.keys == 0)
        {
            return Err(Failure::bad_input(format!(
                "{} rows are set aside and none has been done; mend the program, or run it again to go on\n  row {key} {cause}",
                self.set_aside.len()
            )));
        }
        if let Some(reason) = &self.stopped {
            let message = format!(
                "{reason} ended this run, with {} results saved; resume the job to go on",
                self.totals.keys
            );
            return Err(Failure { status: Failure::STOPPED, message });
        }
        let (count, mut list) = (self.set_aside.len(), String::new());
        list.extend(
            self.set_aside.iter().take(MOST_LISTED).map(|(key, cause)| format!("\n  row {key} {cause}")),
        );
        if count > MOST_LISTED {
            list += "\n  and more, which the result's attribute `set_aside` lists";
        }
        match count {
            0 => Ok(()),
            1 => Err(Failure { status: SET_ASIDE, message: format!("done, but 1 row is set aside:{list}") }),
            _ => Err(Failure {
                status: SET_ASIDE,
                message: format!("done, but {count} rows are set aside:{list}"),
            }),
        }
    }
}
