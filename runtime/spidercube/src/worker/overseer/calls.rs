//! Making a worker's calls for it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use spidercube_engine::{Bytes, Fetch, Filter, Limit, Outcome, Rows, TableId, Time};
use spidercube_supervisor::{Answer, Use};

use super::Overseer;
use crate::error::Failure;
use crate::handle::Call;
use crate::tasks::TaskRow;
use crate::worker::child::Child;
use crate::worker::journal::{Diverged, changes_something};
use crate::worker::protocol::{Garbled, Reply};

/// The most that is sent ahead, which fits the channel and a core's cache.
const BYTES_AHEAD: usize = 256 << 10;

pub(super) fn take_any(table: TableId) -> Call {
    Call::Fetch(table, Fetch { filter: Filter::ALL, limit: Limit::bytes(BYTES_AHEAD), remove: true }, None)
}

impl Overseer<'_> {
    /// Answers a call, unless the worker has to be given up, and says whether it did.
    pub(super) fn answer(&mut self, child: &mut Child<'_>, call: Call, spent: Time) -> Result<bool, Failure> {
        self.end_loan(child);
        let reply = match call {
            Call::Fetch(table, fetch, timeout) if fetch.remove && self.stage.inputs.contains(&table) => {
                self.supervision.note_call(&self.caller, &self.calls, || child.pid() as u32);
                self.journal.close();
                self.finish(self.caller.driver.now(), spent);
                self.caller.activity().hold(None, 0);
                self.settle()?;
                return self.send_tasks(child, table, fetch, timeout);
            }
            Call::Insert(table, rows, _) if self.withholds(table) => {
                let withheld = self.withhold(table, Bytes::copy_from_slice(rows.pack().as_bytes()));
                withheld.map_err(|Garbled| Failure::new("a worker has inserted a damaged row"))?;
                Reply::Outcome(Outcome::Done)
            }
            Call::Close(_) if self.supervisor.is_dismissed() => Reply::Outcome(Outcome::Done),
            Call::Combine(..) if self.supervisor.is_dismissed() => Reply::Leave,
            call => Reply::Outcome(self.pass_on(child, call, spent)?),
        };
        self.reply(child, &reply, &[]);
        Ok(true)
    }

    fn withholds(&self, table: TableId) -> bool {
        self.stage.uses[table] != Use::Request
            && self.supervisor.has_tasks_in_hand()
            && self.refused.iter().all(|(refused, _)| *refused != table)
    }

    fn pass_on(&mut self, child: &Child<'_>, call: Call, spent: Time) -> Result<Outcome, Failure> {
        match call {
            // No task contains these, and others take them to mean that all before has been done.
            Call::Close(table) if self.stage.uses[table] != Use::Onward => {
                self.release(|own| own == table)?
            }
            Call::Close(_) | Call::Combine(..) => {
                self.finish(self.caller.driver.now(), spent);
                self.settle_all(child.end.channel)?;
            }
            Call::Flush(table)
            | Call::Select(table, _)
            | Call::SelectLast(table, _)
            | Call::Fetch(table, ..)
            | Call::Delete(table, _) => {
                self.settle()?;
                self.release(|own| own == table)?;
            }
            _ => self.settle()?,
        }
        self.has_acted_since |= self.is_past_tasks && changes_something(&call);
        let opened = match call {
            Call::Select(table, _) | Call::OpenSnapshot(table, _) => Some(table),
            Call::CloseCursor(table, cursor) => {
                self.cursors.retain(|&open| open != (table, cursor));
                None
            }
            _ => None,
        };
        let mut journal = std::mem::take(&mut self.journal);
        let outcome = journal.answer(call, |call| self.perform(call));
        self.journal = journal;
        if let (Some(table), Ok(Outcome::Cursor(cursor))) = (opened, &outcome) {
            self.cursors.push((table, *cursor));
        }
        outcome.map_err(|Diverged| {
            Failure::new(
                "a new worker cannot repeat the calls that this role made before its first task; \
                 make them in another role, or give this one `processes = 0` in the layout",
            )
        })
    }

    /// A job that has been cancelled has left a call unfinished, and makes no other.
    pub(super) fn perform(&self, call: Call) -> Outcome {
        if self.caller.driver.is_cancelled() {
            Outcome::Deadlock(String::new())
        } else {
            self.caller.perform(call)
        }
    }

    fn send_tasks(
        &mut self,
        child: &mut Child<'_>,
        table: TableId,
        mut fetch: Fetch,
        timeout: Option<Duration>,
    ) -> Result<bool, Failure> {
        let (schema, discards) =
            (&self.caller.plan.tables[table].schema, self.supervision.discards(&self.caller, table));
        let suits = |(own, row): &(TableId, spidercube_engine::OwnedRow)| {
            *own == table && !discards && fetch.filter.matches(schema, row.shared().bytes())
        };
        let (found, ahead) = match self.supervisor.answer(fetch.limit.rows, suits) {
            Answer::Dismiss => (Err(Outcome::Ended), 0),
            Answer::Again(task) => (Ok(vec![task]), 0),
            Answer::Fetch { rows, ahead } => {
                let is_plain = fetch.filter.is_all() && fetch.limit.bytes == usize::MAX;
                fetch.limit.rows = rows;
                let Some(found) = self.wait_for_tasks(child, table, &fetch, timeout)? else {
                    return Ok(false);
                };
                self.is_past_tasks = found.as_ref().is_err_and(|outcome| *outcome == Outcome::Ended);
                (found, if is_plain { ahead } else { 0 })
            }
        };
        match found {
            Ok(mut tasks) => {
                let firm = tasks.len();
                self.borrow(table, ahead, &mut tasks);
                child.header().unclaimed.store(tasks.len() - firm, SeqCst);
                let refused = self.refused.iter().map(|(table, _)| *table).collect();
                self.reply(child, &Reply::Tasks { firm, refused }, &tasks);
                self.supervisor.send(tasks);
            }
            // An earlier stage may have dropped some of the rows that this one has been collecting.
            Err(_) if self.is_cut_short(table) => return Ok(false),
            Err(outcome) => self.reply(child, &Reply::Outcome(outcome), &[]),
        }
        Ok(true)
    }

    fn is_cut_short(&self, table: TableId) -> bool {
        let tasks = &self.supervision.tasks;
        table != tasks.table.id
            && !tasks.is_live
            && self.handle.is_stopping()
            && self.supervisor.has_tasks_in_hand()
    }

    /// Others may be waiting for what is in quarantine, so the wait is broken to settle that.
    /// Gives `None` if the worker has to be given up meanwhile.
    fn wait_for_tasks(
        &mut self,
        child: &Child<'_>,
        table: TableId,
        fetch: &Fetch,
        timeout: Option<Duration>,
    ) -> Result<Option<Result<Vec<TaskRow>, Outcome>>, Failure> {
        loop {
            if self.must_give_up(child.end.channel) {
                return Ok(None);
            }
            self.settle()?;
            let until_alarm = self.supervisor.alarm().filter(|_| timeout.is_none());
            let until_alarm =
                until_alarm.map(|due| Duration::from_nanos(due.saturating_sub(self.caller.driver.now())));
            match self.supervision.fetch(&self.caller, table, fetch, timeout.or(until_alarm)) {
                Err(Outcome::NotYet) if timeout.is_none() => {}
                found => return Ok(Some(found)),
            }
        }
    }

    /// Adds up to `count` tasks that the table can have back.
    fn borrow(&mut self, table: TableId, count: usize, tasks: &mut Vec<TaskRow>) {
        let (mut rows, limit) = (Rows::default(), Limit { rows: count, bytes: BYTES_AHEAD });
        if count > 0 && tasks.iter().map(|task| task.bytes).sum::<usize>() < BYTES_AHEAD {
            let mut core = self.caller.driver.lock();
            self.caller.driver.read_mail_for(&mut core, self.caller.id, table, limit);
            self.loan = core.engine.borrow(table, limit, &mut rows);
            self.caller.driver.release(core, self.caller.id);
            self.supervision.admit(&self.caller, table, &rows, tasks);
        }
    }

    /// Puts the tasks back that were sent ahead, and that the worker has not claimed.
    pub(super) fn end_loan(&mut self, child: &Child<'_>) {
        let Some(loan) = self.loan.take() else { return };
        let unclaimed = child.header().unclaimed.swap(0, SeqCst).min(loan.rows());
        let (mut unused, mut table) = (Rows::default(), None);
        for task in self.supervisor.recall(unclaimed) {
            unused.push(task.row.1.shared());
            table = Some(task.row.0);
        }
        if let Some(table) = table {
            unused = self.supervision.give_back(self.caller.plan, table, unused);
        }
        self.caller.tell(|engine| engine.end_loan(loan, &unused));
    }

    fn reply(&self, child: &mut Child<'_>, reply: &Reply, tasks: &[TaskRow]) {
        child.header().is_stopping.store(self.handle.is_stopping(), Relaxed);
        let head = postcard::to_stdvec(reply).expect("it has a fixed structure");
        let rows = tasks.iter().map(|task| task.row.1.shared().with_length());
        child.end.answer(std::iter::once(&head[..]).chain(rows));
    }
}
