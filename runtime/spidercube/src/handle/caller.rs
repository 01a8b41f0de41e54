//! One thread's calls on its rank's engine. A worker's are made for it by its supervisor.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube_engine::{
    Contribution, CursorId, Engine, Fetch, Filter, HandleId, Outcome, Packed, Plan, Reach, RoleId, RoleSet,
    Rows, Snapshot, TableId, Time, Wait,
};

use crate::driver::{Core, Driver, Guard};
use crate::monitor::{Activity, Doing};

/// A call as data, so that it can come from another process.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    Insert(TableId, Rows, Wait),
    Fetch(TableId, Fetch, Option<Duration>),
    Flush(TableId),
    Close(TableId),
    Delete(TableId, Filter),
    Select(TableId, Filter),
    SelectLast(TableId, Filter),
    NextPage(TableId, CursorId),
    CloseCursor(TableId, CursorId),
    Snapshot(TableId),
    OpenSnapshot(TableId, Snapshot),
    Combine(RoleSet, Reach, Contribution),
    Pause(Duration),
}

#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub driver: &'a Driver,
    pub plan: &'a Plan,
    pub id: HandleId,
    pub role: RoleId,
}

impl<'a> Caller<'a> {
    #[inline]
    pub fn activity(&self) -> &'a Activity {
        &self.driver.activities[self.id]
    }

    /// The tables that its role inserts into.
    pub fn outputs(&self) -> impl Iterator<Item = TableId> + use<'a> {
        let Self { plan, role, .. } = *self;
        (0..plan.tables.len()).filter(move |&table| plan.tables[table].producers.contains(role))
    }

    pub fn perform(&self, call: Call) -> Outcome {
        let id = self.id;
        match call {
            Call::Insert(table, rows, wait) => self.insert(table, &mut rows.pack(), wait),
            Call::Fetch(table, fetch, timeout) => {
                let mut rows = Rows::default();
                self.fetch(table, &fetch, timeout, &mut rows).unwrap_or(Outcome::Rows(rows))
            }
            Call::Flush(table) => self.call(Some(table), |engine| engine.flush(id, table)),
            Call::Close(table) => match self.perform(Call::Flush(table)) {
                Outcome::Done => self.tell(|engine| engine.close(id, table)),
                failed => failed,
            },
            Call::Delete(table, filter) => self.call(Some(table), |engine| engine.delete(id, table, filter)),
            Call::Select(table, filter) => self.call(Some(table), |engine| engine.select(id, table, filter)),
            Call::SelectLast(table, filter) => {
                let start = |engine: &mut Engine| engine.select_last(id, table, filter);
                self.driver.call_at_once(self.driver.lock(), id, table, start)
            }
            Call::NextPage(table, cursor) => {
                self.call(Some(table), |engine| engine.next_page(id, table, cursor))
            }
            Call::CloseCursor(table, cursor) => self.tell(|engine| engine.close_cursor(table, cursor)),
            Call::Snapshot(table) => self.call(Some(table), |engine| engine.snapshot(id, table)),
            Call::OpenSnapshot(table, snapshot) => {
                Outcome::Cursor(self.driver.lock().engine.open_snapshot(table, snapshot))
            }
            Call::Combine(roles, reach, contribution) => {
                // A barrier makes the earlier inserts visible.
                let flushed = self.outputs().filter(|_| contribution == Contribution::Barrier);
                let failed =
                    flushed.map(|table| self.perform(Call::Flush(table))).find(|end| *end != Outcome::Done);
                failed.unwrap_or_else(|| {
                    self.call(None, |engine| engine.combine(id, roles, reach, contribution))
                })
            }
            Call::Pause(duration) => {
                let began = self.driver.now();
                self.activity().begin(Doing::Paused, began);
                std::thread::sleep(duration);
                self.activity().end_wait(self.driver.now() - began);
                Outcome::Done
            }
        }
    }

    /// Empties `packed` into the table.
    #[inline(always)]
    pub fn insert(&self, table: TableId, packed: &mut Packed, wait: Wait) -> Outcome {
        let mut core = self.driver.lock();
        let is_accepted = core.engine.insert(self.id, table, packed, wait);
        packed.clear();
        if is_accepted {
            self.driver.release(core, self.id);
            return Outcome::Done;
        }
        self.wait_for_room(core, table)
    }

    #[inline(never)]
    fn wait_for_room(&self, core: Guard<'_>, table: TableId) -> Outcome {
        self.driver.call(core, self.id, Some(table), |_, _| {})
    }

    /// Gives `None` if it has filled the empty `rows` from this rank's part.
    #[inline(always)]
    pub fn fetch(
        &self,
        table: TableId,
        fetch: &Fetch,
        timeout: Option<Duration>,
        rows: &mut Rows,
    ) -> Option<Outcome> {
        let Self { driver, id, .. } = *self;
        let mut core = driver.lock();
        let mut look = |core: &mut Core| core.engine.fetch_local(table, fetch, rows);
        driver.read_mail_for(&mut core, id, table, fetch.limit);
        // Rows that have only just arrived are better than a round of stealing.
        if look(&mut core) || driver.read_mail(&mut core, id) && look(&mut core) {
            driver.release(core, id);
            return None;
        }
        Some(self.fetch_elsewhere(core, table, fetch.clone(), timeout))
    }

    #[inline(never)]
    fn fetch_elsewhere(
        &self,
        core: Guard<'_>,
        table: TableId,
        fetch: Fetch,
        timeout: Option<Duration>,
    ) -> Outcome {
        let Self { driver, id, .. } = *self;
        if timeout == Some(Duration::ZERO) {
            return driver.call_at_once(core, id, table, |engine| engine.fetch(id, table, fetch, Wait::NO));
        }
        driver.call(core, id, Some(table), |engine, now| {
            engine.fetch(id, table, fetch, wait_of(timeout, || now))
        })
    }

    /// Makes a call that has no outcome.
    pub fn tell(&self, call: impl FnOnce(&mut Engine)) -> Outcome {
        let mut core = self.driver.lock();
        call(&mut core.engine);
        self.driver.release(core, self.id);
        Outcome::Done
    }

    fn call(&self, table: Option<TableId>, start: impl FnOnce(&mut Engine)) -> Outcome {
        self.driver.call(self.driver.lock(), self.id, table, |engine, _| start(engine))
    }
}

#[inline]
pub(super) fn wait_of(timeout: Option<Duration>, now: impl FnOnce() -> Time) -> Wait {
    match timeout {
        None => Wait::Forever,
        Some(Duration::ZERO) => Wait::NO,
        Some(timeout) => {
            Wait::Until(now().saturating_add(timeout.as_nanos().try_into().unwrap_or(Time::MAX)))
        }
    }
}
