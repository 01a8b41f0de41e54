//! Checks durable work against its job, and recovers what earlier runs have done.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use spidercube::{Failure, Job, Row, StopSignals, Table, World};
use spidercube_files::{Claim, RealDisk};

use super::debugging::chosen_task;
use super::{Shared, Work};
use crate::done::Done;
use crate::folder::Folder;
use crate::identity::{Identity, Input};
use crate::inheritance::{Inheritance, verify};
use crate::libraries::Libraries;
use crate::options::RETRY_VARIABLE;
use crate::parts::Outputs;
use crate::recovery::{Found, Recovery};
use crate::{Durable, Keys, LaunchNotes, Parts, Start, paths, warn};

impl Durable {
    /// Claims the output and finds what earlier runs have done. *Collective.*
    ///
    /// Both tables have the integer column `key`. The consumer of `results`, or of several the one
    /// called `writer`, gets its code from [`Work::run`].
    pub fn open<T: Row, R: Row>(
        mut self,
        world: &World,
        job: &Job<'_>,
        tasks: Table<T>,
        results: Table<R>,
        key: &str,
    ) -> Result<Work<T, R>, Failure> {
        if self.start == Start::Resume && std::env::var_os(RETRY_VARIABLE).is_some_and(|value| value == "1") {
            self.start = Start::Retry;
        }
        let (signals, opened) = (StopSignals::catch(), Instant::now());
        let (arguments_count, layout) =
            (self.settings.is_empty() && self.input_settings.is_empty(), job.layout());
        let tables = [job.name_of(tasks)?, job.name_of(results)?];
        let assignment = layout.assign(world.hosts()).map_err(Failure::from);
        let shape =
            world.agree(assignment.and_then(|assignment| self.shape(layout, &assignment, tables, key)))?;
        let only = world.first(world.agree(chosen_task())?)?;
        let peers = world.peers()?;
        let place = peers.partition_point(|&peer| peer < world.rank());
        // Any other host that looked for the output would remember it as missing.
        let folder: OsString = world.once(place == 0, || {
            Ok(Folder::of(Arc::new(RealDisk), &self.output, matches!(self.parts, Parts::PerInput(_)))
                .place()
                .into())
        })?;
        let folder = Folder(spidercube_files::Folder::new(Arc::new(RealDisk), folder));
        let mut claim = None;
        let (found, time_left) = world.once(place == 0, || {
            let (time_left, found);
            time_left = self.time_limit.left();
            let notes = LaunchNotes::inherited();
            if notes.as_ref().is_some_and(|notes| notes.was_opened(&self.output)) {
                self.start = Start::Resume;
            }
            let lead = || self.lead(&folder, self.build_name(layout, arguments_count), only.is_some());
            (found, claim) = notes.map_or_else(lead, |notes| notes.around(&self.output, lead))?;
            Ok((found, time_left))
        })?;

        let mut plan = shape.plan(&self, &folder, &found, world.rank());
        let share = found.segments.chunks(found.segments.len().div_ceil(peers.len()).max(1)).nth(place);
        let sound = world.all(&world.agree(verify(&plan, share.unwrap_or_default()))?)?.concat();
        let mut inherited = world.once(place == 0, || Inheritance::settle(&plan, &found, sound))?;
        inherited.apply_to(&mut plan);
        if let Some(key) = only {
            inherited.index.unlisted = Keys::from_iter([0..=u64::MAX]);
            inherited.index.unlisted.remove(key..=key);
        }
        let shared = Shared {
            done: world.agree(Done::open(&plan.folder, inherited.index))?,
            libraries: (self.build.is_none() && plan.run > 0)
                .then(|| plan.job.identity.libraries.clone().into()),
            plan,
            tasks: tasks.records(),
            results: results.records(),
            task_table: tables[0].to_owned(),
            key: key.to_owned(),
            digester: shape.digester,
            inputs: self.inputs,
            stand_in: self.stand_in,
            only,
            notes: Mutex::default(),
            clerk: Mutex::default(),
            skipped: 0.into(),
            was_asked: false.into(),
            accumulates: self.accumulates,
            is_opaque: inherited.is_opaque,
            due_column: shape.due,
            deadline: time_left.and_then(|left| opened.checked_add(left)),
            peers,
            writer: shape.writer,
            inherited: inherited.stock,
            stored: Mutex::default(),
            possession: Mutex::new(Some((claim, signals))),
        };
        Ok(Work { shared: Arc::new(shared), rows: PhantomData })
    }

    /// What the leading rank does alone.
    fn lead(
        &self,
        folder: &Folder,
        build: String,
        is_debugging: bool,
    ) -> Result<(Found, Option<Claim>), Failure> {
        let outputs = &Outputs::new(self.output.clone(), self.parts.clone());
        let recovery = Recovery { options: self, outputs, folder };
        let inputs = self.inputs.iter().map(|path| Input::of(path)).collect();
        let loaded = || Libraries::loaded_by(std::process::id(), &Libraries::default());
        let libraries = self.build.is_none().then(loaded).unwrap_or_default();
        let identity = Identity { build, libraries, inputs, ..Identity::default() };
        let new = recovery.new_job(identity, SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64);
        if is_debugging {
            return Ok((Found::nothing(new), None));
        }
        paths::check(outputs, folder, &self.inputs)?;
        if let Some(input) = new.identity.inputs.iter().find(|input| !input.is_readable()) {
            warn(format_args!("the input {} cannot be read, so it is recorded as missing", input.path));
        }
        recovery.lead(new, Claim::kept_alive)
    }
}
