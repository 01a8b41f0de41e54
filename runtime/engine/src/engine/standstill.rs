//! When this rank counts as passive in a census, and what follows from a standstill.

use super::{Awaited, Engine, Handle};
use crate::call::{HandleId, Outcome, Wait};
use crate::census::Count;
use crate::message::Message;
use crate::milestone::Milestone;
use crate::plan::TableId;
use crate::table::AnyTable;

impl Engine {
    pub(super) fn answer_censuses(&mut self) {
        if !self.table_censuses.is_empty() {
            for table in 0..self.tables.len() {
                self.answer_table_census(table);
            }
        }
        if self.job_census.awaits_this_rank(&self.tree) && self.is_passive() {
            self.answer_job_census();
        }
    }

    fn answer_table_census(&mut self, id: TableId) {
        let Some(census) =
            self.table_censuses.get_mut(&id).filter(|census| census.awaits_this_rank(&self.tree))
        else {
            return;
        };
        let table = &self.tables[id];
        let cannot_insert = |handle: &Handle| {
            !handle.open[id]
                || handle.call.as_ref().is_some_and(|call| call.awaited == Awaited::Rows(id, Wait::Forever))
        };
        if table.is_empty_here() && self.handles.iter().all(cannot_insert) {
            let own =
                Count { sent: table.moves().sent, received: table.moves().received, ..Count::default() };
            if census.answer(own, &self.tree, &mut self.post).is_some() {
                self.post.send(self.post.rank, Message::Reached(Milestone::Drained(id)));
            }
        }
    }

    /// Whether only a packet from another rank can make this one do anything.
    fn is_passive(&self) -> bool {
        self.handles.iter().all(|handle| handle.ended || handle.call.is_some())
            && self.post.loopback.is_empty()
            && self.tables.iter().all(AnyTable::is_quiet)
            && self.table_censuses.values().all(|census| census.next_wave.is_none())
    }

    fn answer_job_census(&mut self) {
        let mut own = Count { sent: self.post.sent, received: self.received, ..Count::default() };
        for id in 0..self.handles.len() {
            if let Some(call) = &mut self.handles[id].call {
                call.counted = true;
                let (awaited, role) = (call.awaited, self.handles[id].role);
                own.add_waiters(
                    (self.plan.roles[role].name.clone(), self.describe(id, awaited)),
                    1,
                    vec![self.post.rank],
                );
            }
        }
        match self.job_census.answer(own, &self.tree, &mut self.post) {
            None => {}
            Some(total) if total.waiting.is_empty() => {
                self.job_census.next_wave = None;
                self.post.send(self.post.rank, Message::Finish);
            }
            Some(total) => self.post.send(self.post.rank, Message::Deadlock(total.who_waits_for_what())),
        }
    }

    fn describe(&self, handle: HandleId, awaited: Awaited) -> String {
        let name = |table: TableId| &self.plan.tables[table].name;
        match awaited {
            Awaited::Room(table) => format!("room in table `{}`, which is full", name(table)),
            Awaited::Answers(table) => format!("the other parts of table `{}`", name(table)),
            Awaited::Rows(table, _) => {
                let filter = self.tables[table].filter_of(handle).filter(|filter| !filter.is_all());
                let condition = filter
                    .map(|filter| format!(" where {}", filter.to_predicate(&self.plan.tables[table].schema)));
                format!("a row of table `{}`{}", name(table), condition.unwrap_or_default())
            }
            Awaited::Members(roles) => {
                let names: Vec<String> =
                    roles.iter().map(|role| format!("`{}`", self.plan.roles[role].name)).collect();
                format!("every thread of {} to join a collective", names.join(" and "))
            }
        }
    }

    /// Calls made since the census are spared: they follow from another rank's failing first.
    pub(super) fn fail_counted_calls(&mut self, report: &str) {
        for handle in 0..self.handles.len() {
            let Some(call) = self.handles[handle].call.as_ref().filter(|call| call.counted) else { continue };
            let withdrawn = match call.awaited {
                Awaited::Room(table) => self.tables[table].cancel_insert(handle),
                Awaited::Rows(table, _) => self.tables[table].cancel_fetch(handle, &mut self.post),
                Awaited::Members(roles) => self.group(roles).0.leave(handle),
                Awaited::Answers(_) => unreachable!("answers are in flight, so nothing stood still"),
            };
            if withdrawn {
                self.post.complete(handle, Outcome::Deadlock(report.to_owned()));
            }
        }
    }
}
