//! Finds out what earlier runs have left, and whether this one may go on from it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Claim, folder_of, has_extension, leading_number};

use crate::folder::{BASE, FAULT, Folder, HELD, JOB, JobFile, LIBRARIES, PARTIAL, SEGMENT, STATUS, Stage};
use crate::identity::Identity;
use crate::options::RETRY_VARIABLE;
use crate::parts::Outputs;
use crate::set_aside::{self, Failures};
use crate::store::{Base, Fault, Stamp};
use crate::{Durable, Start, Totals, cannot, warn};

/// What the leading rank finds, and tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    pub job: JobFile,
    /// The number of this run and the name of its claim, unless it has no use for a work folder.
    pub claim: Option<(u64, String)>,
    pub finished: BTreeMap<u64, Totals>,
    pub base: Option<Base>,
    pub segments: Vec<String>,
    pub set_aside: Failures,
    /// What a retry is to undo.
    pub fault: Option<Fault>,
}

impl Found {
    pub fn nothing(job: JobFile) -> Self {
        let (finished, segments, set_aside) = Default::default();
        Self { job, claim: None, finished, base: None, segments, set_aside, fault: None }
    }
}

pub(crate) struct Recovery<'a> {
    pub options: &'a Durable,
    pub outputs: &'a Outputs,
    pub folder: &'a Folder,
}

impl Recovery<'_> {
    /// The job that this run is, unless it goes on with an earlier one.
    pub fn new_job(&self, mut identity: Identity, started: u64) -> JobFile {
        let Durable { start, settings, input_settings, .. } = self.options;
        identity.settings.clone_from(settings);
        identity
            .settings
            .extend(input_settings.iter().map(|(name, value)| (name.clone(), value(identity.inputs.len()))));
        JobFile {
            identity,
            started,
            replaces: *start == Start::Force,
            is_retrying: false,
            stage: Stage::Working,
        }
    }

    /// Claims the work folder, unless the result is known to be complete.
    pub fn lead(
        &self,
        new: JobFile,
        keep_alive: fn(Claim) -> Claim,
    ) -> Result<(Found, Option<Claim>), Failure> {
        let (disk, place) = (self.folder.disk(), self.folder.place());
        let mut complete = None;
        if !disk.exists(place).map_err(|error| cannot("read", place, error))? {
            let mut found = self.with_results(new.clone(), false)?;
            let keys = found
                .finished
                .values()
                .chain(found.base.iter().map(|base| &base.totals))
                .map(|totals| totals.keys)
                .sum();
            let has_base = found.base.as_ref().is_some_and(|base| base.inputs == new.identity.inputs.len());
            if has_base
                || !self.outputs.are_live()
                    && self.outputs.fixed().all(|part| found.finished.contains_key(&part))
            {
                found.job.stage = Stage::Finished { keys };
                match self.outputs.total_keys() {
                    Some(total) if total == keys => return Ok((found, None)),
                    Some(_) => {}
                    None => complete = Some(found),
                }
            }
        }
        match (Claim::take(self.folder, Some(JOB)).map(keep_alive), complete) {
            (Ok(claim), _) => {
                let folder = &Folder(claim.folder().clone());
                let found = Recovery { folder, ..*self }.recover(new)?;
                Ok((Found { claim: Some((claim.run(), claim.name().to_owned())), ..found }, Some(claim)))
            }
            // A result that may only be read can still be seen to be complete.
            (Err(spidercube_files::Error::BadInput(_)), Some(found))
                if matches!(disk.exists(place), Ok(false)) =>
            {
                Ok((found, None))
            }
            (Err(error), _) => Err(Failure::from(error)),
        }
    }

    fn recover(&self, new: JobFile) -> Result<Found, Failure> {
        let (folder, is_retry) = (self.folder, self.options.start == Start::Retry);
        let earlier = self.earlier_job(&new)?;
        let is_new = earlier.is_none();
        let mut found = self.with_results(earlier.unwrap_or(new), !is_new)?;
        if is_new {
            self.clear()?;
        }
        found.fault = folder.read(FAULT)?;
        if let Some(Fault { message, .. }) = found.fault.as_ref().filter(|_| !is_retry) {
            let (retry, again) =
                (self.how_to("retry"), self.how_to_discard(&folder.place().display().to_string()));
            return Err(Failure::new(format!(
                "in an earlier run, {message}\nMend the program and {retry} to redo what is in doubt, or {again} to start again."
            )));
        }
        let (job, mut set_aside) = (&mut found.job, set_aside::read(folder)?);
        if is_retry && !job.is_retrying && !set_aside.is_empty() {
            (job.stage, job.is_retrying) = (Stage::Working, true);
            set_aside.clear();
        }
        if self.outputs.are_live() {
            job.stage = Stage::Working;
            // No task comes again, though its key may.
            set_aside.clear();
        }
        // On a full disk, this makes the room for the rest.
        folder.remove_all(&[PARTIAL, HELD, STATUS])?;
        // The rows get their chance before the job says that they have had it.
        set_aside::write(folder, &set_aside)?;
        folder.write(JOB, job)?;
        folder.remove_all(&[LIBRARIES])?;
        let mut segments = folder.list(SEGMENT)?;
        segments.sort_by_key(|name| leading_number(name));
        Ok(Found { segments, set_aside, ..found })
    }

    fn how_to(&self, start: &str) -> String {
        match start {
            _ if self.options.has_flags => format!("give --{start}"),
            "retry" => format!("run it with {RETRY_VARIABLE}=1"),
            _ => format!("set `start` to {start}"),
        }
    }

    /// A `start` of force that stays in a program's source would discard the work of every run.
    fn how_to_discard(&self, what: &str) -> String {
        if self.options.has_flags { self.how_to("force") } else { format!("remove {what}") }
    }

    /// The job to go on with. Work that has saved nothing stands in nobody's way.
    fn earlier_job(&self, new: &JobFile) -> Result<Option<JobFile>, Failure> {
        let (start, place) = (self.options.start, self.folder.place().display());
        if start == Start::Force {
            return Ok(None);
        }
        let has_saved = self.folder.names()?.iter().any(|name| has_extension(name, SEGMENT) || name == BASE);
        let refuse = |message: String| if has_saved { Err(Failure::bad_input(message)) } else { Ok(None) };
        let or_again = format!("or {} to start again", self.how_to_discard("that folder"));
        let mut earlier = match self.folder.read::<JobFile>(JOB) {
            Ok(Some(earlier)) => earlier,
            Ok(None) => return refuse(format!("{place} has lost its {JOB}; restore it, {or_again}")),
            Err(unusable) if unusable.status == Failure::BAD_INPUT => return refuse(unusable.message),
            Err(failure) => return Err(failure),
        };
        let mut identity = new.identity.clone();
        earlier.identity.libraries.add(self.folder.libraries()?);
        identity.libraries.expect(&earlier.identity.libraries);
        match (self.difference(&identity, &earlier.identity), self.other_build(&identity, &earlier.identity))
        {
            _ if start == Start::Fresh => refuse(format!(
                "{place} holds the work of an earlier run; {} to go on with it, {or_again}",
                self.how_to("resume")
            )),
            (Some(difference), _) => {
                refuse(format!("cannot resume the work in {place}: {difference}; undo that, {or_again}"))
            }
            (None, Some(difference)) => refuse(format!(
                "cannot resume the work in {place}: {difference}; {} if its results still hold, {or_again}",
                self.how_to("retry")
            )),
            (None, None) => {
                inherit(&mut identity, &earlier.identity);
                Ok(Some(JobFile { identity, ..earlier }))
            }
        }
    }

    /// Settings are compared as they would be without the inputs that have been added.
    fn difference(&self, now: &Identity, earlier: &Identity) -> Option<String> {
        let mut now = now.clone();
        for (name, value) in
            self.options.input_settings.iter().filter(|_| earlier.inputs.len() < now.inputs.len())
        {
            now.settings.insert(name.clone(), value(earlier.inputs.len()));
        }
        now.difference(earlier)
    }

    /// A retry accepts any, and what it has accepted stays so.
    fn other_build(&self, now: &Identity, earlier: &Identity) -> Option<String> {
        let is_accepted =
            self.options.start == Start::Retry || now.earlier_builds.contains(&earlier.whole_build());
        now.build_difference(earlier).filter(|_| !is_accepted)
    }

    /// Finds the finished results of a job. Any other output that exists must be one to replace.
    fn with_results(&self, job: JobFile, is_resumed: bool) -> Result<Found, Failure> {
        let (disk, mut found) = (self.folder.disk(), Found::nothing(job));
        for part in self.outputs.candidates(disk)? {
            match self.finished_result(&mut found.job, part, &self.outputs.path(part))? {
                Some(stamp) if self.outputs.are_several() => found.finished.extend([(part, stamp.totals)]),
                stamp => found.base = stamp.map(|stamp| Base::of(stamp, false)),
            }
        }
        if is_resumed && found.base.is_none() && !self.outputs.are_several() {
            found.base = Stamp::read(disk, &self.folder.path(BASE))?.map(|stamp| Base::of(stamp, true));
        }
        match (&found.base, self.outputs.total_keys()) {
            (Some(base), Some(total)) if base.totals.keys > total => Err(Failure::bad_input(format!(
                "{}: this result has {} rows, and the job has only {total}; to make it anew, {}",
                self.outputs.output.display(),
                base.totals.keys,
                self.how_to_discard("it")
            ))),
            _ => Ok(found),
        }
    }

    fn finished_result(&self, job: &mut JobFile, part: u64, path: &Path) -> Result<Option<Stamp>, Failure> {
        let refuse = |cause: &str| {
            let how = self.how_to_discard("it");
            Err(Failure::bad_input(format!("{}: {cause}; to make it anew, {how}", path.display())))
        };
        if !self.folder.disk().exists(path).map_err(|error| cannot("read", path, error))? {
            return Ok(None);
        }
        let stamp = match Stamp::read(self.folder.disk(), path) {
            Ok(Some(stamp)) if stamp.job == job.started => stamp,
            Ok(_) | Err(Failure { status: Failure::BAD_INPUT, .. }) if job.replaces => return Ok(None),
            Err(failure) => return Err(failure),
            _ if self.options.start == Start::Fresh => return refuse("the output exists"),
            Ok(None) => return refuse("the output exists, and is no result of this job"),
            Ok(Some(stamp)) => {
                job.identity.libraries.expect(&stamp.identity.libraries);
                let own = self.outputs.identity(part, &job.identity);
                if let Some(difference) = self.difference(&own, &stamp.identity) {
                    return refuse(&format!("this is the result of another job: {difference}"));
                }
                // An unfinished file is replaced, and each live run adds files of its own.
                if stamp.is_final && !self.outputs.are_live() {
                    if let Some(difference) = self.other_build(&own, &stamp.identity) {
                        return refuse(&format!(
                            "{difference}; {} if this result still holds",
                            self.how_to("retry")
                        ));
                    }
                    job.identity.inherit(&stamp.identity);
                }
                stamp
            }
        };
        Ok(Some(stamp).filter(|stamp| stamp.is_final))
    }

    fn clear(&self) -> Result<(), Failure> {
        let disk = self.folder.disk();
        self.folder.clear()?;
        // The new job may make fewer numbered files than the one that it replaces.
        if self.options.start == Start::Force && self.outputs.are_live() {
            for path in self.outputs.candidates(disk)?.into_iter().map(|part| self.outputs.path(part)) {
                if Stamp::read(disk, &path)?.is_some() {
                    self.folder.remove_path(&path)?;
                }
            }
            let beside = folder_of(&self.outputs.output);
            disk.sync_folder(beside).map_err(|error| cannot("write", beside, error))?;
        }
        Ok(())
    }
}

fn inherit(identity: &mut Identity, earlier: &Identity) {
    if let Some(difference) = identity.build_difference(earlier) {
        warn(format_args!("{difference}, and a retry keeps the results so far"));
    }
    identity.inherit(earlier);
}
