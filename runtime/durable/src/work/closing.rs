//! After the roles have ended: checks the accounts, and makes the result files.

use std::collections::BTreeSet;
use std::time::Instant;

use spidercube::{Failure, RunRecord, StopSignals, Summary, World};

use super::Shared;
use crate::Outcome;
use crate::folder::{JOB, JobFile, RUN_RECORD, Stage};
use crate::identity::{Identity, Input};
use crate::store::{Plan, ResultFile, Stock};

impl Shared {
    /// *Collective.*
    pub(super) fn close(&self, world: &World, summary: Option<Summary>) -> Result<Outcome, Failure> {
        let Plan { folder, job, run, set_aside, .. } = &self.plan;
        let stopped =
            summary.as_ref().and_then(|summary| summary.stopped).filter(|_| job.stage == Stage::Working);
        let unanswered = self.save_failures(world, stopped.is_none() || self.plan.outputs.are_live())?;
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
        };
        if *run == 0 {
            return Ok(outcome);
        }
        let has_met_all_tasks = outcome.stopped.is_none();
        let (leads, keys) = (self.peers[0] == world.rank(), outcome.totals.keys);
        if Some(keys) == self.plan.outputs.total_keys() {
            outcome.stopped = None;
        }
        let is_live = self.plan.outputs.are_live();
        let is_done = outcome.stopped.is_none() || is_live;
        if is_done && !is_live && job.stage == Stage::Working {
            self.check_results(&accounts, outcome.summary.as_ref())?;
        }
        if has_met_all_tasks && !is_live && job.stage == Stage::Working {
            self.check_for_strays(&accounts)?;
        }
        let enter = |stage: Stage| {
            let is_retrying = job.is_retrying && !matches!(stage, Stage::Finished { .. });
            folder.write(JOB, &JobFile { stage, is_retrying, ..job.clone() })
        };
        let run_record = world.once(leads, || {
            if is_done && job.stage == Stage::Working {
                self.check_inputs()?;
                enter(Stage::Merging { keys })?;
            }
            self.last_record(outcome.summary.as_ref())
        })?;
        if !is_done {
            return Ok(outcome);
        }

        if let Some(reason) = world.first(world.agree(self.merge(&accounts.stock, run_record.as_deref()))?)? {
            return Ok(Outcome { stopped: Some(reason), ..outcome });
        }
        world.once(leads, || {
            if set_aside.is_empty() || is_live { folder.clear() } else { enter(Stage::Finished { keys }) }
        })?;
        // Live results are written first, since nothing could make them again.
        if is_live {
            self.check_results(&accounts, outcome.summary.as_ref())?;
        }
        Ok(outcome)
    }

    /// The record of the last run that had tasks, as JSON. It is not worth a sync, or a failure.
    fn last_record(&self, summary: Option<&Summary>) -> Result<Option<String>, Failure> {
        let path = self.plan.folder.path(RUN_RECORD);
        let Some(record) = summary.and_then(|summary| summary.record.as_ref()) else {
            return Ok(std::fs::read_to_string(path)
                .ok()
                .filter(|text| serde_json::from_str::<RunRecord>(text).is_ok()));
        };
        let text = serde_json::to_string(record)?;
        let _ = std::fs::write(path, &text);
        Ok(Some(text))
    }

    fn check_inputs(&self) -> Result<(), Failure> {
        let before = &self.plan.job.identity;
        let now =
            Identity { inputs: self.inputs.iter().map(|path| Input::of(path)).collect(), ..before.clone() };
        now.difference(before)
            .map_or(Ok(()), |change| Err(Failure::bad_input(format!("while the job ran, {change}"))))
    }

    /// Writes this rank's share of the result files. Gives the reason if it stops before the end.
    fn merge(&self, stock: &Stock, run_record: Option<&str>) -> Result<Option<String>, Failure> {
        let plan = &self.plan;
        let parts: BTreeSet<u64> = plan.outputs.fixed().chain(stock.segments.keys().copied()).collect();
        // Past the time limit a run still makes one step, or a job might never end.
        let reason = |has_progressed: bool| {
            let is_late = has_progressed && self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            StopSignals::caught().or(is_late.then_some("the time limit")).filter(|_| !plan.outputs.are_live())
        };
        let (attached, mut has_progressed) = (&plan.folder.attachments()?, false);
        for part in
            parts.into_iter().filter(|part| self.is_keeper_of(*part) && !stock.finished.contains_key(part))
        {
            if matches!(plan.job.stage, Stage::Finished { .. }) && plan.outputs.path(part).exists() {
                continue;
            }
            let segments = stock.segments.get(&part).map_or(&[][..], Vec::as_slice);
            let file =
                ResultFile { plan, part, segments, is_final: !plan.awaits_retry(part), run_record, attached };
            if has_progressed && reason(true).is_some()
                || !file.write(|has_stepped| reason(has_stepped).is_some())?
            {
                return Ok(reason(true).map(str::to_owned));
            }
            has_progressed = true;
        }
        Ok(None)
    }
}
