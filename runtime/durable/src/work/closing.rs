//! After the roles have ended: checks the accounts, and makes the result files.

use std::time::{Duration, Instant};

use spidercube::{Failure, RunRecord, StopSignals, Summary, World};

use super::Shared;
use super::accounts::Accounts;
use super::writers::Writers;
use crate::finishing::Finishing;
use crate::folder::{RUN_RECORD, Stage};
use crate::identity::{Identity, Input};
use crate::store::Plan;
use crate::{Outcome, warn};

impl Shared {
    /// *Collective.*
    pub(super) fn close(&self, world: &World, summary: Option<Summary>) -> Result<Outcome, Failure> {
        let Plan { folder, outputs, job, run, set_aside, .. } = &self.plan;
        self.done.close();
        let stopped =
            summary.as_ref().and_then(|summary| summary.stopped).filter(|_| job.stage == Stage::Working);
        let unanswered =
            self.save_failures(world, stopped.is_none() || outputs.are_live() || self.accumulates)?;
        let accounts = self.gather_accounts(world, unanswered)?;
        if let Some(key) = self.only {
            return Err(self.end_debugging(key, accounts.intake.taken.count > 0));
        }
        let mut outcome = Outcome {
            totals: accounts.stock.totals(),
            resumed: self.inherited.totals().keys,
            set_aside: crate::set_aside::causes(set_aside),
            stopped: stopped.map(|stop| stop.to_string()),
            summary,
            merge_time: Duration::ZERO,
        };
        let (leads, is_live, has_met_all_tasks) =
            (self.peers[0] == world.rank(), outputs.are_live(), stopped.is_none());
        if Some(outcome.totals.keys) == outputs.total_keys() {
            outcome.stopped = None;
        }
        let is_done = outcome.stopped.is_none() || is_live;
        let finishing = Finishing { plan: &self.plan, stock: &accounts.stock };
        let (run_record, attached, due) = world.once(leads, || {
            if is_done && !is_live && job.stage == Stage::Working {
                self.check(&accounts, outcome.summary.as_ref(), has_met_all_tasks)?;
            }
            if *run == 0 {
                return Ok(Default::default());
            }
            let record =
                self.last_record(outcome.summary.as_ref().filter(|_| accounts.intake.taken.count > 0))?;
            let attached = folder.attached()?;
            let due = if is_done { finishing.begin(&attached)? } else { Vec::new() };
            Ok((record, attached, due))
        })?;
        if !is_done {
            return Ok(outcome);
        }
        if leads && !is_live && due.is_empty() && accounts.intake.taken.count == 0 {
            warn(format_args!("{} is complete, so no task is run", outputs.output.display()));
        }
        if *run == 0 {
            return Ok(outcome);
        }

        // Past the time limit a run still makes one step, or a job might never end.
        let reason = |has_progressed: bool| {
            let is_late = has_progressed && self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            StopSignals::caught().or(is_late.then_some("the time limit")).filter(|_| !is_live)
        };
        let (writers, start) = (&Writers { world, ranks: &self.plan.writers }, Instant::now());
        let should_stop = &|has_progressed| reason(has_progressed).is_some();
        let is_whole = finishing.merge(writers, &due, (run_record.as_deref(), &attached), should_stop)?;
        outcome.merge_time = start.elapsed();
        if !is_whole {
            let stopped = world.first(reason(true).map(str::to_owned))?;
            return Ok(Outcome { stopped, ..outcome });
        }
        world.once(leads, || {
            finishing.end()?;
            // Live results are written first, since nothing could make them again.
            if is_live { self.check_results(&accounts, outcome.summary.as_ref()) } else { Ok(()) }
        })?;
        Ok(outcome)
    }

    /// All that must hold before results are merged.
    fn check(
        &self,
        accounts: &Accounts,
        summary: Option<&Summary>,
        has_met_all_tasks: bool,
    ) -> Result<(), Failure> {
        self.check_results(accounts, summary)?;
        let checked = if has_met_all_tasks { self.check_tasks(accounts) } else { Ok(()) };
        let is_untouched = accounts.stock.base.as_ref().is_some_and(|base| !base.is_in_folder)
            && accounts.stock.segments.is_empty()
            && self.plan.set_aside.is_empty();
        // A finished result stays finished.
        if checked.is_err() && is_untouched && self.plan.run > 0 {
            self.plan.folder.clear()?;
        }
        checked.and_then(|()| self.check_inputs())
    }

    /// The record of the last run that had tasks, as JSON.
    fn last_record(&self, summary: Option<&Summary>) -> Result<Option<String>, Failure> {
        let Some(record) = summary.and_then(|summary| summary.record.as_ref()) else {
            let text =
                self.plan.folder.read_bytes(RUN_RECORD)?.and_then(|bytes| String::from_utf8(bytes).ok());
            return Ok(text.filter(|text| serde_json::from_str::<RunRecord>(text).is_ok()));
        };
        let text = serde_json::to_string(record)?;
        self.plan.folder.write_bytes(RUN_RECORD, text.as_bytes())?;
        Ok(Some(text))
    }

    fn check_inputs(&self) -> Result<(), Failure> {
        let before = &self.plan.job.identity;
        let now =
            Identity { inputs: self.inputs.iter().map(|path| Input::of(path)).collect(), ..before.clone() };
        now.difference(before)
            .map_or(Ok(()), |change| Err(Failure::bad_input(format!("while the job ran, {change}"))))
    }
}
