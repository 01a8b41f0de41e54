//! What a job is asked to do, and what it did.

use std::num::NonZeroU64;
use std::path::PathBuf;

use spidercube::{Layout, Predicate};
use spidercube_durable::{Start, TimeLimit};
use spidercube_tracking::{Detector, Settings};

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
    /// Which events to write, by their [columns](crate::result_columns).
    pub keep: Predicate,
    /// A file of calibration sets.
    pub calibration: Option<PathBuf>,
}

/// What a run did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its events, by status too, and whether it is finished.
    pub work: spidercube_durable::Outcome,
    /// The tracks of the kept events.
    pub tracks: u64,
    /// Why each input that was left out could not be read.
    pub skipped: Vec<String>,
    /// How it met a rate, on the rank that has the run's record.
    pub pace: Option<Pace>,
}
