//! Finds out what earlier runs have left, and whether this one may go on from it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::check_output;

use crate::claim::Claim;
use crate::folder::{Folder, HELD, JOB, JobFile, PARTIAL, SEGMENT, STATUS, Stage, leading_number};
use crate::identity::{Identity, Input};
use crate::options::RETRY_VARIABLE;
use crate::parts::Outputs;
use crate::set_aside::{self, Failures};
use crate::store::Stamp;
use crate::{Durable, Parts, Start, Totals, cannot, file_failure, warn};

/// What the leading rank finds, and tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    pub job: JobFile,
    /// 0 if the result is complete, and there is no work folder.
    pub run: u64,
    pub finished: BTreeMap<u64, Totals>,
    pub segments: Vec<String>,
    pub set_aside: Failures,
}

pub(crate) struct Recovery<'a> {
    pub options: &'a Durable,
    pub outputs: &'a Outputs,
    pub folder: &'a Folder,
}

impl Recovery<'_> {
    /// Claims the work folder, unless the result is complete.
    pub fn lead(&self, build: String, is_debugging: bool) -> Result<(Found, Option<Claim>), Failure> {
        let Durable { start, inputs, settings, .. } = self.options;
        let identity = Identity {
            build,
            earlier_builds: Vec::new(),
            settings: settings.clone(),
            inputs: inputs.iter().map(|path| Input::of(path)).collect(),
        };
        let started = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
        let new = JobFile {
            identity,
            started,
            replaces: *start == Start::Force,
            is_retrying: false,
            stage: Stage::Working,
        };
        let without_folder =
            |job, finished| Found { job, run: 0, finished, segments: Vec::new(), set_aside: Failures::new() };
        if is_debugging {
            return Ok((without_folder(new, BTreeMap::new()), None));
        }
        self.check_paths()?;
        if let Some(input) = new.identity.inputs.iter().find(|input| !input.is_readable()) {
            warn(format_args!("the input {} cannot be read, so it is recorded as missing", input.path));
        }
        if !self.folder.0.exists() {
            let finished = self.finished_parts(&new)?;
            if !self.outputs.are_live() && self.outputs.fixed().all(|part| finished.contains_key(&part)) {
                self.say_complete();
                let job = JobFile {
                    stage: Stage::Finished { keys: finished.values().map(|totals| totals.keys).sum() },
                    ..new
                };
                return Ok((without_folder(job, finished), None));
            }
        }
        let claim = Claim::take(self.folder)?;
        let earlier = self.earlier_job(&new)?;
        let is_new = earlier.is_none();
        let mut job = earlier.unwrap_or(new);
        let finished = self.finished_parts(&job)?;
        if is_new {
            self.clear()?;
        }
        let mut set_aside = set_aside::read(self.folder)?;
        if *start == Start::Retry && !job.is_retrying && !set_aside.is_empty() {
            (job.stage, job.is_retrying) = (Stage::Working, true);
            set_aside.clear();
        }
        if matches!(job.stage, Stage::Finished { .. }) && !self.outputs.are_live() {
            self.say_complete();
        }
        if self.outputs.are_live() {
            job.stage = Stage::Working;
            // No task comes again, though its key may.
            set_aside.clear();
        }
        // On a full disk, this makes the room for the rest.
        self.folder.remove_all(PARTIAL)?;
        self.folder.write(JOB, &job)?;
        set_aside::write(self.folder, &set_aside)?;
        self.folder.remove_all(HELD)?;
        self.folder.remove(STATUS)?;
        let mut segments = self.folder.list(SEGMENT)?;
        segments.sort_by_key(|name| leading_number(name));
        Ok((Found { job, run: claim.run, finished, segments, set_aside }, Some(claim)))
    }

    fn say_complete(&self) {
        warn(format_args!("{} is complete, so no task is run", self.outputs.output.display()));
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

    fn check_paths(&self) -> Result<(), Failure> {
        let output = &self.outputs.output;
        if matches!(self.outputs.parts, Parts::PerInput(_)) && !output.is_dir() {
            std::fs::create_dir(output)
                .map_err(|error| Failure::bad_input(cannot("make the folder", output, error)))?;
        }
        // Inodes tell thousands of outputs from thousands of inputs in one pass.
        let inode = |path: &std::path::Path| {
            use std::os::unix::fs::MetadataExt;
            path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
        };
        let inputs: BTreeMap<_, _> =
            self.options.inputs.iter().filter_map(|path| Some((inode(path)?, path.clone()))).collect();
        let beside = std::path::Path::new(".").join(self.folder.0.with_file_name(""));
        let beside = beside.canonicalize().unwrap_or_default();
        if let Some(input) = beside.ancestors().find_map(|folder| inputs.get(&inode(folder)?)) {
            return Err(Failure::bad_input(format!(
                "{}: the output would change the input folder {}; put it elsewhere, or name the files",
                output.display(),
                input.display()
            )));
        }
        for path in self.outputs.candidates()?.into_iter().map(|part| self.outputs.path(part)) {
            let same = inode(&path).and_then(|inode| inputs.get(&inode));
            check_output(&path, true, same.map_or(&[], std::slice::from_ref)).map_err(file_failure)?;
        }
        Ok(())
    }

    /// The job to go on with. Work that has saved nothing stands in nobody's way.
    fn earlier_job(&self, new: &JobFile) -> Result<Option<JobFile>, Failure> {
        let (start, place) = (self.options.start, self.folder.0.display());
        if start == Start::Force {
            return Ok(None);
        }
        let refuse = |message: String| match self.folder.list(SEGMENT)?.is_empty() {
            true => Ok(None),
            false => Err(Failure::bad_input(message)),
        };
        let or_again = format!("or {} to start again", self.how_to_discard("that folder"));
        let Some(earlier) = self.folder.read::<JobFile>(JOB)? else {
            return refuse(format!("{place} has lost its {JOB}; restore it, {or_again}"));
        };
        match (new.identity.difference(&earlier.identity), self.other_build(&new.identity, &earlier.identity))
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
                let mut identity = Identity {
                    earlier_builds: earlier.identity.earlier_builds.clone(),
                    ..new.identity.clone()
                };
                if let Some(difference) = identity.build_difference(&earlier.identity) {
                    warn(format_args!("{difference}, and a retry keeps the results so far"));
                    identity.earlier_builds.push(earlier.identity.build.clone());
                }
                Ok(Some(JobFile { identity, ..earlier }))
            }
        }
    }

    fn other_build(&self, now: &Identity, earlier: &Identity) -> Option<String> {
        now.build_difference(earlier).filter(|_| self.options.start != Start::Retry)
    }

    /// The parts whose files need no more work. Any other file that exists must be one to replace.
    fn finished_parts(&self, job: &JobFile) -> Result<BTreeMap<u64, Totals>, Failure> {
        let mut finished = BTreeMap::new();
        for part in self.outputs.candidates()? {
            let path = self.outputs.path(part);
            let refuse = |cause: &str| {
                let how = self.how_to_discard("it");
                Err(Failure::bad_input(format!("{}: {cause}; to make it anew, {how}", path.display())))
            };
            if !path.exists() {
                continue;
            }
            let stamp = match Stamp::read(&path) {
                Some(stamp) if stamp.job == job.started => stamp,
                _ if job.replaces => continue,
                _ if self.options.start == Start::Fresh => return refuse("the output exists"),
                None => return refuse("the output exists, and is no result of this job"),
                Some(stamp) => {
                    let own = self.outputs.identity(part, &job.identity);
                    // An unfinished file is replaced, and each live run adds files of its own.
                    let is_kept = stamp.is_final && !self.outputs.are_live();
                    if let Some(difference) = own.difference(&stamp.identity) {
                        return refuse(&format!("this is the result of another job: {difference}"));
                    }
                    if let Some(difference) = self.other_build(&own, &stamp.identity).filter(|_| is_kept) {
                        return refuse(&format!(
                            "{difference}; {} if this result still holds",
                            self.how_to("retry")
                        ));
                    }
                    stamp
                }
            };
            finished.extend(stamp.is_final.then_some((part, stamp.totals)));
        }
        Ok(finished)
    }

    fn clear(&self) -> Result<(), Failure> {
        self.folder.clear()?;
        // The new job may make fewer numbered files than the one that it replaces.
        if self.options.start == Start::Force && matches!(self.outputs.parts, Parts::Live(_)) {
            let paths = self.outputs.candidates()?.into_iter().map(|part| self.outputs.path(part));
            for path in paths.filter(|path| Stamp::read(path).is_some()) {
                std::fs::remove_file(&path).map_err(|error| cannot("remove", &path, error))?;
            }
        }
        Ok(())
    }
}
