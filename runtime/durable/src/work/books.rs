//! What one rank notes of the tasks that its workers meet.

use std::collections::BTreeSet;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use spidercube::{Books, Bytes, Failure, Record, TaskFailure, World};

use super::Shared;
use crate::Store;
use crate::digest::UNKNOWN;
use crate::identity::library_difference;
use crate::ledger::Ledger;
use crate::libraries::Libraries;
use crate::set_aside::{self, Clerk, Failed, Failures};
use crate::store::{Plan, Stock};

/// A rank keeps the traceback and output of this many failures, and of others the cause.
const MOST_KEPT_IN_FULL: usize = 100;

/// The tasks that workers have met in this run.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Intake {
    /// Those that need a result, or are set aside.
    pub taken: Ledger,
    /// Those that an earlier run has done.
    pub skipped: u64,
}

impl Intake {
    pub fn add(&mut self, other: &Self) {
        self.taken.add(&other.taken);
        self.skipped += other.skipped;
    }
}

#[derive(Default)]
pub(crate) struct Notes {
    pub taken: Ledger,
    failures: Failures,
    /// Those that the [`Clerk`] has yet to hear of.
    untold: Failures,
    /// Stored when the run closes, once all ranks know which results are stand-ins.
    stand_ins: Vec<Record>,
    stood_in: BTreeSet<u64>,
}

impl Books for Shared {
    fn admit(&self, key: u64, task: &[u8]) -> Result<Option<u64>, Failure> {
        let (key, digest) = (self.plan.placed(key.into())?, self.digester.of(task));
        if let Some(saved) = self.done.digest(key)? {
            if saved != digest && saved != UNKNOWN {
                return Err(Failure::bad_input(format!(
                    "the task with key {key} differs from the one whose result is saved; make it as before, \
                     `ignore` the columns that may differ, or {} to start again",
                    self.how_to_discard()
                )));
            }
            self.skipped.fetch_add(1, Relaxed);
            return Ok(None);
        }
        let is_set_aside = self.plan.set_aside.contains_key(&key);
        if let Some(stand_in) = self.stand_in.as_ref().filter(|_| is_set_aside) {
            let mut notes = self.notes();
            notes.taken.count(key);
            notes
                .stand_ins
                .push(stand_in(&Record(Bytes::copy_from_slice(task)), &(&self.plan.set_aside[&key]).into()));
        }
        Ok((!is_set_aside).then_some(digest))
    }

    fn note_code(&self, process: u32) -> Result<(), Failure> {
        let Some(known) = &self.libraries else { return Ok(()) };
        let (mut known, folder) = (known.lock().expect("noting does not panic"), &self.plan.folder);
        let new = Libraries::loaded_by(process, &known);
        if new.is_empty() {
            return Ok(());
        }
        // The opening could not compare those.
        if let Some(name) = new.changed_since(&known.moved()) {
            let (difference, how) = (library_difference(name), self.how_to_discard());
            return Err(Failure::bad_input(format!("{difference}; undo that, or {how} to start again")));
        }
        folder.add_libraries(&new)?;
        known.add(new);
        Ok(())
    }

    fn makes_all_tasks(&self) -> bool {
        !self.was_asked.load(Relaxed)
    }

    fn finish(&self, keys: &mut dyn Iterator<Item = u64>) {
        let mut notes = self.notes();
        keys.for_each(|key| notes.taken.count(key.wrapping_add(self.plan.first_key)));
    }

    fn set_aside(&self, key: u64, task: Option<Record>, failure: &TaskFailure) -> Result<(), Failure> {
        let (key, mut notes) = (self.plan.placed(key.into())?, self.notes());
        if let Some((stand_in, task)) = self.stand_in.as_ref().zip(task) {
            notes.stand_ins.push(stand_in(&task, failure));
            notes.stood_in.insert(key);
        }
        let kept = match notes.failures.len() < MOST_KEPT_IN_FULL {
            true => Failed::from(failure),
            false => Failed { cause: failure.cause.clone(), ..Failed::default() },
        };
        // Without its evidence the next run could not make its stand-in, and had better try it again.
        if kept.evidence.is_some() == failure.evidence.is_some() {
            notes.untold.insert(key, kept.clone());
        }
        notes.failures.insert(key, Failed { evidence: None, ..kept });
        Ok(())
    }

    fn news(&self) -> Option<Vec<u8>> {
        let untold = Some(std::mem::take(&mut self.notes().untold)).filter(|untold| !untold.is_empty())?;
        postcard::to_stdvec(&untold).ok()
    }

    fn hear(&self, news: &[u8]) {
        let Plan { folder, set_aside, .. } = &self.plan;
        let mut clerk = self.clerk.lock().expect("hearing does not panic");
        let clerk = clerk.get_or_insert_with(|| Clerk::start(folder.clone(), Failures::clone(set_aside)));
        clerk.add(postcard::from_bytes(news).expect("ranks with one protocol version encode alike"));
    }
}

impl Shared {
    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().expect("noting does not panic")
    }

    /// Saves which tasks this run has set aside, and their stand-ins unless the next run makes those
    /// again. Gives the keys of the ones that have none. *Collective.*
    pub(super) fn save_failures(&self, world: &World, stores_stand_ins: bool) -> Result<Ledger, Failure> {
        drop(self.clerk.lock().expect("hearing does not panic").take());
        let (own, stand_ins) = {
            let Notes { failures, stand_ins, stood_in, .. } = &mut *self.notes();
            ((std::mem::take(failures), std::mem::take(stood_in)), std::mem::take(stand_ins))
        };
        let (new, stood_in) = world.combine(own, |sum, (failures, keys)| {
            sum.0.extend(failures);
            sum.1.extend(keys);
        })?;
        let mut unanswered = Ledger::default();
        new.keys().filter(|key| !stood_in.contains(key)).for_each(|&key| unanswered.count(key));
        if !new.is_empty() {
            self.plan.set_aside.add_last(new);
            world.once(self.peers[0] == world.rank(), || {
                set_aside::write(&self.plan.folder, &self.plan.set_aside)
            })?;
        }
        world.agree(if stores_stand_ins && !stand_ins.is_empty() {
            self.store_stand_ins(&stand_ins)
        } else {
            Ok(())
        })?;
        Ok(unanswered)
    }

    fn store_stand_ins(&self, rows: &[Record]) -> Result<(), Failure> {
        let (stock, ledger) = Store::run(&self.plan, Stock::default(), |store| store.add(rows))?;
        let mut stored = self.stored.lock().expect("storing does not panic");
        let stored = stored.get_or_insert_with(|| (self.own_inheritance(), Ledger::default()));
        stored.0.append(stock);
        stored.1.add(&ledger);
        Ok(())
    }
}
