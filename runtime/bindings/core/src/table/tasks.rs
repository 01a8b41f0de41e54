//! Taking from the table of durable tasks, which looks like any other to the caller.

use spidercube::{Failure, Found, Record};
use spidercube_durable::Work;

use super::OpenTable;
use crate::fault::{Kind, Result};

impl<'a> OpenTable<'a> {
    /// Whether its rows are the tasks of durable work.
    pub fn holds_durable_tasks(&self) -> bool {
        self.work.is_some()
    }

    pub(super) fn take_tasks(
        &mut self,
        work: &'a Work<Record, Record>,
        most: usize,
        is_plain: bool,
    ) -> Result<Found<usize>> {
        if !is_plain {
            let problem =
                format!("table `{}` holds durable tasks; take them with no predicate or timeout", self.name);
            return Err(Kind::Argument.because(problem));
        }
        let taker = match &mut self.taker {
            Some(taker) => taker,
            none => none.insert(work.tasks(self.handle).map_err(|failure| Kind::File.because(failure))?),
        };
        self.rows = taker.take_batch(most).map_err(|failure| Kind::State.because(failure))?;
        Ok(if self.rows.is_empty() { Found::Ended } else { Found::Some(self.rows.len()) })
    }

    pub(crate) fn blame_tasks(&mut self, failure: Failure) -> Failure {
        match &mut self.taker {
            Some(taker) => taker.hold().blame(failure),
            None => failure,
        }
    }
}
