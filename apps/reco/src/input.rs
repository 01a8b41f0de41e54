//! What every rank knows about the input files. The ranks share the work of opening them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use spidercube::{Failure, World};
use spidercube_durable::Parts;
use spidercube_events::RawReader;
use spidercube_tracking::Detector;

/// A message lists this many unreadable files.
const MOST_LISTED: usize = 100;

/// The raw files of a job.
#[derive(Clone, Default)]
pub struct Input {
    /// In order.
    pub files: Vec<PathBuf>,
    /// The position of each file's first event, and then the number of events.
    pub starts: Vec<u64>,
    /// Why each file that has been given no events cannot be read.
    pub unreadable: Vec<String>,
    /// Whether such files are left out, instead of failing the job.
    pub skips_unreadable: bool,
    /// Whether each file has a result of its own.
    pub per_input: bool,
}

impl Input {
    /// Counts the events of its files, and gives their detector. *Collective.*
    pub fn survey(mut self, world: &World, true_hits: bool) -> Result<(Self, Detector), Failure> {
        let peers = world.peers()?;
        let place = peers.partition_point(|&peer| peer < world.rank());
        let share =
            self.files.chunks(self.files.len().div_ceil(peers.len()).max(1)).nth(place).unwrap_or_default();
        // Each file's events, and which of the few detectors it has.
        let mut detectors: Vec<Detector> = Vec::new();
        let mut open = |path: &PathBuf| {
            let reader = RawReader::open(path, true_hits).map_err(|error| error.to_string())?;
            let known = detectors.iter().position(|known| known == reader.detector());
            detectors.extend(known.is_none().then(|| reader.detector().clone()));
            Ok((reader.event_count(), known.unwrap_or(detectors.len() - 1)))
        };
        let opened: Vec<Result<(u64, usize), String>> = share.iter().map(&mut open).collect();
        let first = share.iter().zip(&opened).find(|(_, opened)| opened.is_ok());
        let own = first.map(|(path, _)| (path.display().to_string(), detectors[0].to_bytes()));
        let first = world.first(own.clone())?;
        let detector = match &first {
            Some(_) if first == own => Some(detectors[0].clone()),
            first => first.as_ref().map(|(_, bytes)| Detector::from_bytes(bytes)).transpose()?,
        };
        let counts = share.iter().zip(opened).map(|(path, opened)| match (opened?, &first) {
            ((_, own), Some((first, _))) if Some(&detectors[own]) != detector.as_ref() => {
                Err(format!("{}: its detector or field differs from that of {first}", path.display()))
            }
            ((events, _), _) => Ok(events),
        });
        let mut seen = BTreeSet::new();
        if let Some(again) = self.files.iter().find(|&path| !seen.insert(path)).filter(|_| place == 0) {
            log::warn!("{} is given more than once, and so are its events", again.display());
        }
        self.starts = vec![0];
        let counts: Vec<_> = world.all(&counts.collect::<Vec<_>>())?.into_iter().flatten().collect();
        let files = counts.len();
        for (path, count) in std::mem::take(&mut self.files).into_iter().zip(counts) {
            // An empty result of its own would pass for a finished one, and all of a folder for an input.
            if count.is_ok() || !self.per_input && !path.is_dir() {
                self.files.push(path);
                self.starts.push(self.events() + count.as_ref().unwrap_or(&0));
            }
            self.unreadable.extend(count.err());
        }
        match detector {
            Some(detector) if self.skips_unreadable || self.unreadable.is_empty() => Ok((self, detector)),
            _ => Err(Failure::bad_input(self.complaint(files))),
        }
    }

    fn complaint(&self, files: usize) -> String {
        let count = self.unreadable.len();
        let list = self.unreadable[..count.min(MOST_LISTED)].join("\n  ");
        let hint = if count < files { "; --skip-unreadable leaves them out" } else { "" };
        match files {
            0 => "no input file is given".to_owned(),
            1 => list,
            _ => format!("{count} of {files} inputs cannot be used{hint}\n  {list}"),
        }
    }

    /// The events of all files.
    pub fn events(&self) -> u64 {
        self.starts.last().copied().unwrap_or(0)
    }

    /// The number of the file that holds the event at `position`.
    pub fn file_of(&self, position: u64) -> usize {
        self.starts.partition_point(|&start| start <= position).saturating_sub(1)
    }

    /// Its number among the inputs of that event's result file.
    pub(crate) fn file_in_result(&self, position: u64) -> u32 {
        if self.per_input { 0 } else { self.file_of(position) as u32 }
    }

    pub(crate) fn parts(&self) -> Result<Parts, Failure> {
        if !self.per_input {
            return Ok(Parts::OneOf(self.events()));
        }
        let mut names = BTreeMap::new();
        let parts = self.files.iter().zip(self.starts.windows(2)).map(|(path, events)| {
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            match names.insert(name.clone(), path) {
                Some(other) => Err(Failure::bad_input(format!(
                    "{} and {} would have results of the same name; rename one, or link to it by another name",
                    other.display(),
                    path.display()
                ))),
                None => Ok((name, events[1] - events[0])),
            }
        });
        Ok(Parts::PerInput(parts.collect::<Result<_, _>>()?))
    }
}
