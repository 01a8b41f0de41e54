//! The steps from a job's last commit to its result files.

use std::collections::BTreeSet;

use spidercube::Failure;

use crate::folder::{Attached, JOB, JobFile, Stage};
use crate::store::{Alone, Plan, ResultFile, Stock, Team};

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

    /// On every rank: makes the files of the `due` parts, and says whether it has got through them.
    /// `should_stop` is told whether there has been progress.
    pub fn merge(
        &self,
        team: &impl Team,
        due: &[u64],
        (run_record, attached): (Option<&'a str>, &'a Attached),
        should_stop: &dyn Fn(bool) -> bool,
    ) -> Result<bool, Failure> {
        let file = |part| self.file(part, run_record, attached);
        if let &[part] = due
            && file(part).writers(team) > 1
        {
            return file(part).make(team, should_stop);
        }
        // Several files are dealt out whole. Each is published at once, so the disk need not hold all twice.
        let writers = team.writers().min(due.len());
        let make_own = |writer| {
            for (made, &part) in due.iter().skip(writer).step_by(writers).enumerate() {
                if made > 0 && should_stop(true) || !file(part).make(&Alone, should_stop)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        Ok(!team.each(writers, make_own)?.contains(&false))
    }

    /// On the leading rank, once all are made.
    pub fn end(&self) -> Result<(), Failure> {
        let Plan { folder, outputs, set_aside, .. } = self.plan;
        // Its host has found the files missing, and the program may want to read them.
        outputs.fixed().for_each(|part| _ = folder.disk().size(&outputs.path(part)));
        if set_aside.is_empty() || outputs.are_live() {
            return folder.clear();
        }
        self.enter(Stage::Finished { keys: self.stock.totals().keys })
    }
}
