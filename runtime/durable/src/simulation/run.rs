//! One run of a job on the simulated disk. Its ranks take their steps in turn, on one thread.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::prelude::*;
use spidercube::{Failure, Record};
use spidercube_disk_sim::Simulation;
use spidercube_files::Disk;

use super::model::{Model, Request};
use super::team::{InTurn, PAGE_BYTES};
use crate::digest::UNKNOWN;
use crate::done::Done;
use crate::finishing::Finishing;
use crate::folder::{Attached, Folder};
use crate::identity::Identity;
use crate::inheritance::{Inheritance, verify};
use crate::parts::Outputs;
use crate::recovery::Recovery;
use crate::set_aside::{self, Failed, Failures};
use crate::store::{Batch, Keeper, Pace, Plan, Stock, Writer};
use crate::{Parts, Start};

pub(super) enum Ending {
    Stopped,
    /// With these keys set aside.
    Finished(BTreeSet<u64>),
}

/// What the runs of a seed know of each other.
#[derive(Default)]
pub(super) struct History {
    /// By version of the program: the keys whose commit has been reported, and that nothing has since
    /// had a right to discard.
    pub committed: BTreeMap<u64, BTreeSet<u64>>,
    /// How many forced runs have begun and ended, each of which may discard all.
    pub discards: u64,
    pub forced_runs: u64,
    /// Whether the half-merged file may have been damaged, or have lost a write.
    pub may_spoil_merge: bool,
    /// How many steps several writers have taken together.
    pub shared_steps: u64,
}

pub(super) struct Run<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub simulation: &'a Simulation,
    pub history: &'a Mutex<History>,
    pub random: RefCell<SmallRng>,
}

impl Run<'_> {
    fn chance(&self, chance: f64) -> bool {
        self.random.borrow_mut().random_bool(chance)
    }

    pub fn history(&self) -> std::sync::MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn run(&self, disk: Arc<dyn Disk>) -> Result<Ending, Failure> {
        let is_forced = u64::from(self.request.start == Start::Force);
        let note = |change: fn(u64, u64) -> u64| {
            let mut history = self.history();
            history.committed.retain(|_, _| is_forced == 0);
            (history.discards, history.forced_runs) =
                (history.discards + is_forced, change(history.forced_runs, is_forced));
        };
        note(|runs, own| runs + own);
        let mut has_discarded = false;
        let ending = self.steps(disk, &mut || {
            note(|runs, own| runs - own);
            has_discarded = true;
        });
        if !has_discarded {
            note(|runs, own| runs - own);
        }
        ending
    }

    fn steps(&self, disk: Arc<dyn Disk>, has_led: &mut dyn FnMut()) -> Result<Ending, Failure> {
        let (Self { model, request, .. }, started) = (self, disk.nonce());
        let (options, shape) = model.options(request);
        let folder = &Folder::of(disk, &options.output, matches!(options.parts, Parts::PerInput(_)));
        let recovery = Recovery {
            options: &options,
            outputs: &Outputs::new(options.output.clone(), options.parts.clone()),
            folder,
        };
        let identity = Identity { inputs: model.inputs(request), ..Identity::default() };
        let (committed, discards) = {
            let history = self.history();
            (
                history.committed.get(&request.version).cloned().filter(|_| history.forced_runs == 0),
                history.discards,
            )
        };
        let (found, mut claim) = recovery.lead(recovery.new_job(identity, started), |claim| claim)?;
        has_led();
        let pace = || Pace {
            commit_every: Duration::from_millis(30),
            fan_in: model.fan_in,
            step_bytes: 400,
            block_bytes: 150,
            share_bytes: 300,
            page_bytes: PAGE_BYTES,
        };
        let mut plans = Vec::from_iter(
            (0..request.ranks)
                .map(|rank| Plan { pace: pace(), ..shape.plan(&options, folder, &found, rank) }),
        );
        let inherited = Inheritance::settle(&plans[0], &found, verify(&plans[0], &found.segments)?)?;
        let told = postcard::to_stdvec(&inherited)?;
        for plan in &mut plans {
            postcard::from_bytes::<Inheritance>(&told)?.apply_to(plan);
        }
        let done = Done::open(&plans[0].folder, inherited.index)?;
        if let Some(claim) = &claim {
            claim.folder().confirm()?;
            self.simulation.note_claim(folder.disk());
        }
        let checked = committed.iter().flatten().filter(|_| self.history().discards == discards);
        if let Some(key) = checked.copied().find(|&key| request.keys.contains(&key) && !done.contains(key)) {
            panic!("key {key} was committed, and has been lost");
        }
        let discards = self.history().discards;

        let mut tasks = Vec::new();
        for &key in &request.keys {
            let digest = shape.digester.of(&model.task(key, request.version).0);
            match done.digest(key)? {
                Some(saved) => assert!(
                    saved == digest || saved == UNKNOWN && model.may_lack_digest(key),
                    "key {key} has another digest"
                ),
                None => tasks.extend((!plans[0].set_aside.contains_key(&key)).then_some((key, digest))),
            }
        }
        if claim.is_none() {
            // The folder could not be made, so a first commit would fail.
            return if tasks.is_empty() {
                Ok(Ending::Finished(BTreeSet::new()))
            } else {
                Err(Failure::new("it is not writable"))
            };
        }
        tasks.shuffle(&mut self.random.borrow_mut());
        let fails = |key: &u64| request.has_bad_tasks && model.is_bad(*key);
        let failures = Failures::from_iter(
            tasks.extract_if(.., |(key, _)| fails(key)).map(|(key, _)| (key, Failed::default())),
        );

        let own = |plan: &Plan| {
            let mut stock = Stock { segments: inherited.stock.segments.clone(), ..Stock::default() };
            stock.segments.retain(|part, _| plan.keeper_of(*part) == plan.rank);
            stock
        };
        let is_closing = AtomicBool::new(false);
        let writers =
            plans.iter().map(|plan| Writer::new(plan, &own(plan))).collect::<Result<Vec<_>, _>>()?;
        let keepers = writers.iter().map(|writer| Keeper::new(writer, own(writer.plan), &is_closing));
        let mut keepers = keepers.collect::<Result<Vec<_>, _>>()?;
        let commit = |writer: &Writer<'_>, rows: &[(u64, u64, Record)]| -> Result<_, Failure> {
            let mut batch = Batch::default();
            rows.iter().try_for_each(|(key, digest, row)| batch.add(writer.plan, *key, *digest, &row.0))?;
            writer.commit(&mut batch)
        };
        while !tasks.is_empty() {
            let (count, rank) = {
                let mut random = self.random.borrow_mut();
                (random.random_range(1..=tasks.len().min(6)), random.random_range(0..writers.len()))
            };
            let rows = Vec::from_iter(
                tasks.drain(..count).map(|(key, digest)| (key, digest, model.result(key, request.version))),
            );
            let segments = commit(&writers[rank], &rows)?;
            if let history = &mut *self.history()
                && (history.discards, history.forced_runs) == (discards, 0)
            {
                history
                    .committed
                    .entry(request.version)
                    .or_default()
                    .extend(rows.iter().map(|(key, ..)| key));
            }
            keepers[rank].accept(segments)?;
            claim.iter_mut().for_each(|claim| claim.beat());
            if !failures.is_empty() && self.chance(0.2) {
                let told = failures.iter().filter(|_| self.chance(0.5)).chain(&*plans[0].set_aside);
                let told = told.map(|(&key, failed)| (key, failed.clone())).collect();
                set_aside::write(&plans[0].folder, &told)?;
            }
            if self.chance(request.stops) {
                return Ok(Ending::Stopped);
            }
        }

        let mut stock = Stock {
            finished: inherited.stock.finished.clone(),
            base: inherited.stock.base.clone(),
            ..Stock::default()
        };
        keepers.into_iter().for_each(|keeper| stock.append(keeper.stock));
        if !failures.is_empty() {
            plans.iter().for_each(|plan| plan.set_aside.add_last(failures.clone()));
            set_aside::write(&plans[0].folder, &plans[0].set_aside)?;
        }
        let lacks_stand_in = |key: &&u64| model.has_stand_ins && !done.contains(**key);
        let stand_ins = Vec::from_iter(
            plans[0].set_aside.keys().filter(lacks_stand_in).map(|&key| (key, UNKNOWN, model.stand_in(key))),
        );
        commit(&writers[0], &stand_ins)?.into_iter().for_each(|segment| stock.add(segment));

        // Those of version 1, or of a run with other datasets, lack these.
        let segments = stock.segments.values_mut().flatten();
        segments.filter(|_| self.chance(0.2)).for_each(|segment| segment.running_sums.clear());

        let leader = Finishing { plan: &plans[0], stock: &stock };
        let attached = &Attached::default();
        let due = leader.begin(attached)?;
        let team = InTurn { run: self, disk: folder.disk() };
        if !leader.merge(&team, &due, (None, attached), &|_| self.chance(request.stops))? {
            return Ok(Ending::Stopped);
        }
        leader.end()?;
        Ok(Ending::Finished(plans[0].set_aside.keys().copied().collect()))
    }
}
