//! The tracker on a caller's arrays, with no MPI job and no event files.
#![forbid(unsafe_code)]

mod hits;

use std::path::Path;

use spidercube_tracking::{Detector, RawEvent, RawTrack, RecoEvent, Reconstructor, Settings, status};

pub use hits::{Hits, ranges};

/// The built-in detector of this name or the one in this file, in a uniform field if one is given.
pub fn detector(name_or_path: &Path, tesla: Option<f64>) -> Result<Detector, String> {
    let detector = spidercube_events::load_detector(name_or_path).map_err(|error| error.to_string())?;
    let Some(tesla) = tesla else { return Ok(detector) };
    detector.with_field(tesla).map_err(|error| error.to_string())
}

/// Finds and fits the tracks of one detector. Any number of threads may share it.
pub struct Tracker {
    detector: Detector,
    finding: Reconstructor,
    /// Takes its hit lists from the caller.
    fitting: Reconstructor,
}

impl Tracker {
    /// One whose fit assumes the particle called `mass`.
    pub fn new(detector: &Detector, mass: &str) -> Result<Self, String> {
        let mass = mass.parse().map_err(|error| format!("{error}"))?;
        let with = |true_hits| {
            Reconstructor::new(detector, Settings { mass, true_hits, ..Settings::default() })
                .map_err(|error| error.to_string())
        };
        Ok(Self { detector: detector.clone(), finding: with(false)?, fitting: with(true)? })
    }

    /// Its detector.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// What the command gives for these events.
    pub fn reconstruct(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        self.finding.reconstruct(events)
    }

    /// The hit numbers of each track of each event, or the event's status.
    ///
    /// Candidates that the command would drop after their fit are left out here, so that
    /// [`fit`](Self::fit) turns these lists into the command's tracks.
    pub fn find(&self, events: &[RawEvent]) -> Vec<Result<Vec<Vec<u32>>, u32>> {
        let found = self.finding.find(events);
        let mut fitted = self.finding.fit(&all_tracks(&found)).into_iter();
        let mut confirmed = |tracks: Vec<RawTrack>| {
            let kept = tracks.iter().zip(&mut fitted).filter(|(_, fit)| fit.is_track());
            kept.map(|(track, _)| track.hit_numbers().collect()).collect()
        };
        found.into_iter().map(|tracks| tracks.map(&mut confirmed)).collect()
    }

    /// Fits the lists in each event's `true_hits`. Beside each result is the list of each of its tracks,
    /// since a list with too few hits gives none.
    pub fn fit(&self, events: &[RawEvent]) -> Vec<(RecoEvent, Vec<usize>)> {
        let lists = self.fitting.find(events);
        let fitted = self.fitting.fit(&all_tracks(&lists));
        let mut rest = &fitted[..];
        let result = |(event, lists): (&RawEvent, &Result<Vec<RawTrack>, u32>)| {
            let (status, count) =
                lists.as_ref().map_or_else(|&why| (why, 0), |lists| (status::OK, lists.len()));
            let tracks = rest.split_off(..count).unwrap_or_default();
            let sources = (0..count).filter(|&list| tracks[list].is_track()).collect();
            (self.fitting.assemble(event, status, tracks), sources)
        };
        events.iter().zip(&lists).map(result).collect()
    }
}

fn all_tracks(events: &[Result<Vec<RawTrack>, u32>]) -> Vec<RawTrack> {
    events.iter().flatten().flatten().cloned().collect()
}
