//! Measures the beam from the first events of an input.

use super::Beam;
use super::focus::{Focus, Ray};
use crate::fit::Fitted;
use crate::kalman::update::times;
use crate::{RawEvent, Reconstructor, Vertex, vertex};

/// The sample ends with this many hits, or this many events that have any.
const SAMPLE_HITS: usize = 100_000;
const SAMPLE_EVENTS: usize = 500;
/// A single event with fewer hits is not surveyed: see [`Beam::overruled_by`].
const LARGE_EVENT: usize = 5000;
/// The survey looks for tracks from a beam this much wider and longer, in mm.
const UNCERTAINTY: [f64; 2] = [2.0, 40.0];
/// The origin stands unless the tracks reject it by this χ², in x and y together or in z. Chance does so for
/// one sample in 2,000 or fewer.
const REJECTING_CHI2: [f64; 2] = [16.0, 14.0];
/// The error of a median over that of a mean, and a Gaussian's width over its median deviation.
const MEDIAN_ERROR: f64 = 1.2533;
const WIDTH_PER_DEVIATION: f64 = 1.4826;

/// Where a [`BeamSurvey`] found the beam.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BeamPosition {
    /// In mm.
    pub centre: [f64; 3],
    /// The error of its x and y, in mm.
    pub error: f64,
}

/// A sample of tracks that were found without relying on the beam's position.
///
/// The sample is the first events that it is given, however they are divided among the calls.
#[derive(Default)]
pub struct BeamSurvey {
    events: usize,
    hits: usize,
    tracks: Vec<Vec<Fitted>>,
    /// In their place for a planar detector: each event's largest vertex.
    vertices: Vec<Vertex>,
}

impl Beam {
    /// The region in which a survey looks for it.
    pub(crate) fn widened(&self) -> Self {
        let [aside, along] = UNCERTAINTY;
        Self {
            sigma_xy: libm::hypot(self.sigma_xy, aside),
            sigma_z: libm::hypot(self.sigma_z, along),
            ..*self
        }
    }
}

impl BeamSurvey {
    /// Whether it takes no more events.
    pub fn is_complete(&self) -> bool {
        self.hits >= SAMPLE_HITS || self.events >= SAMPLE_EVENTS
    }

    /// Whether it has had no event with hits.
    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    /// Takes events that `reconstructor` suits, unless that has been given the beam's centre.
    pub fn add(&mut self, reconstructor: &Reconstructor, events: &[RawEvent]) {
        if !reconstructor.beam_is_given() {
            let sample = self.count(events);
            self.take(reconstructor, sample);
        }
    }

    fn take(&mut self, reconstructor: &Reconstructor, sample: &[RawEvent]) {
        match reconstructor.survey_vertices(sample) {
            Some(vertices) => self.vertices.extend(vertices),
            None => self.tracks.extend(reconstructor.survey_tracks(sample)),
        }
    }

    /// The same as [`Self::add`] and [`Self::position`] for all events at once, and quicker for a single small one.
    pub fn of(reconstructor: &Reconstructor, events: &[RawEvent]) -> Option<BeamPosition> {
        let mut survey = Self::default();
        let sample = survey.count(events);
        if survey.is_too_small() || reconstructor.beam_is_given() {
            return None;
        }
        survey.take(reconstructor, sample);
        survey.position(reconstructor)
    }

    /// Counts and gives as many of the events as belong to the sample.
    fn count<'a>(&mut self, events: &'a [RawEvent]) -> &'a [RawEvent] {
        let mut taken = 0;
        while let Some(event) = events.get(taken).filter(|_| !self.is_complete()) {
            self.events += usize::from(event.hit_count() > 0);
            self.hits += event.hit_count();
            taken += 1;
        }
        &events[..taken]
    }

    fn is_too_small(&self) -> bool {
        self.events < 2 && self.hits < LARGE_EVENT
    }

    /// None if the tracks agree with the origin, or are too few to tell.
    pub fn position(&self, reconstructor: &Reconstructor) -> Option<BeamPosition> {
        let (detector, assumed) = (reconstructor.detector(), reconstructor.detector().beam());
        if detector.is_planar() {
            return self.median_vertex(&assumed).filter(|_| !self.is_too_small());
        }
        let rays = Vec::from_iter(self.tracks.iter().flatten().filter_map(Ray::of));
        let focus = Focus::of(&rays, [0.0; 2], assumed.sigma_xy).filter(|_| !self.is_too_small())?;
        let [x, y] = focus.point;
        let beam =
            Beam { centre: [x, y, 0.0], sigma_xy: libm::hypot(assumed.sigma_xy, focus.error()), ..assumed };

        let mut collisions = Vec::new();
        for tracks in &self.tracks {
            let passes =
                |track: &&Fitted| Ray::of(track).is_some_and(|ray| ray.passes(focus.point, beam.sigma_xy));
            let prompt = Vec::from_iter(tracks.iter().filter(passes));
            let vertices = vertex::primary::find(detector, &beam, &prompt).vertices;
            collisions.extend(vertices.iter().map(|vertex| vertex.position[2]));
            collisions
                .extend(prompt.first().filter(|_| vertices.is_empty()).map(|track| track.fit.perigee.z0));
        }
        let z = median(&mut collisions)?;
        let deviation = median(&mut Vec::from_iter(collisions.iter().map(|other| (other - z).abs())))?;
        let per_count = 1.0 / collisions.len() as f64;
        let z_variance =
            (MEDIAN_ERROR * assumed.sigma_z.max(WIDTH_PER_DEVIATION * deviation)).powi(2) * per_count;

        // The tracks of one collision share its place within the beam.
        let ([xx, xy, yy], shared) = (focus.covariance, assumed.sigma_xy.powi(2) * per_count);
        let (xx, yy) = (xx + shared, yy + shared);
        let weighted = times(&[yy, -xy, xx], focus.point);
        let is_aside = (x * weighted[0] + y * weighted[1]) / (xx * yy - xy * xy) > REJECTING_CHI2[0];
        let is_along = z * z > REJECTING_CHI2[1] * z_variance;
        let [x, y, error] = if is_aside { [x, y, xx.max(yy).sqrt()] } else { [0.0; 3] };
        (is_aside || is_along)
            .then_some(BeamPosition { centre: [x, y, if is_along { z } else { 0.0 }], error })
    }
}

impl BeamSurvey {
    /// [`Self::position`] among planes.
    fn median_vertex(&self, assumed: &Beam) -> Option<BeamPosition> {
        let estimate = |axis: usize, width: f64| {
            let mut values = Vec::from_iter(self.vertices.iter().map(|vertex| vertex.position[axis]));
            let middle = median(&mut values)?;
            let deviation = median(&mut Vec::from_iter(values.iter().map(|value| (value - middle).abs())))?;
            let own = median(&mut Vec::from_iter(
                self.vertices.iter().map(|vertex| vertex.covariance[[0, 2, 5][axis]]),
            ))?;
            let variance = (width * width + own).max((WIDTH_PER_DEVIATION * deviation).powi(2));
            Some((middle, MEDIAN_ERROR.powi(2) * variance / values.len() as f64))
        };
        let ((x, xx), (y, yy)) = (estimate(0, assumed.sigma_xy)?, estimate(1, assumed.sigma_xy)?);
        let (z, zz) = estimate(2, assumed.sigma_z)?;
        let (is_aside, is_along) =
            (x * x / xx + y * y / yy > REJECTING_CHI2[0], z * z / zz > REJECTING_CHI2[1]);
        let [x, y, error] = if is_aside { [x, y, xx.max(yy).sqrt()] } else { [0.0; 3] };
        (is_aside || is_along)
            .then_some(BeamPosition { centre: [x, y, if is_along { z } else { 0.0 }], error })
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(0.5 * (values.get(values.len() / 2)? + values[(values.len() - 1) / 2]))
}
