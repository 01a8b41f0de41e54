//! What a rank reports each second, and how it finds that out.

use serde::{Deserialize, Serialize};
use spidercube_engine::{Plan, RoleId, Time};
use spidercube_topology::Rank;

use super::activity::{Doing, Notes};
use super::status::{RankStatus, TableTotals, ThreadStatus};
use super::stop::Stop;
use crate::driver::Driver;
use crate::world::host_name;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Beat {
    pub status: RankStatus,
    pub tables: Vec<TableTotals>,
    /// What each thread has noted since the last beat.
    pub notes: Vec<Notes>,
    pub stopping: Option<Stop>,
    /// For the collector's [books](crate::Books::news).
    pub news: Option<Vec<u8>>,
    /// Whether the table of tasks has all its rows.
    pub has_all_tasks: bool,
    /// Its [traffic](super::RunRecord::traffic), in the last beat only.
    pub farewell: Option<Vec<(Rank, Rank, u64)>>,
}

pub(super) struct Sampler<'a> {
    driver: &'a Driver,
    plan: &'a Plan,
    roles: &'a [RoleId],
    /// Each thread's state and count of calls, and when they were first seen.
    seen: Vec<((Doing, u64), Time)>,
}

impl<'a> Sampler<'a> {
    pub fn new(driver: &'a Driver, plan: &'a Plan, roles: &'a [RoleId]) -> Self {
        Self { driver, plan, roles, seen: vec![((Doing::Computing, 0), 0); roles.len()] }
    }

    /// Timing states from here spares the calls a look at the clock.
    pub fn look(&mut self) {
        for (activity, seen) in self.driver.activities.iter().zip(&mut self.seen) {
            let state = (activity.doing(), activity.calls());
            if state != seen.0 {
                *seen = (state, self.driver.now());
            }
        }
    }

    pub fn beat(&self) -> Beat {
        let status = RankStatus { host: host_name(), pid: std::process::id(), ..RankStatus::default() };
        let (mut beat, now) = (Beat { status, tables: self.tables(), ..Beat::default() }, self.driver.now());
        let seconds = |time: Time| time as f64 * 1e-9;
        for ((activity, &((doing, _), since)), &role) in
            self.driver.activities.iter().zip(&self.seen).zip(self.roles)
        {
            let state = match doing {
                Doing::Computing => "computing".to_owned(),
                Doing::Ended => "ended".to_owned(),
                Doing::Paused => "paused".to_owned(),
                Doing::InCollective => "waiting in a collective".to_owned(),
                Doing::OnTable(table) => format!("waiting on {}", self.plan.tables[table].name),
            };
            let (in_hand, waited) = (activity.in_hand(), activity.waited(now).min(now));
            beat.status.threads.push(ThreadStatus {
                role: self.plan.roles[role].name.clone(),
                state,
                in_state_for: seconds(now - since),
                row: in_hand.and_then(|rows| rows.first),
                rows: in_hand.map_or(0, |rows| rows.count),
                worker: activity.worker(),
                busy: seconds(now - waited),
                waited: seconds(waited),
                ..ThreadStatus::default()
            });
            let mut notes = activity.notes();
            let next = Notes { backlog: notes.backlog, ..Notes::default() };
            beat.notes.push(std::mem::replace(&mut notes, next));
        }
        beat.has_all_tasks =
            self.driver.stopping.table.is_some_and(|table| self.driver.lock().engine.is_sealed(table));
        beat
    }

    fn tables(&self) -> Vec<TableTotals> {
        let core = self.driver.lock();
        let totals = (0..self.plan.tables.len()).map(|table| core.engine.counters(table)).map(|counters| {
            TableTotals {
                inserted: counters.inserted_rows,
                taken: counters.local_takes + counters.stolen_takes,
                held: counters.held_rows,
            }
        });
        totals.collect()
    }
}
