//! The tracker on a caller's arrays, with no MPI job and no event files.

mod float_environment;
mod hits;

use std::path::Path;
use std::sync::Arc;

use spidercube_tracking::{
    BeamSurvey, Detector, FittedTrack, Hypotheses, RawEvent, RawTrack, RecoEvent, Reconstructor, Remarks,
    Settings, status,
};

pub use float_environment::with_default_floats;
pub use hits::{Hits, ranges};

/// The built-in detector of this name or the one in this file, in a uniform field if one is given.
pub fn detector(name_or_path: &Path, tesla: Option<f64>) -> Result<Detector, String> {
    with_default_floats(|| {
        let detector = spidercube_events::load_detector(name_or_path).map_err(|error| error.to_string())?;
        let Some(tesla) = tesla else { return Ok(detector) };
        detector.with_field(tesla).map_err(|error| error.to_string())
    })
}

/// Finds and fits the tracks of one detector. Any number of threads may share it.
///
/// Unless the beam is settled, each call measures it from its own events, as the command does from a file's.
pub struct Tracker {
    detector: Detector,
    mass: Hypotheses,
    finding: Arc<Reconstructor>,
    /// Takes its hit lists from the caller.
    fitting: Arc<Reconstructor>,
    beam_is_settled: bool,
}

impl Tracker {
    /// One that fits each track as the particles that `mass` names.
    pub fn new(detector: &Detector, mass: &str) -> Result<Self, String> {
        Self::build(detector, mass.parse().map_err(|error| format!("{error}"))?)
    }

    fn build(detector: &Detector, mass: Hypotheses) -> Result<Self, String> {
        with_default_floats(|| detector.check_finding()).map_err(|error| error.to_string())?;
        let with = |true_hits| {
            let settings = Settings { mass, true_hits, ..Settings::default() };
            with_default_floats(|| Reconstructor::new(detector, settings)).map_err(|error| error.to_string())
        };
        let (finding, fitting) = (Arc::new(with(false)?), Arc::new(with(true)?));
        Ok(Self { detector: detector.clone(), mass, finding, fitting, beam_is_settled: false })
    }

    /// The same with the centre of the beam given, in mm.
    pub fn with_beam(&self, centre: [f64; 3]) -> Result<Self, String> {
        let detector = with_default_floats(|| self.detector.with_beam(centre));
        Self::build(&detector.map_err(|error| error.to_string())?, self.mass)
    }

    /// The same with the beam measured once and for all from these events, unless its centre is given.
    pub fn with_beam_of(&self, events: &[RawEvent]) -> Self {
        let [finding, fitting] = with_default_floats(|| {
            let position = BeamSurvey::of(&self.finding, events);
            [&self.finding, &self.fitting].map(|own| {
                if own.measured_beam() == position { own.clone() } else { Arc::new(own.with_beam(position)) }
            })
        });
        Self { detector: self.detector.clone(), mass: self.mass, finding, fitting, beam_is_settled: true }
    }

    /// Its detector.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// The particles as which it fits each track.
    pub fn mass(&self) -> Hypotheses {
        self.mass
    }

    /// What the command gives for these events.
    pub fn reconstruct(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        self.run(&self.finding, events, |finding| finding.reconstruct(events))
    }

    /// The hit numbers of each track of each event, or the event's status.
    ///
    /// Candidates that the command would drop after their fit are left out here, so that
    /// [`fit`](Self::fit) turns these lists into the command's tracks.
    pub fn find(&self, events: &[RawEvent]) -> Vec<Result<Vec<Vec<u32>>, u32>> {
        self.run(&self.finding, events, |finding| {
            in_steps(finding, events, |event, remarks, raw, fitted| match remarks.status {
                status::OK => {
                    let kept = finding.kept(event, fitted).into_iter();
                    Ok(kept.map(|place| raw[place].hit_numbers().collect()).collect())
                }
                why => Err(why),
            })
        })
    }

    /// Fits the lists in each event's `true_hits`. Beside each result is the list of each of its tracks,
    /// since a list with too few hits gives none.
    pub fn fit(&self, events: &[RawEvent]) -> Vec<(RecoEvent, Vec<usize>)> {
        self.run(&self.fitting, events, |fitting| {
            in_steps(fitting, events, |event, remarks, _, fitted| {
                (fitting.assemble(event, remarks, fitted), fitting.kept(event, fitted))
            })
        })
    }

    /// Gives `work` the reconstructor with the beam of these events.
    fn run<T>(&self, own: &Reconstructor, events: &[RawEvent], work: impl FnOnce(&Reconstructor) -> T) -> T {
        with_default_floats(|| match (!self.beam_is_settled).then(|| BeamSurvey::of(own, events)).flatten() {
            Some(position) => work(&own.with_beam(Some(position))),
            None => work(own),
        })
    }
}

/// Makes the hit lists of all events, fits them together, and lets `finish` make each event's outcome.
fn in_steps<T>(
    reconstructor: &Reconstructor,
    events: &[RawEvent],
    finish: impl Fn(&RawEvent, Remarks, &[RawTrack], &[FittedTrack]) -> T,
) -> Vec<T> {
    let found = reconstructor.find(events);
    let fitted = reconstructor.fit(&Vec::from_iter(found.iter().flat_map(|(_, tracks)| tracks).cloned()));
    let mut rest = &fitted[..];
    let outcome = |(event, (remarks, raw)): (&RawEvent, &(Remarks, Vec<RawTrack>))| {
        finish(event, *remarks, raw, rest.split_off(..raw.len()).unwrap_or_default())
    };
    events.iter().zip(&found).map(outcome).collect()
}
