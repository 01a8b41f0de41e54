//! What a rank reports each second, and how it finds that out.

use serde::{Deserialize, Serialize};
use spidercube_engine::{Plan, RoleId, Time};
use spidercube_topology::Rank;

use super::activity::Doing;
use super::status::{Latencies, RankStatus, TableTotals, ThreadStatus};
use crate::driver::Driver;
use crate::world::host_name;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Beat {
    pub status: RankStatus,
    pub tables: Vec<TableTotals>,
    /// Since the last beat.
    pub done: u64,
    pub latencies: Latencies,
    pub largest_backlog: u64,
    pub backlog: u64,
    pub stopping: Option<String>,
    /// Bytes sent to each rank, in the last beat only.
    pub farewell: Option<Vec<(Rank, u64)>>,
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
            let ((row, rows), waited) = (activity.held(), activity.waited(now).min(now));
            beat.status.threads.push(ThreadStatus {
                role: self.plan.roles[role].name.clone(),
                state,
                in_state_for: seconds(now - since),
                row,
                rows,
                busy: seconds(now - waited),
                waited: seconds(waited),
            });
            let mut notes = activity.notes.lock().expect("noting does not panic");
            beat.done += std::mem::take(&mut notes.done);
            beat.latencies.add(&std::mem::take(&mut notes.latencies));
            beat.backlog += notes.backlog;
            beat.largest_backlog += std::mem::take(&mut notes.largest_backlog);
        }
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
