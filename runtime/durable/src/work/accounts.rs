//! Checks that every task has its result, and every result its task.

use std::sync::atomic::Ordering::Relaxed;

use spidercube::{Failure, Summary, World};

use super::Shared;
use super::books::Intake;
use crate::ledger::Ledger;
use crate::store::Stock;
use crate::warn;

const ONE_EACH: &str = " (each task needs one, and `keep` can leave some out of the file)";

/// Those of all ranks together.
#[derive(Default)]
pub(super) struct Accounts {
    /// What the writers have on disk.
    pub stock: Stock,
    pub intake: Intake,
    /// The keys that this run has stored.
    stored: Ledger,
    /// How many it has set aside without a stand-in, which count as stored.
    unanswered: u64,
    was_asked: bool,
}

impl Shared {
    /// *Collective.*
    pub(super) fn gather_accounts(&self, world: &World, unanswered: Ledger) -> Result<Accounts, Failure> {
        let own = self.stored.lock().expect("storing does not panic").take();
        let own = (
            own.unwrap_or_else(|| (self.own_inheritance(), Ledger::default())),
            Intake { taken: self.notes().taken.clone(), skipped: self.skipped.load(Relaxed) },
            self.was_asked.load(Relaxed),
        );
        let ((stock, stored), intake, was_asked) =
            world.combine(own, |sum, ((stock, stored), intake, was_asked)| {
                sum.0.0.append(stock);
                sum.0.1.add(&stored);
                sum.1.add(&intake);
                sum.2 |= was_asked;
            })?;
        let mut accounts = Accounts {
            unanswered: unanswered.count,
            stored: unanswered,
            intake,
            was_asked,
            ..Accounts::default()
        };
        accounts.stock.finished.clone_from(&self.inherited.finished);
        accounts.stock.base.clone_from(&self.inherited.base);
        accounts.stock.append(stock);
        accounts.stored.add(&stored);
        Ok(accounts)
    }

    pub(super) fn check_results(
        &self,
        accounts: &Accounts,
        summary: Option<&Summary>,
    ) -> Result<(), Failure> {
        let Accounts { stock, intake: Intake { taken, .. }, stored, .. } = accounts;
        let left =
            summary.and_then(|summary| summary.table(&self.task_table)).map_or(0, |table| table.rows_left);
        let unanswered =
            if self.stand_in.is_some() { accounts.unanswered } else { self.plan.set_aside.len() as u64 };
        let (answered, expected) = (stock.totals().keys + unanswered, self.plan.outputs.total_keys());
        let (missing, surplus) = (taken.surplus(stored), stored.surplus(taken));
        // A missing result is missed again by a rerun, but one too many would pass as saved.
        if surplus.is_some() || taken != stored && stored.count >= taken.count {
            let which = surplus.map_or("a key".to_owned(), |key| format!("key {key}"));
            let also =
                missing.map(|key| format!(", and the task with key {key} got none")).unwrap_or_default();
            return Err(self.plan.fault(
                surplus,
                format!("{which} has two results, or a result and no task{also}{ONE_EACH}"),
            ));
        }
        let problem = match expected {
            _ if left > 0 => {
                format!("the workers ended with {left} tasks still in table `{}`", self.task_table)
            }
            _ if taken != stored => {
                let which = missing.map_or("a task".to_owned(), |key| format!("the task with key {key}"));
                let more = taken.count - stored.count - 1;
                let more = if more > 0 { format!(", nor did {more} more") } else { String::new() };
                format!("{which} got no result{more}{ONE_EACH}")
            }
            Some(expected) if answered != expected => {
                format!("only {answered} of {expected} tasks were made")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(format!("{problem}; the other results are saved")))
    }

    /// A generator that never asks what is done makes every task again, unless the job has changed.
    pub(super) fn check_tasks(&self, accounts: &Accounts) -> Result<(), Failure> {
        let (saved, made_again) = (self.inherited.totals().keys, accounts.intake.skipped);
        let (base, output) = (self.inherited.base.as_ref(), self.plan.outputs.output.display());
        let has_more_inputs = base.is_some_and(|base| base.inputs < self.inputs.len());
        let is_grown = !accounts.stock.segments.is_empty() || !self.plan.set_aside.is_empty();
        let problem = if self.is_opaque && !accounts.was_asked && made_again != saved {
            format!(
                "{output} has {saved} results, and this run made {made_again} tasks, but it does not list its keys and so cannot grow"
            )
        } else if made_again < saved && !accounts.was_asked && !self.accumulates {
            format!(
                "earlier runs saved {saved} results, but this run made only {made_again} of their tasks; make them all in every run"
            )
        } else if has_more_inputs && !is_grown && self.plan.outputs.total_keys().is_none() {
            format!(
                "{output} was made from fewer inputs, and the added ones bring no new task; leave them out"
            )
        } else {
            if self.is_opaque && accounts.was_asked {
                warn(format_args!("{output} does not list its keys, so every key counts as done"));
            }
            return Ok(());
        };
        Err(Failure::bad_input(format!("{problem}, or {} to start again", self.how_to_discard())))
    }

    pub(super) fn how_to_discard(&self) -> String {
        let (output, folder) = (self.plan.outputs.output.display(), self.plan.folder.place().display());
        match (&self.inherited.base, self.inherited.segments.is_empty()) {
            (None, _) => format!("remove {folder}"),
            (Some(base), true) if !base.is_in_folder => format!("remove {output}"),
            _ => format!("remove {output} and {folder}"),
        }
    }
}
