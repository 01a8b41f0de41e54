//! Tracks as linear models of their hits, from which a detector is aligned.
//!
//! Each is expanded about the fitted track without any scattering. That reference is not correlated with the
//! residuals, so derivatives that are taken on it bias no least-squares fit. Those of a smoothed track would.

mod barrel;
mod frames;
mod planes;

use std::error::Error;

pub use frames::{Frame, LayerFrames};

use barrel::Barrel;

use crate::beam::Beam;
use crate::kalman::state::{Covariance, Jacobian, each_parameter};
use crate::vector::{Vector, dot, moved};
use crate::{Calibration, Detector, Place, RawEvent, Reconstructor, Settings};

/// One measured number of a track.
#[derive(Clone, Copy, Debug)]
pub struct Coordinate {
    /// The sensor that measured it. None if it is the track's distance from the beam.
    pub place: Option<Place>,
    /// 0 for u, and 1 for the v that follows it.
    pub axis: usize,
    /// The hit less the reference track, in mm.
    pub residual: f64,
    /// Where the reference track crosses the sensor.
    pub point: Vector,
    /// The derivatives of the residual by a shift of the sensor along x, y and z.
    pub by_shift: Vector,
    /// The derivatives of the track's coordinate by its five parameters.
    pub by_track: [f64; 5],
}

/// The measurements of one track.
#[derive(Default)]
pub struct Trajectory {
    /// In the order of the track's nodes.
    pub coordinates: Vec<Coordinate>,
    /// The lower triangle of their covariance, row by row: errors of measurement, scattering and straggling.
    pub covariance: Vec<f64>,
    /// Its slopes tx and ty, if it is of a beam from upstream.
    pub slopes: Option<[f64; 2]>,
    /// The derivatives of the state at the present node by each of the track's parameters.
    by_track: [[f64; 5]; 5],
    /// The covariance of that state's random part with each coordinate.
    shared_noise: Vec<[f64; 5]>,
}

impl Trajectory {
    fn restart(&mut self) {
        self.coordinates.clear();
        self.covariance.clear();
        self.shared_noise.clear();
        self.by_track = each_parameter!(i => each_parameter!(j => f64::from(i == j)));
    }

    fn transport(&mut self, jacobian: &impl Jacobian<f64>) {
        for change in self.by_track.iter_mut().chain(&mut self.shared_noise) {
            *change = jacobian.apply(*change);
        }
    }

    /// Adds a coordinate with the derivatives `h` by the first two parameters of the state, its offsets.
    /// `noise` is what the material so far has added to the state's covariance.
    fn measure(&mut self, mut coordinate: Coordinate, h: [f64; 2], variance: f64, noise: &Covariance<f64>) {
        let measured = |change: &[f64; 5]| h[0] * change[0] + h[1] * change[1];
        self.shared_noise.push(each_parameter!(i => noise[(i, 0)] * h[0] + noise[(i, 1)] * h[1]));
        self.covariance.extend(self.shared_noise.iter().map(measured));
        *self.covariance.last_mut().expect("it has the new row") += variance;
        coordinate.by_track = self.by_track.each_ref().map(measured);
        self.coordinates.push(coordinate);
    }
}

impl Coordinate {
    /// A sensor that moves along its normal meets the track, which flies along `way`, somewhere else.
    fn new(
        place: Option<Place>,
        axis: usize,
        residual: f64,
        point: Vector,
        [along, normal, way]: [Vector; 3],
    ) -> Self {
        let by_shift = moved(along, -dot(along, way) / dot(normal, way), normal);
        Self { place, axis, residual, point, by_shift, by_track: [0.0; 5] }
    }
}

/// Finds tracks in a detector that is not yet aligned, and gives their trajectories.
pub struct Tracer {
    reconstructor: Reconstructor,
    beam: Beam,
    /// None for a planar detector.
    barrel: Option<Barrel>,
    tolerance: f64,
}

impl Tracer {
    /// `tolerance`, in mm, is added in quadrature to the errors of every hit and to the beam's width.
    pub fn new(
        detector: &Detector,
        settings: Settings,
        calibration: &Calibration,
        tolerance: f64,
    ) -> Result<Self, Box<dyn Error>> {
        let loose = detector.loosened(tolerance)?;
        let reconstructor = Reconstructor::new(&loose, settings)?.calibrated(calibration)?;
        let beam = loose.beam().calibrated(calibration);
        let barrel =
            (!loose.is_planar()).then(|| Barrel::new(reconstructor.detector(), settings.mass.first, beam));
        Ok(Self { reconstructor, beam, barrel, tolerance })
    }

    /// What finds and fits its tracks.
    pub fn reconstructor(&self) -> &Reconstructor {
        &self.reconstructor
    }

    /// Widens the hits' own errors, and visits each track of the events.
    pub fn trace(&self, events: &mut [RawEvent], mut visit: impl FnMut(&Trajectory)) {
        let tolerance = self.tolerance as f32;
        for event in events.iter_mut() {
            // The result names hits by their ids, which need not be distinct.
            event.hit_ids.iter_mut().zip(0..).for_each(|(id, number)| *id = number);
            for error in event.errors.iter_mut().filter(|error| **error > 0.0) {
                *error = (*error * *error + tolerance * tolerance).sqrt();
            }
        }
        let mut trajectory = Trajectory::default();
        let Some(barrel) = &self.barrel else {
            for track in self.reconstructor.plane_trajectories(events).iter().flatten() {
                planes::trace(self.reconstructor.detector(), &self.beam, &track.nodes, &mut trajectory);
                visit(&trajectory);
            }
            return;
        };
        for (event, result) in events.iter().zip(self.reconstructor.reconstruct_tracks(events)) {
            for (fit, hits) in result.tracks.iter().zip(result.track_hits()) {
                barrel.trace(fit, event, hits, &mut trajectory);
                visit(&trajectory);
            }
        }
    }
}
