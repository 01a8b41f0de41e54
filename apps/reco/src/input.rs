//! What every rank knows about the input files. Only one rank opens them all.

use std::path::PathBuf;

use spidercube::{Failure, World};
use spidercube_events::RawReader;
use spidercube_tracking::Detector;

use crate::file_failure;

pub(crate) struct Input {
    pub files: Vec<PathBuf>,
    pub detector: Detector,
    /// The position of each file's first event, and then the number of events.
    pub starts: Vec<u64>,
}

impl Input {
    pub fn survey(world: &World, files: &[PathBuf], true_hits: bool) -> Result<Self, Failure> {
        let surveyed = (world.rank() == 0).then(|| RawReader::survey(files, true_hits).map_err(file_failure));
        let surveyed = world.agree(surveyed.transpose())?;
        let to_share = surveyed.as_ref().map(|(detector, counts)| (detector.to_bytes(), counts.clone()));
        let (bytes, counts) = world.first(to_share)?.expect("rank 0 has surveyed them");
        let detector = surveyed.map_or_else(|| Detector::from_bytes(&bytes), |(detector, _)| Ok(detector))?;
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        Ok(Self { files: files.to_vec(), detector, starts: [0].into_iter().chain(ends).collect() })
    }

    pub fn events(&self) -> u64 {
        self.starts[self.files.len()]
    }

    /// The number of the file that holds the event at `position`.
    pub fn file_of(&self, position: u64) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }
}
