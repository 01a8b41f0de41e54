//! Checks that every task has its result, and every result its task.

use std::sync::atomic::Ordering::Relaxed;

use spidercube::{Failure, Summary, World};

use super::Shared;
use super::books::Intake;
use crate::store::{Ledger, Stock};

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
            Intake { taken: self.notes().taken, skipped: self.skipped.load(Relaxed) },
            self.was_asked.load(Relaxed),
        );
        let mut accounts =
            Accounts { stored: unanswered, unanswered: unanswered.count, ..Accounts::default() };
        accounts.stock.finished.clone_from(&self.inherited.finished);
        for ((stock, stored), intake, was_asked) in world.all(&own)? {
            accounts.stock.append(stock);
            accounts.stored.add(stored);
            accounts.intake.add(intake);
            accounts.was_asked |= was_asked;
        }
        Ok(accounts)
    }

    pub(super) fn check_results(
        &self,
        accounts: &Accounts,
        summary: Option<&Summary>,
    ) -> Result<(), Failure> {
        let &Accounts { ref stock, intake: Intake { taken, .. }, stored, .. } = accounts;
        let left =
            summary.and_then(|summary| summary.table(&self.task_table)).map_or(0, |table| table.rows_left);
        let unanswered =
            if self.stand_in.is_some() { accounts.unanswered } else { self.plan.set_aside.len() as u64 };
        let (answered, expected) = (stock.totals().keys + unanswered, self.plan.outputs.total_keys());
        let problem = match expected {
            _ if left > 0 => {
                format!("the workers ended with {left} tasks still in table `{}`", self.task_table)
            }
            _ if taken.count == stored.count + 1 => {
                format!("the task with key {} got no result{ONE_EACH}", taken.sum.wrapping_sub(stored.sum))
            }
            _ if taken.count != stored.count => {
                format!(
                    "{} tasks were taken from the work, and got {} results{ONE_EACH}",
                    taken.count, stored.count
                )
            }
            _ if taken != stored => "the results do not have the keys of their tasks".to_owned(),
            Some(expected) if answered != expected => {
                format!("only {answered} of {expected} tasks were made")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(format!("{problem}; the other results are saved")))
    }

    /// A generator that never asks what is done makes every task again, unless the job has changed.
    pub(super) fn check_for_strays(&self, accounts: &Accounts) -> Result<(), Failure> {
        let (saved, made_again) = (self.inherited.totals().keys, accounts.intake.skipped);
        if accounts.was_asked || made_again >= saved {
            return Ok(());
        }
        Err(Failure::bad_input(format!(
            "earlier runs saved {saved} results, but this run made only {made_again} of their tasks; \
             make the same tasks in every run, or remove {} to start again",
            self.plan.folder.0.display()
        )))
    }
}
