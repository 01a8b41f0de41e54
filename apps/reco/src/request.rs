//! What a job is asked to do, and what it did.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use spidercube::{Failure, Layout, Predicate};
use spidercube_durable::{Start, TimeLimit};
use spidercube_tracking::{BeamPosition, Detector, Reconstructor, Settings, status};

use crate::result_row::unpacked;
use crate::{Pace, Rate};

/// Where raw events come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// Raw files of one detector.
    Files {
        /// In the order of the result.
        paths: Vec<PathBuf>,
        /// The output is a folder, with a result of the same name for each.
        per_input: bool,
        /// Leave out what cannot be read, instead of failing.
        skip_unreadable: bool,
        /// Let events arrive at this rate, instead of as fast as they are taken.
        rate: Option<Rate>,
    },
    /// Another program of the job inserts them.
    Live {
        /// The detector that they are of.
        detector: Detector,
        /// A result file is finished after this many.
        events_per_file: NonZeroU64,
    },
}

/// What to reconstruct, and how.
#[derive(Clone, Debug)]
pub struct Request {
    /// The events.
    pub source: Source,
    /// The result file.
    pub output: PathBuf,
    /// What to do about earlier runs.
    pub start: Start,
    /// When to stop without a signal.
    pub time_limit: TimeLimit,
    /// Where the roles and tables live.
    pub layout: Layout,
    /// The threads of each worker and fitter, or `None` for the cores that its rank has to itself.
    pub threads: Option<usize>,
    /// The physics.
    pub settings: Settings,
    /// The centre of the beam in mm, in place of the detector's.
    pub beam: Option<[f64; 3]>,
    /// Which events to write, by their [columns](crate::result_columns).
    pub keep: Predicate,
    /// A file of calibration sets.
    pub calibration: Option<PathBuf>,
}

impl Request {
    pub(crate) fn reconstructor(&self, detector: &Detector) -> Result<Reconstructor, Failure> {
        let detector = self.beam.map_or(Ok(detector.clone()), |centre| detector.with_beam(centre));
        let detector = detector.map_err(Failure::bad_input)?;
        if !self.settings.true_hits {
            detector.check_finding().map_err(Failure::bad_input)?;
        }
        Reconstructor::new(&detector, self.settings).map_err(Failure::bad_input)
    }
}

/// What a run did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its events, by status too, and whether it is finished.
    pub work: spidercube_durable::Outcome,
    /// The tracks of the kept events.
    pub tracks: u64,
    /// Where the beam was measured to be, unless it was given or agrees with the origin.
    pub beam: Option<BeamPosition>,
    /// Why each input that was left out could not be read.
    pub skipped: Vec<String>,
    /// How it met a rate, on the rank that has the run's record.
    pub pace: Option<Pace>,
}

/// The hits of all events, kept or not.
#[derive(Clone, Copy, Debug)]
pub struct HitCounts {
    /// Those that were read.
    pub all: u64,
    /// Those on at least one track.
    pub on_tracks: u64,
    /// Those that were stray or repeated.
    pub dropped: u64,
}

impl Outcome {
    /// How many events failed with each status.
    pub fn failures(&self) -> BTreeMap<u32, u64> {
        let mut failures = BTreeMap::new();
        for ((why, _), events) in self.counts().filter(|&((why, _), _)| why != status::OK) {
            *failures.entry(why).or_default() += events;
        }
        failures
    }

    /// How many events have this one of the [`spidercube_tracking::event_flags`].
    pub fn flagged(&self, flag: u32) -> u64 {
        self.counts().filter(|((_, flags), _)| flags & flag != 0).map(|(_, events)| events).sum()
    }

    /// None for a result of the first format version, which does not count them.
    pub fn hits(&self) -> Option<HitCounts> {
        let sum = |column: &str| self.work.totals.sums.get(column).copied();
        Some(HitCounts {
            all: sum("nhits")?,
            on_tracks: sum("hits_on_tracks")?,
            dropped: sum("dropped_hits")?,
        })
    }

    /// Fails if the work is unfinished, or if every event failed: then the input or calibration is the wrong one.
    pub fn check(&self) -> Result<(), Failure> {
        self.work.check()?;
        let failures = self.failures();
        let all_failed = failures.values().sum::<u64>() == self.work.totals.keys;
        match failures.into_iter().max_by_key(|&(_, events)| events).filter(|_| all_failed) {
            Some((why, _)) => Err(Failure::bad_input(format!(
                "every event failed; the commonest are events {}",
                status::describe(why)
            ))),
            None => Ok(()),
        }
    }

    fn counts(&self) -> impl Iterator<Item = ((u32, u32), u64)> {
        self.work.totals.counts.iter().map(|(&counted, &events)| (unpacked(counted), events))
    }
}
