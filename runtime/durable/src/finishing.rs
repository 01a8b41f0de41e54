//! The steps from a job's last commit to its result files.

use std::collections::BTreeSet;

use spidercube::Failure;

use crate::folder::{Attached, JOB, JobFile, Stage};
use crate::store::{Plan, ResultFile, Stock};

/// All that the writers have on disk, once every task is done.
pub(crate) struct Finishing<'a> {
    pub plan: &'a Plan,
    pub stock: &'a Stock,
}

impl<'a> Finishing<'a> {
    fn file(&self, part: u64, run_record: Option<&'a str>, attached: &'a Attached) -> ResultFile<'a> {
        let segments = self.stock.segments.get(&part).map_or(&[][..], Vec::as_slice);
        ResultFile { plan: self.plan, part, base: self.stock.base.as_ref(), segments, run_record, attached }
    }

    fn enter(&self, stage: Stage) -> Result<(), Failure> {
        let is_retrying = self.plan.job.is_retrying && !matches!(stage, Stage::Finished { .. });
        self.plan.folder.write(JOB, &JobFile { stage, is_retrying, ..self.plan.job.clone() })
    }

    /// On the leading rank: gives the parts whose files are still to be made.
    pub fn begin(&self, attached: &'a Attached) -> Result<Vec<u64>, Failure> {
        let Self { plan, stock } = self;
        if plan.job.stage == Stage::Working {
            self.enter(Stage::Merging { keys: stock.totals().keys })?;
        }
        let parts: BTreeSet<u64> = plan.outputs.fixed().chain(stock.segments.keys().copied()).collect();
        let mut due = Vec::new();
        for part in parts.into_iter().filter(|part| !stock.finished.contains_key(part)) {
            due.extend((!self.file(part, None, attached).is_current()?).then_some(part));
        }
        Ok(due)
    }

    /// On each writer: merges those of the `due` parts that it keeps, and says whether it has got
    /// through them. `should_stop` is told whether there has been progress.
    pub fn merge(
        &self,
        due: &[u64],
        (run_record, attached): (Option<&'a str>, &'a Attached),
        should_stop: impl Fn(bool) -> bool,
    ) -> Result<bool, Failure> {
        for (merged, &part) in
            due.iter().filter(|&&part| self.plan.keeper_of(part) == self.plan.rank).enumerate()
        {
            let file = self.file(part, run_record, attached);
            if merged > 0 && should_stop(true) || !file.merge(&should_stop)? {
                return Ok(false);
            }
            // Several files are published one by one, so that the disk need not hold them all twice.
            if self.plan.outputs.are_several() {
                file.publish()?;
            }
        }
        Ok(true)
    }

    /// On the leading rank, once all are merged. Its own host thus never takes the output for missing.
    pub fn end(&self, due: &[u64], attached: &'a Attached) -> Result<(), Failure> {
        let Plan { folder, outputs, set_aside, .. } = self.plan;
        due.iter()
            .filter(|_| !outputs.are_several())
            .try_for_each(|&part| self.file(part, None, attached).publish())?;
        // Its host has found the others' files missing, and the program may want to read them.
        outputs
            .fixed()
            .filter(|_| outputs.are_several())
            .for_each(|part| _ = folder.disk().size(&outputs.path(part)));
        if set_aside.is_empty() || outputs.are_live() {
            return folder.clear();
        }
        self.enter(Stage::Finished { keys: self.stock.totals().keys })
    }
}
