//! Finds out what earlier runs have left, and whether this one may go on from it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use spidercube::{Failure, World};
use spidercube_files::check_output;

use crate::blame::Strikes;
use crate::claim::Claim;
use crate::folder::{Folder, HELD, JOB, JobFile, PARTIAL, SEGMENT, STATUS, STRIKES, Stage, leading_number};
use crate::identity::{Identity, Input, this_build};
use crate::parts::Outputs;
use crate::store::{ReadError, Segment, SegmentReader, Stamp, Stock, put_away};
use crate::{Durable, Keys, Parts, Start, Totals, cannot, file_failure};

const OR_FORCE: &str = "or give --force to start again";

/// What the leading rank finds, and tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    pub job: JobFile,
    /// 0 if the result is complete, and there is no work folder.
    pub run: u64,
    pub finished: BTreeMap<u64, Totals>,
    pub segments: Vec<String>,
    pub strikes: Strikes,
}

pub(crate) struct Recovery<'a> {
    pub options: &'a Durable,
    pub outputs: &'a Outputs,
    pub folder: &'a Folder,
}

impl Recovery<'_> {
    /// Claims the work folder, unless the result is complete.
    pub fn lead(&self) -> Result<(Found, Option<Claim>), Failure> {
        let Durable { start, inputs, settings, build, .. } = self.options;
        let identity = Identity {
            build: build.clone().unwrap_or_else(|| this_build().to_owned()),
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
        self.check_paths()?;
        if !self.folder.0.exists() {
            let finished = self.finished_parts(&new)?;
            if !self.outputs.are_live() && self.outputs.fixed().all(|part| finished.contains_key(&part)) {
                let job = JobFile {
                    stage: Stage::Finished { keys: finished.values().map(|totals| totals.keys).sum() },
                    ..new
                };
                return Ok((
                    Found { job, run: 0, finished, segments: Vec::new(), strikes: Strikes::default() },
                    None,
                ));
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
        let (mut strikes, findings) = Strikes::judge(self.folder)?;
        findings.iter().for_each(|finding| log::warn!("in the last run, {finding}"));
        if *start == Start::Retry && !job.is_retrying && !strikes.set_aside().is_empty() {
            (job.stage, job.is_retrying) = (Stage::Working, true);
            strikes.suspects.values_mut().for_each(|suspect| *suspect = Default::default());
        }
        if self.outputs.are_live() {
            job.stage = Stage::Working;
            // No task comes again, though its key may.
            strikes.suspects.clear();
        }
        // On a full disk, this makes the room for the rest.
        self.folder.remove_all(PARTIAL)?;
        self.folder.write(JOB, &job)?;
        if !strikes.suspects.is_empty() {
            self.folder.write(STRIKES, &strikes)?;
        }
        self.folder.remove_all(HELD)?;
        self.folder.remove(STATUS)?;
        let mut segments = self.folder.list(SEGMENT)?;
        segments.sort_by_key(|name| leading_number(name));
        Ok((Found { job, run: claim.run, finished, segments, strikes }, Some(claim)))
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
        let Some(earlier) = self.folder.read::<JobFile>(JOB)? else {
            return refuse(format!("{place} has lost its {JOB}; restore it, {OR_FORCE}"));
        };
        let other_build =
            || new.identity.build_difference(&earlier.identity).filter(|_| start != Start::Retry);
        match new.identity.difference(&earlier.identity).or_else(other_build) {
            _ if start == Start::Fresh => refuse(format!(
                "{place} holds the work of an earlier run; give --resume to go on with it, {OR_FORCE}"
            )),
            Some(difference) => {
                refuse(format!("cannot resume the work in {place}: {difference}; undo that, {OR_FORCE}"))
            }
            None => Ok(Some(JobFile { identity: new.identity.clone(), ..earlier })),
        }
    }

    /// The parts whose files need no more work. Any other file that exists must be one to replace.
    fn finished_parts(&self, job: &JobFile) -> Result<BTreeMap<u64, Totals>, Failure> {
        let mut finished = BTreeMap::new();
        for part in self.outputs.candidates()? {
            let path = self.outputs.path(part);
            let refuse = |cause: &str| {
                Err(Failure::bad_input(format!("{}: {cause}; give --force to replace it", path.display())))
            };
            if !path.exists() {
                continue;
            }
            let stamp = match Stamp::read(&path) {
                Some(stamp) if stamp.job == job.started => stamp,
                _ if job.replaces => continue,
                _ if self.options.start == Start::Fresh => return refuse("the output exists"),
                None => return refuse("the output exists, and is no result of this job"),
                Some(stamp) => match self.outputs.identity(part, &job.identity).difference(&stamp.identity) {
                    Some(difference) => {
                        return refuse(&format!("this is the result of another job: {difference}"));
                    }

                    None => stamp,
                },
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

/// Segments that have been read through.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Verified {
    pub stock: Stock,
    pub keys: Keys,
    /// Those of them whose results are stand-ins.
    pub stood_in: Keys,
}

impl Found {
    /// Reads every segment, with the work shared among `peers`. *Collective.*
    pub fn verify(&self, world: &World, peers: &[u32], folder: &Folder) -> Result<Verified, Failure> {
        if self.segments.is_empty() {
            return Ok(Verified::default());
        }
        // Neighbours in the order of keys fill each other's gaps, which keeps the sets small.
        let place = peers.partition_point(|&peer| peer < world.rank());
        let share =
            self.segments.chunks(self.segments.len().div_ceil(peers.len())).nth(place).unwrap_or_default();
        let (mut all, mut overlaps) = (Verified::default(), false);
        for share in world.all(&world.agree(self.verify_share(folder, share))?)? {
            overlaps |= share.keys.iter().any(|run| all.keys.overlaps(run));
            all.keys.extend(share.keys);
            all.stood_in.extend(share.stood_in);
            all.stock.append(share.stock);
        }
        if !overlaps {
            return Ok(all);
        }
        let sound: Vec<String> =
            all.stock.segments.into_values().flatten().map(|segment| segment.name).collect();
        world.once(place == 0, || self.verify_share(folder, &sound))
    }

    /// A crash during compaction leaves a key in two segments, and the larger one stays.
    fn verify_share(&self, folder: &Folder, names: &[String]) -> Result<Verified, Failure> {
        let mut verified = Verified::default();
        let mut names: Vec<&String> = names.iter().collect();
        names.sort_by_cached_key(|name| {
            std::cmp::Reverse(SegmentReader::describe(folder, name).map_or(0, |segment| segment.totals.keys))
        });
        for name in names {
            match self.read_through(folder, name) {
                Ok((segment, _)) if self.finished.contains_key(&segment.part) => folder.remove(name)?,
                Ok((segment, keys))
                    if keys.iter().any(|run| verified.keys.overlaps(run)) || self.is_outdated(&segment) =>
                {
                    folder.remove(name)?;
                }
                Ok((segment, keys)) => {
                    verified.stood_in.extend(keys.iter().filter(|_| segment.stands_in).cloned());
                    verified.keys.extend(keys);
                    verified.stock.add(segment);
                }
                Err(ReadError::Damaged(_, cause)) => {
                    log::warn!(
                        "{} is damaged ({cause}), so its rows are done again",
                        folder.path(name).display()
                    );
                    put_away(folder, name)?;
                }
                Err(ReadError::Other(failure)) => return Err(failure),
            }
        }
        Ok(verified)
    }

    /// Stand-ins go once their rows are to be tried again.
    fn is_outdated(&self, segment: &Segment) -> bool {
        segment.stands_in
            && !self.strikes.suspects.get(&segment.first_key).is_some_and(|suspect| suspect.is_set_aside)
    }

    fn read_through(&self, folder: &Folder, name: &str) -> Result<(Segment, Keys), ReadError> {
        let segment = SegmentReader::describe(folder, name)?;
        if segment.job != self.job.started {
            return Err(ReadError::Damaged(name.to_owned(), "it belongs to another job"));
        }
        let (mut reader, mut runs) =
            (SegmentReader::new(folder, name, segment.bytes), Vec::<(u64, u64)>::new());
        while reader.advance()? {
            match runs.last_mut() {
                Some((_, last)) if last.checked_add(1) == Some(reader.key) => *last = reader.key,
                _ => runs.push((reader.key, reader.key)),
            }
        }
        Ok((segment, runs.into_iter().map(|(first, last)| first..=last).collect()))
    }
}
